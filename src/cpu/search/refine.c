/* The rounded value of one pair, from its two rows alone. It tries plain f64 sums (for an f32
 * result), then double-double sums, then the exact layer.
 *
 * It measures the sizes of what each sum rounds, as exact/refine.h describes. So rows with no term
 * in common, and sums that rounded nothing, are known to be exact. */
#include "cpu/search/gathered.h"
#include "cpu/search/lifted.h"
#include "exact/bit_counts.h"
#include "reference/reference.h"

/* Beside the additions within a lane: 3 to merge the lanes, and 2 for a squared difference. */
enum { EXTRA_DEPTH = 5 };

/* The columns after which the sums of one long pair restart. A term then meets the additions of
 * its span, and one for each later span. */
enum { RESTART = 4096 };

/* The columns from which sums_exactly is faster than doubled sums. */
enum { FEWEST_BY_GRAIN = 32 };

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

/* ---- Merging lanes ---- */

RF_INLINE rf_ball interleaved_ball(rf_ball a, rf_ball b, int distance, bool crossed) {
    return rf_ball_of(rf_interleave(RF_F64, a.hi, b.hi, distance, crossed),
                      rf_interleave(RF_F64, a.lo, b.lo, distance, crossed),
                      rf_interleave(RF_F64, a.radius, b.radius, distance, crossed));
}

RF_INLINE rf_pair_sums interleaved(rf_pair_sums a, rf_pair_sums b, int distance, bool crossed) {
    RF_UNROLL
    for (int s = 0; s < RF_MOMENT_SUMS; s++)
        a.of[s] = interleaved_ball(a.of[s], b.of[s], distance, crossed);
    a.poison = rf_interleave(RF_F64, a.poison, b.poison, distance, crossed);
    return a;
}

RF_INLINE rf_pair_sums merge_lanes(rf_pair_sums a, rf_pair_sums b, int distance,
                                   rf_metric_traits kind, bool doubled) {
    return rf_merge_pair_sums(interleaved(a, b, distance, false), interleaved(a, b, distance, true),
                              kind, doubled);
}

/* ---- One attempt ---- */

/* The commonest rows need no buffers: those of one type, with their elements adjacent. */
RF_INLINE bool reads_in_place(const rf_cpu_plan *plan) {
    const rf_matrix *a = &plan->a, *b = &plan->b;
    return a->type == b->type && !rf_is_sparse(a) && !rf_is_sparse(b) && a->col_stride == 1 &&
           b->col_stride == 1 && a->cols > 0;
}

/* Plain own terms. Integers need no poison. */
RF_INLINE rf_combined add_own_terms_as(const char *x, const char *y, rf_range span, rf_type type,
                                       rf_metric_traits kind) {
    enum { CHAINS = 4 };
#define EACH_CHAIN RF_UNROLL for (int64_t n = 0; n < CHAINS; n++)
    rf_lane totals[CHAINS], poisons[CHAINS];
    EACH_CHAIN totals[n] = poisons[n] = rf_splat(0);
    int64_t k = span.first;
    for (; k + (int64_t)CHAINS * RF_LANES <= span.end; k += (int64_t)CHAINS * RF_LANES)
        EACH_CHAIN rf_add_plain_own_term(&totals[n], &poisons[n],
                                         rf_load_lane(x, type, k + n * RF_LANES),
                                         rf_load_lane(y, type, k + n * RF_LANES), kind);
    for (; k + RF_LANES <= span.end; k += RF_LANES)
        rf_add_plain_own_term(&totals[0], &poisons[0], rf_load_lane(x, type, k),
                              rf_load_lane(y, type, k), kind);
    if (k < span.end)
        rf_add_plain_own_term(&totals[1], &poisons[1], rf_load_lane_part(x, type, k, span.end - k),
                              rf_load_lane_part(y, type, k, span.end - k), kind);
    rf_combined all = {rf_exactly(rf_splat(0)), rf_splat(0)};
    EACH_CHAIN {
        all.total.hi = rf_combine_as(RF_F64, kind, all.total.hi, totals[n]);
        all.poison += rf_is_integer(type) ? rf_splat(0) : poisons[n] * 0.0;
    }
    return all;
#undef EACH_CHAIN
}

