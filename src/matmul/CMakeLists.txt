target_sources(rowfold_objects PRIVATE by_pairs.c columns.c)
