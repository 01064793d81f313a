rowfold_cpu_kernels(scores.c sums.c)
target_sources(rowfold_objects PRIVATE copy.c labeller.c means.c)
