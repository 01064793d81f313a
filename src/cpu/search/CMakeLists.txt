target_sources(rowfold_objects PRIVATE
               choose.c compress.c index.c matches.c matrix.c nearest.c prepare.c store.c search.c)
rowfold_cpu_kernels(filter.c kernels.c quantise.c refine.c rows.c settle.c sparse.c summary.c
                    centring.c tiles.c)
