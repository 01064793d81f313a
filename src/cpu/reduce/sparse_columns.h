/* A block of the columns of a CSR matrix, as the passes over its entries fill it in. */
#ifndef RF_CPU_REDUCE_SPARSE_COLUMNS_H
#define RF_CPU_REDUCE_SPARSE_COLUMNS_H

#include "cpu/reduce/sparse_weights.h"

#include "exact/integer.h"

enum { RF_SCAN_WEIGHT = 1 << 16 }; /* rows and entries in a task */

/* A column is as few words as its reduction needs, so that more of them stay in the cache. */
typedef union rf_column_word {
    double number;
    int64_t count;
} rf_column_word;

/* Its words, for a sum: how many entries were NaN, and then one ball or two. */
enum { RF_NANS, RF_BALLS };

/* For an extreme. */
enum { RF_BEST_VALUE, RF_BEST_ROW, RF_CANDIDATES, RF_EXTREME_WORDS };

/* For any reduction of integers: how many entries there were, and then their state. */
enum { RF_INTEGERS_SEEN, RF_INTEGER_STATE, RF_INTEGER_WORDS = 1 + sizeof(rf_integer_state) / 8 };

RF_INLINE rf_integer_state *rf_integers_of(rf_column_word *column) {
    return (rf_integer_state *)(column + RF_INTEGER_STATE);
}

/* For a weighted mean. */
enum { RF_WEIGHTED_WORDS = sizeof(rf_weighted_sums) / 8 };

RF_INLINE rf_weighted_sums *rf_weighted_sums_of(rf_column_word *column) {
    return (rf_weighted_sums *)column;
}

/* Whether the sums of floats are double-doubles. */
RF_INLINE bool rf_has_wide_sums(const rf_reduce_job *job) {
    return job->type == RF_F64 || job->x.type == RF_F64;
}

RF_INLINE rf_integer_rule rf_integer_rule_of(const rf_reduce_job *job) {
    return rf_integer_rule_for(job->x.type, rf_reduction_formula(job->reduction),
                               rf_is_extreme(job->reduction), rf_seeks_maximum(job->reduction));
}

RF_INLINE int64_t rf_ball_words(bool wide) {
    return wide ? 3 : 2;
}

RF_INLINE int64_t rf_sum_words(rf_formula formula, bool wide) {
    return RF_BALLS + rf_superacc_sums(formula) * rf_ball_words(wide);
}

RF_INLINE rf_ball rf_load_ball(const rf_column_word *words, bool wide) {
    return rf_ball_of(words[0].number, wide ? words[2].number : 0, words[1].number);
}

/* The radius was summed to nearest. Fewer than 2^51 roundings cannot have halved it. */
RF_INLINE rf_ball rf_finished_ball(const rf_column_word *words, bool wide) {
    const rf_ball sum = rf_load_ball(words, wide);
    return rf_ball_of(sum.hi, sum.lo, 2 * sum.radius);
}

RF_INLINE void rf_store_ball(rf_column_word *words, rf_ball ball, bool wide) {
    words[0].number = ball.hi;
    words[1].number = ball.radius;
    if (wide)
        words[2].number = ball.lo;
}

typedef struct rf_column_superacc {
    rf_superacc superacc;
    int64_t added;
} rf_column_superacc;

typedef struct rf_column_block {
    rf_context *context;
    const rf_reduce_job *job;
    rf_formula formula;
    int threads;
    int64_t first, width;    /* its columns */
    int64_t from, to;        /* the columns that the current pass reads */
    rf_column_word *columns; /* `width` for each thread, of `words` each */
    int64_t words;
    int32_t *slot;                 /* for each column: its superaccumulator, or below 0 */
    rf_column_superacc *superaccs; /* `superacc_count` for each thread, during the exact passes */
    int64_t superacc_count;
    rf_denominators *denominators; /* of a weighted mean */
    _Atomic int64_t *overflow;     /* lowered to each result that RF_I64 does not hold */
} rf_column_block;

RF_INLINE rf_column_word *rf_column_of(const rf_column_block *work, int worker, int64_t col) {
    return work->columns + (worker * work->width + col) * work->words;
}

RF_INLINE rf_extreme rf_best_of(const rf_column_word *column) {
    return (rf_extreme){column[RF_BEST_VALUE].number, column[RF_BEST_ROW].count};
}

RF_INLINE int64_t rf_scan_tasks(const rf_matrix *x) {
    return rf_divide_up(x->rows + x->entries, RF_SCAN_WEIGHT);
}

/* Adds the entries in columns `from` up to `to` of the block: to the superaccumulators during an
 * exact pass, else to the columns' words. */
rf_status rf_scan_entries(rf_column_block *work, int64_t from, int64_t to);

#endif
