rowfold_cpu_kernels(across.c along.c choices.c exact.c extremes.c fill.c kernels.c panels.c runs.c
                    schedule.c sums.c turn.c)
target_sources(rowfold_objects PRIVATE sparse_columns.c)
