/* The sparse engine: each row of a walks the inverted index of a piece of b, and adds its products
 * into one f64 sum for each row of the piece. Columns that many rows share are added by vectors.
 *
 * A sum starts as -0, which no addition of a product that is not zero leaves, so pairs without a
 * term in common are known to be exactly 0. A term meets at most as many additions as the row has
 * entries. When a search wants none of the untouched pairs, and the touched ones are few, it visits
 * only those: time then goes by the products, not by rows squared.
 *
 * If plain sums leave too much to refine, the rest of the task takes double-double ones. */
#include "cpu/search/settle.h"

#include "cpu/search/index.h"

enum {
    COMMON_BATCH = 48,               /* common columns that are added in one pass */
    COMMON_LANES = RF_REGISTERS / 8, /* vectors of sums that the pass holds at a time */
    SEGMENT = 256 / RF_LANES, /* the most vectors of sums settled between looks at the threshold */
    VISIT_BATCH = 16,         /* promising columns whose summaries are loaded together */
    SUMS_PER_VISIT = 6,       /* scanning this many sums costs as much as visiting one */
    PRODUCTS_PER_REFINED_ENTRY =
        8,            /* refining an entry costs as much as doubling this many products */
    MOST_SEEDED = 32, /* the largest k for which seed_threshold pays */
    GRACE = 16        /* refining is free up to the cost of this many products a column */
};

/* A piece of b is its summaries, this, and the index's arrays. */
typedef struct indexed_piece {
    rf_index index;
    double least_grain, least_key;
    /* Under a correlation: balls around the least and the greatest offset of a finite row. */
    rf_ball least_offset, most_offset;
} indexed_piece;

typedef struct workspace {
    rf_settler settler;
    const indexed_piece *piece;
    rf_lane *hi, *lo;
    int64_t groups;
    bool doubled;
    int64_t products; /* so far in the task */

    /* The sums that the current row has added to, with repeats. Not kept beyond `few`. */
    int32_t *touched;
    int64_t touched_count, few;
    rf_lane *scores; /* room for as many */
} workspace;

static indexed_piece *lay_out_piece(rf_arena *arena, const rf_cpu_plan *plan, rf_range rows,
                                    rf_index *index) {
    rf_lay_out_summaries(arena, rf_length(rows));
    indexed_piece *piece = rf_place(arena, 1, sizeof(indexed_piece));
    *index = rf_lay_out_index(arena, &plan->b, rows);
    return piece;
}

static void lay_out(workspace *work, rf_arena *arena, const rf_cpu_plan *plan) {
    const int64_t sums = rf_round_up(plan->shape.width, RF_COMMON_STEP);
    rf_lay_out_settler(arena, plan->shape.width, &work->settler);
    work->hi = rf_place(arena, sums, sizeof(double));
    work->lo = rf_place(arena, sums, sizeof(double));
    work->touched = rf_place(arena, sums / SUMS_PER_VISIT + RF_ROWS_STEP, sizeof(int32_t));
    work->scores = rf_place(arena, sums / SUMS_PER_VISIT + RF_LANES, sizeof(double));
}

/* The first vector of sums that may change when columns from `first` on are added to. */
RF_INLINE int64_t first_group(int64_t first) {
    return first / RF_LANES / COMMON_LANES * COMMON_LANES;
}

RF_INLINE void clear(const workspace *work, rf_range groups) {
    for (int64_t g = groups.first; g < groups.end; g++)
        work->hi[g] = rf_splat(-0.0);
    for (int64_t g = groups.first; work->doubled && g < groups.end; g++)
        work->lo[g] = rf_splat(0);
}

/* ---- Adding up one row ---- */

typedef struct common_term {
    double weight;
    int64_t start;
} common_term;

/* Adds common columns to the sums from column `first` on. Where none has an entry, all their bits
 * are 0, and the sum is left alone. */
