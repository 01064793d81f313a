target_sources(rowfold_objects PRIVATE cgroup.c listed.c memory.c nest.c pool.c progress.c status.c)
