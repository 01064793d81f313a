target_sources(rowfold_objects PRIVATE backend.c compare.c pairs.c parallel.c reduce.c)
