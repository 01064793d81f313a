# A stand-in for libcuda.so.1 that runs the kernels on the CPU: see README.md.
get_property(modules GLOBAL PROPERTY ROWFOLD_CUDA_MODULES)
if(NOT modules OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  return()
endif()
enable_language(CXX)
find_package(CUDAToolkit REQUIRED)

# The project's options are for C, and its sanitizers cannot follow fibers.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS "")
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
add_compile_options(-ffp-contract=off -fno-math-errno -fno-strict-aliasing -fcf-protection=none
                    -fno-tree-slp-vectorize)
include_directories(BEFORE .)

set_source_files_properties(${modules} PROPERTIES LANGUAGE CXX)
add_library(simulated_kernels OBJECT ${modules})
target_compile_options(simulated_kernels PRIVATE -include language.h -O1 -g1
                       -fsanitize=alignment,bounds -fno-sanitize-recover=all)

add_library(simulator SHARED blocks.cpp call.cpp copies.cpp devices.cpp fibers.cpp streams.cpp
            warp.cpp $<TARGET_OBJECTS:simulated_kernels>)
target_compile_options(simulator PRIVATE -O2 -Wall -Wextra $<$<BOOL:${ROWFOLD_WERROR}>:-Werror>)
target_include_directories(simulator SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_options(simulator PRIVATE -fsanitize=undefined -Wl,-z,defs)
set_target_properties(simulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulator)
