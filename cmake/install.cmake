# What `cmake --install` and `cpack` deliver.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rowfold)
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_PREFIX})

function(rowfold_install_library name header)
  install(TARGETS ${name} ${ARGN} EXPORT ${name} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${name} NAMESPACE rowfold:: FILE ${name}-targets.cmake
          DESTINATION ${package_folder})
  install(FILES ${header} TYPE INCLUDE)
  foreach(each ${name} ${ARGN})
    configure_file(cmake/${each}.pc.in ${each}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/${each}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
  endforeach()
endfunction()

rowfold_install_library(rowfold include/rowfold.h rowfold_static)
write_basic_package_version_file(rowfold-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/rowfold-config.cmake ${PROJECT_BINARY_DIR}/rowfold-config-version.cmake
        DESTINATION ${package_folder})

if(TARGET rowfold_command)
  install(TARGETS rowfold_command)
endif()
if(TARGET rowfold_manual)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/share/man/ TYPE MAN)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ TYPE DATA PATTERN man EXCLUDE)
endif()

if(TARGET rowfold_mpi)
  set_target_properties(rowfold_mpi PROPERTIES INSTALL_RPATH $ORIGIN)
  rowfold_install_library(rowfold_mpi mpi/rowfold_mpi.h)
  install(TARGETS rowfold_mpi_command)
endif()

add_custom_target(rowfold_installed)
foreach(target rowfold rowfold_static rowfold_command rowfold_mpi rowfold_mpi_command)
  if(TARGET ${target})
    add_dependencies(rowfold_installed ${target})
  endif()
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The rowfold developers")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION math)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_PACKAGE_DESCRIPTION "Every result is the exact value of its formula, rounded once.")
  include(CPack)
endif()
