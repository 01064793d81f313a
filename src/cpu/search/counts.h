/* From the counts of bits that pairs have in common to the sink: the end of the bits and overlap
 * engines. exact/bit_counts.h has the arithmetic. */
#ifndef RF_CPU_SEARCH_COUNTS_H
#define RF_CPU_SEARCH_COUNTS_H

#include "cpu/search/kernels.h"
#include "exact/bit_counts.h"

/* A row of a, as it meets a piece of b. Columns count from the start of the piece. */
typedef struct rf_counted_row {
    const rf_cpu_plan *plan;
    const rf_task *task;
    const float *others; /* the bits set in each row of the piece; NaN for the padding */
    int64_t i, first_column;
    double bits, threshold;
    float unit; /* the bits in common that each of an engine's counts is worth: a power of two */
    rf_bit_test test;
} rf_counted_row;

RF_INLINE void rf_set_counted_threshold(rf_counted_row *row, double threshold) {
    row->threshold = threshold;
    row->test = rf_bit_test_of(row->plan->traits, threshold, row->bits);
    row->test.slope *= row->unit;
}

RF_INLINE rf_counted_row rf_start_counted_row(const rf_cpu_plan *plan, const rf_task *task,
                                              const float *others, int64_t i, float bits,
                                              float unit) {
    const rf_range cols = task->block.cols;
    rf_counted_row row = {
        plan, task, others, i, rf_first_column(plan, i, cols), .bits = (double)bits, .unit = unit};
    rf_set_counted_threshold(&row,
                             plan->sink->threshold(plan->sink, i, cols.first + row.first_column));
    return row;
}

RF_INLINE rf_lane rf_counted_values(const rf_counted_row *row, rf_lane others, rf_lane common) {
    return rf_round_common_bits(row->plan->traits, others + row->bits, common * (double)row->unit,
                                row->plan->type == RF_F64);
}

/* Offers a pair if it passes. `from` is the lowest column that the row will still be tested at. */
RF_INLINE void rf_offer_counted(rf_counted_row *row, int64_t column, int32_t common, int64_t from) {
    const rf_cpu_plan *plan = row->plan;
    const int64_t left = row->task->block.cols.first;
    if (column < row->first_column || !rf_row_may_have(plan, row->i, left + column))
        return;
    const double value =
        rf_counted_values(row, rf_splat((double)row->others[column]), rf_splat(common))[0];
    if (rf_passes(plan->metric, value, row->threshold))
        rf_set_counted_threshold(row, plan->sink->offer(plan->sink, row->task->worker, row->i,
                                                        left + column, value, left + from));
}

/* Which pairs of a vector of columns may pass. */
RF_INLINE rf_float_mask rf_counted_hits(const rf_counted_row *row, int64_t column,
                                        rf_float_mask common) {
    const rf_floats others = *(const rf_floats *)(row->others + column);
    return rf_multiply_add_floats(__builtin_convertvector(common, rf_floats),
                                  rf_splat_floats(row->test.slope), -others) >= row->test.least;
}

/* Gives the sink RF_FLOAT_LANES columns, from a multiple of that. Columns must come in rising
 * order. */
RF_INLINE void rf_deliver_counted(rf_counted_row *row, int64_t column, rf_float_mask common) {
    if (!row->plan->every_value) {
        for (unsigned hits = rf_float_mask_bits(rf_counted_hits(row, column, common)); hits;
             hits &= hits - 1) {
            const int lane = __builtin_ctz(hits);
            rf_offer_counted(row, column + lane, common[lane], column + lane + 1);
        }
        return;
    }
    const rf_pairs_job *job = row->plan->sink->job;
    const rf_floats counts = __builtin_convertvector(common, rf_floats);
    for (int half = 0; half < 2; half++, column += RF_LANES) {
        const rf_lane values = rf_counted_values(row, rf_load_lane(row->others, RF_F32, column),
                                                 rf_widen(rf_half_of(counts, half)));
        rf_write_values(job, row->i, row->task->block.cols, row->first_column, column, values);
    }
}

#endif
