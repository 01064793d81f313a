/* A prepared base keeps all of B on the device as one panel: indexed if it is mostly zeros, else
 * ready for the filter. Other engines derive what they need from its rows there. A matrix that
 * would take more than half of the memory left is not kept, and goes through in panels at each
 * call. */
#include "cuda/runtime/transfer.h"
#include "cuda/search/pairs.h"
#include "cuda/search/search.h"

/* Uploads dense rows, with room after them for those that may be added, if `spare` bytes allow. */
static rf_status mirror(rf_context *context, const rf_matrix *b, double spare, rf_matrix *copy) {
    const int64_t added = rf_most_added_rows(b->rows);
    const int64_t rows = b->rows + (rf_upload_bytes(b, 0, added) <= spare ? added : 0);
    void *data;
    RF_TRY(rf_cuda_allocate(context, &data, rows * b->cols, (size_t)rf_type_size(b->type),
                            "a copy of the input"));
    *copy = rf_on_device(rf_dense(data, b->type, rows, b->cols));
    return rf_cuda_upload_elements(context, data, b, 0, b->rows * b->cols);
}

static rf_status load(rf_context *context, const rf_matrix *b, rf_cuda_base *base) {
    rf_cuda_plan *plan = &base->plan;
    rf_panel_use use = {.as_b = true, .room = rf_room_for_panels(&plan->chosen)};
    const double spare = use.room - rf_panel_bytes(&plan->chosen, b, 0, b->rows);
    if (b->rows > RF_MOST_PANEL_ROWS || spare < 0)
        return RF_OK;
    rf_matrix rows = *b;
    if (b->space == RF_HOST && !rf_is_sparse(b)) {
        RF_TRY(mirror(context, b, spare, &base->mirror));
        use.room -= (double)rf_cuda_rows_bytes(&base->mirror, 0, base->mirror.rows);
        rows = rf_some_rows(&base->mirror, 0, b->rows);
    }
    return rf_load_panel(context, plan, &rows, 0, b->rows, use, &base->held);
}

rf_status rf_use_copy_of_base(rf_context *context, const rf_cuda_base *base, rf_matrix *b) {
    const int64_t held = base->held.panel.x.rows;
    if (b->rows == held) {
        *b = base->held.panel.x;
    } else if (b->rows <= base->mirror.rows) {
        RF_TRY(rf_cuda_upload_elements(context, (void *)rf_element_address(&base->mirror, held, 0),
                                       b, held * b->cols, (b->rows - held) * b->cols));
        *b = rf_some_rows(&base->mirror, 0, b->rows);
    }
    return RF_OK;
}

static void unload(rf_context *context, rf_cuda_base *base) {
    rf_free_panel(context, &base->held);
    rf_free_plan(context, &base->plan);
    rf_cuda_free_rows(context, &base->mirror);
    base->plan.chosen.engine = NULL;
}

static rf_status build(rf_context *context, rf_metric metric, const rf_matrix *b,
                       rf_cuda_base *base) {
    rf_cuda_plan *plan = &base->plan;
    if (b->space == RF_DEVICE && rf_is_sparse(b)) {
        RF_TRY(rf_cuda_check_csr(context, b));
        RF_TRY(rf_cuda_synchronize(context));
    }
    const rf_pairs_job job = {
        .metric = metric, .a = *b, .b = *b, .self = true, .row_count = b->rows};
    rf_problem problem = rf_problem_of(&job, RF_GOAL_PREPARE);
    problem.limits.panel_room = (double)rf_cuda_room(context, INT64_MAX) / 2;
    RF_TRY(rf_cuda_choose(context, &job, problem, false, plan));
    RF_TRY(load(context, b, base));
    if (base->held.panel.x.rows < b->rows)
        unload(context, base);
    return RF_OK;
}

rf_status rf_cuda_prepare(rf_context *context, rf_metric metric, const rf_matrix *b,
                          void **prepared) {
    rf_cuda_base *base = rf_allocate(context, 1, sizeof *base, "a prepared base");
    if (!base)
        return RF_ERROR_MEMORY;
    *base = (rf_cuda_base){0};
    const rf_status status = build(context, metric, b, base);
    if (status == RF_OK)
        *prepared = base;
    else
        rf_cuda_release(context, base);
    return status;
}

void rf_cuda_release(rf_context *context, void *prepared) {
    unload(context, prepared);
    rf_release(context, prepared);
}
