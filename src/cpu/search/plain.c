/* The search engine for a short side: plain sums in f32, or in f64 for counts and where f32 does
 * not suit the rows, bound each pair as exact/plain_sums.h proves. Nothing is prepared, and most
 * rows are read in place. It also takes over from the filter among clustered rows, since
 * differences do not cancel.
 *
 * Long rows are added up as spans.h says, a band of a at a time. With enough short rows on both
 * sides, a task transposes its rows of b into panels, and runs strips of a along them with a tile
 * of sums in registers. Otherwise a vector holds neighbouring columns of one pair. A tall task
 * first tries Euclidean distances from dot products, which take half the steps of differences. If
 * too many pairs reach their thresholds, an engine that rounds them all takes the rest of the task.
 */
#include "cpu/search/plain.h"

#include "cpu/search/sums.h"
#include "cpu/search/threads.h"

enum {
    PANELS_BYTES = 384 << 10, /* a task's panels stay in the second-level cache */
    LONG_ROW = 384,
    BAND = RF_SPANS_BYTES / RF_SPAN_BYTES,
    BAND_PAIRS = 16384,           /* their totals stay in that cache too */
    MOST_BOUNDS = 2 * BAND_PAIRS, /* that are picked from together */
    FEWEST_FOR_TILES = 4 * STRIP, /* rows of a that repay the tiles' summaries */
    FEWEST_EXPANDED = 16 * STRIP, /* rows of a that repay a strip that fails with dot products */
    FEWEST_NARROWED = 16, /* columns, and rows on each side, that repay rounding f64 rows to f32 */
    /* Refining one pair in this many costs as much as differences for all, and as the tiles. */
    PAIRS_PER_REFINE_EXPANDED = 32,
    PAIRS_PER_REFINE = 5,
    PAIRS_PER_GATHERED = 2,
    TASKS_PER_TRIAL = 8 /* short ones, while bounds are too blunt */
};

RF_INLINE rf_type sum_type(const rf_problem *problem) {
    return rf_sums_in_floats(rf_traits(problem->metric)) && problem->floats_hold ? RF_F32 : RF_F64;
}

/* A row whose mean is taken has to be read whole. */
static bool takes_spans(const rf_problem *problem) {
    return problem->cols >= LONG_ROW && !rf_subtracts_means(problem->metric);
}

/* Transposing costs about as much as two rows of a, and short rows would leave vectors empty. */
static bool suits_panels(rf_type type, rf_block_shape shape, int64_t cols) {
    const int64_t lanes = rf_lanes_of(type);
    return shape.height > (cols < 4 * lanes ? 2 : STRIP + 2) &&
           (shape.width > lanes || cols < 2 * lanes);
}

/* Whether every bound is its pair's score, a whole number. With n columns of bytes, no step on the
 * way exceeds 2 n 255^2, or 255 n for an own term, and floats hold all such numbers up to 2^24. */
static bool sums_exactly(const rf_problem *problem) {
    const rf_metric_traits traits = rf_traits(problem->metric);
    return problem->integer_size == 1 && traits.last_step != RF_STEP_NORMALISE &&
           problem->cols * (traits.term == RF_TERM_OWN ? 255 : 2 * 255 * 255) <= 1 << 24;
}

static double slack_in(rf_type type, const rf_problem *problem) {
    if (sums_exactly(problem))
        return 0;
    const int64_t depth =
        takes_spans(problem) ? rf_spans_depth(type, problem->cols) : problem->cols;
    return (rf_subtracts_means(problem->metric) ? 2 : 1) *
           rf_plain_slack(type, depth + (type == sum_type(problem) ? 0 : RF_NARROWING_DEPTH));
}

static double slack_for(const rf_problem *problem) {
    return slack_in(sum_type(problem), problem);
}

/* Whether f64 rows are first rounded to f32, whose dot products take half the steps. Differences of
 * rounded rows would have no relative bound. */
static bool narrows(const rf_problem *problem) {
    return rf_can_narrow(problem) && rf_follows_from_dot(problem->metric) &&
           !rf_subtracts_means(problem->metric) && problem->cols >= FEWEST_NARROWED &&
           rf_shorter_side(problem) >= FEWEST_NARROWED &&
           (!rf_squares_differences(problem->metric) ||
            problem->a_rows >= (takes_spans(problem) ? 2 * FEWEST_NARROWED : FEWEST_EXPANDED)) &&
           rf_plain_margin(problem, slack_in(RF_F32, problem)) < 0.1;
}

