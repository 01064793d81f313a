/* The search engine for many queries that each want a few of a few rows, as in k-means.
 *
 * Each lane holds a query, and strips.h bounds its pairs. Those that reach the query's cut are
 * refined. For matches, that is the cut-off's minimum score. For neighbours it is the k-th best of
 * the strips' maxima, less a margin, and the answer stands if no pair below the cut can reach the
 * k-th value. So the margin decides only the time. Otherwise, or if it has too many candidates, the
 * plain engine takes the query.
 *
 * A task starts with the fastest words. If their bounds leave too much to do, it goes on with
 * floats, and then with the plain engine. */
#include "cpu/search/gathered.h"
#include "cpu/search/ranking.h"
#include "cpu/search/strips.h"

enum {
    MOST_K = 16,
    MOST_CANDIDATES = 48, /* of a query */
    MOST_WIDTH = 2048,
    PIECE_BYTES = 384 << 10,
    TRIAL_QUERIES = 4 * RF_GROUP, /* what bounds may lose before they are judged */
    QUERIES_PER_MISS = 16 /* one query alone takes the plain engine as long as this many here */
};

/* A piece of b starts with this. */
typedef struct piece {
    bool usable;          /* the engine suits the problem, and the rows are in range */
    rf_strips formats[2]; /* up to the fastest */
} piece;

typedef struct workspace {
    const rf_cpu_plan *plan;
    const rf_task *task;
    const rf_strips *b;
    double cutoff;
    float cutoff_score;
    void *for_plain; /* its scratch */

    /* The current group of queries. */
    rf_group_bounds group;
    rf_floats cuts[RF_GROUP_VECTORS];
    int32_t counts[RF_GROUP]; /* of candidates; more than the most if they are too many */
    int32_t columns[MOST_CANDIDATES + 1 + RF_STRIP][RF_GROUP];
    rf_lane values[MOST_CANDIDATES][RF_GROUP / RF_LANES];
    int32_t slots; /* the most candidates that were refined for one query */

    /* With the current words. */
    int64_t refined, matched; /* pairs */
    int64_t missed;           /* queries */
} workspace;

static bool suits(const rf_problem *problem) {
    return (problem->floats_hold || rf_can_narrow(problem)) && !problem->self;
}

/* A bound from a dot product has its slack in it. */
RF_INLINE float min_score(const rf_cpu_plan *plan, double threshold) {
    return rf_plain_min_score(plan->traits, plan->type, threshold, 0);
}

/* ---- Candidates ---- */

#define EACH_VECTOR RF_UNROLL for (int v = 0; v < RF_GROUP_VECTORS; v++)

/* The k-th best of the maxima. */
RF_INLINE void find_pivots(const workspace *work, int64_t k, rf_floats *pivots) {
    const rf_floats *maxima = work->group.maxima;
    rf_floats best[MOST_K][RF_GROUP_VECTORS];
    for (int64_t place = 0; place < k; place++)
        EACH_VECTOR best[place][v] = rf_splat_floats((float)-rf_infinity());
    for (int64_t s = 0; s < work->b->count; s++, maxima += RF_GROUP_VECTORS) {
        rf_floats carried[RF_GROUP_VECTORS];
        EACH_VECTOR carried[v] = maxima[v];
        for (int64_t place = 0; place < k; place++)
            EACH_VECTOR {
                const rf_floats old = best[place][v];
                best[place][v] = rf_larger_floats(old, carried[v]);
                carried[v] = rf_smaller_floats(old, carried[v]);
            }
    }
    EACH_VECTOR pivots[v] = best[k - 1][v];
}

/* A bound is seldom too high by more than 1.5 slacks of what the slack is relative to. For a
 * distance d that is |a|^2 + |b|^2, which is at most 3 |a|^2 + 2 d^2. */
