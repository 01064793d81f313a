target_sources(rowfold_objects PRIVATE keyed/entry.c)
