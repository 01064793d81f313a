# A user's project, which gets rowfold in one of three ways.
cmake_minimum_required(VERSION 3.22)
project(consumer C)

if(WAY STREQUAL "find_package")
  find_package(rowfold 0.1 REQUIRED)
elseif(WAY STREQUAL "add_subdirectory")
  add_subdirectory(${SOURCE} rowfold)
else()
  include(FetchContent)
  FetchContent_Declare(rowfold SOURCE_DIR ${SOURCE})
  FetchContent_MakeAvailable(rowfold)
endif()

add_executable(shared main.c)
target_link_libraries(shared PRIVATE rowfold::rowfold)
add_executable(static main.c)
target_link_libraries(static PRIVATE rowfold::rowfold_static)