RF_INLINE void add_common(const workspace *work, const common_term *terms, int count, int64_t first,
                          rf_type type, bool doubled) {
    const void *values = work->piece->index.common;
    for (int64_t g = first_group(first); g < work->groups; g += COMMON_LANES) {
        rf_ball sums[COMMON_LANES];
        rf_lane_mask seen[COMMON_LANES];
        RF_UNROLL
        for (int v = 0; v < COMMON_LANES; v++) {
            sums[v] = rf_ball_of(work->hi[g + v], rf_splat(0), rf_splat(0));
            seen[v] = (rf_lane_mask){0};
        }
        for (const common_term *term = terms; term < terms + count; term++)
            RF_UNROLL
        for (int v = 0; v < COMMON_LANES; v++) {
            const rf_lane y = rf_load_lane(values, type, term->start + (g + v) * RF_LANES);
            seen[v] |= (rf_lane_mask)y;
            if (doubled)
                rf_dot_add(&sums[v], rf_splat(term->weight), y);
            else
                sums[v].hi = rf_multiply_add(rf_splat(term->weight), y, sums[v].hi);
        }
        RF_UNROLL
        for (int v = 0; v < COMMON_LANES; v++) {
            work->hi[g + v] = rf_select(seen[v] != 0, sums[v].hi, work->hi[g + v]);
            if (doubled)
                work->lo[g + v] += sums[v].lo;
        }
    }
}

/* Adds a column's postings to the sums from column `first` on. */
RF_INLINE void add_postings(const workspace *work, rf_posting_list term, double weight,
                            int64_t first, rf_type type, bool doubled) {
    const int32_t *rows = work->piece->index.rows;
    const void *values = work->piece->index.values;
    double *hi = (double *)work->hi, *lo = (double *)work->lo;
    for (int64_t p = term.start; p < term.start + term.count && rows[p] >= first; p++) {
        const int64_t r = rows[p];
        const double y = rf_load(values, type, p), product = weight * y, sum = hi[r] + product;
        if (doubled) { /* rf_dot_add, on one lane */
            const double from_product = sum - hi[r];
            lo[r] += (hi[r] - (sum - from_product)) + (product - from_product) +
                     fma(weight, y, -product);
        }
        hi[r] = sum;
    }
}

/* Copying whole steps, past the end of both lists, saves a mispredicted branch. */
RF_INLINE void note_touched(workspace *work, rf_posting_list term) {
    const int64_t count = term.count == RF_COMMON ? rf_max(work->groups, work->few) : term.count;
    for (int64_t p = 0; p < count && work->touched_count + count < work->few; p += RF_ROWS_STEP)
        memcpy(work->touched + work->touched_count + p, work->piece->index.rows + term.start + p,
               RF_ROWS_STEP * sizeof(int32_t));
    work->touched_count += count;
}

RF_INLINE void add_row_as(workspace *work, rf_range entries, int64_t first, rf_type type,
                          bool doubled) {
    const rf_matrix *a = &work->settler.plan->a;
    common_term common[COMMON_BATCH];
    for (int64_t entry = entries.first; entry < entries.end;) {
        int count = 0;
        for (; entry < entries.end && count < COMMON_BATCH; entry++) {
            rf_look_ahead(&work->piece->index, a, entry, 1);
            const rf_posting_list term =
                *rf_find_postings(&work->piece->index, rf_entry_column(a, entry));
            const double weight = rf_load(a->data, a->type, entry);
            if (weight == 0)
                continue;
            note_touched(work, term);
            if (term.count == RF_COMMON)
                common[count++] = (common_term){weight, term.start};
            else
                add_postings(work, term, weight, first, type, doubled);
        }
        if (count)
            add_common(work, common, count, first, type, doubled);
    }
}

/* Inlined into its callers, the loop over postings runs out of registers. */
static __attribute__((noinline)) void add_entries(workspace *work, rf_range entries,
                                                  int64_t first) {
    if (work->piece->index.type == RF_F64 && work->doubled)
        add_row_as(work, entries, first, RF_F64, true);
    else if (work->piece->index.type == RF_F64)
        add_row_as(work, entries, first, RF_F64, false);
    else if (work->doubled)
        add_row_as(work, entries, first, RF_F32, true);
    else
        add_row_as(work, entries, first, RF_F32, false);
}

static void add_row(workspace *work, rf_range entries, int64_t first) {
    work->touched_count = 0;
    for (int64_t at = entries.first; at < entries.end; at += RF_POLL_STEPS) {
        if (at > entries.first && rf_interrupted(work->settler.plan->context))
            break;
        add_entries(work, (rf_range){at, rf_min(at + RF_POLL_STEPS, entries.end)}, first);
    }
    work->products += work->touched_count;
}

/* ---- Delivering it ---- */

/* With no product, a correlation is minus that of the offsets. This is its upper end, rounded, so
 * it also tells when only ties are left. It is NaN or infinite if nothing is known. */
