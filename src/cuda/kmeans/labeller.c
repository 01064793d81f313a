/* Labels rows with the assign engine, whose f16 copy of them is made once for all steps. */
#include "cuda/kmeans/labeller.h"

#include "cuda/search/assign.h"
#include "cuda/search/search.h"

typedef struct labeller {
    rf_cuda_plan plan;
    int64_t count;
    rf_owned_panel panels[]; /* each is one launch */
} labeller;

static rf_status plan_for(rf_context *context, const rf_pairs_job *job, rf_plan *plan) {
    rf_cuda_search search;
    rf_status status = rf_search_open(&search, context, job, RF_GOAL_NEAREST, 1);
    if (status == RF_OK)
        status = rf_search_choose(&search, 0);
    *plan = search.plan.chosen;
    return rf_search_close(&search, status);
}

/* The copy may take half of the room, which leaves the engine what it needs for a panel. */
rf_status rf_cuda_open_labeller(rf_context *context, const rf_pairs_job *job, void **state) {
    rf_plan plan;
    if (rf_is_sparse(&job->a))
        return RF_OK;
    RF_TRY(plan_for(context, job, &plan));
    if (rf_engine_of(&plan) != &rf_assign_engine)
        return RF_OK;
    const double launch = RF_LAUNCH_CYCLES * context->cuda->multiprocessors /
                          (plan.engine->pair_cycles(&plan) * (double)job->b.rows);
    const int64_t rows =
        rf_min(rf_min(rf_most_assigned(&plan, &job->a), RF_MOST_PANEL_ROWS), (int64_t)launch + 1);
    const int64_t count = rf_divide_up(job->row_count, rows),
                  each = rf_divide_up(job->row_count, count);
    const double bytes = rf_derived_bytes(&plan, each);
    if ((double)count * bytes > rf_room_for_panels(&plan) / 2)
        return RF_OK;
    labeller *made = *state =
        rf_allocate(context, 1, sizeof *made + (size_t)count * sizeof *made->panels, "packed rows");
    if (!made)
        return RF_ERROR_MEMORY;
    *made = (labeller){.plan.chosen = plan};
    for (int64_t first = 0; first < job->row_count; first += each) {
        rf_owned_panel *panel = &made->panels[made->count++];
        *panel = (rf_owned_panel){0};
        RF_TRY(rf_load_panel(context, &made->plan, &job->a, first,
                             rf_min(each, job->row_count - first), (rf_panel_use){.room = bytes},
                             panel));
    }
    return RF_OK;
}

rf_status rf_cuda_label(rf_context *context, void *state, const rf_pairs_job *job) {
    labeller *kept = state;
    rf_owned_panel centres = {0};
    rf_status status = rf_load_panel(context, &kept->plan, &job->b, 0, job->b.rows,
                                     (rf_panel_use){.as_b = true, .room = INFINITY}, &centres);
    rf_progress_begin(context, kept->count);
    for (int64_t n = 0; status == RF_OK && n < kept->count; n++) {
        const rf_cuda_panel *rows = &kept->panels[n].panel;
        rf_pairs_job part = *job;
        part.indices += rows->first;
        part.values = (char *)part.values + rows->first * rf_type_size(job->type);
        status = rf_assign(context, &kept->plan, rows, &centres.panel, &part, true);
        rf_progress_add(context, 1);
        status = status ? status : rf_progress_poll(context);
    }
    rf_free_panel(context, &centres);
    return status;
}

void rf_cuda_close_labeller(rf_context *context, void *state) {
    labeller *kept = state;
    for (int64_t n = 0; n < kept->count; n++)
        rf_free_panel(context, &kept->panels[n]);
    rf_free_plan(context, &kept->plan);
    rf_release(context, kept);
}
