cmake_minimum_required(VERSION 3.22)
project(rowfold VERSION 0.2.0 LANGUAGES C
        DESCRIPTION "Correctly rounded sums and comparisons of matrix rows on GPUs and CPUs")

option(ROWFOLD_CUDA "Build the CUDA back end if nvcc is found" ON)
option(ROWFOLD_COMMAND "Build the command" ${PROJECT_IS_TOP_LEVEL})
option(ROWFOLD_MPI "Build the MPI library and command if MPI is found" ${PROJECT_IS_TOP_LEVEL})
option(ROWFOLD_PYTHON "Build the library that the Python package loads" ${PROJECT_IS_TOP_LEVEL})
option(ROWFOLD_INSTALL "Add install rules and packaging" ${PROJECT_IS_TOP_LEVEL})
option(ROWFOLD_TESTS "Build the tests, examples and benchmark peers" ${PROJECT_IS_TOP_LEVEL})
option(ROWFOLD_WERROR "Make warnings errors" OFF)
set(ROWFOLD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF) # it could move arithmetic across a change of rounding
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(GNUInstallDirs)
find_package(Threads REQUIRED)
set(ROWFOLD_SYSTEM_LIBRARIES Threads::Threads m ${CMAKE_DL_LIBS})

# The proofs count every rounding, so the compiler may not fuse a * b + c on its own.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wconversion -Wshadow
                    $<$<BOOL:${ROWFOLD_WERROR}>:-Werror>)
# gcc 12's block vectoriser drops the rounding from two neighbouring (double)(float)x.
add_compile_options($<$<C_COMPILER_ID:GNU>:-fno-tree-slp-vectorize>)
add_compile_definitions(_GNU_SOURCE)
include_directories(include src)
if(ROWFOLD_SANITIZE)
  add_compile_options(-fsanitize=${ROWFOLD_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ROWFOLD_SANITIZE})
endif()

# Each layer adds its sources to rowfold_objects.
add_library(rowfold_objects OBJECT)
foreach(layer api check convert core keyed kmeans matmul search parts reference cpu cuda)
  add_subdirectory(src/${layer})
endforeach()

add_library(rowfold SHARED)
add_library(rowfold_static STATIC)
foreach(library rowfold rowfold_static)
  add_library(rowfold::${library} ALIAS ${library})
  target_sources(${library} PRIVATE $<TARGET_OBJECTS:rowfold_objects>
                 $<TARGET_PROPERTY:rowfold_objects,INTERFACE_SOURCES>)
  target_link_libraries(${library} PRIVATE ${ROWFOLD_SYSTEM_LIBRARIES})
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME rowfold)
endforeach()
set_target_properties(rowfold PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})

set(parts)
if(ROWFOLD_COMMAND OR ROWFOLD_TESTS)
  enable_language(CXX) # for src/io/number.cpp
  list(APPEND parts src/io cli)
  if(ROWFOLD_MPI)
    list(APPEND parts mpi)
  endif()
endif()
if(ROWFOLD_PYTHON)
  list(APPEND parts python)
endif()
if(ROWFOLD_TESTS)
  enable_testing()
  list(APPEND parts examples tests/simulator tests/cuda tests/suite tests/io tests/mpi
       tests/compatibility bench)
endif()
foreach(part ${parts})
  add_subdirectory(${part})
endforeach()

if(ROWFOLD_INSTALL)
  include(cmake/install.cmake)
endif()
