if(NOT TARGET rowfold_kernels)
  return()
endif()
find_package(CUDAToolkit REQUIRED)

add_executable(cuda_tests allocator.c checks.c graphs.c main.c memory.c streams.c transfers.c)
target_include_directories(cuda_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(cuda_tests PRIVATE rowfold_static)

# It takes all of the GPU's memory for a while.
add_test(NAME cuda COMMAND cuda_tests)
set_tests_properties(cuda PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 RUN_SERIAL ON)

if(TARGET simulator)
  add_test(NAME cuda_simulated COMMAND cuda_tests)
  add_test(NAME suite_simulated COMMAND rowfold-suite --device cuda --small)
  set_tests_properties(cuda_simulated suite_simulated PROPERTIES
                       ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/simulator)

  # The least shared memory and the fewest threads of any GPU that is supported.
  add_test(NAME suite_simulated_sm75
           COMMAND rowfold-suite --device cuda --small random_pairs random_nearest
                   cuda_pairs_sparse)
  set_tests_properties(suite_simulated_sm75 PROPERTIES ENVIRONMENT
                       "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/simulator;ROWFOLD_SIMULATOR_CAPABILITY=75")

  # Weak f64 gives f32 matrices to the residues, and idle multiprocessors have their rows sliced.
  add_test(NAME suite_simulated_t4 COMMAND rowfold-suite --device cuda --small
           residues_rounding residues_decoding residues_largest)
  set_tests_properties(suite_simulated_t4 PROPERTIES ENVIRONMENT
                       "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/simulator;ROWFOLD_SIMULATOR_CAPABILITY=75;ROWFOLD_SIMULATOR_MULTIPROCESSORS=40")
endif()
