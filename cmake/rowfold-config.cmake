# find_package(rowfold) gives rowfold::rowfold and rowfold::rowfold_static.
# With COMPONENTS mpi, it also gives rowfold::rowfold_mpi.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/rowfold-targets.cmake)

foreach(rowfold_component ${rowfold_FIND_COMPONENTS})
  set(rowfold_targets ${CMAKE_CURRENT_LIST_DIR}/rowfold_${rowfold_component}-targets.cmake)
  if(rowfold_component STREQUAL "mpi" AND EXISTS ${rowfold_targets})
    find_dependency(MPI COMPONENTS C)
    include(${rowfold_targets})
    set(rowfold_mpi_FOUND TRUE)
  elseif(rowfold_FIND_REQUIRED_${rowfold_component})
    set(rowfold_FOUND FALSE)
    set(rowfold_NOT_FOUND_MESSAGE "this copy of rowfold was built without ${rowfold_component}")
  endif()
endforeach()
