/* Bringing rows to the device, as many as fit, and what all engines pack from them. */
#include "cuda/runtime/transfer.h"
#include "cuda/search/engine.h"

RF_PAIRS_KERNEL("statistics", rf_pairs_row_statistics);
RF_PAIRS_KERNEL("statistics", rf_pairs_row_moments);
RF_PAIRS_KERNEL("statistics", rf_pairs_centre);
RF_PAIRS_KERNEL("statistics", rf_pairs_frame);

enum {
    FEWEST_LANE_BITS = 2,
    SPARSE_WORK = 16, /* an entry is worth this many dense elements: it is found by a search */
    ELEMENTS_PER_LANE = 48, /* with fewer, merging the lanes costs more than it saves */
    PANEL_ARRAYS = 4,       /* each may be rounded up */
};

static rf_status summarise(rf_context *context, rf_metric metric, rf_cuda_panel *panel,
                           const double *centre, int64_t *nonzeros, bool shifts) {
    /* The count of nonzeros is kept in one extra element of the scales. */
    const int64_t rows = panel->x.rows;
    RF_TRY(rf_cuda_allocate(context, &panel->summaries, rows, sizeof(rf_row_summary),
                            "row summaries"));
    RF_TRY(
        rf_cuda_allocate(context, &panel->scales, rows + 1, sizeof(rf_row_scale), "row summaries"));
    void *count = nonzeros ? panel->scales + rows : NULL;
    if (count)
        RF_TRY(rf_cuda_memset(context, count, 0, sizeof *nonzeros));
    RF_TRY(rf_cuda_launch(
        context, rf_subtracts_means(metric) ? &rf_pairs_row_moments : &rf_pairs_row_statistics,
        rf_grid_for(rows << panel->lane_bits),
        &(rf_statistics_arguments){*panel, metric, centre, count, shifts}));
    return count ? rf_cuda_download(context, nonzeros, count, sizeof *nonzeros) : RF_OK;
}

rf_status rf_summarise_panel(rf_context *context, const rf_cuda_plan *plan, rf_cuda_panel *panel,
                             int64_t *nonzeros) {
    return summarise(context, plan->chosen.problem.metric, panel, NULL, nonzeros, false);
}

rf_status rf_find_centre(rf_context *context, rf_cuda_plan *plan, const rf_cuda_panel *panel,
                         bool framed) {
    RF_TRY(rf_cuda_allocate(context, &plan->centre, plan->chosen.problem.cols, 2 * sizeof(double),
                            "a centre"));
    if (framed)
        RF_TRY(rf_cuda_allocate(context, &plan->frame, 1, sizeof *plan->frame, "a centre"));
    const rf_centre_arguments arguments = {*panel, plan->chosen.problem.metric, plan->centre,
                                           plan->frame};
    const rf_grid grid = {
        .blocks = rf_divide_up(plan->chosen.problem.cols * RF_WARP_THREADS, RF_CENTRE_THREADS),
        .threads = RF_CENTRE_THREADS};
    RF_TRY(rf_cuda_launch(context, &rf_pairs_centre, grid, &arguments));
    return rf_cuda_launch(context, &rf_pairs_frame,
                          (rf_grid){.blocks = framed, .threads = RF_WARP_THREADS}, &arguments);
}

void rf_free_plan(rf_context *context, rf_cuda_plan *plan) {
    rf_cuda_free(context, plan->centre);
    rf_cuda_free(context, plan->frame);
    rf_free_panel(context, &plan->pivots);
    rf_cuda_free(context, plan->finder);
    *plan = (rf_cuda_plan){.chosen = plan->chosen};
}

rf_status rf_summarise_centred(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel) {
    if (rf_squares_differences(plan->chosen.problem.metric) && !plan->centre)
        RF_TRY(rf_find_centre(context, plan, panel, false));
    return summarise(context, plan->chosen.problem.metric, panel, plan->centre, NULL,
                     !rf_is_sparse(&panel->x));
}

/* ---- Sizes ---- */

static double packed_bytes(const rf_plan *plan, int64_t rows) {
    return rf_engine_of(plan)->panel_bytes ? rf_engine_of(plan)->panel_bytes(plan, rows) : 0;
}

double rf_derived_bytes(const rf_plan *plan, int64_t rows) {
    return (double)(rows + 1) * (sizeof(rf_row_summary) + sizeof(rf_row_scale)) +
           packed_bytes(plan, rows) + rf_selection_bytes(&plan->problem, rows) +
           PANEL_ARRAYS * RF_DEVICE_ALIGNMENT;
}

double rf_upload_bytes(const rf_matrix *x, int64_t first, int64_t rows) {
    return x->space == RF_HOST ? (double)rf_cuda_rows_bytes(x, first, rows) : 0;
}

double rf_panel_bytes(const rf_plan *plan, const rf_matrix *x, int64_t first, int64_t rows) {
    return rf_upload_bytes(x, first, rows) + rf_derived_bytes(plan, rows);
}

