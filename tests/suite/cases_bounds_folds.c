/* The CPU reductions' own bounds, on the portable vectors: the fast rounding test and anchored
 * sums. Then those of CSR columns, through the targets. */
#include "cpu/reduce/fast_rounding.h"
#include "cpu/reduce/strips.h"
#include "suite.h"

/* ---- The fast rounding test ---- */

static rf_ball times(rf_ball a, rf_ball b) {
    return rf_ball_multiply(a, b, true);
}

/* A ball with about this centre, and `share` of its size for a radius. */
static rf_ball around(rf_ball centre, double share, bool wide) {
    return rf_ball_of(centre.hi, wide ? centre.lo : rf_splat(0), rf_abs(centre.hi) * share);
}

static void add_end(rf_fixed *sum, rf_ball x, int side) {
    rf_fixed_add(sum, x.hi[0]);
    rf_fixed_add(sum, x.lo[0]);
    rf_fixed_add(sum, side * x.radius[0]);
}

/* The correctly rounded result, if the sums are at the lower (-1) or upper (1) ends of their balls.
 */
static double result_at(rf_formula formula, bool wide, rf_ball first, rf_ball second, double n,
                        int side) {
    rf_superacc superacc = {0};
    rf_scratch scratch;
    add_end(&superacc.sum[0], first, side);
    add_end(&superacc.sum[1], second, side);
    rf_superacc_carry(&superacc, formula);
    return rf_superacc_round(&superacc, formula, wide ? RF_F64 : RF_F32, (int64_t)n, 0, &scratch);
}

/* A result a few allowances from a tie. */
static rf_ball beside_a_tie(bool wide) {
    const double size = 1 + random_unit(), below = wide ? size : (double)(float)size;
    const double off = 6 * (random_unit() - 0.5) * rf_allowed_error(wide) * size;
    return rf_two_sum(rf_splat(below), rf_splat((wide ? 0x1p-53 : 0x1p-24) + off));
}

/* Whatever a fast rounding test settles must hold at both ends of its sums. Their radii, and for
 * variances the cancellation, take from an eighth of the allowance to many times it. */
CASE(bounds_fast_rounding) {
    int64_t settled = 0;
    const int64_t trials = scaled(200000, 2000);
    for (int64_t trial = 0; trial < trials; trial++) {
        const bool wide = trial % 2;
        const rf_formula formula = (rf_formula)random_between(RF_FORMULA_VAR, RF_FORMULA_NORM);
        const bool norm = formula == RF_FORMULA_NORM;
        const double n = norm ? 1 : (double)random_between(2, 1000);
        const double lost_bits = one_in(2) ? 0 : (wide ? 33 : 12) + 9 * random_unit() - 3;
        const double mean = norm ? 0 : sqrt(exp2(lost_bits));
        const rf_ball result = beside_a_tie(wide);
        const rf_ball spread = formula == RF_FORMULA_VAR ? result : times(result, result);
        const rf_ball count = rf_exactly(rf_splat(n)), sum = rf_exactly(rf_splat(mean * n));
        const rf_ball exact = rf_ball_add(times(spread, count),
                                          rf_ball_divide(times(sum, sum), count.hi, true), true);
        const double share = one_in(4) ? 0
                                       : exp2(6 * random_unit() - 3) * rf_allowed_error(wide) *
                                             spread.hi[0] * n / exact.hi[0];
        const bool on_total = !norm && one_in(2);
        const rf_ball total = around(sum, on_total ? share : 0, wide);
        const rf_ball squares = around(exact, on_total ? 0 : share, wide);
        const rf_ball first = norm ? squares : total;
        const rf_rounded quick =
            rf_fast_rounding(formula, wide, first, squares, rf_counts_of(formula, count.hi, 0));
        const double value = (wide ? quick.value : rf_narrow(quick.value))[0];
        settled += quick.settled[0] != 0;
        for (int side = -1; quick.settled[0] && side <= 1; side += 2)
            if (value != result_at(formula, wide, first, squares, n, side))
                fail("formula %d: a fast_rounding gave %a, which one end does not", formula, value);
    }
    CHECK(settled > trials / 20);
}

/* An exact sum as near as it can be to n times a midpoint of f32, on both sides of the greatest n
 * for which the mean may be rounded twice. */
CASE(bounds_fast_rounding_mean) {
    for (int64_t trial = 0; trial < scaled(20000, 1000); trial++) {
        const double below = (double)(float)(1 + random_unit()), midpoint = below + 0x1p-24;
        const double n = floor(exp2(26 + 4 * random_unit()));
        double sum = n * midpoint;
        if (fma(n, midpoint, -sum) == 0)
            sum = nextafter(sum, one_in(2) ? 0 : 2 * sum);
        const double right = fma(n, midpoint, -sum) > 0 ? below : below + 0x1p-23;
        const rf_rounded quick = rf_exact_total(rf_exactly(rf_splat(sum)), rf_splat(n), true);
        CHECK(quick.settled[0] ? rf_narrow(quick.value)[0] == right : n >= 0x1p28);
    }
}

/* ---- Anchored sums ---- */

