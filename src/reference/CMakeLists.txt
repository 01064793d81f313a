target_sources(rowfold_objects PRIVATE backend.c compare.c loop.c reduce.c)
