/* Where results go. Any thread may call a sink.
 *
 * A row's threshold is the farthest rounded value that it still wants. Thresholds only come nearer,
 * so an old one is safe. The caller passes in `from` the lowest column that it will test against
 * the threshold. If the k-th neighbour's index is below that, a tie cannot displace it, and the
 * threshold is one step nearer.
 *
 * A sink ignores the pairs that the job's selection leaves out. So an engine serves a selection if
 * it takes all its thresholds from the sink, and skips such pairs only to save time. */
#ifndef RF_CPU_SEARCH_SINK_H
#define RF_CPU_SEARCH_SINK_H

#include "core/context.h"
#include "search/selection.h"

typedef struct rf_range {
    int64_t first, end;
} rf_range;

RF_INLINE int64_t rf_length(rf_range range) {
    return range.end - range.first;
}

/* The pairs of some rows of a with some rows of b, which are columns of the result. */
typedef struct rf_pair_block {
    rf_range rows, cols;
} rf_pair_block;

/* What a sink needs of a matrix that is compared with itself. */
typedef enum rf_symmetry {
    RF_ALL_PAIRS,
    RF_FROM_DIAGONAL,  /* j >= i */
    RF_ABOVE_DIAGONAL, /* j > i */
    RF_EITHER_WAY      /* all pairs, or those with j > i offered to both rows */
} rf_symmetry;

typedef struct rf_match {
    int64_t i, j;
    double value;
} rf_match;

typedef struct rf_cpu_sink rf_cpu_sink;

struct rf_cpu_sink {
    const rf_pairs_job *job;
    rf_symmetry symmetry;
    bool every_value; /* an engine may write values straight to the job's matrix */
    int64_t keeps;    /* how many of a row's nearest it keeps; 0 if it does not rank */
    bool may_stage;   /* its owner can take the results from rows of the matrix: see staged.h */
    bool ranked;      /* the search writes the job's neighbours, and offers only to open rows */
    atomic_bool full; /* it has overflowed and the block will be redone, so tasks may stop */

    /* Called before the rest. May be NULL. */
    rf_status (*start)(rf_cpu_sink *sink);
    /* In a ranked search, they stand on either side of any offers to some rows. */
    void (*open_rows)(void *sink, rf_range rows), (*close_rows)(void *sink, rf_range rows);
    double (*threshold)(rf_cpu_sink *sink, int64_t i, int64_t from);
    /* Takes a value or ignores it, and gives the new threshold. */
    double (*offer)(rf_cpu_sink *sink, int worker, int64_t i, int64_t j, double value,
                    int64_t from);
    /* Offers values that pass their thresholds, if those never change. May be NULL. */
    void (*offer_all)(rf_cpu_sink *sink, int worker, const rf_match *found, int64_t count);
    /* Called when all of a block has been offered. May be NULL. */
    void (*finish_block)(rf_cpu_sink *sink, rf_pair_block block);
};

/* The rows of a that are asked for. */
RF_INLINE rf_range rf_window(const rf_pairs_job *job) {
    return (rf_range){job->first_row, job->first_row + job->row_count};
}

/* Whether the mirror image of every pair is asked for too. */
RF_INLINE bool rf_is_square(const rf_pairs_job *job) {
    return job->self && job->row_count == job->a.rows;
}

#endif