/* Adds the terms in one chain, as a column does, on the least anchor that their mass allows. The
 * ball has to hold the exact sum. */
static void check_anchored(rf_term_set terms, const double *x, const double *y, int count) {
    const rf_recipe recipe = {terms, RF_F64, true};
    double guess[3] = {0};
    rf_partial partial = rf_start_on_guess(recipe, guess);
    do {
        partial = rf_start_on(recipe, &partial.field[RF_ANCHOR]);
        for (int k = 0; k < count; k++) {
            const rf_lane left = rf_splat(x[k]), right = rf_splat(y[k]);
            rf_visit(recipe, &partial, &left, &right, rf_splat(0));
        }
    } while (rf_correct_anchors(recipe, &partial, count, guess));
    rf_fold_state state;
    rf_remove_anchors(recipe, &partial);
    rf_make_balls(recipe, &partial, rf_splat(0), count, count, &state);
    for (int side = -1; side <= 1; side += 2) {
        rf_fixed room_left = {0};
        for (int k = 0; k < count; k++)
            rf_fixed_add_product(&room_left, side * x[k], y[k], 0);
        rf_fixed_add(&room_left, -side * state.sum[0].hi[0]);
        rf_fixed_add(&room_left, -side * state.sum[0].lo[0]);
        rf_fixed_add(&room_left, state.sum[0].radius[0]);
        rf_fixed_carry(&room_left);
        if (room_left.limb[RF_LIMBS - 1] < 0)
            fail("terms %d: %a + %a +- %a misses the sum of %d", terms, state.sum[0].hi[0],
                 state.sum[0].lo[0], state.sum[0].radius[0], count);
    }
}

/* After a 1, whose anchor has a grid of 2^-49, each term is just too small to move the high word,
 * and loses the low word almost half of its last place. */
CASE(bounds_anchored_lost_terms) {
    double x[RF_BLOCK_DEPTH] = {1}, ones[RF_BLOCK_DEPTH] = {1};
    for (int n = 1; n < RF_BLOCK_DEPTH; n++) {
        x[n] = 0x1p-50 - 0.51 * ldexp(0x1p-50, ilogb(n) - 52);
        ones[n] = 1;
        check_anchored(RF_TERMS_SUM, x, ones, n + 1);
        check_anchored(RF_TERMS_DOT, x, ones, n + 1);
    }
}

/* Terms of one sign carry the high word as far as it goes. Their last bits lie from well above to
 * well below the least that the low word can hold, so the proof of exactness is crossed. */
CASE(bounds_anchored_edges) {
    enum { MOST = 32 };
    for (int64_t trial = 0; trial < scaled(20000, 500); trial++) {
        double x[MOST], ones[MOST];
        const int count = (int)random_between(2, MOST), small = (int)random_between(-54, -40);
        const double sign = one_in(2) ? 1 : -1;
        for (int k = 0; k < count; k++) {
            x[k] = sign * ldexp(1 + random_unit(), k == 0 || one_in(8) ? 0 : small);
            ones[k] = 1;
        }
        check_anchored(one_in(2) ? RF_TERMS_SUM : RF_TERMS_DOT, x, ones, count);
    }
}

/* ---- The columns of CSR ---- */

/* A column reaches a tie and steps back from it. Each later entry is just too small to move the
 * last word of the sum, but together they carry it over by a quarter of their total. */
CASE(bounds_lost_in_sparse_columns) {
    enum { LOST = 64, ROWS = 3 + LOST };
    for (int wide = 0; wide < 2; wide++) {
        const double last_place = wide ? 0x1p-106 : 0x1p-52;
        double values[ROWS][2] = {{1}, {wide ? 0x1p-53 : 0x1p-24}, {-0.375 * LOST * last_place}};
        for (int r = ROWS - LOST; r < ROWS; r++)
            values[r][0] = 0x1.ffp-2 * last_place;
        sample x = sample_of((const double *)values, wide ? RF_F64 : RF_F32, ROWS, 2, CSR32);
        agree(&(problem){.op = REDUCE, .a = &x, .reduction = RF_SUM, .reduce.over = RF_COLUMNS});
        free_sample(&x);
    }
}

/* Four rows whose sum is just above a tie of f32, by the last bit of an element that is about as
 * small as one can be for sums of doubles to stay exact. */
CASE(bounds_few_rows_are_exact) {
    enum { COLS = 48 };
    double values[4][COLS];
    for (int col = 0; col < COLS; col++) {
        const double scale = col % 3 == 0   ? 1
                             : col % 3 == 1 ? 0x1p-85
                                            : 0x1p100,
                     small = ldexp(scale, -24 - col / 3);
        values[0][col] = scale;
        values[1][col] = 0x1p-24 * scale;
        values[2][col] = (1 + 0x1p-23) * small;
        values[3][col] = -small;
    }
    sample x = sample_of(values[0], RF_F32, 4, COLS, PACKED);
    agree(&(problem){REDUCE, &x, .reduction = RF_SUM, .reduce.over = RF_COLUMNS});
    agree(&(problem){REDUCE, &x, .reduction = RF_MEAN, .reduce.over = RF_COLUMNS});
    free_sample(&x);
}
