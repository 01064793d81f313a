target_sources(rowfold_objects PRIVATE
               fold/entry.c fold/fill.c fold/integers.c fold/irregular.c fold/rows.c fold/slab.c
               fold/stream.c fold/sweep.c fold/task.c fold/workspace.c)
list(APPEND modules fold/exact fold/fill fold/integers fold/ragged fold/rows fold/sparse fold/sweep)
