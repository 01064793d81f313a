target_sources(rowfold_objects PRIVATE accumulator.c array.c base.c base_changes.c call.c conform.c
               context.c cumsum.c fill.c filters.c groups.c ids.c integers.c keyed.c kmeans.c matmul.c
               matrix.c naming.c paired.c pairs.c pairs_call.c reduce.c reduction.c row_store.c
               validate.c)
