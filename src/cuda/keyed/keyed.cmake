target_sources(rowfold_objects PRIVATE keyed/device.c keyed/entry.c keyed/sort.c keyed/table.c
               runtime/window.c)
list(APPEND modules keyed/gather keyed/redo keyed/scatter keyed/sort)
