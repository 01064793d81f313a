/* Gaps for dot products and cosines. As in box.h, a gap is a cheap f64 number that is not negative
 * and is lower for nearer rows, and from which a bound on the rounded value follows. Rows are
 * finite, and have n <= 2^16 columns. */
#ifndef RF_EXACT_PRODUCT_GAPS_H
#define RF_EXACT_PRODUCT_GAPS_H

#include "exact/box.h"

/* ---- Cosines: the gap is box.h's for squared differences, between normalised rows ---- */

/* Leaves a row of zeros as it is. Dividing by the largest element first keeps the sum of squares
 * within 1..n, so it cannot overflow, and what underflows is far below u. */
RF_INLINE void rf_normalise_row(double *x, int cols) {
    double largest = 0, squares = 0;
    for (int c = 0; c < cols; c++)
        largest = fmax(largest, fabs(x[c]));
    if (largest == 0)
        return;
    for (int c = 0; c < cols; c++) {
        x[c] /= largest;
        squares += x[c] * x[c];
    }
    const double norm = sqrt(squares);
    for (int c = 0; c < cols; c++)
        x[c] /= norm;
}

/* The highest rounded cosine of two rows whose gap is at least this.
 *
 * The sum of squares errs by (n + 2) u and its root by half that and u. With the two divisions, a
 * normalised row is within e = (n / 2 + 4) u of the exact one. If the exact ones are D <= 2 apart,
 * (1) of box.h gives gap <= (D + 2 e)^2 (1 + u)^(n + 2) <= D^2 + (8 n + 40) u, to first order. The
 * cosine is 1 - D^2 / 2, so it is at most 1 - gap / 2 + (4 n + 20) u. Another 4 u covers the two
 * roundings here and the higher orders. With a row of zeros the gap is about 1 at most, so the
 * bound is above their cosine of 0. Rounding keeps the order. */
RF_INLINE double rf_cosine_bound(double gap, int cols, bool wide) {
    const double most = fmin(1 - gap / 2 + (4 * cols + 24) * RF_UNIT, 1.0);
    return wide ? most : rf_narrow(most);
}

/* The same for the score of a metric that is a cosine or its complement. Subtracting 1 is exact
 * from 1/2 up. Below, it errs by u, which a column more of slack covers. */
RF_INLINE double rf_direction_bound(rf_metric metric, double gap, int cols, bool wide) {
    if (!rf_is_complement(metric))
        return rf_cosine_bound(gap, cols, wide);
    const double most = rf_cosine_bound(gap, cols + 1, true) - 1;
    return wide ? most : rf_narrow(most);
}

/* ---- Dot products: the gap starts from an offset, and an FMA subtracts each product ---- */

/* `sizes` is a computed sum, over the columns, of at least |x y| for every row y that is met. */
RF_INLINE double rf_dot_offset(double sizes) {
    return 2 * sizes + RF_UNDERFLOW;
}

/* The highest rounded dot product of a row whose gap is at least this.
 *
 * Every partial sum lies within 1/2..3/2 of the offset F, to first order. So the gap is positive,
 * its n FMAs err by 1.5 n u F together, and none underflows. The subtraction here and the addition
 * each round a number of at most F / 2. The slack may itself underflow, but F >= 2^-1000 makes that
 * 2^-22 of it at most. If 3/2 F may overflow, nothing is known. */
RF_INLINE double rf_dot_bound(double gap, double offset, int cols, bool wide) {
    if (!(offset < 0x1p1023))
        return rf_infinity();
    const double most = offset - gap + offset * ((1.5 * cols + 2) * RF_UNIT * (1 + 0x1p-16));
    return wide ? most : rf_narrow(most);
}

#endif
