rowfold_cpu_kernels(kernels.c)
target_sources(rowfold_objects PRIVATE labeller.c)
