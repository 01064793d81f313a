target_sources(rowfold_objects PRIVATE cost.c memory.c pool.c progress.c status.c)
