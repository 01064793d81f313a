/* The rounded value of one pair, from its two rows alone. It tries plain f64 sums (for an f32
 * result), then double-double sums, then the exact layer.
 *
 * Distances are summed from differences, so they never cancel. Each sum carries the sizes of what
 * was rounded in it, so rows with no term in common, and sums that rounded nothing, are exact. */
#include "cpu/pairs/kernels.h"
#include "reference/reference.h"

/* Roundings beside the additions within a lane: 3 to merge the lanes, twice for a doubled sum, and
 * at most 4 in a term (its difference twice, its product, and the joining of its errors). */
enum { EXTRA_DEPTH = 12 };

/* ---- The two rows, side by side ---- */

typedef struct pair_reader {
    const rf_matrix *a, *b;
    int64_t i, j;
    bool listed;         /* both are CSR, so only the columns that either has are read */
    rf_range in_a, in_b; /* the entries left if so, else in_a is the columns left */
    rf_lane x[RF_SPAN_LANES], y[RF_SPAN_LANES];
} pair_reader;

RF_INLINE void start_reading(pair_reader *pair, const rf_plan *plan, int64_t i, int64_t j) {
    const rf_matrix *a = pair->a = &plan->a, *b = pair->b = &plan->b;
    pair->i = i;
    pair->j = j;
    pair->listed = rf_is_sparse(a) && rf_is_sparse(b);
    pair->in_a = pair->in_b = (rf_range){0, a->cols};
    if (pair->listed) {
        pair->in_a = (rf_range){rf_row_start(a, i), rf_row_start(a, i + 1)};
        pair->in_b = (rf_range){rf_row_start(b, j), rf_row_start(b, j + 1)};
    }
}

static int64_t merge_entries(pair_reader *pair) {
    rf_range in_a = pair->in_a, in_b = pair->in_b;
    double *x = (double *)pair->x, *y = (double *)pair->y;
    int64_t count = 0;
    for (; count < RF_SPAN && rf_length(in_a) + rf_length(in_b) > 0; count++) {
        const int64_t left = rf_length(in_a) ? rf_entry_column(pair->a, in_a.first) : INT64_MAX;
        const int64_t right = rf_length(in_b) ? rf_entry_column(pair->b, in_b.first) : INT64_MAX;
        x[count] = left <= right ? rf_load(pair->a->data, pair->a->type, in_a.first++) : 0;
        y[count] = right <= left ? rf_load(pair->b->data, pair->b->type, in_b.first++) : 0;
    }
    for (int64_t k = count; k % RF_LANES; k++)
        x[k] = y[k] = 0;
    pair->in_a = in_a;
    pair->in_b = in_b;
    return count;
}

/* Gives how many vectors it has read: 0 at the end. */
RF_INLINE int64_t read_span(pair_reader *pair) {
    if (pair->listed)
        return rf_lanes_for(merge_entries(pair));
    const int64_t count = rf_min(rf_length(pair->in_a), RF_SPAN);
    if (count > 0) {
        rf_fetch(pair->a, pair->i, pair->in_a.first, count, pair->x);
        rf_fetch(pair->b, pair->j, pair->in_a.first, count, pair->y);
    }
    pair->in_a.first += count;
    if (rf_length(pair->in_a) > 0) {
        const int64_t next = rf_min(rf_length(pair->in_a), RF_SPAN);
        rf_prefetch(pair->a, pair->i, pair->in_a.first, next);
        rf_prefetch(pair->b, pair->j, pair->in_a.first, next);
    }
    return rf_lanes_for(count);
}

/* ---- Sums. Until one is closed, its radius holds the sizes of the terms that may round. ---- */

/* Doubled, the high word is exact and only the errors gathered in the low word may round. A product
 * so small that its error may underflow is marked by a size, which brings in RF_UNDERFLOW. */
RF_INLINE void add_product(rf_ball *sum, rf_lane x, rf_lane y, bool doubled) {
    if (!doubled) {
        sum->hi += x * y;
        sum->radius += rf_abs(x * y);
        return;
    }
    const rf_ball product = rf_two_product(x, y), next = rf_two_sum(sum->hi, product.hi);
    const rf_lane_mask tiny = (rf_abs(product.hi) < RF_SAFE_SIZE) & (x != 0.0) & (y != 0.0);
    sum->hi = next.hi;
    sum->lo += next.lo + product.lo;
    sum->radius += rf_abs(next.lo) + rf_abs(product.lo) + rf_only_if(tiny, rf_splat(RF_UNDERFLOW));
}

