# The man page and the shells' completion, in share/ as they are installed.
add_executable(rowfold_manual_writer completion.c main.c man_page.c)
target_link_libraries(rowfold_manual_writer PRIVATE rowfold_cli)
set_target_properties(rowfold_manual_writer PROPERTIES OUTPUT_NAME rowfold-manual
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(forms man bash zsh fish)
set(files man/man1/rowfold.1 bash-completion/completions/rowfold zsh/site-functions/_rowfold
    fish/vendor_completions.d/rowfold.fish)
list(TRANSFORM files PREPEND ${PROJECT_BINARY_DIR}/share/)
foreach(form file IN ZIP_LISTS forms files)
  cmake_path(GET file PARENT_PATH folder)
  add_custom_command(OUTPUT ${file} DEPENDS rowfold_manual_writer VERBATIM
                     COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
                     COMMAND rowfold_manual_writer ${form} ${file})
endforeach()
add_custom_target(rowfold_manual DEPENDS ${files})
add_dependencies(rowfold_command rowfold_manual)