RF_INLINE double best_untouched(const workspace *work, rf_ball offset) {
    const rf_ball x =
        rf_ball_multiply(rf_ball_scale(work->settler.summary.offset, -1), offset, true);
    const rf_rounded end = work->settler.plan->type == RF_F64
                               ? rf_ball_round(x, true)
                               : rf_ball_round(rf_ball_flatten(x), false);
    return end.value[0];
}

/* Whether a search that is not mirrored may want a pair whose sum is still -0. */
static bool wants_untouched(const workspace *work) {
    const rf_settler *settler = &work->settler;
    const rf_cpu_plan *plan = settler->plan;
    if (!(settler->summary.grain[0] * work->piece->least_grain > 0))
        return true;
    if (rf_squares_differences(plan->metric))
        return !(-settler->key - work->piece->least_key < settler->level);
    if (plan->traits.less_means)
        return !(best_untouched(work, work->piece->least_offset) < settler->threshold &&
                 best_untouched(work, work->piece->most_offset) < settler->threshold);
    return rf_passes(plan->metric, plan->traits.complement, settler->threshold);
}

RF_INLINE bool is_untouched(const workspace *work, int64_t column) {
    return rf_bits(((const double *)work->hi)[column]) == rf_bits(-0.0);
}

/* Lists the least scores of the touched pairs that are sure to beat the threshold, and gives how
 * many. */
RF_INLINE int64_t list_scores(const workspace *work, rf_metric_traits metric) {
    const rf_settler *settler = &work->settler;
    const double *hi = (const double *)work->hi, *keys = (const double *)settler->b.keys;
    const double key = settler->key, slack = settler->slack, level = settler->level;
    const int64_t left = settler->task->block.cols.first;
    const int64_t own = settler->plan->sink->job->self ? settler->i - left : -1;
    double *scores = (double *)work->scores;
    int64_t count = 0;
    for (const int32_t *c = work->touched; c < work->touched + work->touched_count; c++) {
        const double score = scores[count] =
            rf_prefilter_lower(metric, hi[*c], key, keys[*c], slack) -
            rf_offsets_product(settler, metric, *c);
        count +=
            (score > level) & (*c != own) & rf_row_may_have(settler->plan, settler->i, left + *c);
    }
    return count;
}

/* Offering a pair to the sink costs far more than prefiltering it, and most of a row's first offers
 * are displaced later. So this first finds a score that k touched pairs are sure to reach. A column
 * may be listed twice, so equal scores count once. */
static void seed_threshold(workspace *work) {
    const rf_cpu_plan *plan = work->settler.plan;
    const int64_t k = plan->sink->keeps;
    if (k == 0 || k > MOST_SEEDED || work->touched_count >= work->few)
        return;
    const int64_t count = RF_WITH_PREFILTER_OF(plan->traits, list_scores, work);
    if (count < k)
        return;
    const rf_lane none = rf_splat(-rf_infinity());
    memcpy((double *)work->scores + count, &none, sizeof none);
    rf_lane reached = rf_splat(rf_infinity());
    for (int64_t rank = 0; rank < k; rank++) {
        rf_lane next = none;
        for (const rf_lane *v = work->scores; v < work->scores + rf_lanes_for(count); v++)
            next = rf_larger(rf_select(*v < reached, *v, none), next);
        RF_UNROLL
        for (int distance = 1; distance < RF_LANES; distance *= 2)
            next = rf_larger(rf_exchange(RF_F64, next, distance), next);
        reached = next;
    }
    rf_settle_lower_bound(&work->settler, reached[0]);
}

/* Prefilters the touched sums from place `*next` on, and clears those that fail: an untouched pair
 * is not wanted either. Stops at a batch of promising columns, and gives how many there are. */
