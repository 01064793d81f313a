# Conversions and checks: entry points that are built on the others.
target_sources(rowfold_objects PRIVATE
               ../convert/convert.c ../convert/errand.c ../convert/tfidf.c ../convert/transpose.c
               ../convert/weight.c
               ../check/arrays.c ../check/bound.c ../check/comparisons.c ../check/judge.c
               ../check/reductions.c ../check/terms.c ../check/trial.c)
