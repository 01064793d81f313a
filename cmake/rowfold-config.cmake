# find_package(rowfold) gives rowfold::rowfold and rowfold::rowfold_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/rowfold-targets.cmake)
