/* The engine that rounds every pair. It is for a few rows of b, for matrices of short rows, for
 * searches that keep a large share of their pairs, and for rows that f32 bounds cannot tell apart.
 *
 * Each lane holds a query, and nothing is prepared. Short rows are added up column by column, with
 * the sums and the rounding of refine.c. Longer ones take the plain f64 sums of spans.h, where the
 * sizes of a dot product's terms add up to at most |a| |b|. CSR rows find their products in an
 * index of b, or of the queries if those are few. A pair that does not round is refined only if it
 * may be wanted. If a task has all of b, the lanes also rank their neighbours. */
#include "cpu/search/blocked.h"

#include "cpu/search/index.h"

enum {
    SHORT_ROW = 12,        /* columns up to which adding up the lanes costs more than spans save */
    BAND = 96,             /* queries that are added up together */
    FEWEST_FOR_TILES = 24, /* queries that repay their summaries */
    PAIRS_PER_REFINE = 8,  /* refining one pair in this many costs as much as they do */
    FEWEST_LIFTED = 5,     /* columns */
    VECTORS_PER_MISS = 8,  /* refining in one of so many costs what lifting saves */
    LARGE_SIDE = 1000,
    FOUND = 96, /* against a few rows of b, so many vectors of values are found in one go */
    /* Sums of so many squares of differences of 16-bit integers stay below 2^53. */
    MOST_WHOLE_COLS = 1 << 19
};

static precision precision_of(const rf_problem *problem) {
    const bool whole = problem->bytes_only || (problem->integer_size && problem->floats_hold &&
                                               problem->cols <= MOST_WHOLE_COLS);
    return problem->type == RF_F32 ? PLAIN : whole ? WHOLE : DOUBLED;
}

static method method_of(const rf_problem *problem) {
    if (problem->b_csr)
        return BY_INDEX;
    return problem->cols > SHORT_ROW && problem->floats_hold && precision_of(problem) != DOUBLED &&
                   rf_follows_from_dot(problem->metric)
               ? BY_SPANS
               : BY_COLUMNS;
}

static bool lifts(const rf_problem *problem) {
    return problem->cols >= FEWEST_LIFTED && rf_can_lift(rf_traits(problem->metric));
}

/* What each pair of CSR rows pays for the index of one side, and for looking up the other in it. */
static double index_cycles(const rf_problem *problem, rf_side indexed) {
    const bool of_a = indexed == RF_SIDE_A;
    const double rows = (double)(of_a ? problem->a_rows : problem->b_rows);
    const double others = (double)(of_a ? problem->b_rows : problem->a_rows);
    return rf_indexing_cycles(problem) / others +
           (40 + 15 * problem->sparsity.a_terms) / fmin(rows, of_a ? RF_LANES : RF_MOST_OTHERS);
}

/* A task then has one group of them. */
static bool indexes_queries(const rf_problem *problem) {
    return problem->b_csr && problem->a_rows <= BAND &&
           index_cycles(problem, RF_SIDE_A) < index_cycles(problem, RF_SIDE_B);
}

static void lay_out(workspace *work, rf_arena *arena, const rf_cpu_plan *plan) {
    const int64_t width = plan->shape.width, cols = plan->b.cols;
    const int64_t band = rf_min(plan->shape.height, BAND);
    const int64_t found = rf_max(width, rf_min(rf_lanes_for(band) * width, FOUND));
    work->precision = precision_of(&plan->chosen.problem);
    work->method = method_of(&plan->chosen.problem);
    work->looked_up = indexes_queries(&plan->chosen.problem) ? RF_SIDE_B : RF_SIDE_A;
    work->lifts = lifts(&plan->chosen.problem);
    work->depth = (double)(work->method == BY_SPANS ? rf_spans_depth(RF_F64, cols) : cols) + 2;
    if (work->method == BY_SPANS) {
        work->spans = rf_lay_out_spans(arena, RF_F64, RF_SIDE_A, cols, band, width);
        work->squares = work->spans.other_squares;
    } else {
        work->sums = rf_place(arena, found, sizeof(rf_combined));
        work->squares = rf_place(arena, rf_lanes_for(width), sizeof(rf_lane));
    }
    if (work->method == BY_COLUMNS) {
        work->queries = rf_place(arena, rf_lanes_for(band) * cols, sizeof(rf_lane));
        work->others = rf_place(arena, rf_lanes_for(width) * cols, sizeof(rf_lane));
    }
    work->scales = rf_place(arena, rf_lanes_for(width), sizeof(rf_ball));
    work->column_thresholds = rf_place(arena, width, sizeof(double));
    work->grains = rf_place(arena, rf_lanes_for(width), sizeof(rf_lane));
    work->values = rf_place(arena, found, sizeof(rf_lane));
    work->open = rf_place(arena, found, 1);
    work->matches = rf_place(arena, LISTED + RF_LANES * width, sizeof(rf_match));
}