/* What is taken from bounds and minimum scores before they are rounded to f32, which keeps their
 * order. The cosines of rows far from the origin would otherwise all round to 1. */
static double origin_of(const rf_problem *problem) {
    return problem->likeness > 0.99 && rf_normalises(problem->metric) &&
           sum_type(problem) == RF_F64 && !narrows(problem);
}

/* The least whole score that passes. So a threshold that refuses a tie also spares refining it. */
static float least_whole_score(rf_metric_traits metric, double threshold) {
    if (!metric.grows_apart)
        return (float)ceil(threshold);
    if (metric.last_step != RF_STEP_ROOT || threshold < 0)
        return (float)-floor(threshold);
    const double square = floor(threshold * threshold + 0.5);
    return (float)((sqrt(square) > threshold) - square);
}

static float min_score(const rf_cpu_plan *plan, double threshold) {
    const rf_problem *problem = &plan->chosen.problem;
    if (sums_exactly(problem))
        return least_whole_score(plan->traits, threshold);
    if (origin_of(problem) != 0)
        return (float)(rf_score_level(plan->metric, plan->type, threshold, 1) - origin_of(problem));
    return rf_plain_min_score(plan->traits, plan->type, threshold, slack_for(problem));
}

/* Pairs are gathered faster the more rows they share, but a mirrored column's threshold has to keep
 * up with them. */
static void lay_out_batch(workspace *work, rf_arena *arena, const rf_cpu_plan *plan,
                          int64_t width) {
    const rf_problem *problem = &plan->chosen.problem;
    work->picked = STRIP;
    if (!rf_gathers(plan) || plan->mirrored)
        return;
    const double kept =
        fmin(fmax((double)problem->k, problem->matching * (double)width) + 1, (double)width);
    const int64_t rows = rf_min(rf_min((int64_t)(RF_MOST_GATHERED / kept), plan->shape.height),
                                rf_min(MOST_BOUNDS / width, RF_MOST_PICKED_ROWS));
    work->picked = rf_max(work->by_spans ? rows : rows - rows % STRIP, STRIP);
    const int64_t pairs = rf_min((int64_t)(1.5 * kept) * work->picked, RF_MOST_GATHERED);
    if (pairs > RF_BATCH)
        work->picker.large = rf_lay_out_batch(arena, rf_round_up(pairs, RF_WIDEST_LANES));
}

static void lay_out(workspace *work, rf_arena *arena, const rf_cpu_plan *plan, rf_type type) {
    const int64_t width = rf_pick_stride(plan->shape.width);
    work->by_spans = takes_spans(&plan->chosen.problem);
    work->type = work->by_spans ? RF_F64 : type;
    work->lanes = rf_lanes_of(work->type);
    work->cols = plan->b.cols;
    work->slack = slack_in(type, &plan->chosen.problem);
    work->origin = origin_of(&plan->chosen.problem);
    const bool panels = !work->by_spans && suits_panels(work->type, plan->shape, work->cols);
    const int64_t size = rf_type_size(work->type);
    const int64_t length = work->by_spans ? 0 : rf_round_up(work->cols, work->lanes);
    if (work->by_spans)
        work->spans = rf_lay_out_spans(arena, type, RF_SIDE_B, work->cols, width,
                                       rf_min(plan->shape.height, BAND));
    work->buffer_bytes = length * size + RF_CACHE_LINE;
    work->strip = rf_place(arena, STRIP * work->buffer_bytes, 1);
    work->group = rf_place(arena, work->lanes * work->buffer_bytes, 1);
    work->keys = rf_place(arena, width, (size_t)size);
    lay_out_batch(work, arena, plan, width);
    work->uppers = rf_place(arena, work->picked * width, sizeof(float));
    work->picker.column_min_scores = rf_place(arena, width, sizeof(float));
    work->panel_length = work->cols <= FEW_COLS ? work->cols : length;
    work->panels = panels ? rf_place(arena, work->panel_length * width, (size_t)size) : NULL;
}

/* ---- A task ---- */

