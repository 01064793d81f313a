target_sources(rowfold_objects PRIVATE coalesce.c convert.c host_call.c sort.c tfidf.c
               transpose.c weight.c)
