target_sources(rowfold_objects PRIVATE
               fold/entry.c fold/fill.c fold/slab.c fold/stream.c fold/task.c fold/walkers.c
               fold/workspace.c)
list(APPEND modules fold/exact fold/fill fold/ragged fold/rows fold/sparse fold/sweep)