RF_INLINE void raise_cuts(workspace *work, int64_t k) {
    const rf_metric_traits metric = work->plan->traits;
    const rf_floats greatest = rf_splat_floats(work->b->greatest_key);
    rf_floats pivots[RF_GROUP_VECTORS];
    find_pivots(work, k, pivots);
    EACH_VECTOR {
        const rf_floats key = work->group.keys[v];
        const rf_floats size = metric.term != RF_TERM_PRODUCT
                                   ? rf_smaller_floats(greatest - key, -3 * key - 2 * pivots[v])
                               : metric.last_step == RF_STEP_NORMALISE ? rf_splat_floats(1)
                                                                       : key * greatest;
        work->cuts[v] =
            rf_larger_floats(work->cuts[v], pivots[v] - (float)(1.5 * work->b->slack) * size);
    }
}

/* Lists each query's rows that reach its cut, in rising order. No branch depends on where they are.
 */
static void list_candidates(workspace *work) {
    const rf_group_bounds *group = &work->group;
    struct {
        uint32_t lanes, strip;
    } hits[MOST_WIDTH / RF_STRIP + 1];
    int64_t count = 0;
    for (int64_t s = 0; s < work->b->count; s++) {
        uint32_t lanes = 0;
        EACH_VECTOR lanes |=
            rf_float_mask_bits(group->maxima[s * RF_GROUP_VECTORS + v] >= work->cuts[v])
            << v * RF_FLOAT_LANES;
        hits[count].lanes = lanes;
        hits[count].strip = (uint32_t)s;
        count += lanes != 0;
    }
    memset(work->counts, 0, sizeof work->counts);
    for (int64_t h = 0; h < count;) {
        const uint32_t lanes = hits[h].lanes, rest = lanes & (lanes - 1);
        const int64_t q = __builtin_ctz(lanes), first = (int64_t)hits[h].strip * RF_STRIP;
        hits[h].lanes = rest;
        h += rest == 0;
        const float cut = ((const float *)work->cuts)[q];
        int32_t listed = work->counts[q];
        RF_UNROLL
        for (int64_t c = 0; c < RF_STRIP; c++) {
            work->columns[listed][q] = (int32_t)(first + c);
            listed += rf_whole_bound(group, first + c, q) >= cut;
        }
        work->counts[q] = (int32_t)rf_min(listed, MOST_CANDIDATES + 1);
    }
}

static void refine_candidates(workspace *work, rf_range rows) {
    const int64_t first = work->task->block.cols.first;
    int32_t counts[RF_GROUP], slots = 0;
    for (int q = 0; q < RF_GROUP; q++) {
        counts[q] = q < rf_length(rows) && work->counts[q] <= MOST_CANDIDATES ? work->counts[q] : 0;
        slots = counts[q] > slots ? counts[q] : slots;
    }
    rf_pair pairs[MOST_CANDIDATES * RF_GROUP + 1];
    double values[MOST_CANDIDATES * RF_GROUP + 1];
    int64_t count = 0;
    for (int slot = 0; slot < slots; slot++)
        for (int q = 0; q < RF_GROUP; q++) {
            pairs[count] = (rf_pair){rows.first + q, first + work->columns[slot][q]};
            count += slot < counts[q];
        }
    const bool shares_queries = count / RF_GROUP >= 2;
    if (!shares_queries)
        rf_refine_ungathered(work->plan, pairs, count, values);
    for (int64_t p = 0; p < count && shares_queries; p += RF_WIDE_BATCH)
        rf_refine_pairs(work->plan, pairs + p, rf_min(count - p, RF_WIDE_BATCH), values + p);
    values[count] = rf_nan();
    for (int64_t slot = 0, p = 0; slot < slots; slot++)
        for (int q = 0; q < RF_GROUP; q++) {
            ((double *)work->values[slot])[q] = values[slot < counts[q] ? p : count];
            p += slot < counts[q];
        }
    work->slots = slots;
    work->refined += count;
}

/* ---- A group of queries ---- */

static void hand_to_plain(const workspace *work, rf_range rows) {
    rf_cpu_plan plan = *work->plan;
    rf_task task = *work->task;
    plan.shape.height = rf_length(rows);
    task.scratch = work->for_plain;
    rf_hand_over(&rf_plain_engine, &plan, &task, rows);
}

