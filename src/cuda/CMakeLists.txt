set(ROWFOLD_CUDA_ARCHS "75;80;90" CACHE STRING
    "GPU generations to compile for. Each serves its major version; later cards get PTX.")
set(ROWFOLD_NVCC_FLAGS "" CACHE STRING "More options for nvcc")

if(ROWFOLD_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(NOT ROWFOLD_CUDA OR NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  if(ROWFOLD_CUDA STREQUAL "REQUIRED")
    message(FATAL_ERROR "rowfold: nvcc 12 or later was not found; -DROWFOLD_CUDA=OFF does without")
  endif()
  message(STATUS "rowfold: building without CUDA (it takes ROWFOLD_CUDA and nvcc 12 or later)")
  target_sources(rowfold_objects PRIVATE absent.c)
  return()
endif()
message(STATUS "rowfold: CUDA ${CUDAToolkit_VERSION}, kernels for sm ${ROWFOLD_CUDA_ARCHS}")

# The fragments add their host sources to rowfold_objects, and FOLDER/NAME to `modules` for each
# FOLDER/kernels/NAME.cu. Those in `hopper_modules` may use Hopper's own instructions: their code for
# sm_90 is compiled as sm_90a, which every such card runs.
set(runtime_sources check driver launch lifecycle memory stream transfer)
list(TRANSFORM runtime_sources REPLACE "(.+)" "runtime/\\1.c")
target_sources(rowfold_objects PRIVATE backend.c ${runtime_sources})
set(modules runtime/check)
include(check/check.cmake)
include(keyed/keyed.cmake)
include(kmeans/kmeans.cmake)
include(matmul/matmul.cmake)
include(reduce/reduce.cmake)
include(scan/scan.cmake)
include(search/search.cmake)

target_include_directories(rowfold_objects SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

# The proofs count every rounding, so nvcc may not fuse a * b + c on its own.
set(nvcc_flags --fatbin -std=c++17 --fmad=false -Xfatbin=-compress-all ${ROWFOLD_NVCC_FLAGS}
               -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src)
if(ROWFOLD_WERROR)
  list(APPEND nvcc_flags -Werror=all-warnings)
endif()
set(nvcc ${CUDAToolkit_NVCC_EXECUTABLE})
if(CMAKE_CUDA_COMPILER_LAUNCHER)
  # ccache takes only a command with -c, which nvcc lets --fatbin overrule. It must go by the
  # included files, since the preprocessor's output is that for one generation alone.
  set(nvcc ${CMAKE_COMMAND} -E env CCACHE_DEPEND=1 ${CMAKE_CUDA_COMPILER_LAUNCHER} ${nvcc} -c)
endif()
foreach(arch ${ROWFOLD_CUDA_ARCHS})
  list(APPEND nvcc_flags -gencode=arch=compute_${arch},code=sm_${arch})
  # PTX for a target such as 90a runs on no other card.
  if(arch MATCHES "^[0-9]+$")
    set(ptx_flag -gencode=arch=compute_${arch},code=compute_${arch})
  endif()
endforeach()

foreach(module ${modules})
  string(MAKE_C_IDENTIFIER ${module} symbol)
  string(REPLACE / /kernels/ source ${module}.cu)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  set_property(GLOBAL APPEND PROPERTY ROWFOLD_CUDA_MODULES ${source})
  set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.fatbin)
  set(flags ${nvcc_flags})
  if(module IN_LIST hopper_modules)
    list(TRANSFORM flags REPLACE "compute_90,code=sm_90$" "compute_90a,code=sm_90a")
  endif()
  add_custom_command(OUTPUT ${fatbin}
                     COMMAND ${nvcc} ${flags} ${ptx_flag}
                             -MD -MF ${fatbin}.d -o ${fatbin} ${source}
                     DEPENDS ${source} DEPFILE ${fatbin}.d
                     COMMENT "Compiling ${module}.cu" VERBATIM)
  list(APPEND fatbins ${fatbin})
  string(APPEND images "EMBED(rf_image_${symbol}, \"${fatbin}\");\n")
  string(APPEND rows "    {.path = \"${module}\", .image = rf_image_${symbol}},\n")
endforeach()

set(table ${CMAKE_CURRENT_BINARY_DIR}/modules.c)
configure_file(runtime/modules.c.in ${table} @ONLY)
add_custom_target(rowfold_kernels DEPENDS ${fatbins})
add_dependencies(rowfold_objects rowfold_kernels)
target_sources(rowfold_objects PRIVATE ${table})
set_source_files_properties(${table} TARGET_DIRECTORY rowfold_objects
                            PROPERTIES OBJECT_DEPENDS "${fatbins}")
