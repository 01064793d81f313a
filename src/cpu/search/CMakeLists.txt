target_sources(rowfold_objects PRIVATE choose.c compact.c compress.c disjoint.c distinct.c drift.c
               handover.c index.c matches.c matrix.c nearest.c order.c paired.c prepare.c repeats.c
               search.c searcher.c staged.c store.c threads.c top_k.c)
rowfold_cpu_kernels(argmin.c bits.c blocked.c blocked_quick.c blocked_results.c blocked_values.c
                    centring.c direct.c engines.c filter.c gathered.c marks.c overlap.c pick.c
                    plain.c plain_bounds.c quantise.c refine.c rows.c settle.c spans.c sparse.c
                    strips.c summary.c terms.c tiles.c tree.c)

# Their inner loops are a few instructions long, and a tenth slower across two cache lines.
set_source_files_properties(settle.c sparse.c TARGET_DIRECTORY rowfold_portable
                            PROPERTIES COMPILE_OPTIONS -falign-loops=64)
