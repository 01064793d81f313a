rowfold_cpu_kernels(scores.c sums.c)
target_sources(rowfold_objects PRIVATE copy.c labeller.c means.c)

# It changes no value, and lets gcc vectorise the bounds, which have conditions.
set_source_files_properties(scores.c TARGET_DIRECTORY rowfold_portable
                            PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
