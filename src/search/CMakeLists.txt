target_sources(rowfold_objects PRIVATE cost.c planner.c)
target_sources(rowfold_objects PRIVATE ../kmeans/call.c ../kmeans/host.c ../kmeans/lloyd.c
               ../kmeans/passes.c ../kmeans/start.c)
