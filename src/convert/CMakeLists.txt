target_sources(rowfold_objects PRIVATE convert.c errand.c tfidf.c transpose.c weight.c)
