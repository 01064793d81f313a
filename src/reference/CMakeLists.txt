target_sources(rowfold_objects PRIVATE backend.c compare.c loop.c matmul.c reduce.c)
