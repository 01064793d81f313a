/* Vectors of dot products that carry their own bounds, and so need to know nothing of their rows.
 * Each level is for what the one before it leaves open. */
#ifndef RF_CPU_MATMUL_SUMS_H
#define RF_CPU_MATMUL_SUMS_H

#include "cpu/matmul/kernels.h"

typedef enum rf_sum_level {
    RF_PLAIN_SUM,   /* for elements that floats hold, whose products are exact and never tiny */
    RF_DOUBLED_SUM, /* both as in exact/refine.h */
    RF_CAREFUL_SUM  /* two words and just what they lose, which tells ties and zeros */
} rf_sum_level;

RF_INLINE void rf_add_at_level(rf_sum_level level, rf_ball *sum, rf_lane x, rf_lane y) {
    if (level != RF_CAREFUL_SUM) {
        rf_add_product(sum, x, y, level == RF_DOUBLED_SUM);
        return;
    }
    rf_ball term = rf_two_product(x, y); /* exact, unless it is tiny */
    term.radius = rf_only_if((rf_abs(term.hi) < RF_SAFE_SIZE) & (x != 0.0) & (y != 0.0),
                             rf_splat(RF_UNDERFLOW));
    *sum = rf_ball_add(*sum, term, true);
}

/* For fewer than 2^32 terms. */
RF_INLINE rf_rounded rf_round_at_level(rf_sum_level level, rf_ball sum, int64_t terms,
                                       rf_type type) {
    const bool doubled = level == RF_DOUBLED_SUM;
    if (level != RF_CAREFUL_SUM)
        sum = rf_close_sum(sum, (double)terms, doubled, doubled);
    return level == RF_PLAIN_SUM && type == RF_F32 ? rf_ball_round(sum, false)
                                                   : rf_ball_round_to(sum, type);
}

#endif
