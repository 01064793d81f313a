target_sources(rowfold_objects PRIVATE check/judge.c)
list(APPEND modules check/judge)
