rowfold_cpu_kernels(kernels.c)
