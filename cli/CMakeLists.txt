# Everything but main(), which rowfold-mpi has its own of.
add_library(rowfold_cli STATIC
            arguments.c check.c commands.c console.c convert.c cumsum.c driver.c fill.c filters.c
            help.c info.c inputs.c keys.c kmeans.c lookalikes.c mask.c matmul.c operands.c options.c
            output.c paired.c pairs.c prepare.c reduce.c rows.c run.c suggest.c values.c)
target_include_directories(rowfold_cli INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(rowfold_cli PUBLIC rowfold_io rowfold_static m)

add_executable(rowfold_command main.c)
target_link_libraries(rowfold_command PRIVATE rowfold_cli)
set_target_properties(rowfold_command PROPERTIES OUTPUT_NAME rowfold)

if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  add_subdirectory(manual)
endif()
