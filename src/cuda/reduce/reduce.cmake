target_sources(rowfold_objects PRIVATE reduce/entry.c reduce/fill.c reduce/integers.c
               reduce/irregular.c reduce/nested.c reduce/passes.c reduce/rows.c
               reduce/slabs.c reduce/stream.c reduce/strided.c reduce/workspace.c)
list(APPEND modules reduce/exact reduce/fill reduce/integers reduce/nested reduce/ragged reduce/rows
     reduce/short reduce/sparse reduce/strided reduce/weights)
