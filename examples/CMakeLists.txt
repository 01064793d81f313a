set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

foreach(name blocks documents fill paired peak)
  add_executable(example_${name} ${name}.c)
  target_link_libraries(example_${name} PRIVATE rowfold::rowfold)
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
endforeach()

if(TARGET rowfold_kernels)
  find_package(CUDAToolkit REQUIRED)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/stream.cu)
  add_custom_command(OUTPUT stream.o
                     COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -arch=sm_75 -Xcompiler=-fPIC
                             -I${PROJECT_SOURCE_DIR}/include -c ${source} -o stream.o
                     DEPENDS ${source} ${PROJECT_SOURCE_DIR}/include/rowfold.h VERBATIM)
  add_executable(example_stream stream.o)
  target_link_libraries(example_stream PRIVATE rowfold::rowfold CUDA::cudart_static stdc++)
  set_target_properties(example_stream PROPERTIES OUTPUT_NAME stream LINKER_LANGUAGE C)
endif()
