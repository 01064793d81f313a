rowfold_cpu_kernels(blocks.c panels.c settle.c sparse.c tiles.c tiny.c vector.c)
target_sources(rowfold_objects PRIVATE entry.c exact.c)
