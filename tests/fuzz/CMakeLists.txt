# The fuzzer, as a project of its own: src/io, on the library that merges its sparse entries.
cmake_minimum_required(VERSION 3.22)
project(rowfold_fuzz LANGUAGES C CXX)
find_package(Threads REQUIRED)

set(root ${PROJECT_SOURCE_DIR}/../..)
# Kernels take ten times as long to compile under the sanitizers if inlining is forced.
add_compile_definitions(always_inline=unused)
add_compile_options(-g -fsanitize=address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=address,undefined)
option(ROWFOLD_CUDA "" OFF)
add_subdirectory(${root} library EXCLUDE_FROM_ALL)

set(CMAKE_C_STANDARD 17)
include_directories(${root}/include ${root}/src)
add_compile_definitions(_GNU_SOURCE FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
add_compile_options(-O1 -ffp-contract=off -fsanitize=fuzzer-no-link)
add_subdirectory(${root}/src/io io)
add_executable(rowfold-fuzz fuzz.c)
target_link_libraries(rowfold-fuzz PRIVATE rowfold_io)
target_link_options(rowfold-fuzz PRIVATE -fsanitize=fuzzer)