double rf_room_for_panels(const rf_plan *plan) {
    const double centre = (double)plan->problem.cols * 2 * sizeof(double) + 2 * RF_DEVICE_ALIGNMENT;
    return plan->problem.limits.panel_room - (rf_engine_of(plan)->centred ? centre : 0);
}

bool rf_tiles_fit(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double room = rf_room_for_panels(plan) / 3;
    return problem->limits.a_tile + rf_derived_bytes(plan, rf_min(problem->a_rows, RF_TILE)) <=
               room &&
           problem->limits.b_tile + rf_derived_bytes(plan, rf_min(problem->b_rows, RF_TILE)) <=
               room;
}

double rf_matrix_cycles(const rf_plan *plan, int64_t height, int64_t width) {
    enum { BYTES_PACKED_A_CYCLE = 6 }; /* and read back */
    const rf_problem *problem = &plan->problem;
    const double pairs = (double)rf_round_up(problem->a_rows, height) *
                         (double)rf_round_up(problem->b_rows, width) / (problem->triangle ? 2 : 1);
    const double bytes = packed_bytes(plan, problem->b_rows) +
                         (problem->self ? 0 : packed_bytes(plan, problem->a_rows));
    return (pairs * plan->engine->pair_cycles(plan) + bytes / BYTES_PACKED_A_CYCLE) /
           problem->limits.multiprocessors;
}

/* ---- Loading ---- */

static int64_t rows_that_fit(const rf_plan *plan, const rf_matrix *x, int64_t first, int64_t rows,
                             double room) {
    int64_t low = 1, high = rf_min(rows, RF_MOST_PANEL_ROWS);
    if (rf_panel_bytes(plan, x, first, high) <= room)
        return high;
    while (low < high) {
        const int64_t middle = high - (high - low) / 2;
        if (rf_panel_bytes(plan, x, first, middle) <= room)
            low = middle;
        else
            high = middle - 1;
    }
    return low > RF_STRIP ? low / RF_STRIP * RF_STRIP : low;
}

/* Some rows of a matrix on the device. */
static rf_matrix rows_of(rf_matrix x, int64_t first, int64_t rows) {
    if (!rf_is_sparse(&x))
        return rf_some_rows(&x, first, rows);
    x.row_offsets = (const char *)x.row_offsets + first * rf_index_size(x.storage);
    x.rows = rows;
    return x;
}

static int lane_bits_for(const rf_matrix *x) {
    const int64_t work = rf_is_sparse(x) ? x->entries / x->rows * SPARSE_WORK : x->cols;
    if (work >= ELEMENTS_PER_LANE << RF_WIDE_LANE_BITS)
        return RF_WIDE_LANE_BITS;
    int bits = FEWEST_LANE_BITS;
    while (1 << bits < RF_WARP_THREADS && (2 * ELEMENTS_PER_LANE << bits) <= work)
        bits++;
    return bits;
}

rf_matrix rf_sample_of(const rf_matrix *x, int64_t first, int64_t rows, int64_t wanted) {
    rf_matrix sample = rf_some_rows(x, first, rf_min(rows, wanted));
    sample.row_stride *= (rows / sample.rows - 1) | 1;
    return sample;
}

int64_t rf_golden_stride(int64_t count) {
    for (int64_t stride = rf_max((int64_t)((double)count * 0.6180339887), 1);; stride++) {
        int64_t a = count, b = stride;
        while (b) {
            const int64_t rest = a % b;
            a = b;
            b = rest;
        }
        if (a == 1)
            return stride;
    }
}

rf_cuda_panel rf_bare_panel(rf_matrix rows, int64_t first) {
    return (rf_cuda_panel){.x = rows, .first = first, .lane_bits = lane_bits_for(&rows)};
}

rf_status rf_load_panel(rf_context *context, rf_cuda_plan *plan, const rf_matrix *x, int64_t first,
                        int64_t rows, rf_panel_use use, rf_owned_panel *held) {
    for (rows = rows_that_fit(&plan->chosen, x, first, rows, use.room);; rows /= 2) {
        rf_free_panel(context, held);
        if (x->space == RF_HOST)
            RF_TRY(rf_cuda_upload_rows(context, x, first, rows, &held->upload));
        held->panel =
            rf_bare_panel(x->space == RF_HOST ? held->upload : rows_of(*x, first, rows), first);
        held->panel.lane_bits = lane_bits_for(x); /* the same for every panel of a matrix */
        if (!rf_engine_of(&plan->chosen)->pack)
            return RF_OK;
        rf_panel_use left = use;
        left.room -= rf_panel_bytes(&plan->chosen, x, first, rows);
        RF_TRY(rf_engine_of(&plan->chosen)->pack(context, plan, &held->panel, &left));
        if (!left.too_large)
            return RF_OK;
    }
}

void rf_free_panel(rf_context *context, rf_owned_panel *held) {
    rf_cuda_free(context, held->panel.summaries);
    rf_cuda_free(context, held->panel.scales);
    rf_cuda_free(context, held->panel.packed);
    rf_cuda_free(context, held->panel.table);
    rf_cuda_free(context, held->panel.members);
    rf_cuda_free_rows(context, &held->upload);
    *held = (rf_owned_panel){0};
}
