/* Bounds on the distances of rows from centres, by which k-means labels most rows on the CPU
 * without rounding any distance.
 *
 * A row and a centre are taken less a common origin and rounded to f32, as z and w. With u = 2^-24,
 * each of their elements is off by less than 2 u of itself, underflow aside. So the vector between
 * them moves by at most 2 u (|z| + |w|), and half its square by less than 5 u (|z|^2 + |w|^2).
 *
 * A sum of n terms in f32, in any order and fused or not, is off by less than 1.1 (n + 1) u of
 * their sizes. There are two: |z|^2 / 2, and the centre's score |w|^2 / 2 - z . w. The score's
 * first term must itself be summed in f64 and rounded once, or it would count twice. All the sizes
 * add up to at most |z|^2 + |w|^2. So the two together are within slack (|z|^2 + |w|^2) of half the
 * squared distance, and the slack has room for a few more roundings in the steps below.
 *
 * Between steps a row keeps two bounds on distances, and the triangle inequality moves them as far
 * as the centres have moved (Hamerly, 2010). */
#ifndef RF_EXACT_CENTRES_H
#define RF_EXACT_CENTRES_H

#include "exact/portable.h"

enum { RF_MOST_CENTRE_TERMS = 1 << 16 };

/* With squares below the first, nothing overflows. The second covers all that underflows. */
#define RF_LARGEST_CENTRE_SQUARES 0x1p100F
#define RF_CENTRE_DUST 0x1p-100F

/* Each covers the roundings of one step. The second also keeps two squared distances from rounding
 * to the same f32. */
#define RF_FLOAT_UP (1 + 0x1p-21F)
#define RF_FLOAT_DOWN (1 - 0x1p-21F)

RF_INLINE float rf_centre_slack(int64_t terms) {
    return (float)(9 * terms + 192) * 0x1p-27F; /* (9 n / 8 + 24) u */
}

/* What a centre's score starts from, before z . w is subtracted. With the same for the row, that is
 * a lower bound on half their squared distance. */
RF_INLINE float rf_centre_key(float squares, float slack) {
    return (0.5F - slack) * squares;
}

/* The distance to a row's own centre is at most `near`, and to any other at least `far`. */
typedef struct rf_row_bounds {
    float near, far;
} rf_row_bounds;

/* From a row's two least scores, and the squares of the row and of the first's centre. They are NaN
 * or infinite if the row is out of range. */
RF_INLINE rf_row_bounds rf_bounds_from_scores(float least, float second, float row_squares,
                                              float centre_squares, float slack) {
    const float key = row_squares < RF_LARGEST_CENTRE_SQUARES ? rf_centre_key(row_squares, slack)
                                                              : (float)rf_nan();
    const float most = least + key + 2 * slack * (row_squares + centre_squares) + RF_CENTRE_DUST;
    const float other = second + key - RF_CENTRE_DUST;
    const rf_row_bounds bounds = {sqrtf(2 * most) * RF_FLOAT_UP,
                                  other > 0 ? sqrtf(2 * other) * RF_FLOAT_DOWN : 0};
    return bounds;
}

/* At least how far a centre has moved, from the exact squares of its two f32 forms and of their
 * difference, or sums of those in f64. Each form is within 2 u of its length from the centre. */
RF_INLINE float rf_centre_move(double before, double after, double difference) {
    return (float)(sqrt(difference) + 0x1p-23 * (sqrt(before) + sqrt(after)) + 0x1p-100) *
           RF_FLOAT_UP;
}

/* A negative `far` stays negative, and so proves nothing. */
RF_INLINE rf_row_bounds rf_moved_bounds(rf_row_bounds bounds, float own_move, float others_move) {
    const rf_row_bounds moved = {(bounds.near + own_move) * RF_FLOAT_UP,
                                 (bounds.far - others_move) * RF_FLOAT_DOWN};
    return moved;
}

/* Whether the squared distance to the row's own centre rounds to less than any other does. `near`
 * is at least 2^-50, and no first `far` is above 2^52, so neither underflow nor overflow makes a
 * tie. */
RF_INLINE bool rf_keeps_label(rf_row_bounds bounds) {
    return bounds.near < bounds.far * RF_FLOAT_DOWN;
}

#endif
