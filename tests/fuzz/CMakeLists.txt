# The fuzzer, as a project of its own: src/io, and the little of the library that it uses.
cmake_minimum_required(VERSION 3.22)
project(rowfold_fuzz LANGUAGES C CXX)
find_package(Threads REQUIRED)

set(root ${PROJECT_SOURCE_DIR}/../..)
set(CMAKE_C_STANDARD 17)
include_directories(${root}/include ${root}/src)
add_compile_definitions(_GNU_SOURCE FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
add_compile_options(-O1 -g -ffp-contract=off -fsanitize=fuzzer-no-link,address,undefined
                    -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)

add_library(rowfold_static STATIC
  ${root}/src/api/matrix.c ${root}/src/plan/cgroup.c ${root}/src/plan/pool.c ${root}/src/plan/status.c)
add_subdirectory(${root}/src/io io)
add_executable(rowfold-fuzz fuzz.c)
target_link_libraries(rowfold-fuzz PRIVATE rowfold_io)
