/* What moves between a search and its parts, one item at a time. Both C and CUDA compile this. */
#ifndef RF_PARTS_ITEMS_H
#define RF_PARTS_ITEMS_H

#include "search/selection.h"

/* `count` places of a list of rows, from place `first` on. Without a list, place n is row n. */
typedef struct rf_row_list {
    const uint32_t *rows;
    int64_t first, count;
} rf_row_list;

RF_INLINE int64_t rf_listed_row(rf_row_list list, int64_t n) {
    return list.rows ? list.rows[list.first + n] : list.first + n;
}

/* Some places of the list of A's rows, to be searched among some of the list of B's. */
typedef struct rf_part {
    int64_t key; /* of a set */
    uint32_t a_first, a_count, b_first, b_count;
    bool is_one_set; /* so `within` leaves none of its pairs out */
} rf_part;

/* The sets that a back end takes all at once. */
typedef struct rf_small_sets {
    int64_t most_rows, most_pairs; /* the rows are those of B */
} rf_small_sets;

RF_INLINE bool rf_is_small(rf_small_sets limits, rf_part set) {
    return set.b_count <= limits.most_rows &&
           (int64_t)set.a_count * set.b_count <= limits.most_pairs;
}

/* One matrix's arrays of a selection, and their copies for a list of its rows. Each copy may be
 * NULL. If `across` has a copy and no source, each row's key is its number. */
typedef struct rf_gathered_filters {
    rf_row_list list;
    const int64_t *within, *across;
    const double *cutoffs;
    const uint8_t *allow;
    int64_t *within_copy, *across_copy;
    double *cutoffs_copy;
    uint8_t *allow_copy;
} rf_gathered_filters;

RF_INLINE void rf_gather_filters_at(const rf_gathered_filters *side, int64_t n) {
    const int64_t row = rf_listed_row(side->list, n);
    if (side->within_copy)
        side->within_copy[n] = side->within[row];
    if (side->across_copy)
        side->across_copy[n] = side->across ? side->across[row] : row;
    if (side->cutoffs_copy)
        side->cutoffs_copy[n] = side->cutoffs[row];
    if (side->allow_copy)
        side->allow_copy[n] = side->allow[row];
}

/* A part's neighbours, which may already lie in their places of the whole job's result. */
typedef struct rf_part_neighbours {
    rf_row_list a, b;
    const int64_t *indices;
    const void *values;
    rf_pairs_job whole;
} rf_part_neighbours;

/* A part without rows of B was not searched, and gives padding. */
RF_INLINE void rf_scatter_neighbour(const rf_part_neighbours *part, int64_t query, int64_t rank) {
    const rf_pairs_job *whole = &part->whole;
    const int64_t from = query * whole->stride + rank;
    const int64_t to = (rf_listed_row(part->a, query) - whole->first_row) * whole->stride + rank;
    const int64_t index = part->b.count ? part->indices[from] : -1;
    whole->indices[to] = index < 0 ? -1 : rf_listed_row(part->b, index);
    rf_store(whole->values, whole->type, to,
             index < 0 ? rf_nan() : rf_load(part->values, whole->type, from));
}

#endif
