#include "cuda/search/cells.h"

#include "cuda/search/kernels/cells.h"

RF_PAIRS_KERNEL("cells", rf_pairs_number_cells);
RF_PAIRS_KERNEL("cells", rf_pairs_label_rows);
RF_PAIRS_KERNEL("cells", rf_pairs_sort_by_cell);
RF_PAIRS_KERNEL("prune", rf_pairs_measure_radii);
RF_PAIRS_KERNEL("prune", rf_pairs_find_gaps);
RF_PAIRS_KERNEL("prune", rf_pairs_list_needed_tiles);

enum {
    ROWS_PER_CELL = 16, /* at least */
    /* The first launches see only a few segments, so each is a sample of all of B. */
    FEWEST_SEGMENTS = 32,
    MOST_SEGMENT_TILES = 256,
    ARRAYS = 10 /* each may be rounded up */
};

/* Sorting compares a row's sketch with every pivot's, and reads the packed row once more. Some data
 * leaves no tile to skip, so that may add only a share of the filter's time. */
bool rf_cells_pay(const rf_plan *plan) {
    enum { SHARE = 3, ROW_CYCLES = 160, LAUNCH_CYCLES = 1 << 18 };
    const rf_problem *problem = &plan->problem;
    const double rows = (double)problem->b_rows;
    const double sorting = rows * (ROW_CYCLES + 0.2 * (double)problem->cols) +
                           (double)LAUNCH_CYCLES * problem->limits.multiprocessors;
    return (double)problem->a_rows * rows * plan->engine->pair_cycles(plan) >= SHARE * sorting;
}

static int64_t cells_for(int64_t rows) {
    return rf_min(rf_divide_up(rows, ROWS_PER_CELL), RF_MOST_CELLS);
}

/* Every panel counts the pivots. */
double rf_cells_panel_bytes(const rf_plan *plan, int64_t rows) {
    enum { ROW_BYTES = sizeof(rf_cell_member) + sizeof(uint16_t) };
    const int64_t cells = cells_for(plan->problem.b_rows);
    return rf_filter_panel_bytes(plan, rows) + rf_filter_panel_bytes(plan, cells) +
           (double)(rows + cells) * ROW_BYTES + sizeof(rf_cell_finder) +
           ARRAYS * RF_DEVICE_ALIGNMENT;
}

/* ---- Sorting ---- */

static rf_status allocate_members(rf_context *context, rf_cuda_panel *panel) {
    return rf_cuda_allocate(context, &panel->members, panel->x.rows, sizeof *panel->members,
                            "the rows' cells");
}

static rf_sorting_arguments sorting_of(const rf_cuda_plan *plan, const rf_cuda_panel *panel) {
    return (rf_sorting_arguments){*panel, plan->frame, plan->centre + panel->x.cols, plan->finder,
                                  .cells = (int)plan->pivots.panel.x.rows};
}

/* They are packed in the order of their cells, and their rows are not read again. */
static rf_status choose_pivots(rf_context *context, rf_cuda_plan *plan,
                               const rf_cuda_panel *panel) {
    rf_cuda_panel *pivots = &plan->pivots.panel;
    *pivots = rf_bare_panel(rf_sample_of(&panel->x, 0, panel->x.rows, cells_for(panel->x.rows)), 0);
    RF_TRY(allocate_members(context, pivots));
    RF_TRY(rf_cuda_allocate(context, &plan->finder, 1, sizeof *plan->finder, "the rows' cells"));
    const rf_sorting_arguments work = sorting_of(plan, pivots);
    RF_TRY(rf_cuda_launch(context, &rf_pairs_number_cells,
                          (rf_grid){.blocks = 1, .threads = RF_MOST_CELLS}, &work));
    return rf_filter_quantise(context, plan, pivots);
}

/* A is one segment. The first of B's stays as it is: it sets the thresholds of all queries, and
 * rf_row_min_score relies on tile 0. */
