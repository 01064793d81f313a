foreach(name numbers files)
  add_executable(test-io-${name} test_${name}.c)
  target_link_libraries(test-io-${name} PRIVATE rowfold_io m)
  add_test(NAME io-${name} COMMAND test-io-${name})
endforeach()

# Set by tests/fuzz/run.sh, along with clang and its flags.
if(ROWFOLD_FUZZ)
  add_executable(rowfold-fuzz ../fuzz/fuzz.c)
  target_link_libraries(rowfold-fuzz PRIVATE rowfold_io m)
  target_link_options(rowfold-fuzz PRIVATE -fsanitize=fuzzer)
endif()
