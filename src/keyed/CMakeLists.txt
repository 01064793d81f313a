target_sources(rowfold_objects PRIVATE keys.c members.c redo.c)
