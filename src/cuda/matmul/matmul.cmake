target_sources(rowfold_objects PRIVATE matmul/entry.c)