/* ---- A task ---- */

/* The tiles have sums of more words for products that cancel, as those of orthogonal rows do. */
static bool may_hand_over(const rf_cpu_plan *plan) {
    const rf_problem *problem = &plan->chosen.problem;
    const bool doubled =
        plan->every_value && precision_of(problem) == DOUBLED && problem->cols > SHORT_ROW;
    return (method_of(problem) == BY_SPANS || doubled) && plan->traits.term == RF_TERM_PRODUCT &&
           plan->shape.height > FEWEST_FOR_TILES;
}

static void run_task(const rf_cpu_plan *plan, const rf_task *task, bool transposed) {
    const rf_range rows = task->block.rows, cols = task->block.cols;
    workspace work = {
        .plan = plan, .task = task, .transposed = transposed, .cols.end = rf_length(cols)};
    if (!task->scratch)
        __builtin_unreachable();
    lay_out(&work, &(rf_arena){task->scratch, 0}, plan);
    for (int64_t c = 0; plan->mirrored && c < rf_length(cols); c++)
        work.column_thresholds[c] = plan->sink->threshold(plan->sink, cols.first + c, rows.first);
    if (work.method == BY_COLUMNS)
        rf_fetch_columns(&plan->b, cols, work.others);
    if (work.method != BY_SPANS)
        rf_measure_others(&work);
    if (work.method == BY_SPANS)
        memset(work.grains, 0, (size_t)rf_lanes_for(rf_length(cols)) * sizeof *work.grains);
    const int64_t step = RF_LANES * (plan->triangle ? 1 : rf_max(FOUND / rf_length(cols), 1));
    groups found = {.sums = work.sums, .values = work.values, .open = work.open};
    for (int64_t top = rows.first; top < rows.end && !plan->sink->full; top += BAND) {
        const rf_range band = {top, rf_min(top + BAND, rows.end)};
        if (work.method == BY_SPANS) {
            rf_add_spans(plan, &work.spans, (rf_pair_block){band, cols},
                         plan->traits.term == RF_TERM_PRODUCT);
            rf_measure_others(&work);
        } else if (work.method == BY_COLUMNS) {
            rf_fetch_columns(&plan->a, band, work.queries);
        }
        for (int64_t i = top; i < band.end; i += step) {
            if (plan->context->cancelling)
                return;
            if (work.refined * PAIRS_PER_REFINE > (i - rows.first + RF_LANES) * rf_length(cols) &&
                rows.end - i > FEWEST_FOR_TILES && may_hand_over(plan) && !transposed) {
                rf_flush_matches(&work);
                rf_hand_over(&rf_tiles_engine, plan, task, (rf_range){i, rows.end});
                return;
            }
            found.rows = (rf_range){i, rf_min(i + step, band.end)};
            found.first = (i - top) / RF_LANES;
            work.cols.first = rf_first_column(plan, i, cols);
            /* Lifted sums settle neither a tie nor a 0. */
            work.lifts &= work.unsettled * VECTORS_PER_MISS * RF_LANES <=
                          (i - rows.first + BAND) * rf_length(cols);
            rf_find_values(&work, &found);
            rf_deliver_values(&work, &found);
        }
    }
    rf_flush_matches(&work);
}

/* A few queries would leave lanes empty, or not repay copying the spans of b. So in a matrix, the
 * rows of b take their place. */
static bool transposes(const rf_problem *problem) {
    return problem->goal == RF_GOAL_MATRIX && !problem->self && !problem->selected &&
           !problem->b_csr &&
           problem->a_rows <= (method_of(problem) == BY_SPANS ? FEWEST_FOR_TILES : RF_LANES / 2) &&
           problem->b_rows >= RF_LANES * problem->a_rows;
}

static void exchange_sides(rf_problem *problem) {
    const int64_t a_rows = problem->a_rows;
    problem->a_rows = problem->b_rows;
    problem->b_rows = a_rows;
}

static rf_cpu_plan transposed_plan(const rf_cpu_plan *plan) {
    rf_cpu_plan other = *plan;
    other.a = plan->b;
    other.b = plan->a;
    other.shape = (rf_block_shape){plan->shape.width, plan->shape.height};
    exchange_sides(&other.chosen.problem);
    return other;
}

