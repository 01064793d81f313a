target_sources(rowfold_objects PRIVATE host.c lloyd.c passes.c start.c)