static rf_status sort(rf_context *context, const rf_cuda_plan *plan, rf_cuda_panel *panel,
                      bool as_b) {
    const int64_t rows = panel->x.rows, tiles = rows / RF_TILE;
    RF_TRY(allocate_members(context, panel));
    RF_CUDA_LOCAL(labels, context, rows, sizeof(uint16_t), "the rows' cells");
    const int64_t segment_tiles = rf_min(rf_max(tiles / FEWEST_SEGMENTS, 1), MOST_SEGMENT_TILES);
    rf_sorting_arguments work = sorting_of(plan, panel);
    work.labels = labels.memory;
    work.stride = as_b && rows > RF_TILE ? rf_golden_stride(rows - RF_TILE) : 1;
    work.segment = as_b ? segment_tiles * RF_TILE : rows;
    work.first_sorted = as_b;
    RF_TRY(rf_cuda_launch(context, &rf_pairs_label_rows,
                          rf_grid_for(rf_divide_up(rows, RF_LABELLED_ROWS)), &work));
    const rf_grid grid = {.blocks = rf_divide_up(rows, work.segment),
                          .threads = RF_MOST_LIST_THREADS};
    return rf_cuda_launch(context, &rf_pairs_sort_by_cell, grid, &work);
}

rf_status rf_cells_pack(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                        rf_panel_use *use) {
    if (use->as_sample)
        return rf_filter_pack(context, plan, panel, use);
    RF_TRY(rf_filter_find_frame(context, plan, panel));
    if (!plan->finder)
        RF_TRY(choose_pivots(context, plan, panel));
    RF_TRY(sort(context, plan, panel, use->as_b));
    RF_TRY(rf_filter_quantise(context, plan, panel));
    const rf_radii_arguments work = {*panel, plan->pivots.panel,
                                     rf_filter_format_of(&plan->chosen)};
    return rf_cuda_launch(context, &rf_pairs_measure_radii,
                          rf_grid_for(use->as_b ? panel->x.rows : 0), &work);
}

/* ---- Pruning ---- */

/* A block's list has two words beside its tiles, and its run may reach beyond the launch. */
bool rf_can_prune(const rf_plan *plan, const rf_search_params *params) {
    enum { WORDS_PER_TILE = 4 };
    const int64_t bounds = RF_STRIP * rf_round_up(cells_for(plan->problem.b_rows), RF_TILE);
    const int64_t words = bounds + RF_MOST_CELLS + WORDS_PER_TILE * params->places;
    return params->b.members && !params->sink.bounds &&
           rf_round_strips(params, RF_STRIP) * words * (int64_t)sizeof(float) <=
               rf_launch_scratch(&plan->problem) - RF_DEVICE_ALIGNMENT;
}

rf_status rf_prune(rf_context *context, const rf_cuda_plan *plan, const rf_filter_arguments *filter,
                   rf_grid grid) {
    const rf_cuda_panel *pivots = &plan->pivots.panel;
    const int64_t tiles = rf_divide_up(pivots->x.rows, RF_TILE);
    const int64_t bounds = filter->params.a.x.rows * tiles * RF_TILE;
    RF_CUDA_LOCAL(scratch, context, bounds + grid.blocks * RF_MOST_CELLS, sizeof(float),
                  "a matrix of bounds");
    const rf_pruning_arguments work = {*filter, *pivots, scratch.memory,
                                       (float *)scratch.memory + bounds};
    const rf_search_params with_pivots =
        rf_all_bounds(&filter->params.sink.job, &filter->params.a, pivots, scratch.memory);
    RF_TRY(rf_engine_of(&plan->chosen)->launch(context, plan, &with_pivots));
    const rf_grid cells = {grid.blocks, rf_divide_up(pivots->x.rows, RF_GAP_CELLS), RF_STRIP, 0};
    RF_TRY(rf_cuda_launch(context, &rf_pairs_find_gaps, cells, &work));
    return rf_cuda_launch(context, &rf_pairs_list_needed_tiles,
                          (rf_grid){grid.blocks, grid.blocks_y, RF_PAIRS_THREADS, 0}, &work);
}
