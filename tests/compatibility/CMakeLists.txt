# 0.1.0/ holds that release's header, and an accumulator that it saved. Never edit them.
add_executable(old_program old_program.c today.c)
target_link_libraries(old_program PRIVATE rowfold)
add_test(NAME old_program
         COMMAND old_program ${CMAKE_CURRENT_SOURCE_DIR}/0.1.0/accumulator.bin)
