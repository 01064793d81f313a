set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

foreach(name blocks documents fill paired peak)
  add_executable(example_${name} ${name}.c)
  target_link_libraries(example_${name} PRIVATE rowfold::rowfold)
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
endforeach()

# Builds PATH from PATH.cu, which also depends on the other arguments.
function(add_cuda_example target path)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${path}.cu)
  add_custom_command(OUTPUT ${target}.o
                     COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -arch=sm_75 -Xcompiler=-fPIC
                             -I${PROJECT_SOURCE_DIR}/include -c ${source} -o ${target}.o
                     DEPENDS ${source} ${ARGN} VERBATIM)
  add_executable(${target} ${target}.o)
  target_link_libraries(${target} PRIVATE CUDA::cudart_static stdc++)
  get_filename_component(folder ${CMAKE_CURRENT_BINARY_DIR}/${path} DIRECTORY)
  get_filename_component(name ${path} NAME)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${folder}
                                             LINKER_LANGUAGE C)
endfunction()

if(TARGET rowfold_kernels)
  find_package(CUDAToolkit REQUIRED)
  add_cuda_example(example_stream stream ${PROJECT_SOURCE_DIR}/include/rowfold.h)
  target_link_libraries(example_stream PRIVATE rowfold::rowfold)
  foreach(name blocks documents fill paired peak)
    add_cuda_example(example_bug_${name} bugs/${name} bugs/common.cuh)
  endforeach()
endif()