RF_INLINE int prefilter_touched(const workspace *work, int64_t *next, int64_t first,
                                int32_t *promising, rf_metric_traits metric) {
    const rf_settler *settler = &work->settler;
    const double *keys = (const double *)settler->b.keys;
    const double key = settler->key, slack = settler->slack, level = settler->level;
    double *hi = (double *)work->hi, *lo = work->doubled ? (double *)work->lo : NULL;
    int count = 0;
    int64_t t = *next;
    for (; t < work->touched_count && count < VISIT_BATCH; t++) {
        const int32_t c = work->touched[t];
        const double upper =
            rf_prefilter_upper(metric, rf_splat(hi[c]), key, rf_splat(keys[c]), slack)[0] -
            rf_offsets_product(settler, metric, c);
        const bool kept = (c >= first) & !(upper < level) & !is_untouched(work, c);
        const uint64_t mask = -(uint64_t)kept; /* no branch to mispredict */
        hi[c] = rf_from_bits((rf_bits(hi[c]) & mask) | (rf_bits(-0.0) & ~mask));
        if (lo)
            lo[c] = rf_from_bits(rf_bits(lo[c]) & mask);
        promising[count] = c;
        count += kept;
    }
    for (const int32_t *c = promising; c < promising + count; c++)
        for (size_t byte = 0; byte < sizeof(rf_row_summary); byte += RF_CACHE_LINE)
            __builtin_prefetch((const char *)&settler->b.groups[*c / RF_LANES] + byte);
    *next = t;
    return count;
}

/* Settles and clears the touched sums from column `first` on. */
static void visit_touched(workspace *work, const rf_dots *dots, int64_t first) {
    const rf_metric_traits traits = work->settler.plan->traits;
    int32_t promising[VISIT_BATCH];
    for (int64_t next = 0; next < work->touched_count;) {
        const int count =
            RF_WITH_PREFILTER_OF(traits, prefilter_touched, work, &next, first, promising);
        for (const int32_t *c = promising; c < promising + count; c++) {
            const rf_range group = {*c / RF_LANES, *c / RF_LANES + 1};
            if (is_untouched(work, *c))
                continue;
            rf_settle(&work->settler, dots, group, first);
            clear(work, group);
        }
    }
}

static bool refines_too_much(const workspace *work, rf_range entries) {
    return !work->doubled &&
           work->settler.refined * (rf_length(entries) + RF_LANES) * PRODUCTS_PER_REFINED_ENTRY >
               work->products + GRACE * rf_length(work->settler.task->block.cols);
}

/* Does the current row from column `first` on. Gives the column where it stopped to double. */
static int64_t run_row(workspace *work, int64_t first) {
    rf_settler *settler = &work->settler;
    const rf_matrix *a = &settler->plan->a;
    const rf_range entries = {rf_row_start(a, settler->i), rf_row_start(a, settler->i + 1)};
    const rf_dots dots = {work->hi, work->doubled ? work->lo : NULL, (double)rf_length(entries) + 1,
                          1, NULL};
    add_row(work, entries, first);
    if (first == 0)
        seed_threshold(work);

    for (int64_t g = first_group(first), step = COMMON_LANES; g < work->groups;
         g += step, step = rf_min(2 * step, SEGMENT)) {
        const int64_t column = rf_max(first, g * RF_LANES);
        if (refines_too_much(work, entries)) {
            work->doubled = true;
            clear(work, (rf_range){0, work->groups});
            return column;
        }
        if (work->touched_count < work->few && !wants_untouched(work)) {
            visit_touched(work, &dots, column);
            break;
        }
        const rf_range segment = {g, rf_min(g + step, work->groups)};
        rf_settle(settler, &dots, segment, INT64_MAX);
        clear(work, segment);
    }
    return work->groups * RF_LANES;
}

static void compare(const rf_cpu_plan *plan, const rf_task *task) {
    const rf_range rows = task->block.rows, cols = task->block.cols;
    workspace work = {
        .groups = rf_lanes_for(rf_length(cols)),
        .few = plan->every_value || plan->mirrored ? 0 : rf_length(cols) / SUMS_PER_VISIT};
    rf_index unbuilt;
    work.piece = lay_out_piece(&(rf_arena){task->b, 0}, plan, cols, &unbuilt);
    lay_out(&work, &(rf_arena){task->scratch, 0}, plan);
    rf_settle_block(&work.settler, plan, task);
    clear(&work, (rf_range){0, rf_round_up(work.groups, COMMON_LANES)});
    for (int64_t i = rows.first; i < rows.end; i++) {
        const int64_t before = work.products;
        rf_settle_row(&work.settler, i);
        for (int64_t column = work.settler.first_column; column < rf_length(cols);)
            column = run_row(&work, column);
        if (rf_interrupted_between(plan->context, before, work.products))
            return;
    }
}

/* ---- The engine ---- */

static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    return rf_index_shape(&plan->chosen.problem);
}