RF_INLINE rf_combined add_own_terms_of(const rf_cpu_plan *plan, rf_pair pair, rf_range span,
                                       rf_metric_traits kind) {
#define ADD_TERMS(id, Stored, family, result, load)                                                \
    if ((id) != RF_F64 && plan->a.type == (id))                                                    \
        return add_own_terms_as(                                                                   \
            (const char *)((const Stored *)plan->a.data + pair.i * plan->a.row_stride),            \
            (const char *)((const Stored *)plan->b.data + pair.j * plan->b.row_stride), span, id,  \
            kind);
    RF_ELEMENT_TYPES(ADD_TERMS)
#undef ADD_TERMS
    __builtin_unreachable();
}

/* Out of line, since gcc spills the sums in a function with too many loops. */
static __attribute__((noinline)) rf_combined add_own_terms(const rf_cpu_plan *plan, rf_pair pair,
                                                           rf_range span) {
    RF_RETURN_WITH_OWN_TRAITS(plan->metric, add_own_terms_of, plan, pair, span)
    __builtin_unreachable();
}

/* rf_add_elements, in fewer steps for plain sums. */
RF_INLINE void add_elements(rf_pair_sums *sums, rf_lane x, rf_lane y, rf_metric_traits kind,
                            bool doubled) {
    if (doubled || kind.term == RF_TERM_OWN || rf_is_moments_kind(kind)) {
        rf_add_elements(sums, x, y, kind, doubled);
        return;
    }
    rf_add_fused_term(&sums->of[0], kind.term, x, y);
    for (int s = 1; s < rf_sums_of_kind(kind); s++)
        sums->of[s].hi = rf_multiply_add(s == 1 ? x : y, s == 1 ? x : y, sums->of[s].hi);
}

/* Plain sums are kept several times, so that an addition need not wait for the one before. No term
 * then meets more additions that round than it would in a single sum. */
RF_INLINE rf_pair_sums add_rows_as(const rf_cpu_plan *plan, rf_pair pair, rf_range span,
                                   rf_type type, rf_metric_traits kind, bool doubled) {
    const int64_t cols = span.end, size = rf_type_size(type);
    const char *x = (const char *)plan->a.data + pair.i * plan->a.row_stride * size;
    const char *y = (const char *)plan->b.data + pair.j * plan->b.row_stride * size;
    rf_pair_sums sums = {0}, odd = {0};
    int64_t k = span.first;
    for (; !doubled && k + RF_FLOAT_LANES <= cols; k += RF_FLOAT_LANES) {
        add_elements(&sums, rf_load_lane(x, type, k), rf_load_lane(y, type, k), kind, false);
        add_elements(&odd, rf_load_lane(x, type, k + RF_LANES), rf_load_lane(y, type, k + RF_LANES),
                     kind, false);
    }
    for (; k + RF_LANES <= cols; k += RF_LANES)
        add_elements(&sums, rf_load_lane(x, type, k), rf_load_lane(y, type, k), kind, doubled);
    if (k < cols)
        add_elements(&sums, rf_load_lane_part(x, type, k, cols - k),
                     rf_load_lane_part(y, type, k, cols - k), kind, doubled);
    return doubled ? sums : rf_merge_pair_sums(sums, odd, kind, false);
}

/* The first attempt has doubled sums for f64 rows, and plain ones for the other types. */
RF_INLINE bool starts_doubled(rf_type type) {
    return type == RF_F64;
}

/* Bytes are multiplied as integers, which the compiler does by vectors. So many products fit. */
enum { BYTE_RUN = 1 << 15, FEWEST_BYTES = 16 };