static void run_strips(workspace *work, rf_pair_block block) {
    float *uppers = work->uppers;
    for (int64_t i = block.rows.first; i < block.rows.end; i += STRIP) {
        rf_bound_strip(work, (rf_pair_block){{i, rf_min(i + STRIP, block.rows.end)}, block.cols});
        work->uppers += STRIP * rf_pick_stride(rf_length(block.cols));
    }
    work->uppers = uppers;
    rf_pick(&work->picker, block, uppers);
}

static bool may_take_tiles(const rf_cpu_plan *plan) {
    return plan->shape.height > FEWEST_FOR_TILES &&
           (plan->traits.term == RF_TERM_PRODUCT || rf_rounding_engine(plan) == &rf_tiles_engine);
}

/* The blocked engine would pass products that cancel on to the tiles. Those have then doubled their
 * sums, and before that, such cosines show in a threshold near 0. */
static const rf_cpu_engine *sharper_engine(const workspace *work) {
    const rf_cpu_plan *plan = work->picker.plan;
    const bool cancels =
        work->picker.task->hints->words > 1 || (plan->traits.last_step == RF_STEP_NORMALISE &&
                                                fabs(work->picker.last_threshold) < 0x1p-20);
    return cancels && plan->type == RF_F32 && may_take_tiles(plan) ? &rf_tiles_engine
                                                                   : rf_rounding_engine(plan);
}

/* Whether the rest of a task is better left to a sharper engine, after `done` of its rows. */
static bool gives_up(const workspace *work, int64_t done, int64_t left) {
    const rf_plan *plan = &work->picker.plan->chosen;
    if (!rf_refines_too_much(&work->picker, done, PAIRS_PER_REFINE_EXPANDED, 0))
        return false;
    const rf_cpu_engine *sharper = sharper_engine(work);
    const double pairs = work->picker.large.capacity ? PAIRS_PER_GATHERED : PAIRS_PER_REFINE;
    if (sharper != &rf_blocked_engine)
        return sharper && left > FEWEST_FOR_TILES &&
               rf_refines_too_much(&work->picker, done, pairs, RF_FEW_REFINED);
    const double filled = (double)rf_round_up(left, RF_LANES) / (double)left;
    const double share =
        rf_refining_cycles(&plan->problem) /
        fmax(sharper->base.pair_cycles(plan) * filled - rf_plain_engine.base.pair_cycles(plan), 1);
    return rf_refines_too_much(&work->picker, done, share, 0);
}

/* The first strip is so much of a short task that giving up after it saves little. */
static bool is_short(const rf_cpu_plan *plan) {
    return plan->shape.height <= FEWEST_FOR_TILES;
}

/* Takes `rows` of a task by sums of that type. Gives the first row that it has left to f64 sums. */
static int64_t run_rows(const rf_cpu_plan *plan, const rf_task *task, rf_range rows, rf_type type) {
    const rf_range cols = task->block.cols;
    const bool narrowed = type != sum_type(&plan->chosen.problem);
    workspace work = {.picker = {.plan = plan, .task = task, .min_score = min_score}};
    lay_out(&work, &(rf_arena){task->scratch, 0}, plan, type);
    work.expands = (work.panels || work.by_spans) && rf_squares_differences(plan->metric) &&
                   (narrowed || (rf_length(rows) >= FEWEST_EXPANDED && work.cols > RF_LANES &&
                                 rf_length(cols) > 4 * work.lanes));
    if (narrowed && !sums_products(&work))
        return rows.first;
    rf_start_picking(&work.picker);
    if (work.panels)
        rf_fill_panels(&work, cols);

    for (int64_t i = rows.first, since = i, end; i < rows.end && !plan->sink->full; i = end) {
        const int64_t skipped = rf_first_column(plan, i, cols);
        const rf_range met = {cols.first + skipped - skipped % RF_PICK_STEP, cols.end};
        if (skipped == rf_length(cols))
            break;
        /* Those of a row, which are refined however sharp the bounds are. */
        const int64_t matches = rf_divide_up(work.picker.matched, rf_max(i - since, 1));
        if ((work.expands || narrowed) &&
            rf_refines_too_much(&work.picker, i - since, PAIRS_PER_REFINE_EXPANDED,
                                matches + (work.by_spans ? 1 : RF_FEW_REFINED))) {
            if (narrowed) {
                task->hints->needs_doubles = true;
                return i;
            }
            work.expands = false;
            work.picker.refined = work.picker.matched = 0;
            work.picker.margin = 0;
            work.band.rows.end = since = i;
        } else if (gives_up(&work, i - since, rows.end - i)) {
            task->hints->needs_rounding = true;
            rf_hand_over(sharper_engine(&work), plan, task, (rf_range){i, rows.end});
            break;
        }
        /* Long rows are too dear to try a way out on many. */
        const bool trial = work.by_spans && i == since;
        if (work.by_spans && i >= work.band.rows.end) {
            const int64_t bands = rf_divide_up(rows.end - i, BAND);
            const bool doubtful = trial && (work.expands || task->hints->needs_rounding);
            rf_add_band(
                &work,
                (rf_pair_block){{i, i + (doubtful ? 1 : rf_divide_up(rows.end - i, bands))}, met});
        }
        const int64_t height = trial ? 1 : i == since ? STRIP : work.picked;
        end = rf_min(i + height, work.by_spans ? work.band.rows.end : rows.end);
        if (plan->context->cancelling)
            break;
        run_strips(&work, (rf_pair_block){{i, end}, met});
        if (i == rows.first && !narrowed && is_short(plan) &&
            rf_rounding_engine(plan) == &rf_blocked_engine &&
            gives_up(&work, end - i, rf_length(rows)))
            task->hints->rounded_at_once = TASKS_PER_TRIAL - 1;
    }
    return rows.end;
}

