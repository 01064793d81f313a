target_sources(rowfold_objects PRIVATE accumulator.c base.c call.c context.c fill.c groups.c
               integers.c listed.c matrix.c paired.c pairs.c pairs_call.c reduce.c validate.c)
