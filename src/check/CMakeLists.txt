target_sources(rowfold_objects PRIVATE arrays.c check.c claims.c examine.c lost_terms.c matches.c
               neighbours.c operations.c orders.c precision.c regions.c slips.c values.c words.c)