static void compare(const rf_cpu_plan *plan, const rf_task *task) {
    const rf_problem *problem = &plan->chosen.problem;
    rf_range rows = task->block.rows;
    if (is_short(plan) && task->hints->rounded_at_once > 0) {
        task->hints->rounded_at_once--;
        rf_hand_over(&rf_blocked_engine, plan, task, rows);
        return;
    }
    if (narrows(problem) && !task->hints->needs_doubles)
        rows.first = run_rows(plan, task, rows, RF_F32);
    if (rf_length(rows) > 0)
        run_rows(plan, task, rows, sum_type(problem));
}

/* ---- The engine ---- */

static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    enum { TALLEST = 1200 };
    const rf_problem *problem = &plan->chosen.problem;
    const rf_type type = sum_type(problem);
    const int64_t fitting = PANELS_BYTES / (plan->b.cols * rf_type_size(type));
    const bool one_strip = problem->a_rows <= STRIP && plan->b.cols > RF_SPAN / 8;
    const int64_t width =
        rf_pick_width(plan, takes_spans(problem) ? BAND_PAIRS / rf_min(problem->a_rows, BAND)
                            : one_strip          ? RF_WIDEST_PICK
                                                 : rf_max(fitting, 1));
    return (rf_block_shape){TALLEST, rf_round_up(width, RF_PICK_STEP)};
}

static double pair_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double lanes = narrows(problem) ? 1.6 * RF_LANES : rf_lanes_of(sum_type(problem));
    const double steps = (rf_follows_from_dot(problem->metric) ? 0.55 : 1.1) * (RF_HAS_FMA ? 1 : 2);
    return ((double)problem->cols * steps + 4) / lanes;
}

/* What a few long rows lose by making fewer tasks than they have work for threads. Threads would
 * share the memory's bandwidth, so the loss is taken to be the root of their number. */
static double idle_factor(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double work = plan->cycles * (double)problem->a_rows * (double)problem->b_rows;
    const double threads = fmin(problem->limits.multiprocessors, work / RF_SHARE_OF_WORK);
    const double tasks = (double)rf_divide_up(problem->a_rows, STRIP) *
                         (double)rf_divide_up(problem->b_rows, RF_PICK_STEP);
    return sqrt(fmax(threads / tasks, 1));
}

/* What each pair pays for those that are refined, if so many rows are picked from together. */
static double refining_share(const rf_problem *problem, double picked) {
    const double margin =
        rf_plain_margin(problem, rf_squares_differences(problem->metric) ? 0 : slack_for(problem));
    if (!rf_suits_gathering(problem))
        return rf_refining_share(problem, margin);
    const double share = rf_refined_share(problem, margin), kept = share * (double)problem->b_rows;
    const double height =
        fmax(fmin(fmin(picked, (double)problem->a_rows), RF_MOST_GATHERED / kept), 1);
    return share * rf_batched_cycles(problem, 1 / kept + fmin(1 / (share * height), 1));
}

