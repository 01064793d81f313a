target_sources(rowfold_objects PRIVATE cost.c planner.c)
