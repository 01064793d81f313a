target_sources(rowfold_objects PRIVATE scan/entry.c scan/passes.c)
list(APPEND modules scan/across scan/along scan/exact)
