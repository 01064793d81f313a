# CUB comes with the toolkit. The peer is built for the library's GPU generations.
if(ROWFOLD_CUDA)
  find_package(CUDAToolkit 12.8 QUIET)
endif()
if(ROWFOLD_CUDA AND CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
  set(library ${PROJECT_BINARY_DIR}/libbench_cub.so)
  list(TRANSFORM ROWFOLD_CUDA_ARCHS REPLACE "(.+)"
       "-gencode=arch=compute_\\1,code=[sm_\\1,compute_\\1]" OUTPUT_VARIABLE generations)
  add_custom_command(OUTPUT ${library}
                     COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -O2 -std=c++17 --shared -Xcompiler=-fPIC
                             ${ROWFOLD_NVCC_FLAGS} ${generations}
                             -o ${library} ${CMAKE_CURRENT_LIST_DIR}/cub.cu
                     DEPENDS ${CMAKE_CURRENT_LIST_DIR}/cub.cu
                     COMMENT "Compiling peers/cub.cu" VERBATIM)
  add_custom_target(bench_cub DEPENDS ${library})
  add_dependencies(rowfold_bench_peers bench_cub)
endif()
