/* Upper bounds on the scores of a group of queries, one in each lane, with a few rows of b.
 *
 * The rows are packed in strips of a few. Dot products bound each pair as exact/plain_sums.h
 * proves. They are summed in f32 or, where that is faster, from rows that are quantised to 16 bits.
 */
#ifndef RF_CPU_SEARCH_STRIPS_H
#define RF_CPU_SEARCH_STRIPS_H

#include "cpu/search/kernels.h"
#include "exact/plain_sums.h"

#define rf_pack_strips RF_ISA(rf_pack_strips)
#define rf_bound_group RF_ISA(rf_bound_group)

enum {
    /* A tile's sums, a column of the queries, an element of b and a product fill 16 registers. */
    RF_STRIP = 6,
    RF_GROUP_VECTORS = 2,
    RF_GROUP = RF_GROUP_VECTORS * RF_FLOAT_LANES,
    RF_MOST_STRIP_COLS = 512
};

/* What a word of 32 bits holds: one element, or two. */
typedef enum rf_word_format { RF_FLOAT_WORDS, RF_QUANTISED_WORDS } rf_word_format;

/* Two 16-bit products take a multiplication and an addition. That beats two FMAs only where
 * integers are added by more units than multiply. */
RF_INLINE rf_word_format rf_fastest_words(int64_t cols) {
#ifdef RF_ISA_AVX2
    return cols >= 4 ? RF_QUANTISED_WORDS : RF_FLOAT_WORDS;
#else
    (void)cols;
    return RF_FLOAT_WORDS;
#endif
}

RF_INLINE int64_t rf_words_in_row(rf_word_format format, int64_t cols) {
    return format == RF_QUANTISED_WORDS ? (cols + 1) / 2 : cols;
}

/* A row is scaled to a norm of L = RF_QUANTISED_NORM, and each of its n elements is rounded to an
 * integer. The norm that the scale comes from is off by less than 2^-14, for n <= 512. So the
 * rounded row, which has moved by at most h = 0.501 sqrt(n), has a norm below 2^15: its elements
 * fit 16 bits, and no partial sum of a dot product reaches 2^30.
 *
 * That dot product is off by at most 2 h L (1 + 2^-14) + h^2, which is below 1.003 sqrt(n) / L of
 * the product of the scaled norms. Converting and unscaling it round five times more. So sqrt(n) /
 * RF_QUANTISED_SLACK of |a| |b| covers both, with 1% to spare for the errors of the keys. Added to
 * the slack, it raises each bound of exact/plain_sums.h by that much. */
#define RF_QUANTISED_NORM 32700.0F
#define RF_QUANTISED_SLACK 32000.0

RF_INLINE double rf_strip_slack(const rf_problem *problem, rf_word_format format) {
    return rf_plain_slack(RF_F32, problem->cols + (problem->floats_hold ? 0 : RF_NARROWING_DEPTH)) +
           (format == RF_QUANTISED_WORDS ? sqrt((double)problem->cols) / RF_QUANTISED_SLACK : 0);
}

/* Some rows of b in one format. The last strip is filled with rows whose bounds are NaN. */
typedef struct rf_strips {
    rf_word_format format;
    int64_t count; /* of strips */
    double slack;
    float greatest_key;  /* in size */
    float *keys, *units; /* of each row. A unit is what a quantised 1 stands for */
    int32_t *words;      /* each strip holds, for every word in turn, that one of its rows */
} rf_strips;

RF_INLINE rf_strips rf_lay_out_strips(rf_arena *arena, const rf_problem *problem,
                                      rf_word_format format, int64_t rows) {
    rf_strips b = {format, rf_divide_up(rows, RF_STRIP), .slack = rf_strip_slack(problem, format)};
    b.keys = rf_place(arena, b.count * RF_STRIP, sizeof(float));
    b.units = rf_place(arena, b.count * RF_STRIP, sizeof(float));
    b.words = rf_place(arena, b.count * RF_STRIP * rf_words_in_row(format, problem->cols),
                       sizeof(int32_t));
    return b;
}

/* A group of queries, and its bounds. Each array has RF_GROUP_VECTORS for each of its entries. */
typedef struct rf_group_bounds {
    float *buffers;     /* for rows that have to be converted */
    rf_floats *panel;   /* the columns, and then the words */
    rf_floats *partial; /* for each row of b: its bound, but for what depends only on the query */
    rf_floats *maxima;  /* for each strip: the greatest whole bound */
    rf_floats keys[RF_GROUP_VECTORS]; /* NaN if the query is out of range, as its bounds then are */
    /* A whole bound is partial * factor + addend. That keeps their order, however it is rounded. */
    rf_floats factors[RF_GROUP_VECTORS], addends[RF_GROUP_VECTORS];
} rf_group_bounds;

RF_INLINE void rf_lay_out_group(rf_group_bounds *group, rf_arena *arena, int64_t cols,
                                int64_t rows) {
    const int64_t length = rf_round_up(cols, RF_FLOAT_LANES), strips = rf_divide_up(rows, RF_STRIP);
    group->buffers = rf_place(arena, RF_FLOAT_LANES * length, sizeof(float));
    group->panel = rf_place(arena, RF_GROUP_VECTORS * length, sizeof(rf_floats));
    group->partial = rf_place(arena, RF_GROUP_VECTORS * strips * RF_STRIP, sizeof(rf_floats));
    group->maxima = rf_place(arena, RF_GROUP_VECTORS * strips, sizeof(rf_floats));
}

/* That of query q with row c, rounded as its strip's maximum is. */
RF_INLINE float rf_whole_bound(const rf_group_bounds *group, int64_t c, int64_t q) {
    const float partial = ((const float *)group->partial)[c * RF_GROUP + q];
    const float factor = ((const float *)group->factors)[q];
    const float addend = ((const float *)group->addends)[q];
    return RF_HAS_FMA ? fmaf(partial, factor, addend) : partial * factor + addend;
}

/* Gives whether all rows are in range. It uses the group's buffers and panel. */
bool rf_pack_strips(const rf_cpu_plan *plan, rf_range rows, rf_strips *b, rf_group_bounds *group);

/* For the first RF_GROUP of `rows`, the last of which stands in for any beyond them. */
void rf_bound_group(const rf_cpu_plan *plan, rf_range rows, const rf_strips *b,
                    rf_group_bounds *group);

#endif