/* Doubled: (hi + lo)^2 = hi^2 + (2 hi + lo) lo, where |lo| <= u |hi|. */
RF_INLINE void add_squared_difference(rf_ball *sum, rf_lane x, rf_lane y, bool doubled) {
    const rf_ball difference = rf_two_sum(x, -y);
    add_product(sum, difference.hi, difference.hi, doubled);
    if (doubled) {
        const rf_lane rest = 2.0 * difference.hi * difference.lo;
        sum->lo += rest;
        sum->radius += rf_abs(rest) + rf_only_if(difference.lo != 0.0, rf_splat(RF_UNDERFLOW));
    }
}

/* The ball around the sum of all lanes. */
RF_INLINE rf_ball close_sum(rf_ball sum, int64_t vectors, bool doubled) {
    for (int left = RF_LANES; left > 1; left /= 2) {
        const rf_ball next = rf_two_sum(rf_zip_lower(sum.hi, sum.hi), rf_zip_upper(sum.hi, sum.hi));
        const rf_lane error = doubled ? next.lo : rf_splat(0);
        sum.hi = next.hi;
        sum.lo = rf_zip_lower(sum.lo, sum.lo) + rf_zip_upper(sum.lo, sum.lo) + error;
        sum.radius = rf_zip_lower(sum.radius, sum.radius) + rf_zip_upper(sum.radius, sum.radius) +
                     rf_abs(error);
    }
    const double relative = (double)(2 * vectors + EXTRA_DEPTH) * RF_UNIT * RF_HIGHER_ORDER;
    const rf_lane underflow = rf_only_if(sum.radius != 0.0, rf_splat(doubled ? RF_UNDERFLOW : 0));
    return rf_ball_of(sum.hi, doubled ? sum.lo : rf_splat(0), sum.radius * relative + underflow);
}

/* `kind` is the formula whose sums are taken: dot, cosine or sqeuclidean. */
RF_INLINE rf_rounded attempt(const rf_plan *plan, int64_t i, int64_t j, rf_formula kind,
                             bool doubled) {
    pair_reader pair;
    start_reading(&pair, plan, i, j);
    rf_ball sums[3] = {rf_exactly(rf_splat(0)), rf_exactly(rf_splat(0)), rf_exactly(rf_splat(0))};
    int64_t vectors = 0;
    for (int64_t count; (count = read_span(&pair)) > 0; vectors += count)
        for (int64_t v = 0; v < count; v++) {
            if (kind == RF_FORMULA_SQEUCLIDEAN)
                add_squared_difference(&sums[0], pair.x[v], pair.y[v], doubled);
            else
                add_product(&sums[0], pair.x[v], pair.y[v], doubled);
            if (kind == RF_FORMULA_COSINE) {
                add_product(&sums[1], pair.x[v], pair.x[v], doubled);
                add_product(&sums[2], pair.y[v], pair.y[v], doubled);
            }
        }
    const int count = rf_tally_sums(kind);
#pragma GCC unroll 3
    for (int s = 0; s < count; s++)
        sums[s] = close_sum(sums[s], vectors, doubled);

    const rf_formula formula = kind == RF_FORMULA_SQEUCLIDEAN && plan->metric == RF_EUCLIDEAN
                                   ? RF_FORMULA_EUCLIDEAN
                                   : kind;
    if (doubled && plan->type == RF_F64)
        return rf_finish(formula, true, sums[0], sums[1], sums[2], rf_splat(0), 0);
    for (int s = 0; doubled && s < count; s++)
        sums[s] = rf_ball_flatten(rf_ball_normalise(sums[s]));
    return rf_finish(formula, false, sums[0], sums[1], sums[2], rf_splat(0), 0);
}

RF_INLINE rf_rounded attempt_metric(const rf_plan *plan, int64_t i, int64_t j, bool doubled) {
    if (plan->metric == RF_DOT)
        return attempt(plan, i, j, RF_FORMULA_DOT, doubled);
    if (plan->metric == RF_COSINE)
        return attempt(plan, i, j, RF_FORMULA_COSINE, doubled);
    return attempt(plan, i, j, RF_FORMULA_SQEUCLIDEAN, doubled);
}

double rf_refine_doubled(const rf_plan *plan, int64_t i, int64_t j) {
    const rf_rounded result = attempt_metric(plan, i, j, true);
    if (result.settled[0])
        return result.value[0];
    atomic_fetch_add_explicit(&plan->context->fallbacks, 1, memory_order_relaxed);
    return rf_reference_compare(plan->metric, plan->type, &plan->a, i, &plan->b, j);
}

double rf_refine(const rf_plan *plan, int64_t i, int64_t j) {
    if (plan->type == RF_F32) {
        const rf_rounded result = attempt_metric(plan, i, j, false);
        if (result.settled[0])
            return result.value[0];
    }
    return rf_refine_doubled(plan, i, j);
}
