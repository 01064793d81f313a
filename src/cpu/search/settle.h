/* From a row of computed dot products to the sink: the end of the tiles and the sparse engine. */
#ifndef RF_CPU_SEARCH_SETTLE_H
#define RF_CPU_SEARCH_SETTLE_H

#include "cpu/search/summary.h"

#define rf_settle_block RF_ISA(rf_settle_block)
#define rf_settle_row RF_ISA(rf_settle_row)
#define rf_settle_lower_bound RF_ISA(rf_settle_lower_bound)
#define rf_settle RF_ISA(rf_settle)

/* One row's dot products with a piece of b. A high word of -0 says that no product was added. */
typedef struct rf_dots {
    const rf_lane *hi, *lo; /* lo is NULL for plain sums */
    double depth;           /* as pair.h defines it */
    double spread; /* doubled: the errors in lo add up to at most spread * depth * u |a| |b| */
    const rf_lane *radius; /* if not NULL, hi and lo are normalised, and within this */
} rf_dots;

typedef struct rf_settler {
    const rf_cpu_plan *plan;
    const rf_task *task;
    rf_summaries a, b;
    double block_slack;                         /* before the current row's offset */
    rf_lane *column_thresholds, *column_levels; /* if mirrored */
    int64_t refined; /* pairs so far that their dot products did not settle */

    /* The current row. Its columns count from the start of the block. */
    int64_t i, first_column;
    double slack, key, offset, threshold, level;
    double known_threshold; /* from rf_settle_lower_bound, until the sink's is nearer */
    rf_row_summary summary;
} rf_settler;

RF_INLINE void rf_lay_out_settler(rf_arena *arena, int64_t width, rf_settler *settler) {
    settler->column_thresholds = rf_place(arena, rf_lanes_for(width), sizeof(rf_lane));
    settler->column_levels = rf_place(arena, rf_lanes_for(width), sizeof(rf_lane));
}

/* RF_WITH_SUMS_OF, with a kind of its own for a correlation. */
#define RF_WITH_PREFILTER_OF(traits, function, ...)                                                \
    ((traits).less_means                                                                           \
         ? function(__VA_ARGS__,                                                                   \
                    (rf_metric_traits){.last_step = RF_STEP_NORMALISE, .less_means = true})        \
         : RF_WITH_SUMS_OF(traits, function, __VA_ARGS__))

/* What the prefilter's bounds for the current row and a column are too high by. */
RF_INLINE double rf_offsets_product(const rf_settler *settler, rf_metric_traits kind,
                                    int64_t column) {
    return kind.less_means ? settler->offset * ((const double *)settler->b.offsets)[column] : 0;
}

/* Starts a task whose pieces both begin with their summaries. */
void rf_settle_block(rf_settler *settler, const rf_cpu_plan *plan, const rf_task *task);

/* Starts row i. */
void rf_settle_row(rf_settler *settler, int64_t i);

/* Raises the row's threshold, given that k of its pairs have at least this score. */
void rf_settle_lower_bound(rf_settler *settler, double score);

/* Rounds some groups of RF_LANES columns, and gives them to the sink. `later` is the lowest column
 * that a later call for this row may go back to. */
void rf_settle(rf_settler *settler, const rf_dots *dots, rf_range groups, int64_t later);

#endif
