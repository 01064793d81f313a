/* The blocking loops of one call. As many pieces of a as fit are packed into a band, and those of b
 * into a slab. Each piece of the band meets each of the slab, and then the next slab is packed. */
#ifndef RF_CPU_SEARCH_SEARCH_H
#define RF_CPU_SEARCH_SEARCH_H

#include "cpu/search/staged.h"
#include "cpu/search/threads.h"

/* Packed pieces of one side. */
typedef struct rf_pieces {
    rf_range rows;            /* those that it holds now */
    char **pieces, *memory;   /* one allocation */
    int64_t places, capacity; /* the most pieces, and the most bytes */
} rf_pieces;

/* A dense matrix as CSR. `entries` is NULL if no copy has been made. */
typedef struct rf_compressed {
    rf_matrix matrix;
    int64_t *offsets, *entries; /* the columns, then the values */
} rf_compressed;

typedef struct rf_cpu_search {
    rf_cpu_plan plan;
    int threads;
    char *scratch;
    int64_t scratch_stride;
    rf_pieces band, slab;
    rf_compressed copies[2];
    rf_stage stage;
    /* The centring and `lent`, the first rows of b, are a prepared base's. The slab is then only
     * for rows that were added since. */
    bool borrowed;
    rf_pieces lent;

    rf_hints hints;
    _Atomic int64_t pairs_done;
    int64_t pairs_reported; /* work that is done again is not reported again */
} rf_cpu_search;

/* The rows of b that a search has to pack itself. */
static inline rf_range rf_unpacked_rows(const rf_cpu_search *search) {
    return (rf_range){search->borrowed ? search->lent.rows.end : 0, search->plan.b.rows};
}

/* ---- search.c ---- */

/* Close the search whether or not this succeeds. */
rf_status rf_cpu_search_open(rf_cpu_search *search, rf_context *context, rf_cpu_sink *sink);

/* Offers the sink the pairs of a block, and perhaps of some columns on either side. Stops early if
 * the sink is full. */
rf_status rf_cpu_search_run(rf_cpu_search *search, rf_pair_block block);

/* Opens, runs and closes a search, for all of the sink's job. */
rf_status rf_cpu_search_all(rf_context *context, rf_cpu_sink *sink);

/* ---- matrix.c, matches.c, nearest.c and repeats.c ---- */

/* Writes to the job's matrix: with `every_value`, perhaps also those that fail its cut-off. */
rf_cpu_sink rf_matrix_sink(const rf_pairs_job *job, bool every_value);

/* rf_cpu_matches and rf_cpu_nearest as one search, which masks any selection. */
rf_status rf_cpu_matches_undivided(rf_context *context, const rf_pairs_job *job,
                                   rf_match_fn receive, void *user);
rf_status rf_cpu_nearest_undivided(rf_context *context, const rf_pairs_job *job);

/* The latter, without looking for rows that repeat. */
rf_status rf_cpu_nearest_of_all(rf_context *context, const rf_pairs_job *job);

/* rf_cpu_search_all for the sink of the nearest, but faster if many rows repeat. */
rf_status rf_search_repeats(rf_context *context, rf_cpu_sink *sink);

/* ---- choose.c ---- */

/* Starts a search: its plan, centring, shape and threads. `sink` is NULL while a base is prepared,
 * and `base` is a prepared search to borrow from, or NULL. */
rf_status rf_choose_engine(rf_cpu_search *search, rf_context *context, const rf_pairs_job *job,
                           rf_cpu_sink *sink, const rf_cpu_search *base);

/* ---- prepare.c ---- */

/* What a job's `prepared` has to lend, or NULL. */
rf_status rf_prepared_search(rf_context *context, const rf_pairs_job *job, bool every_value,
                             const rf_cpu_search **found);

/* ---- store.c ---- */

typedef struct rf_piece_sizes {
    int64_t count, most, total;
} rf_piece_sizes;

rf_piece_sizes rf_measure_pieces(const rf_cpu_plan *plan, rf_side side, rf_range rows);

int64_t rf_scratch_bytes(const rf_cpu_plan *plan);
rf_status rf_reserve_scratch(rf_cpu_search *search);

/* Room for the largest piece, and for more within `wanted` bytes. */
rf_status rf_reserve_pieces(rf_cpu_search *search, rf_side side, rf_piece_sizes sizes,
                            int64_t wanted);

/* Packs the pieces of `rows`, as far as there is room. */
rf_status rf_pack_pieces(rf_cpu_search *search, rf_side side, rf_range rows);

/* Frees all that a search holds. A zeroed one is allowed. */
void rf_cpu_search_close(rf_cpu_search *search);

/* ---- compress.c ---- */

/* Copies `rows` of a dense matrix, leaving the others empty, unless that takes too much memory. */
rf_status rf_compress(rf_context *context, const rf_matrix *x, rf_range rows, rf_compressed *copy);

void rf_release_compressed(rf_context *context, rf_compressed *copy);

#endif
