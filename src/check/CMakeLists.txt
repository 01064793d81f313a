target_sources(rowfold_objects PRIVATE arrays.c bound.c checker.c comparisons.c judge.c reductions.c terms.c
              )