/* A short side leaves tiles and vectors partly empty. If a matrix of long rows is mirrored, what
 * counts is that about k ln(n / k) pairs displace a neighbour of each column. */
static double sum_and_refining_cycles(const rf_plan *plan, bool mirrored) {
    const rf_problem *problem = &plan->problem;
    const double rows = (double)problem->b_rows;
    const double queries = (double)problem->a_rows;
    const double filled = takes_spans(problem)
                              ? (1 + 3 / queries + 3 / rows) * fmax(RF_LANES / rows, 1)
                              : (1 + 2 / queries) * fmax(1 + 4 / rows, 8 / rows);
    const double sums = pair_cycles(plan) * filled;
    if (mirrored)
        return sums * rf_tiled_share(problem) +
               refining_share(problem, STRIP) * (0.7 + log(rows / (double)problem->k));
    return sums * (takes_spans(problem) && problem->k ? 1 : rf_bounded_share(problem)) +
           refining_share(problem, RF_MOST_PICKED_ROWS);
}

static bool mirrors_spans(const rf_plan *plan) {
    return takes_spans(&plan->problem) && rf_meets_itself(&plan->problem) && plan->problem.k &&
           sum_and_refining_cycles(plan, true) < sum_and_refining_cycles(plan, false);
}

static bool mirrors(const rf_cpu_plan *plan) {
    return takes_spans(&plan->chosen.problem) ? mirrors_spans(&plan->chosen)
                                              : rf_mirrors_if_faster(plan);
}

static rf_bid bid(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double rows = (double)problem->b_rows, queries = (double)problem->a_rows;
    plan->cycles = sum_and_refining_cycles(plan, mirrors_spans(plan)) + rf_ordering_share(problem) +
                   (RF_PICKING_CYCLES + 3000 / queries) / rows + 10 / queries;
    plan->cycles *= idle_factor(plan);
    return RF_IF_FASTER;
}

static bool fits(const rf_plan *plan) {
    const rf_metric metric = plan->problem.metric;
    if (rf_subtracts_means(metric))
        return plan->problem.cols <= RF_PLAIN_MAX_CENTRED_COLS;
    return rf_follows_from_dot(metric) || rf_has_box_bound(metric);
}

static int64_t scratch_bytes(const rf_cpu_plan *plan) {
    workspace work;
    rf_arena size = {0};
    lay_out(&work, &size, plan, sum_type(&plan->chosen.problem));
    if (narrows(&plan->chosen.problem)) {
        rf_arena narrow = {0};
        lay_out(&work, &narrow, plan, RF_F32);
        size.bytes = rf_max(size.bytes, narrow.bytes);
    }
    if (rf_rounding_engine(plan) == &rf_blocked_engine)
        size.bytes = rf_max(size.bytes, rf_hand_over_bytes(&rf_blocked_engine, plan));
    return rf_max(size.bytes,
                  may_take_tiles(plan) ? rf_hand_over_bytes(&rf_tiles_engine, plan) : 0);
}

/* Only the tiles need an origin, and finding one costs as much as thousands of pairs. */
static bool centring(rf_cpu_plan *plan) {
    const int64_t rows = plan->chosen.problem.a_rows;
    return rows <= FEWEST_FOR_TILES || (double)rows * (double)plan->b.rows < 5e4 ||
           rf_rounding_engine(plan) != &rf_tiles_engine || rf_find_origin(plan);
}

const rf_cpu_engine rf_plain_engine = {
    .base = {.name = "plain",
             .goals = RF_GOAL_MATCHES | RF_GOAL_NEAREST,
             .selects = true,
             .families = RF_PRODUCTS | RF_OWN_TERMS,
             .dense_only = true,
             .most_cols = RF_PLAIN_MAX_COLS,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits},
    .mirrors = mirrors,
    .least = {STRIP, RF_PICK_STEP},
    .short_side = 64,
    .best_shape = best_shape,
    .centring = centring,
    .scratch_bytes = scratch_bytes,
    .compare = compare,
};
