/* A prepared base keeps all of B on the device as one panel: indexed if it is mostly zeros, else
 * ready for the filter. Other engines derive what they need from its rows there. A matrix that
 * would take more than half of the memory left is not kept, and goes through in panels at each
 * call. */
#include "cuda/search/pairs.h"
#include "cuda/search/search.h"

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
    RF_TRY(rf_cuda_choose(context, &job, problem, plan));

    const double room = rf_room_for_panels(&plan->chosen);
    if (b->rows <= RF_MOST_PANEL_ROWS && rf_panel_bytes(&plan->chosen, b, 0, b->rows) <= room)
        RF_TRY(rf_load_panel(context, plan, b, 0, b->rows,
                             (rf_panel_use){.as_b = true, .room = room}, &base->held));
    if (base->held.panel.x.rows < b->rows) {
        rf_free_panel(context, &base->held);
        rf_free_plan(context, plan);
        plan->chosen.engine = NULL;
    }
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
    rf_cuda_base *base = prepared;
    rf_free_panel(context, &base->held);
    rf_free_plan(context, &base->plan);
    rf_release(context, base);
}
