/* The arguments of the kernels that group a list and order its matches. Both C and CUDA compile
 * this. */
#ifndef RF_CUDA_SEARCH_KERNELS_LISTS_H
#define RF_CUDA_SEARCH_KERNELS_LISTS_H

#include "cuda/search/kernels/arguments.h"

enum {
    RF_SUMMED_COUNTS = 4 * RF_MOST_LIST_THREADS, /* by one block */
    RF_ORDERED_SPAN = 96 << 10, /* rows of B, whose bits a block holds to order matches */
    RF_SHORT_MATCHES = 128      /* a row of more is put in order by a block */
};

/* An exclusive prefix sum of counts, or of the set bits of words. */
typedef struct rf_counts_arguments {
    const uint32_t *words; /* 2 to `spacing_bits` apart */
    int count, spacing_bits;
    bool of_bits;
    uint32_t *starts; /* one for each, and the total last */
    uint32_t *totals; /* of each block's. If NULL, a block adds up all earlier counts for itself */
} rf_counts_arguments;

typedef struct rf_match_arrays {
    int64_t *i, *j;
    void *values;
} rf_match_arrays;

/* Writes one place of a batch of a round's matches. */
RF_INLINE void rf_store_match(const rf_pairs_job *round, rf_match_arrays out, int64_t place,
                              rf_entry entry) {
    out.i[place] = round->first_row + rf_entry_row(entry);
    out.j[place] = rf_entry_index(entry);
    rf_store(out.values, round->type, place, rf_score(round->metric, entry.score));
}

typedef struct rf_matches_arguments {
    rf_pairs_job round;
    const rf_entry *entries;
    int64_t count;
    /* A bit for each pair of the round, row by row, and how many are set before each word. Without
     * them, the entries are in order already, and none is dropped. */
    uint32_t *marks;
    const uint32_t *starts;
    int64_t skipped; /* the first matches, which the caller has */
    rf_match_arrays out;
    rf_entry *copy; /* takes the matches in place of `out`, unless NULL */
} rf_matches_arguments;

#endif
