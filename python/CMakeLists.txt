# What the Python package loads: the whole library and one callback. It uses nothing of Python's,
# so one build serves every version.
add_library(rowfold_python MODULE match_list.c)
target_link_libraries(rowfold_python PRIVATE rowfold_objects ${ROWFOLD_SYSTEM_LIBRARIES})

if(SKBUILD)
  install(TARGETS rowfold_python DESTINATION rowfold COMPONENT wheel)
  install(TARGETS rowfold_command DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
endif()
