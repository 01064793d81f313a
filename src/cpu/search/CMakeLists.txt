target_sources(rowfold_objects PRIVATE choose.c compress.c index.c matches.c matrix.c nearest.c
               paired.c prepare.c search.c store.c threads.c)
rowfold_cpu_kernels(centring.c direct.c engines.c filter.c quantise.c refine.c rows.c settle.c
                    sparse.c summary.c tiles.c)
