target_sources(rowfold_objects PRIVATE arrays.c bound.c comparisons.c judge.c reductions.c terms.c)