static void compare(const rf_cpu_plan *plan, const rf_task *task) {
    if (!transposes(&plan->chosen.problem)) {
        run_task(plan, task, false);
        return;
    }
    const rf_cpu_plan other = transposed_plan(plan);
    rf_task mirror = *task;
    mirror.block = (rf_pair_block){task->block.cols, task->block.rows};
    run_task(&other, &mirror, true);
}

/* ---- The engine ---- */

static int64_t best_width(const rf_problem *problem) {
    const int64_t length = rf_span_length(RF_F64, problem->b_csr ? 1 : problem->cols);
    return rf_min(RF_SPANS_BYTES / (length * (int64_t)sizeof(double)), RF_MOST_OTHERS);
}

static bool could_rank(const rf_problem *problem) {
    return problem->goal == RF_GOAL_NEAREST && !problem->selected && problem->k <= MOST_RANKED &&
           problem->b_rows <= best_width(problem);
}

static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    enum { TALLEST = 128 * BAND };
    const rf_problem *problem = &plan->chosen.problem;
    if (transposes(problem))
        return (rf_block_shape){FEWEST_FOR_TILES, TALLEST};
    /* A width that is far from its best is the last to shrink. */
    return (rf_block_shape){indexes_queries(problem) ? RF_LANES : TALLEST,
                            could_rank(problem) ? INT32_MAX : best_width(problem)};
}

static double sum_cycles(const rf_problem *problem) {
    const rf_metric_traits traits = rf_traits(problem->metric);
    if (problem->b_csr)
        return 2 + 8 * problem->sparsity.overlap;
    const double doubled = traits.combine == RF_COMBINE_MAX ? 4
                           : traits.grows_apart             ? (lifts(problem) ? 10 : 16)
                                                            : (lifts(problem) ? 4 : 8);
    const double term = method_of(problem) == BY_SPANS     ? (traits.grows_apart ? 0.8 : 0.6)
                        : precision_of(problem) == DOUBLED ? doubled
                        : traits.term == RF_TERM_OWN       ? 2.5
                                                           : 1.5;
    /* By columns, a last few rows of b wait for each addition. */
    const double waiting = method_of(problem) == BY_COLUMNS ? 5 / (double)problem->b_rows : 0;
    return (double)problem->cols * (term + waiting) * (RF_HAS_FMA ? 1 : 2) / RF_LANES;
}

static double pair_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double rounding = rf_traits(problem->metric).last_step == RF_STEP_NONE ? 16
                            : problem->type == RF_F32                            ? 26
                                                                                 : 60;
    const rf_metric_traits traits = rf_traits(problem->metric);
    const bool ties =
        traits.term == RF_TERM_OWN && traits.combine == RF_COMBINE_SUM && problem->type == RF_F32;
    const double other = method_of(problem) == BY_SPANS ? 10
                         : ties                         ? 10 + 50 / (double)problem->cols
                                                        : 0;
    return sum_cycles(problem) + (rounding + other) / RF_LANES;
}

static bool mirrors(const rf_cpu_plan *plan) {
    return !could_rank(&plan->chosen.problem) || sum_cycles(&plan->chosen.problem) > 80;
}

static bool ranks(const rf_cpu_plan *plan) {
    return could_rank(&plan->chosen.problem) && !plan->mirrored &&
           plan->sink->job->stride <= MOST_RANKED && plan->shape.width >= plan->b.rows;
}

static rf_bid bid(rf_plan *plan) {
    rf_plan oriented = *plan;
    if (transposes(&plan->problem))
        exchange_sides(&oriented.problem);
    const rf_problem *problem = &oriented.problem;
    const double queries = (double)problem->a_rows, rows = (double)problem->b_rows;
    const double k = (double)problem->k, cols = (double)problem->cols;
    const double filled = (double)rf_round_up(problem->a_rows, RF_LANES) / queries;
    const double reading =
        problem->b_csr
            ? index_cycles(problem, indexes_queries(problem) ? RF_SIDE_A : RF_SIDE_B)
            : (4 + 0.45 * cols) / fmin(queries, BAND) + (16 + 0.3 * cols) / fmin(rows, 64);
    const double displaced = k * (1 + log(rows / fmax(k, 1))) / rows;
    const double keeping =
        could_rank(problem) ? fmin(4 * displaced, 1) * k * 4 / RF_LANES
                            : 60 * displaced + rf_ordering_share(problem) + 10 * problem->matching;
    const bool halved = rf_meets_itself(problem) && (problem->k == 0 || sum_cycles(problem) > 80);
    plan->cycles = (pair_cycles(&oriented) * filled + reading) *
                       (halved ? fmin(0.55 + RF_LANES / rows, 1) : 1) +
                   keeping + 1000 / (queries * rows);
    /* A large matrix repays other engines' summaries, which also settle ties and exact zeros. */
    const bool large = problem->goal == RF_GOAL_MATRIX && method_of(problem) != BY_COLUMNS &&
                       rf_shorter_side(problem) >= LARGE_SIDE;
    return large ? RF_ONLY_IF_FORCED : RF_IF_FASTER;
}

