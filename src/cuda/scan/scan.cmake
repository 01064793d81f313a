target_sources(rowfold_objects PRIVATE scan/entry.c)
