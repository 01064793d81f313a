/* Running sums in double-double whose low word stays within u of their terms' sizes, so that their
 * error does not grow with the square of their length. */
#ifndef RF_CUDA_SEARCH_KERNELS_TWO_WORDS_CUH
#define RF_CUDA_SEARCH_KERNELS_TWO_WORDS_CUH

#include "exact/ball.h"

struct __align__(16) two_words {
    double hi, lo;
};

/* Adds `exact` to `hi`, and moves there what it can of `lo`. Only if `lo` is the larger
 * does the last line round, and then by u of it. */
RF_INLINE void carry(double &hi, double &lo, double exact) {
    const rf_ball sum = rf_two_sum(hi, exact);
    const double rest = lo + sum.lo;
    hi = sum.hi + rest;
    lo = rest - (hi - sum.hi);
}

RF_INLINE two_words joined(two_words a, two_words b) {
    const rf_ball sum = rf_ball_add(rf_ball_of(a.hi, a.lo, 0), rf_ball_of(b.hi, b.lo, 0), true);
    return {sum.hi, sum.lo};
}

#endif