/* Lists them in order, with no branch that depends on one. */
static void offer_matches(workspace *work, rf_range rows) {
    const rf_cpu_plan *plan = work->plan;
    const rf_lane limits = rf_flipped(plan, rf_splat(work->cutoff));
    const int64_t left = work->task->block.cols.first;
    uint32_t passing[MOST_CANDIDATES] = {0};
    for (int slot = 0; slot < work->slots; slot++)
        for (int v = 0; v < RF_GROUP / RF_LANES; v++)
            passing[slot] |= rf_mask_bits(rf_flipped(plan, work->values[slot][v]) <= limits)
                             << v * RF_LANES;
    rf_match found[MOST_CANDIDATES * RF_GROUP];
    int64_t count = 0;
    for (int64_t q = 0; q < rf_length(rows); q++)
        for (int slot = 0; slot < work->slots; slot++) {
            found[count] = (rf_match){rows.first + q, left + work->columns[slot][q],
                                      ((const double *)work->values[slot])[q]};
            count += passing[slot] >> q & 1;
        }
    rf_cpu_sink *sink = plan->sink;
    if (sink->offer_all)
        sink->offer_all(sink, work->task->worker, found, count);
    for (int64_t m = 0; m < count && !sink->offer_all; m++)
        sink->offer(sink, work->task->worker, found[m].i, found[m].j, found[m].value, 0);
    work->matched += count;
    for (int64_t q = 0; q < rf_length(rows); q++)
        if (rf_is_nan(((const float *)work->group.keys)[q]) || work->counts[q] > MOST_CANDIDATES) {
            hand_to_plain(work, (rf_range){rows.first + q, rows.first + q + 1});
            work->missed++;
        }
}

/* Ranks and delivers the candidates of a vector of queries, from query q of the group on. */
RF_INLINE void rank(workspace *work, rf_range rows, int64_t q, int64_t k) {
    const rf_cpu_plan *plan = work->plan;
    const rf_lane limits = rf_flipped(plan, rf_splat(work->cutoff));
    rf_lane keys[MOST_K], columns[MOST_K];
    rf_vacate_ranks(keys, columns, k);
    for (int64_t slot = 0; slot < work->slots; slot++) {
        const rf_lane key = rf_flipped(plan, work->values[slot][q / RF_LANES]);
        rf_insert_ranks(keys, columns, k == 1 ? 1 : rf_min(slot + 1, k), key,
                        rf_load_lane(work->columns[slot], RF_I32, q), key <= limits);
    }
    if (plan->ranks)
        rf_write_ranks(plan, rows, keys, columns, k);
    const rf_lane thresholds = rf_flipped(plan, rf_smaller(keys[k - 1], limits));
    for (int64_t i = rows.first, lane = 0; i < rows.end; i++, lane++) {
        const float needed = min_score(plan, thresholds[lane]);
        if (!(((const float *)work->cuts)[q + lane] <= needed) ||
            work->counts[q + lane] > MOST_CANDIDATES) {
            hand_to_plain(work, (rf_range){i, i + 1});
            work->missed++;
            continue;
        }
        for (int64_t place = 0; !plan->ranks && place < k && columns[place][lane] >= 0; place++)
            plan->sink->offer(plan->sink, work->task->worker, i,
                              work->task->block.cols.first + (int64_t)columns[place][lane],
                              rf_flipped(plan, keys[place])[lane], 0);
    }
}

RF_INLINE void run_group(workspace *work, rf_range rows, int64_t k) {
    rf_bound_group(work->plan, rows, work->b, &work->group);
    rows.end = rf_min(rows.first + RF_GROUP, rows.end);
    EACH_VECTOR work->cuts[v] = rf_splat_floats(work->cutoff_score);
    if (k > 0)
        raise_cuts(work, k);
    list_candidates(work);
    refine_candidates(work, rows);
    if (k == 0)
        offer_matches(work, rows);
    for (int64_t i = rows.first; i < rows.end && k > 0; i += RF_LANES)
        rank(work, (rf_range){i, rf_min(i + RF_LANES, rows.end)}, i - rows.first, k);
}

