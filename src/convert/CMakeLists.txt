target_sources(rowfold_objects PRIVATE coalesce.c convert.c errand.c sort.c tfidf.c
               transpose.c weight.c)
