target_sources(rowfold_objects PRIVATE kmeans/labeller.c kmeans/steps.c)
list(APPEND modules kmeans/tasks)