static bool fits(const rf_plan *plan) {
    return plan->problem.cols <= (method_of(&plan->problem) == BY_SPANS ? 1 << 24 : RF_SPAN);
}

static int64_t scratch_bytes(const rf_cpu_plan *plan) {
    workspace work;
    rf_arena size = {0};
    const rf_cpu_plan oriented = transposes(&plan->chosen.problem) ? transposed_plan(plan) : *plan;
    lay_out(&work, &size, &oriented);
    return rf_max(size.bytes, may_hand_over(plan) ? rf_hand_over_bytes(&rf_tiles_engine, plan) : 0);
}

const rf_cpu_engine rf_blocked_engine = {
    .base = {.name = "blocked",
             .goals = RF_ALL_GOALS & ~RF_GOAL_PREPARE,
             .selects = true,
             .families = RF_PLAIN_PRODUCTS | RF_OWN_TERMS,
             .dense_only = true,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits},
    .mirrors = mirrors,
    .ranks = ranks,
    .least = {RF_LANES, 1},
    .short_side = 64,
    .best_shape = best_shape,
    .scratch_bytes = scratch_bytes,
    .compare = compare,
};

/* ---- The same for CSR. A piece of one side is an index, and then its arrays. ---- */

static bool is_indexed(const rf_cpu_plan *plan, rf_side side) {
    return indexes_queries(&plan->chosen.problem) == (side == RF_SIDE_A);
}

static rf_index lay_out_piece(rf_arena *arena, const rf_matrix *x, rf_range rows) {
    rf_place(arena, 1, sizeof(rf_index));
    return rf_lay_out_index(arena, x, rows);
}

static int64_t index_bytes(const rf_matrix *x, rf_range rows) {
    rf_arena size = {0};
    lay_out_piece(&size, x, rows);
    return size.bytes;
}

/* A batch of matches may start and end at any query, so their pieces have room for any group. */
static int64_t piece_bytes(const rf_cpu_plan *plan, rf_side side, rf_range rows) {
    if (!is_indexed(plan, side))
        return 0;
    if (side == RF_SIDE_B)
        return index_bytes(&plan->b, rows);
    const rf_range queries = rf_window(plan->sink->job);
    int64_t most = 0;
    for (int64_t first = queries.first; first < queries.end; first++)
        for (int64_t end = first + 1; end <= rf_min(first + RF_LANES, queries.end); end++)
            most = rf_max(most, index_bytes(&plan->a, (rf_range){first, end}));
    return most;
}

__attribute__((nonnull)) static void pack(const rf_cpu_plan *plan, rf_side side, rf_range rows,
                                          void *memory, void *scratch) {
    (void)scratch;
    if (!is_indexed(plan, side))
        return;
    rf_index *index = memory;
    *index = lay_out_piece(&(rf_arena){memory, 0}, rf_side_of(plan, side), rows);
    rf_build_index(plan->context, index, rf_side_of(plan, side), rows);
}

static bool fits_csr(const rf_plan *plan) {
    return plan->problem.floats_hold;
}

const rf_cpu_engine rf_blocked_csr_engine = {
    .base = {.name = "blocked",
             .goals = RF_ALL_GOALS & ~RF_GOAL_PREPARE,
             .selects = true,
             .families = RF_PLAIN_PRODUCTS,
             .csr_only = true,
             .floats_only = RF_ALL_FAMILIES,
             .most_cols = 1 << 24, /* no loop over a row polls for cancelling */
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits_csr},
    .needs_csr = true,
    .mirrors = mirrors,
    .ranks = ranks,
    .least = {RF_LANES, 1},
    .short_side = 64,
    .best_shape = best_shape,
    .piece_bytes = piece_bytes,
    .scratch_bytes = scratch_bytes,
    .pack = pack,
    .compare = compare,
};
