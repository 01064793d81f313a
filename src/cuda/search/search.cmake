set(search_sources argmin assign base bits blocked cells choose costs dense_dots densify direct dots
                   filter gather links list long_rows matches matrix maxima merge moduli nearest
                   overlap paired panel pilot postings residues search searcher selection sets
                   sharpening sharper short_rows sparse sparse_dots staged stored term_tiles thin
                   tiles tree tree_build warp_filter)
set(search_modules argmin assign bits blocked cells decode direct dots dots_round doubled_dots
                   encode few filter gather index lean_top_k lists long_rows marked ordering pack
                   pilot postings products prune quantise refine repeats selection sets sparse
                   sparse_dots staged statistics term_tiles thin tiles top_k tree tree_build)
list(TRANSFORM search_sources REPLACE "(.+)" "search/\\1.c")
list(TRANSFORM search_modules PREPEND search/)
target_sources(rowfold_objects PRIVATE ${search_sources})
list(APPEND modules ${search_modules})
list(APPEND hopper_modules search/assign search/filter search/products)