/* ---- A task ---- */

static double bound_cycles(int64_t cols, rf_word_format format) {
    const double column = format == RF_QUANTISED_WORDS ? 0.3 : RF_HAS_FMA ? 0.5 : 1;
    return ((double)cols * column + 2) / RF_FLOAT_LANES;
}

/* Of a query, if its bounds are sharp. Some of its nearest share a strip. */
static double candidates_among(int64_t k, int64_t rows) {
    return rows <= (k - 1) * RF_STRIP ? (double)rows
                                      : (double)k + (double)(4 * k * (k - 1)) / (double)rows;
}

/* Whether sharper bounds, which take about twice as long, would have been faster. */
static bool is_blunt(const workspace *work, int64_t done) {
    const rf_problem *problem = &work->plan->chosen.problem;
    const int64_t width = rf_length(work->task->block.cols);
    const double query = (double)width * bound_cycles(problem->cols, work->b->format);
    const double refining = rf_refining_cycles(problem);
    const double in_vain = ((double)(work->refined - work->matched) -
                            (double)done * candidates_among(problem->k, width)) *
                               refining +
                           (double)work->missed * QUERIES_PER_MISS * (query + refining);
    const double saved = work->b->format == RF_QUANTISED_WORDS ? query / 2 : query + 2 * refining;
    return in_vain > (double)(done + TRIAL_QUERIES) * saved;
}

/* Gives the first row that it has left. */
static int64_t run_rows(workspace *work, rf_range rows, const rf_strips *b) {
    const rf_cpu_plan *plan = work->plan;
    const int64_t k = plan->ranks ? plan->sink->job->stride : plan->sink->keeps;
    work->b = b;
    work->refined = work->matched = work->missed = 0;
    int64_t i = rows.first;
    for (; i < rows.end && !plan->context->cancelling && !plan->sink->full &&
           !is_blunt(work, i - rows.first);
         i += RF_GROUP)
        if (k == 1)
            run_group(work, (rf_range){i, rows.end}, 1);
        else
            run_group(work, (rf_range){i, rows.end}, k);
    return i;
}

static void lay_out(rf_group_bounds *group, void **for_plain, rf_arena *arena,
                    const rf_cpu_plan *plan) {
    rf_lay_out_group(group, arena, plan->b.cols, plan->shape.width);
    *for_plain = rf_place(arena, rf_hand_over_bytes(&rf_plain_engine, plan), 1);
}

static void compare(const rf_cpu_plan *plan, const rf_task *task) {
    const piece *b = task->b;
    rf_range rest = task->block.rows;
    workspace work = {
        .plan = plan, .task = task, .cutoff = rf_cutoff_of(plan->sink->job, rest.first)};
    work.cutoff_score = min_score(plan, work.cutoff);
    lay_out(&work.group, &work.for_plain, &(rf_arena){task->scratch, 0}, plan);
    for (int format = (int)rf_fastest_words(plan->b.cols); format >= 0 && b->usable; format--)
        rest.first = run_rows(&work, rest, &b->formats[format]);
    if (rf_length(rest) > 0 && !plan->sink->full)
        hand_to_plain(&work, rest);
}

/* ---- The engine ---- */

static piece lay_out_piece(rf_arena *arena, const rf_problem *problem, int64_t rows) {
    piece b = {.usable = suits(problem)};
    rf_place(arena, 1, sizeof b);
    for (rf_word_format format = 0; format <= rf_fastest_words(problem->cols); format++)
        b.formats[format] = rf_lay_out_strips(arena, problem, format, rows);
    return b;
}