/* Under a distance, short rows may be near with no column in common, so all sums are scanned. */
static double pair_cycles(const rf_plan *plan) {
    const rf_index_rates rates = {.scan = 1,
                                  .visit = rf_squares_differences(plan->problem.metric) ? 0 : 64,
                                  .product = 2,
                                  .dense_term = 3.0 / RF_LANES};
    return rf_index_cost(&rates, plan->problem.sparsity, plan->problem.a_rows);
}

/* A mirrored row scans all its sums, where it could visit the few that it has touched. */
static bool mirrors(const rf_cpu_plan *plan) {
    enum { WIDEST_MIRROR = 8192 };
    return plan->shape.width <= WIDEST_MIRROR && pair_cycles(&plan->chosen) > 0.5;
}

static rf_bid bid(rf_plan *plan) {
    const double products = pair_cycles(plan);
    plan->cycles =
        (plan->problem.goal == RF_GOAL_MATRIX ? rf_matrix_cycles(&plan->problem, products)
                                              : products) +
        rf_packing_share(plan, rf_indexing_cycles(&plan->problem)) +
        100 * rf_result_share(&plan->problem) + rf_ordering_share(&plan->problem);
    return rf_uses_prepared(plan) ? RF_OVER_ALL : RF_IF_FASTER;
}

static int64_t piece_bytes(const rf_cpu_plan *plan, rf_side side, rf_range rows) {
    rf_arena size = {0};
    rf_index index;
    if (side == RF_SIDE_A)
        rf_lay_out_summaries(&size, rf_length(rows));
    else
        lay_out_piece(&size, plan, rows, &index);
    return size.bytes;
}

static int64_t scratch_bytes(const rf_cpu_plan *plan) {
    workspace work;
    rf_arena size = {0};
    lay_out(&work, &size, plan);
    return size.bytes;
}

/* The offset that lies furthest to that side, with the widest radius of all. */
static rf_ball extreme_offset(rf_summaries summaries, int64_t count, double side) {
    double hi = -DBL_MAX, lo = 0, radius = 0;
    for (int64_t r = 0; r < count; r++) {
        const rf_row_summary *group = &summaries.groups[r / RF_LANES];
        const double high = side * group->offset.hi[r % RF_LANES],
                     low = side * group->offset.lo[r % RF_LANES];
        const double own = group->offset.radius[r % RF_LANES];
        if (rf_is_nan(group->norm[r % RF_LANES]))
            continue;
        radius = rf_is_finite(high + own) ? fmax(radius, own) : rf_infinity();
        if (high > hi || (high == hi && low > lo)) {
            hi = high;
            lo = low;
        }
    }
    return rf_ball_of(rf_splat(side * hi), rf_splat(side * lo), rf_splat(radius));
}

__attribute__((nonnull)) static void pack(const rf_cpu_plan *plan, rf_side side, rf_range rows,
                                          void *memory, void *scratch) {
    (void)scratch;
    const rf_summaries summaries = rf_lay_out_summaries(&(rf_arena){memory, 0}, rf_length(rows));
    rf_summarise_rows(plan, rf_side_of(plan, side), rows, summaries);
    if (side == RF_SIDE_A)
        return;
    indexed_piece piece = {.least_grain = rf_infinity(), .least_key = rf_infinity()};
    indexed_piece *place = lay_out_piece(&(rf_arena){memory, 0}, plan, rows, &piece.index);
    rf_build_index(plan->context, &piece.index, &plan->b, rows);
    for (int64_t r = 0; r < rf_length(rows); r++) {
        const double grain = summaries.groups[r / RF_LANES].grain[r % RF_LANES];
        const double key = ((const double *)summaries.keys)[r];
        const double size = rf_is_nan(key) ? 0 : key;
        piece.least_grain = grain < piece.least_grain ? grain : piece.least_grain;
        piece.least_key = size < piece.least_key ? size : piece.least_key;
    }
    if (plan->traits.less_means) {
        piece.least_offset = extreme_offset(summaries, rf_length(rows), -1);
        piece.most_offset = extreme_offset(summaries, rf_length(rows), 1);
    }
    *place = piece;
}

const rf_cpu_engine rf_sparse_engine = {
    .base = {.name = "sparse",
             .goals = RF_ALL_GOALS,
             .selects = true,
             .pair_cycles = pair_cycles,
             .bid = bid},
    .needs_csr = true,
    .mirrors = mirrors,
    .least = {8, RF_COMMON_STEP},
    .best_shape = best_shape,

    .piece_bytes = piece_bytes,
    .scratch_bytes = scratch_bytes,
    .pack = pack,
    .compare = compare,
};
