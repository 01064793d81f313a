/* The rounded value of one pair, from its two rows alone. It tries plain f64 sums (for an f32
 * result), then double-double sums, then the exact layer.
 *
 * It measures the sizes of what each sum rounds, as exact/refine.h describes. So rows with no term
 * in common, and sums that rounded nothing, are known to be exact. */
#include "cpu/search/kernels.h"
#include "exact/own_terms.h"
#include "reference/reference.h"

/* Beside the additions within a lane: 3 to merge the lanes, and 2 for a squared difference. */
enum { EXTRA_DEPTH = 5 };

/* ---- The two rows, side by side ---- */

typedef struct pair_reader {
    const rf_matrix *a, *b;
    int64_t i, j;
    bool both_csr;       /* both are CSR, so only the columns that either has are read */
    rf_range in_a, in_b; /* the entries left if so, else in_a is the columns left */
    rf_lane x[RF_SPAN_LANES], y[RF_SPAN_LANES];
} pair_reader;

RF_INLINE void start_reading(pair_reader *pair, const rf_cpu_plan *plan, int64_t i, int64_t j) {
    const rf_matrix *a = pair->a = &plan->a, *b = pair->b = &plan->b;
    pair->i = i;
    pair->j = j;
    pair->both_csr = rf_is_sparse(a) && rf_is_sparse(b);
    pair->in_a = pair->in_b = (rf_range){0, a->cols};
    if (pair->both_csr) {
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
    if (pair->both_csr)
        return rf_lanes_for(merge_entries(pair));
    const int64_t count = rf_min(rf_length(pair->in_a), RF_SPAN);
    if (count > 0) {
        rf_fetch(pair->a, pair->i, pair->in_a.first, count, pair->x);
        rf_fetch(pair->b, pair->j, pair->in_a.first, count, pair->y);
    }
    pair->in_a.first += count;
    if (rf_length(pair->in_a) > 0) {
        const int64_t next = rf_min(rf_length(pair->in_a), RF_SPAN);
        rf_fetch_ahead(pair->a, pair->i, pair->in_a.first, next);
        rf_fetch_ahead(pair->b, pair->j, pair->in_a.first, next);
    }
    return rf_lanes_for(count);
}

/* ---- Sums ---- */

/* A metric uses a few of these, and the others fold away. */
typedef struct pair_sums {
    rf_ball of[3]; /* as superacc.h lists them */
    rf_combined own;
} pair_sums;

RF_INLINE void add_elements(pair_sums *sums, rf_lane x, rf_lane y, rf_metric_traits kind,
                            bool doubled) {
    if (kind.term == RF_TERM_OWN)
        rf_combine(kind, &sums->own, x, y, doubled);
    else
        rf_add_term(&sums->of[0], kind.term, x, y, doubled);
    if (kind.last_step == RF_STEP_NORMALISE) {
        rf_add_product(&sums->of[1], x, x, doubled);
        rf_add_product(&sums->of[2], y, y, doubled);
    }
}

RF_INLINE rf_ball exchanged(rf_ball x, int distance) {
    return rf_ball_of(rf_exchange(RF_F64, x.hi, distance), rf_exchange(RF_F64, x.lo, distance),
                      rf_exchange(RF_F64, x.radius, distance));
}

/* The ball around the sum of all lanes. A plain sum of squares is its own size. */
RF_INLINE rf_ball close_sum(rf_ball sum, int64_t vectors, bool squares, bool doubled) {
    const double depth = (double)(vectors + EXTRA_DEPTH);
    if (!doubled) {
        const rf_lane total = rf_lane_total(sum.hi);
        return rf_ball_of(total, rf_splat(0),
                          rf_sum_error(squares ? total : rf_lane_total(sum.radius), depth, false));
    }
    RF_UNROLL
    for (int distance = 1; distance < RF_LANES; distance *= 2)
        sum = rf_merge_doubled(sum, exchanged(sum, distance));
    const rf_lane underflow = rf_only_if(sum.radius != 0.0, rf_splat(RF_UNDERFLOW));
    return rf_ball_of(sum.hi, sum.lo, rf_sum_error(sum.radius, depth, true) + underflow);
}

RF_INLINE rf_combined merge_own_lanes(rf_metric_traits kind, rf_combined own, bool doubled) {
    RF_UNROLL
    for (int distance = 1; distance < RF_LANES; distance *= 2) {
        const rf_combined other = {exchanged(own.total, distance),
                                   rf_exchange(RF_F64, own.poison, distance)};
        own = rf_merge_combined(kind, own, other, doubled);
    }
    return own;
}

/* ---- One attempt ---- */

RF_INLINE bool is_packed_f32(const rf_matrix *x) {
    return x->type == RF_F32 && !rf_is_sparse(x) && x->col_stride == 1;
}

/* The commonest rows need no buffers. Like add_any_rows, gives how many vectors it has added. */
RF_INLINE int64_t add_f32_rows(pair_sums *sums, const rf_cpu_plan *plan, int64_t i, int64_t j,
                               rf_metric_traits kind) {
    const int64_t cols = plan->a.cols;
    const void *x = rf_element_address(&plan->a, i, 0), *y = rf_element_address(&plan->b, j, 0);
    int64_t k = 0;
    for (; k + RF_LANES <= cols; k += RF_LANES)
        add_elements(sums, rf_load_lane(x, RF_F32, k), rf_load_lane(y, RF_F32, k), kind, false);
    if (k < cols)
        add_elements(sums, rf_load_lane_part(x, RF_F32, k, cols - k),
                     rf_load_lane_part(y, RF_F32, k, cols - k), kind, false);
    return rf_lanes_for(cols);
}

RF_INLINE int64_t add_any_rows(pair_sums *sums, const rf_cpu_plan *plan, int64_t i, int64_t j,
                               rf_metric_traits kind, bool doubled) {
    pair_reader pair;
    start_reading(&pair, plan, i, j);
    int64_t vectors = 0;
    for (int64_t count; (count = read_span(&pair)) > 0; vectors += count) {
        for (int64_t v = 0; v < count; v++)
            add_elements(sums, pair.x[v], pair.y[v], kind, doubled);
        if (rf_interrupted_between(plan->context, vectors, vectors + count))
            break;
    }
    return vectors;
}

RF_INLINE rf_rounded attempt(const rf_cpu_plan *plan, int64_t i, int64_t j, bool doubled,
                             rf_metric_traits kind) {
    pair_sums all = {0};
    rf_ball *sums = all.of;
    const int64_t vectors =
        !doubled && plan->a.cols > 0 && is_packed_f32(&plan->a) && is_packed_f32(&plan->b)
            ? add_f32_rows(&all, plan, i, j, kind)
            : add_any_rows(&all, plan, i, j, kind, doubled);
    const bool wide = doubled && plan->type == RF_F64;
    if (kind.term == RF_TERM_OWN)
        return rf_round_combined(kind, merge_own_lanes(kind, all.own, doubled),
                                 (double)(vectors + EXTRA_DEPTH), doubled, wide);
    const int count = rf_superacc_sums(rf_formula_of(kind));
    RF_UNROLL
    for (int s = 0; s < count; s++) {
        sums[s] =
            close_sum(sums[s], vectors, s > 0 || kind.term == RF_TERM_SQUARED_DIFFERENCE, doubled);
        if (doubled && !wide)
            sums[s] = rf_ball_flatten(rf_ball_normalise(sums[s]));
    }
    if (kind.term == RF_TERM_SQUARED_DIFFERENCE)
        kind.last_step = plan->traits.last_step;
    const rf_formula formula = rf_formula_of(kind);
    return wide ? rf_finish(formula, true, sums[0], sums[1], sums[2], rf_splat(0), 0)
                : rf_finish(formula, false, sums[0], sums[1], sums[2], rf_splat(0), 0);
}

/* A task was sized for its engine, and can take far longer if it refines most of its pairs. Short
 * rows are refined in less time than the clock is read, so few of those pairs ask. */
RF_INLINE bool is_interrupted(const rf_cpu_plan *plan, int64_t i, int64_t j) {
    enum { LONG_ROW = 2048, PAIRS_PER_POLL = 64 };
    const bool asks =
        (i + j) % PAIRS_PER_POLL == 0 || plan->chosen.problem.sparsity.a_terms >= LONG_ROW;
    return asks ? rf_interrupted(plan->context) : plan->context->cancelling;
}

/* Out of line, so that the other metrics' code does not grow with each such metric. */
static __attribute__((noinline)) rf_rounded attempt_own(const rf_cpu_plan *plan, int64_t i,
                                                        int64_t j, bool doubled) {
    if (doubled) {
        RF_RETURN_WITH_OWN_TRAITS(plan->metric, attempt, plan, i, j, true)
    }
    RF_RETURN_WITH_OWN_TRAITS(plan->metric, attempt, plan, i, j, false)
    (void)plan, (void)i, (void)j;
    return (rf_rounded){0};
}

RF_INLINE rf_rounded attempt_any(const rf_cpu_plan *plan, int64_t i, int64_t j, bool doubled) {
    return plan->traits.term == RF_TERM_OWN
               ? attempt_own(plan, i, j, doubled)
               : RF_WITH_SUMS_OF(plan->traits, attempt, plan, i, j, doubled);
}

double rf_refine_doubled(const rf_cpu_plan *plan, int64_t i, int64_t j) {
    if (is_interrupted(plan, i, j))
        return rf_nan();
    const rf_rounded result = attempt_any(plan, i, j, true);
    if (result.settled[0])
        return result.value[0];
    atomic_fetch_add_explicit(&plan->context->fallbacks, 1, memory_order_relaxed);
    return rf_reference_compare(plan->context, plan->metric, plan->type, &plan->a, i, &plan->b, j);
}

double rf_refine(const rf_cpu_plan *plan, int64_t i, int64_t j) {
    if (plan->type == RF_F32 && !is_interrupted(plan, i, j)) {
        const rf_rounded result = attempt_any(plan, i, j, false);
        if (result.settled[0])
            return result.value[0];
    }
    return rf_refine_doubled(plan, i, j);
}
