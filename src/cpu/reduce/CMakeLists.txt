rowfold_cpu_kernels(across.c along.c choices.c exact.c extremes_across.c extremes_along.c few_rows.c
                    fields.c fields_across.c fields_along.c fill.c integers.c interleaved.c
                    kernels.c panels.c results.c rows.c runs.c schedule.c short.c singles.c
                    slices.c staging.c sums.c transpose.c)
target_sources(rowfold_objects PRIVATE sparse_columns.c sparse_entries.c sparse_weights.c)