__attribute__((nonnull)) static void pack(const rf_cpu_plan *plan, rf_side side, rf_range rows,
                                          void *memory, void *scratch) {
    if (side == RF_SIDE_A)
        return;
    piece *b = memory;
    rf_group_bounds group;
    *b = lay_out_piece(&(rf_arena){memory, 0}, &plan->chosen.problem, rf_length(rows));
    rf_lay_out_group(&group, &(rf_arena){scratch, 0}, plan->b.cols, 0);
    for (rf_word_format format = 0; format <= rf_fastest_words(plan->b.cols); format++)
        b->usable = b->usable && rf_pack_strips(plan, rows, &b->formats[format], &group);
}

static int64_t best_width(int64_t cols) {
    const int64_t row_bytes = rf_words_in_row(rf_fastest_words(cols), cols) * 4;
    return rf_min(PIECE_BYTES / row_bytes, MOST_WIDTH) / RF_STRIP * RF_STRIP;
}

static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    return (rf_block_shape){4096, best_width(plan->b.cols)};
}

static bool ranks(const rf_cpu_plan *plan) {
    return plan->chosen.problem.goal == RF_GOAL_NEAREST && plan->sink->job->stride <= MOST_K &&
           plan->shape.width >= plan->b.rows;
}

/* Each piece has its own candidates. */
static double pair_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const int64_t rows = rf_min(problem->b_rows, best_width(problem->cols));
    const double cols = (double)problem->cols, width = (double)rows, k = (double)problem->k;
    const double candidate = rf_refining_cycles(problem) - 20 + (k > 0 ? 2 * k : 25);
    const double candidates = candidates_among(problem->k, rows) + problem->matching * width;
    return (bound_cycles(problem->cols, rf_fastest_words(problem->cols)) +
            fmax(k - 1, 0) / (RF_STRIP * RF_FLOAT_LANES)) *
               (1 + RF_STRIP / 2.0 / width) +
           (candidates * candidate + 35 + 6 * cols / RF_FLOAT_LANES) / width;
}

static rf_bid bid(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double queries = (double)problem->a_rows;
    const double margin = rf_plain_margin(problem, rf_strip_slack(problem, RF_FLOAT_WORDS));
    plan->cycles = pair_cycles(plan) * (1 + RF_GROUP / queries) +
                   (70 + 2 * (double)problem->cols) / queries +
                   7000 / queries / (double)problem->b_rows +
                   (problem->b_rows > best_width(problem->cols) ? rf_ordering_share(problem) : 0) +
                   (rf_refining_share(problem, margin) - rf_refining_share(problem, 0));
    /* The sample may miss a share of matches that would leave many queries with too many. */
    const bool crowded =
        problem->goal == RF_GOAL_MATCHES &&
        (problem->matching + 0.02) * (double)problem->b_rows > MOST_CANDIDATES / 4.0;
    return suits(problem) && !crowded ? RF_IF_FASTER : RF_ONLY_IF_FORCED;
}

static int64_t piece_bytes(const rf_cpu_plan *plan, rf_side side, rf_range rows) {
    rf_arena size = {0};
    if (side == RF_SIDE_B)
        lay_out_piece(&size, &plan->chosen.problem, rf_length(rows));
    return size.bytes;
}

static int64_t scratch_bytes(const rf_cpu_plan *plan) {
    rf_group_bounds group;
    void *for_plain;
    rf_arena size = {0};
    lay_out(&group, &for_plain, &size, plan);
    return size.bytes;
}

const rf_cpu_engine rf_argmin_engine = {
    .base = {.name = "argmin",
             .goals = RF_GOAL_MATCHES | RF_GOAL_NEAREST,
             .families = RF_PLAIN_PRODUCTS | RF_COMPLEMENTS,
             .dense_only = true,
             .most_cols = RF_MOST_STRIP_COLS,
             .most_k = MOST_K,
             .pair_cycles = pair_cycles,
             .bid = bid},
    .ranks = ranks,
    .least = {RF_GROUP, RF_STRIP},
    .best_shape = best_shape,
    .piece_bytes = piece_bytes,
    .scratch_bytes = scratch_bytes,
    .pack = pack,
    .compare = compare,
};
