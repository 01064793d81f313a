target_sources(rowfold_objects PRIVATE cgroup.c memory.c nest.c pool.c progress.c status.c)
