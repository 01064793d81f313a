target_sources(rowfold_objects PRIVATE divide.c host.c matches.c nearest.c part.c run.c sets.c)
