/* The open sums of a pair of rows under any metric, for both devices. refine.h, own_terms.h and
 * moments.h have their bounds. */
#ifndef RF_EXACT_PAIR_SUMS_H
#define RF_EXACT_PAIR_SUMS_H

#include "exact/moments.h"
#include "exact/own_terms.h"

/* It starts as zeros. A metric uses a few members, and the others fold away. */
typedef struct rf_pair_sums {
    /* As superacc.h or moments.h lists them. The total of own terms is the first. */
    rf_ball of[RF_MOMENT_SUMS];
    rf_lane poison; /* of own terms: NaN once an element is not finite */
} rf_pair_sums;

RF_INLINE int rf_sums_of_kind(rf_metric_traits kind) {
    return rf_is_moments_kind(kind) ? RF_MOMENT_SUMS : kind.last_step == RF_STEP_NORMALISE ? 3 : 1;
}

RF_INLINE rf_combined rf_own_terms_of(rf_pair_sums sums) {
    const rf_combined own = {sums.of[0], sums.poison};
    return own;
}

RF_INLINE void rf_set_own_terms(rf_pair_sums *sums, rf_combined own) {
    sums->of[0] = own.total;
    sums->poison = own.poison;
}

/* Adds the metric's term alone, and no squares. */
RF_INLINE void rf_add_pair_term(rf_pair_sums *sums, rf_lane x, rf_lane y, rf_metric_traits kind,
                                bool doubled) {
    if (kind.term == RF_TERM_OWN) {
        rf_combined own = rf_own_terms_of(*sums);
        rf_combine(kind, &own, x, y, doubled);
        rf_set_own_terms(sums, own);
        return;
    }
#ifdef __CUDACC__
    if (kind.term == RF_TERM_PRODUCT && !doubled) { /* the same in two FMAs */
        const rf_ball sum = sums->of[0];
        sums->of[0] = rf_ball_of(fma(x, y, sum.hi), 0, fma(fabs(x), fabs(y), sum.radius));
        return;
    }
#endif
    rf_add_term(&sums->of[0], kind.term, x, y, doubled);
}

RF_INLINE void rf_add_elements(rf_pair_sums *sums, rf_lane x, rf_lane y, rf_metric_traits kind,
                               bool doubled) {
    rf_add_pair_term(sums, x, y, kind, doubled);
    if (kind.last_step == RF_STEP_NORMALISE) {
        rf_add_product(&sums->of[1], x, x, doubled);
        rf_add_product(&sums->of[2], y, y, doubled);
    }
    if (rf_is_moments_kind(kind)) {
        rf_add_element(&sums->of[3], x, doubled);
        rf_add_element(&sums->of[4], y, doubled);
    }
}

RF_INLINE rf_ball rf_merge_open_sums(rf_ball a, rf_ball b, bool doubled) {
    return doubled ? rf_merge_doubled(a, b)
                   : rf_ball_of(a.hi + b.hi, rf_splat(0), a.radius + b.radius);
}

/* Adds 1 to the depth. */
RF_INLINE rf_pair_sums rf_merge_pair_sums(rf_pair_sums a, rf_pair_sums b, rf_metric_traits kind,
                                          bool doubled) {
    if (kind.term == RF_TERM_OWN) {
        rf_set_own_terms(&a,
                         rf_merge_combined(kind, rf_own_terms_of(a), rf_own_terms_of(b), doubled));
        return a;
    }
    a.of[0] = rf_merge_open_sums(a.of[0], b.of[0], doubled);
    a.of[1] = rf_merge_open_sums(a.of[1], b.of[1], doubled);
    a.of[2] = rf_merge_open_sums(a.of[2], b.of[2], doubled);
    a.of[3] = rf_merge_open_sums(a.of[3], b.of[3], doubled);
    a.of[4] = rf_merge_open_sums(a.of[4], b.of[4], doubled);
    return a;
}

#endif
