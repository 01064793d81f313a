# rowfold._native: the whole library as an extension module. It keeps to CPython's stable ABI, so
# one build serves every version from 3.10.
find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND OR CMAKE_CROSSCOMPILING AND NOT SKBUILD)
  if(SKBUILD)
    message(FATAL_ERROR "rowfold: Python's headers were not found (Debian: python3-dev)")
  endif()
  message(STATUS "rowfold: building without Python (it takes the headers of 3.10 or later)")
  add_custom_target(rowfold_python)
  return()
endif()

add_library(rowfold_python MODULE native/accumulator.c native/base.c native/calls.c native/check.c
            native/context.c native/match_list.c native/matrix.c native/module.c native/reductions.c)
target_link_libraries(rowfold_python PRIVATE Python::Module rowfold_objects
                      ${ROWFOLD_SYSTEM_LIBRARIES})
set_target_properties(rowfold_python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so)

if(SKBUILD)
  install(TARGETS rowfold_python DESTINATION rowfold COMPONENT wheel)
  install(TARGETS rowfold_command DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  install(PROGRAMS rowfold-python DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/share DESTINATION ${SKBUILD_DATA_DIR} COMPONENT wheel
          OPTIONAL)
  if(ROWFOLD_NOTICES) # a folder with the licences of the libraries that are linked into the command
    install(DIRECTORY ${ROWFOLD_NOTICES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses
            COMPONENT wheel)
  endif()
endif()
