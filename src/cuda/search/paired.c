/* Matching rows under a metric that no reduction serves. Device data takes no memory and no wait,
 * and host data goes through in panels. */
#include "cuda/search/engine.h"
#include "cuda/search/pairs.h"

RF_PAIRS_KERNEL("direct", rf_pairs_direct_paired);

typedef struct pairing {
    rf_cuda_plan plan;
    rf_owned_panel a, b;
    void *staged; /* the results for the host */
} pairing;

/* Loads as many of `*rows` as fit, or the one row that stands for all. */
static rf_status load(rf_context *context, pairing *work, const rf_matrix *x, int64_t first,
                      int64_t *rows, rf_owned_panel *to) {
    const rf_panel_use use = {.room = work->plan.chosen.problem.limits.panel_room};
    if (x->rows == 1)
        return first == 0 ? rf_load_panel(context, &work->plan, x, 0, 1, use, to) : RF_OK;
    RF_TRY(rf_load_panel(context, &work->plan, x, first, *rows, use, to));
    *rows = to->panel.x.rows;
    return RF_OK;
}

static rf_status compare_all(rf_context *context, const rf_paired_job *job, pairing *work) {
    const bool on_host = job->a.space == RF_HOST;
    const size_t size = (size_t)rf_type_size(job->type);
    int64_t most = job->rows;
    if (on_host) {
        const int64_t room = rf_cuda_room(context, INT64_MAX);
        most = rf_max(rf_min(rf_min(most, RF_MOST_PANEL_ROWS), room / 8 / (int64_t)size), 1);
        work->plan.chosen.problem.limits.panel_room = 0.4 * (double)room;
        RF_TRY(rf_cuda_allocate(context, &work->staged, most, size, "results"));
    } else {
        RF_TRY(rf_cuda_check_csr(context, &job->a));
        RF_TRY(rf_cuda_check_csr(context, &job->b));
    }
    rf_progress_begin(context, job->rows);
    for (int64_t first = 0, rows; first < job->rows; first += rows) {
        rows = rf_min(most, job->rows - first);
        RF_TRY(load(context, work, &job->a, first, &rows, &work->a));
        RF_TRY(load(context, work, &job->b, first, &rows, &work->b));
        char *values = (char *)job->values + (size_t)first * size;
        const rf_search_params params = {.a = work->a.panel,
                                         .b = work->b.panel,
                                         .sink.job = {.metric = job->metric,
                                                      .type = job->type,
                                                      .row_count = rows,
                                                      .values = on_host ? work->staged : values},
                                         .status = context->cuda->status};
        const rf_grid grid = {.blocks = rf_divide_up(rows << params.b.lane_bits, RF_LIST_THREADS),
                              .threads = RF_LIST_THREADS};
        RF_TRY(rf_cuda_launch(context, &rf_pairs_direct_paired, grid, &params));
        rf_progress_add(context, rows);
        if (on_host)
            RF_TRY(rf_cuda_download(context, values, work->staged, (size_t)rows * size));
    }
    return RF_OK;
}

rf_status rf_cuda_paired_directly(rf_context *context, const rf_paired_job *job) {
    static const rf_cuda_engine PACKS_NOTHING = {0};
    pairing work = {
        .plan.chosen = {.engine = &PACKS_NOTHING.base,
                        .problem = {.metric = job->metric, .limits.panel_room = rf_infinity()}}};
    const rf_status status = compare_all(context, job, &work);
    rf_free_panel(context, &work.a);
    rf_free_panel(context, &work.b);
    rf_cuda_free(context, work.staged);
    return status;
}