RF_INLINE rf_pair_sums add_bytes(const rf_cpu_plan *plan, rf_pair pair, rf_range span, rf_type type,
                                 rf_metric_traits kind) {
    const uint8_t *x = (const uint8_t *)plan->a.data + pair.i * plan->a.row_stride;
    const uint8_t *y = (const uint8_t *)plan->b.data + pair.j * plan->b.row_stride;
    /* gcc adds pairs of 16-bit products in one step only if it cannot tell that they are of bytes.
     */
    static const volatile int16_t ZERO = 0;
    const int16_t zero = (int16_t)(kind.term == RF_TERM_PRODUCT ? ZERO : 0);
    double totals[3] = {0};
    for (int64_t first = span.first; first < span.end; first += BYTE_RUN) {
        int32_t sum = 0, left = 0, right = 0;
        for (int64_t k = first; k < rf_min(first + BYTE_RUN, span.end); k++) {
            const int16_t a = (int16_t)((type == RF_I8 ? (int8_t)x[k] : x[k]) - zero);
            const int16_t b = (int16_t)((type == RF_I8 ? (int8_t)y[k] : y[k]) - zero);
            const int16_t difference = (int16_t)(a - b);
            sum += kind.term == RF_TERM_PRODUCT ? a * b : difference * difference;
            left += a * a;
            right += b * b;
        }
        totals[0] += sum, totals[1] += left, totals[2] += right;
    }
    rf_pair_sums sums = {0};
    for (int s = 0; s < rf_sums_of_kind(kind); s++)
        sums.of[s].hi = (rf_lane){totals[s]};
    return sums;
}

/* Likewise for absolute differences. Changing the top bit of signed bytes keeps those. */
static __attribute__((noinline)) double add_byte_gaps(const rf_cpu_plan *plan, rf_pair pair,
                                                      rf_range span) {
    const uint8_t *x = (const uint8_t *)plan->a.data + pair.i * plan->a.row_stride;
    const uint8_t *y = (const uint8_t *)plan->b.data + pair.j * plan->b.row_stride;
    const uint8_t top = plan->a.type == RF_I8 ? 0x80 : 0;
    if (plan->traits.combine == RF_COMBINE_MAX) {
        uint8_t most = 0;
        for (int64_t k = span.first; k < span.end; k++) {
            const uint8_t a = x[k] ^ top, b = y[k] ^ top;
            const uint8_t gap = (uint8_t)((a > b ? a : b) - (a < b ? a : b));
            most = gap > most ? gap : most;
        }
        return most;
    }
    double total = 0;
    for (int64_t first = span.first; first < span.end; first += BYTE_RUN) {
        int32_t sum = 0;
        for (int64_t k = first; k < rf_min(first + BYTE_RUN, span.end); k++)
            sum += __builtin_abs((uint8_t)(x[k] ^ top) - (uint8_t)(y[k] ^ top));
        total += sum;
    }
    return total;
}

RF_INLINE rf_pair_sums add_rows_in_place(const rf_cpu_plan *plan, rf_pair pair, rf_range span,
                                         rf_metric_traits kind, bool doubled, bool whole) {
    const bool bytes = whole && rf_type_size(plan->a.type) == 1 && rf_length(span) >= FEWEST_BYTES;
    if (bytes && rf_has_absolute_terms(kind))
        return (rf_pair_sums){.of[0].hi = {add_byte_gaps(plan, pair, span)}};
    if (bytes && kind.term != RF_TERM_OWN && !rf_is_moments_kind(kind))
        return plan->a.type == RF_I8 ? add_bytes(plan, pair, span, RF_I8, kind)
                                     : add_bytes(plan, pair, span, RF_U8, kind);
    if (kind.term == RF_TERM_OWN && !doubled) {
        const rf_combined own = add_own_terms(plan, pair, span);
        return (rf_pair_sums){.of[0].hi = own.total.hi, .poison = own.poison};
    }
#define ADD_ROWS(id, Stored, family, result, load)                                                 \
    if (starts_doubled(id) == doubled && rf_is_integer(id) == whole && plan->a.type == (id))       \
        return add_rows_as(plan, pair, span, id, kind, doubled);
    RF_ELEMENT_TYPES(ADD_ROWS)
#undef ADD_ROWS
    __builtin_unreachable();
}

