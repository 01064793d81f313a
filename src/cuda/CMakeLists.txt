target_sources(rowfold_objects PRIVATE absent.c)
