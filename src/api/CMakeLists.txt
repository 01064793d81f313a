target_sources(rowfold_objects PRIVATE accumulator.c array.c base.c call.c context.c cumsum.c fill.c
               filters.c groups.c integers.c keyed.c kmeans.c matmul.c matrix.c paired.c pairs.c
               pairs_call.c reduce.c reduction.c validate.c)