/* Gives how many vectors it has added. */
RF_INLINE int64_t add_any_rows(rf_pair_sums *sums, const rf_cpu_plan *plan, int64_t i, int64_t j,
                               rf_metric_traits kind, bool doubled) {
    pair_reader pair;
    start_reading(&pair, plan, i, j);
    int64_t vectors = 0;
    for (int64_t count; (count = read_span(&pair)) > 0; vectors += count) {
        for (int64_t v = 0; v < count; v++)
            rf_add_elements(sums, pair.x[v], pair.y[v], kind, doubled);
        if (rf_interrupted_between(plan->context, vectors, vectors + count))
            break;
    }
    return vectors;
}

RF_INLINE rf_rounded attempt(const rf_cpu_plan *plan, int64_t i, int64_t j, bool doubled,
                             rf_metric_traits kind) {
    rf_pair_sums sums = {0};
    int64_t depth = 0;
    if (doubled == starts_doubled(plan->a.type) && !rf_is_integer(plan->a.type) &&
        reads_in_place(plan))
        for (int64_t col = 0; col < plan->a.cols; col += RESTART) {
            const rf_range span = {col, rf_min(col + RESTART, plan->a.cols)};
            const rf_pair_sums part =
                add_rows_in_place(plan, (rf_pair){i, j}, span, kind, doubled, false);
            sums = col ? rf_merge_pair_sums(sums, part, kind, doubled) : part;
            depth = col ? depth + 1 : rf_lanes_for(span.end);
            if (rf_interrupted_between(plan->context, col, span.end))
                break;
        }
    else
        depth = add_any_rows(&sums, plan, i, j, kind, doubled);
    RF_UNROLL
    for (int distance = 1; distance < RF_LANES; distance *= 2)
        sums = merge_lanes(sums, sums, distance, kind, doubled);
    return rf_round_sums(plan, sums, (double)(depth + EXTRA_DEPTH), kind, doubled);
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

static __attribute__((noinline)) rf_rounded attempt_moments(const rf_cpu_plan *plan, int64_t i,
                                                            int64_t j, bool doubled) {
    return doubled ? attempt(plan, i, j, true, rf_moments_kind())
                   : attempt(plan, i, j, false, rf_moments_kind());
}

/* Packed rows that are read in place are counted a word at a time. */
static rf_bit_counts count_words(const rf_cpu_plan *plan, int64_t i, int64_t j) {
    const uint8_t *x = rf_element_address(&plan->a, i, 0), *y = rf_element_address(&plan->b, j, 0);
    int64_t differing = 0, either = 0, k = 0;
    for (uint64_t left, right; k + (int64_t)sizeof left <= plan->a.cols;
         k += (int64_t)sizeof left) {
        memcpy(&left, x + k, sizeof left);
        memcpy(&right, y + k, sizeof right);
        differing += __builtin_popcountll(left ^ right);
        either += __builtin_popcountll(left | right);
    }
    for (; k < plan->a.cols; k++) {
        differing += rf_bits_set(x[k] ^ y[k]);
        either += rf_bits_set(x[k] | y[k]);
    }
    return (rf_bit_counts){(double)differing, (double)either};
}

static rf_bit_counts count_elements(const rf_cpu_plan *plan, int64_t i, int64_t j) {
    pair_reader pair;
    start_reading(&pair, plan, i, j);
    rf_bit_counts counts = {0};
    rf_lane_mask differing = {0}, either = {0};
    rf_lane poison = rf_splat(0);
    for (int64_t count, done = 0; (count = read_span(&pair)) > 0; done += count) {
        for (int64_t k = 0; plan->traits.packed && k < count * RF_LANES; k++)
            rf_count_elements(&counts, true, ((const double *)pair.x)[k],
                              ((const double *)pair.y)[k]);
        for (int64_t v = 0; !plan->traits.packed && v < count; v++) {
            differing -= (pair.x[v] != 0.0) ^ (pair.y[v] != 0.0);
            either -= (pair.x[v] != 0.0) | (pair.y[v] != 0.0);
            poison += pair.x[v] * 0.0 + pair.y[v] * 0.0;
        }
        if (rf_interrupted_between(plan->context, done, done + count))
            break;
    }
    for (int lane = 0; lane < RF_LANES; lane++) {
        counts.differing += (double)differing[lane] + poison[lane];
        counts.either += (double)either[lane];
    }
    return counts;
}

static __attribute__((noinline)) rf_rounded count_bits(const rf_cpu_plan *plan, int64_t i,
                                                       int64_t j) {
    const rf_bit_counts counts = plan->traits.packed && reads_in_place(plan)
                                     ? count_words(plan, i, j)
                                     : count_elements(plan, i, j);
    return (rf_rounded){rf_round_bit_counts(plan->traits, rf_splat(counts.differing),
                                            rf_splat(counts.either), plan->type == RF_F64),
                        ~(rf_lane_mask){0}};
}

RF_INLINE rf_rounded attempt_any(const rf_cpu_plan *plan, int64_t i, int64_t j, bool doubled) {
    if (plan->traits.term == RF_TERM_BITS)
        return count_bits(plan, i, j);
    if (plan->traits.less_means || plan->traits.complement)
        return attempt_moments(plan, i, j, doubled);
    return plan->traits.term == RF_TERM_OWN
               ? attempt_own(plan, i, j, doubled)
               : RF_WITH_SUMS_OF(plan->traits, attempt, plan, i, j, doubled);
}

/* The least size of the nonzero elements of a row that is read in place. A zero is made NaN, which
 * is never less. */
static float least_nonzero(const rf_matrix *x, int64_t row) {
    rf_floats least = rf_splat_floats(FLT_MAX), span[RF_SPAN / RF_FLOAT_LANES];
    for (int64_t col = 0; col < x->cols; col += RF_SPAN) {
        const int64_t count = rf_min(RF_SPAN, x->cols - col);
        rf_fetch_floats(x, row, col, count, (float *)span);
        for (int64_t v = 0; v * RF_FLOAT_LANES < count; v++) {
            const rf_floats size = (rf_floats)((rf_float_mask)span[v] & INT32_MAX);
            least = rf_smaller_floats((rf_floats)((rf_float_mask)size | (size == 0.0F)), least);
        }
    }
    float found = FLT_MAX;
    for (int lane = 0; lane < RF_FLOAT_LANES; lane++)
        found = least[lane] < found ? least[lane] : found;
    return found;
}

/* Sums of own terms of floats often tie. A term's parts are elements, and floats of size m or more
 * are multiples of a power of two above 2^-24 m. So a plain sum below 2^29 m has rounded nothing.
 */
static bool sums_exactly(const rf_cpu_plan *plan, rf_pair pair, double *sum) {
    const rf_combined lanes = add_own_terms(plan, pair, (rf_range){0, plan->a.cols});
    const float least = fminf(least_nonzero(&plan->a, pair.i), least_nonzero(&plan->b, pair.j));
    *sum = rf_lane_total(lanes.total.hi + lanes.poison)[0];
    return *sum < 0x1p29 * (double)least;
}

double rf_refine_doubled(const rf_cpu_plan *plan, int64_t i, int64_t j) {
    if (is_interrupted(plan, i, j))
        return rf_nan();
    /* The root of one square is a difference. That is often a tie, which no ball settles. Two
     * floats' rounds as exact/term_tiles.h shows. */
    if (plan->a.cols == 1 && plan->traits.term == RF_TERM_SQUARED_DIFFERENCE &&
        plan->traits.last_step == RF_STEP_ROOT) {
        const double x = rf_element(&plan->a, i, 0), y = rf_element(&plan->b, j, 0);
        return rf_is_finite(x) && rf_is_finite(y) ? rf_round_to(plan->type, fabs(x - y)) : rf_nan();
    }
    double sum;
    if (plan->type == RF_F32 && plan->traits.term == RF_TERM_OWN &&
        plan->traits.combine == RF_COMBINE_SUM && plan->a.cols >= FEWEST_BY_GRAIN &&
        plan->a.cols <= RF_POLL_STEPS && reads_in_place(plan) &&
        sums_exactly(plan, (rf_pair){i, j}, &sum))
        return rf_round_to(RF_F32, sum);
    const rf_rounded result = attempt_any(plan, i, j, true);
    if (result.settled[0])
        return result.value[0];
    atomic_fetch_add_explicit(&plan->context->fallbacks, 1, memory_order_relaxed);
    return rf_reference_compare(plan->context, plan->metric, plan->type, &plan->a, i, &plan->b, j);
}

/* ---- Lifted sums ---- */

enum { FEWEST_LIFTED = 4 * RF_LANES, LIFTED_SPAN = 1024, CHAINS = 2 };

RF_INLINE void lift_span(rf_lifted chains[CHAINS], const double *x, const double *y, int64_t count,
                         rf_metric_traits kind, bool sizes) {
    int64_t k = 0;
    for (; k + RF_FLOAT_LANES <= count; k += RF_FLOAT_LANES) {
        if (!sizes) { /* the second pass reads from the cache, so it prefetches what follows */
            __builtin_prefetch((const void *)((uintptr_t)(x + k) + (size_t)count * sizeof *x), 0,
                               2);
            __builtin_prefetch((const void *)((uintptr_t)(y + k) + (size_t)count * sizeof *y), 0,
                               2);
        }
        rf_lift_terms(&chains[0], rf_load_vector(x + k), rf_load_vector(y + k), kind, sizes);
        rf_lift_terms(&chains[1], rf_load_vector(x + k + RF_LANES),
                      rf_load_vector(y + k + RF_LANES), kind, sizes);
    }
    for (; k < count; k += RF_LANES)
        rf_lift_terms(&chains[0], rf_load_lane_part(x, RF_F64, k, rf_min(count - k, RF_LANES)),
                      rf_load_lane_part(y, RF_F64, k, rf_min(count - k, RF_LANES)), kind, sizes);
}

RF_INLINE double depth_of(const rf_cpu_plan *plan) {
    return (double)(rf_lanes_for(plan->a.cols) + EXTRA_DEPTH);
}

/* It sets members one by one, since gcc would clear and copy whole structs by slow string moves. */
RF_INLINE void add_lifted(rf_pair_sums *total, const rf_cpu_plan *plan, rf_pair pair,
                          rf_metric_traits kind) {
#define EACH_SUM RF_UNROLL for (int s = 0; s < rf_sums_of_kind(kind); s++)
    const double *x = (const double *)plan->a.data + pair.i * plan->a.row_stride;
    const double *y = (const double *)plan->b.data + pair.j * plan->b.row_stride;
    RF_UNROLL
    for (int s = 0; s < RF_MOMENT_SUMS; s++)
        total->of[s] = rf_exactly(rf_splat(0));
    total->poison = rf_splat(0);
    for (int64_t col = 0; col < plan->a.cols; col += LIFTED_SPAN) {
        const int64_t count = rf_min(plan->a.cols - col, LIFTED_SPAN);
        rf_lifted chains[CHAINS];
        EACH_SUM chains[0].hi[s] = chains[0].lo[s] = chains[1].hi[s] = chains[1].lo[s] =
            rf_splat(0);
        chains[0].crossed = chains[1].crossed = rf_splat(0);
        rf_lane sizes[3];
        lift_span(chains, x + col, y + col, count, kind, true);
        EACH_SUM {
            sizes[s] = chains[0].hi[s] + chains[1].hi[s];
            chains[0].hi[s] = chains[1].hi[s] = sizes[s] * RF_LIFT;
        }
        /* Equal elements are finite here, and add exactly nothing to a distance. */
        if (kind.term != RF_TERM_PRODUCT && !rf_any(sizes[0] != 0.0) &&
            memcmp(x + col, y + col, (size_t)count * sizeof *x) == 0)
            continue;
        lift_span(chains, x + col, y + col, count, kind, false);
        /* The high words are multiples of the last place of 2.9 s, and add up to about s at most.
         */
        EACH_SUM {
            const rf_ball part = rf_ball_of(
                (chains[0].hi[s] - sizes[s] * RF_LIFT) + (chains[1].hi[s] - sizes[s] * RF_LIFT),
                (chains[0].lo[s] + chains[1].lo[s]) + 2.0 * (chains[0].crossed + chains[1].crossed),
                rf_lifted_radius(sizes[s], rf_lanes_for(count)));
            total->of[s] = col ? rf_merge_doubled(total->of[s], part) : part;
        }
    }
    if (kind.term == RF_TERM_OWN) /* whose radius is the error itself */
        total->of[0] = rf_close_sum(total->of[0], depth_of(plan), true, true);
#undef EACH_SUM
}

RF_INLINE bool lifts(const rf_cpu_plan *plan, rf_metric_traits kind) {
    return rf_can_lift(kind) && plan->a.cols >= FEWEST_LIFTED;
}

/* ---- Several pairs, which share the merging and the rounding ---- */

/* Member by member, as in add_lifted. */
RF_INLINE void copy_sums(rf_pair_sums *to, rf_pair_sums from, rf_metric_traits kind) {
    RF_UNROLL
    for (int s = 0; s < RF_MOMENT_SUMS; s++)
        to->of[s] = s < rf_sums_of_kind(kind)
                        ? rf_ball_of(from.of[s].hi, from.of[s].lo, from.of[s].radius)
                        : rf_exactly(rf_splat(0));
    to->poison = from.poison;
}

/* Rows of up to so many columns have a pair in each lane, which leaves nothing to merge. */
enum { SHORT_ROW = 2 * RF_LANES };

RF_INLINE rf_pair_sums add_short_rows(const rf_cpu_plan *plan, const rf_pair *pairs, int64_t count,
                                      bool doubled, rf_metric_traits kind) {
    int64_t i[RF_LANES], j[RF_LANES];
    rf_lane x[SHORT_ROW], y[SHORT_ROW];
    RF_UNROLL
    for (int p = 0; p < RF_LANES; p++) {
        i[p] = pairs[p < count ? p : 0].i;
        j[p] = pairs[p < count ? p : 0].j;
    }
    rf_gather_columns(&plan->a, i, x);
    rf_gather_columns(&plan->b, j, y);
    rf_pair_sums sums = {0};
#pragma GCC unroll 1
    for (int64_t k = 0; k < plan->a.cols; k++)
        add_elements(&sums, x[k], y[k], kind, doubled);
    return sums;
}

RF_INLINE rf_pair_sums add_several(const rf_cpu_plan *plan, const rf_pair *pairs, int64_t count,
                                   bool doubled, bool whole, rf_metric_traits kind) {
    rf_pair_sums sums[RF_LANES];
    /* Unrolled, it would repeat the loops of every type and metric for each lane. */
#pragma GCC unroll 1
    for (int p = 0; p < RF_LANES; p++)
        if (p > 0 && p >= count)
            copy_sums(&sums[p], sums[0], kind);
        else if (doubled && lifts(plan, kind))
            add_lifted(&sums[p], plan, pairs[p], kind);
        else
            copy_sums(&sums[p],
                      add_rows_in_place(plan, pairs[p], (rf_range){0, plan->a.cols}, kind, doubled,
                                        whole),
                      kind);
    RF_UNROLL
    for (int distance = 1; distance < RF_LANES; distance *= 2)
        RF_UNROLL
    for (int p = 0; p < RF_LANES; p += 2 * distance)
        sums[p] = merge_lanes(sums[p], sums[p + distance], distance, kind, doubled);
    return sums[0];
}

RF_INLINE rf_rounded attempt_several(const rf_cpu_plan *plan, const rf_pair *pairs, int64_t count,
                                     bool doubled, bool whole, rf_metric_traits kind) {
    const bool is_short = count > 1 && plan->a.cols <= SHORT_ROW;
    const rf_pair_sums sums = is_short ? add_short_rows(plan, pairs, count, doubled, kind)
                                       : add_several(plan, pairs, count, doubled, whole, kind);
    const double depth = is_short ? (double)(plan->a.cols + 2) : depth_of(plan);
    return whole ? rf_round_whole_sums(plan, sums, kind)
                 : rf_round_sums(plan, sums, depth, kind, doubled);
}

#define RETURN_SEVERAL(doubled, whole)                                                             \
    if (rf_needs_moments(plan->metric))                                                            \
        return attempt_several(plan, pairs, count, doubled, whole, rf_moments_kind());             \
    RF_RETURN_WITH_KIND(plan->traits, attempt_several, plan, pairs, count, doubled, whole)

static rf_rounded attempt_plain(const rf_cpu_plan *plan, const rf_pair *pairs, int64_t count) {
    RETURN_SEVERAL(false, false);
}

static rf_rounded attempt_doubled(const rf_cpu_plan *plan, const rf_pair *pairs, int64_t count) {
    RETURN_SEVERAL(true, false);
}

static rf_rounded attempt_whole(const rf_cpu_plan *plan, const rf_pair *pairs, int64_t count) {
    RETURN_SEVERAL(false, true);
}

/* These attempts do not poll for cancelling, so one takes a few milliseconds at most. */
RF_INLINE bool takes_several(const rf_cpu_plan *plan) {
    return reads_in_place(plan) && plan->traits.term != RF_TERM_BITS &&
           plan->a.cols <= 64 * (int64_t)RF_POLL_STEPS;
}

double rf_refine(const rf_cpu_plan *plan, int64_t i, int64_t j) {
    const bool several = plan->type == RF_F64 && takes_several(plan);
    const bool whole = several && rf_is_integer(plan->a.type);
    const bool lifted_sums = several && starts_doubled(plan->a.type) && lifts(plan, plan->traits) &&
                             !rf_needs_moments(plan->metric);
    if ((whole || lifted_sums || plan->type == RF_F32) && !is_interrupted(plan, i, j)) {
        const rf_rounded result = whole         ? attempt_whole(plan, &(rf_pair){i, j}, 1)
                                  : lifted_sums ? attempt_doubled(plan, &(rf_pair){i, j}, 1)
                                                : attempt_any(plan, i, j, false);
        if (result.settled[0])
            return result.value[0];
    }
    return rf_refine_doubled(plan, i, j);
}

void rf_refine_ungathered(const rf_cpu_plan *plan, const rf_pair *pairs, int64_t count,
                          double *values) {
    const rf_type type = plan->a.type;
    /* Plain sums round only to f32, and a matrix product may want f64 of floats. */
    const bool in_place = takes_several(plan) && plan->a.cols <= RF_POLL_STEPS &&
                          plan->type == rf_result_type_of(type);
    for (int64_t p = 0; p < count && !in_place; p++)
        values[p] = rf_refine(plan, pairs[p].i, pairs[p].j);
    for (int64_t p = 0; p < count && in_place; p += RF_LANES) {
        const rf_rounded result = rf_is_integer(type) ? attempt_whole(plan, pairs + p, count - p)
                                  : starts_doubled(type)
                                      ? attempt_doubled(plan, pairs + p, count - p)
                                      : attempt_plain(plan, pairs + p, count - p);
        rf_store_lane(values, RF_F64, p, result.value);
        for (unsigned open = rf_mask_bits(~result.settled); open; open &= open - 1) {
            const int64_t place = p + __builtin_ctz(open);
            if (place < count)
                values[place] = rf_refine_doubled(plan, pairs[place].i, pairs[place].j);
        }
    }
}

void rf_refine_pairs(const rf_cpu_plan *plan, const rf_pair *pairs, int64_t count, double *values) {
    _Alignas(RF_CACHE_LINE) char scratch[RF_GATHERING_BYTES(RF_WIDE_BATCH)];
    if (count <= RF_WIDE_BATCH && rf_gathers(plan))
        rf_refine_gathered(plan, pairs, count, values, scratch);
    else
        rf_refine_ungathered(plan, pairs, count, values);
}
