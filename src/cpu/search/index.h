/* An inverted index of some rows of a CSR matrix: for each column, the rows that are nonzero there.
 * Its size depends on the entries alone, so the number of columns may be anything. */
#ifndef RF_CPU_SEARCH_INDEX_H
#define RF_CPU_SEARCH_INDEX_H

#include "cpu/search/engine.h"

/* A common column's values are padded to a multiple of this. */
enum { RF_COMMON_STEP = 64 };

/* This many of the postings' rows can be read from any place in them. */
enum { RF_ROWS_STEP = 16 };

/* A column. Its postings are `count` rows, falling, and their values, from `start` on. A common one
 * has a count of RF_COMMON and no rows, but a value for each: +0 where the row has none. */
typedef struct rf_posting_list {
    int32_t start, count;
} rf_posting_list;

enum { RF_COMMON = -1 };

typedef struct rf_index {
    rf_posting_list *terms; /* a hash table, never full */
    int64_t *columns;       /* of its slots, or -1; NULL if each column has a slot of its own */
    uint64_t mask, multiplier;
    int shift;
    rf_type type;  /* of the values: RF_F32 or RF_F64 */
    int32_t *rows; /* counted from the first */
    void *values, *common;
    int64_t common_length, common_count; /* values in a common column; the entries that make one */
} rf_index;

/* For a row, with copying it to CSR if b is dense. */
static inline double rf_indexing_cycles(const rf_problem *problem) {
    enum { FEW_COLS = 256 }; /* their lists stay in the cache */
    return (problem->cols <= FEW_COLS ? 200 : 300) + 25 * problem->sparsity.a_terms +
           (problem->b_csr ? 0 : (double)problem->cols);
}

/* Narrow pieces keep sums and postings in the cache, but each needs its own look-ups. So a piece is
 * widened until a look-up finds several postings, and beyond the cache only if there are many. */
static inline rf_block_shape rf_index_shape(const rf_problem *problem) {
    enum { POSTINGS = 32, NARROWEST = 2048, CACHED = 1 << 16, MANY = 16, WIDEST = 1 << 22 };
    const int64_t widest = rf_min(rf_max(CACHED, problem->b_rows / MANY), WIDEST);
    const rf_sparsity sparsity = problem->sparsity;
    const double wanted = POSTINGS * sparsity.a_terms / (sparsity.overlap + 0x1p-30);
    const int64_t width = (int64_t)fmin(fmax(wanted, NARROWEST), (double)widest);
    /* A task clears its sums once, which its rows must repay. */
    return (rf_block_shape){rf_max(width / 64, 256), width};
}

rf_index rf_lay_out_index(rf_arena *arena, const rf_matrix *x, rf_range rows);

/* For a task: it stops if that is interrupted. */
void rf_build_index(rf_context *context, rf_index *index, const rf_matrix *x, rf_range rows);

RF_INLINE uint64_t rf_home_slot(const rf_index *index, int64_t column) {
    return (uint64_t)column * index->multiplier >> index->shift;
}

RF_INLINE uint64_t rf_home_of_entry(const rf_index *index, const rf_matrix *x, int64_t entry) {
    return rf_home_slot(index, rf_entry_column(x, entry));
}

RF_INLINE void rf_fetch_slot(const rf_index *index, uint64_t slot) {
    __builtin_prefetch(&index->terms[slot]);
    if (index->columns)
        __builtin_prefetch(&index->columns[slot]);
}

enum { RF_LOOK_AHEAD = 32 };

/* A walk over the entries of `x`, by a `step` of 1 or -1, calls this at each. It starts loading the
 * slot of an entry further on, and the postings of one half as far, whose slot has arrived by now.
 */
RF_INLINE void rf_look_ahead(const rf_index *index, const rf_matrix *x, int64_t entry,
                             int64_t step) {
    const int64_t far = entry + step * RF_LOOK_AHEAD, near = entry + step * RF_LOOK_AHEAD / 2;
    if (far < 0 || far >= x->entries)
        return;
    rf_fetch_slot(index, rf_home_of_entry(index, x, far));
    const int64_t start = index->terms[rf_home_of_entry(index, x, near)].start;
    __builtin_prefetch(index->rows + start);
    __builtin_prefetch(index->rows + start + RF_ROWS_STEP - 1);
    const char *values = (const char *)index->values + start * rf_type_size(index->type);
    __builtin_prefetch(values);
    __builtin_prefetch(values + RF_CACHE_LINE / 2);
}

/* A column that no row has gets a vacant slot, whose count is 0. */
RF_INLINE rf_posting_list *rf_find_postings(const rf_index *index, int64_t column) {
    if (!index->columns)
        return &index->terms[column];
    uint64_t slot = rf_home_slot(index, column);
    while (index->columns[slot] != column && index->columns[slot] >= 0)
        slot = (slot + 1) & index->mask;
    return &index->terms[slot];
}

#endif
