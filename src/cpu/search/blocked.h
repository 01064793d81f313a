/* What the files of the blocked engine share, and no others include.
 *
 *   blocked.c           runs a task, and estimates its cost
 *   blocked_values.c    adds up and rounds the pairs of some groups of queries
 *   blocked_quick.c     tries that in fewer steps first, for short rows of floats
 *   blocked_results.c   delivers those values */
#ifndef RF_CPU_SEARCH_BLOCKED_H
#define RF_CPU_SEARCH_BLOCKED_H

#include "cpu/search/lifted.h"
#include "cpu/search/spans.h"

#define rf_measure_others RF_ISA(rf_measure_others)
#define rf_find_values RF_ISA(rf_find_values)
#define rf_measure_quickly RF_ISA(rf_measure_quickly)
#define rf_round_quickly RF_ISA(rf_round_quickly)
#define rf_deliver_values RF_ISA(rf_deliver_values)
#define rf_flush_matches RF_ISA(rf_flush_matches)

enum {
    MOST_RANKED = 64,
    LISTED = 256 /* matches that go to the sink together */
};

typedef enum precision { PLAIN, WHOLE, DOUBLED } precision;

/* How the sums are found. */
typedef enum method { BY_COLUMNS, BY_SPANS, BY_INDEX } method;

typedef struct workspace {
    const rf_cpu_plan *plan;
    const rf_task *task;
    precision precision;
    method method;
    rf_side looked_up; /* BY_INDEX: the side that has no index */
    bool lifts;        /* its doubled sums by columns are lifted ones */
    bool ties;         /* its plain ones have often tied, so they are tested by their grains */
    bool transposed;   /* the plan and the task have a and b exchanged, but the job does not */
    int credit;        /* it tries rf_round_quickly while this is above 0 */
    double depth;      /* of the sums */
    rf_spans spans;
    rf_combined *sums;         /* without spans: of the current group */
    rf_lane *queries, *others; /* without spans: as rf_fetch_columns gives them */
    rf_lane *squares;          /* of the task's columns; BY_COLUMNS: their quick scales */
    rf_ball *scales;           /* for a cosine: the inverse norms of the task's columns */
    double *column_thresholds; /* if mirrored */
    rf_lane *grains;           /* of the task's columns, or 0 until they are needed */

    /* The current group of queries. Its columns count from the start of the task's. */
    rf_range rows, cols;
    rf_lane *values;    /* of an open pair: one that it cannot be nearer than */
    uint8_t *open;      /* a bit for each lane */
    bool has_open;      /* here, or in a group that was found together with this one */
    rf_lane own_grains; /* as for the columns */

    rf_match *matches;
    int64_t listed;
    int64_t refined;         /* pairs, so far in the task */
    int64_t unsettled, tied; /* vectors of them: left open, and added up again */
} workspace;

/* Groups of queries whose values are found together. */
typedef struct groups {
    rf_range rows;
    int64_t first; /* the number of the first in its band */
    rf_combined *sums;
    rf_lane *values;
    uint8_t *open;
} groups;

RF_INLINE void enter_group(workspace *work, const groups *all, int64_t n) {
    const int64_t first = all->rows.first + n * RF_LANES;
    work->rows = (rf_range){first, rf_min(first + RF_LANES, all->rows.end)};
    work->values = all->values + n * work->cols.end;
    work->open = all->open + n * work->cols.end;
}

/* The elements of column c's row of b, RF_LANES apart. */
RF_INLINE const double *others_at(const workspace *work, int64_t c) {
    return (const double *)(work->others + (c & -RF_LANES) / RF_LANES * work->plan->b.cols) +
           (c & (RF_LANES - 1));
}

/* Sets the columns' scales, and turns the spans' squares into norms. */
void rf_measure_others(workspace *work);

/* Sets the groups' values, and marks those that did not round as open. */
void rf_find_values(workspace *work, const groups *all);

/* The same two, for plain sums of products or squares by columns. It gives whether all rounded. */
void rf_measure_quickly(const workspace *work);
bool rf_round_quickly(workspace *work, const groups *all);

/* Refines the open values that may be wanted. It may keep some matches until they are flushed. */
void rf_deliver_values(workspace *work, const groups *all);
void rf_flush_matches(workspace *work);

#endif
