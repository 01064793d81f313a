file(GLOB cases CONFIGURE_DEPENDS cases_*.c)
add_executable(rowfold-suite agree.c arrays.c bases.c host_calls.c judge.c kmeans.c main.c matmul.c
               place.c problems.c random.c sample.c selection.c soak.c solve.c targets.c values.c
               workload.c ${cases})
target_link_libraries(rowfold-suite PRIVATE rowfold_static Threads::Threads m ${CMAKE_DL_LIBS})
if(TARGET rowfold_kernels)
  set_property(SOURCE cases_engines.c cases_planner.c PROPERTY COMPILE_DEFINITIONS HAS_CUDA)
endif()

target_link_options(rowfold-suite PRIVATE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=posix_memalign,--wrap=pthread_create)

if(ROWFOLD_SANITIZE OR CMAKE_CROSSCOMPILING)
  set(size --small)
endif()
if(CMAKE_CROSSCOMPILING)
  list(GET cpu_sets -1 widest)
  # Counting polls takes long rows, and says nothing of the instruction set.
  set(paths --isa ${widest} --except cancelling_is_heard)
endif()
add_test(NAME suite_cpu COMMAND rowfold-suite ${size} ${paths})
add_test(NAME soak_cpu COMMAND rowfold-suite --small --soak 100000 --jobs 2)

# Most of a case's time is the CPU's, so shards share the GPU. One case takes all of its memory.
foreach(shard RANGE 7)
  add_test(NAME suite_cuda_${shard} COMMAND rowfold-suite --device cuda --shard ${shard}/8)
  set_tests_properties(suite_cuda_${shard} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77)
endforeach()
add_test(NAME suite_cuda_full COMMAND rowfold-suite --device cuda driver_is_nearly_full)
set_tests_properties(suite_cuda_full PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 RUN_SERIAL ON
                     ENVIRONMENT ROWFOLD_TEST_FILL_GPU=1)
