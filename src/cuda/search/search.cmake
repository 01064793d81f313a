set(search_sources base choose direct filter list matches matrix moduli nearest paired panel
                   residues search sparse thin tiles)
set(search_modules decode direct encode few filter index lists pack products quantise sparse
                   statistics thin tiles top_k)
list(APPEND search_sources argmin overlap postings short_rows tree tree_build)
list(APPEND search_modules argmin postings tree tree_build)
list(TRANSFORM search_sources REPLACE "(.+)" "search/\\1.c")
list(TRANSFORM search_modules PREPEND search/)
target_sources(rowfold_objects PRIVATE ${search_sources})
list(APPEND modules ${search_modules})
list(APPEND hopper_modules search/products)
