/* A prepared base: a search whose slab holds all of b, for later ones to borrow. That for cut-offs
 * and neighbours is packed at once. The whole matrix of a dense b takes another engine, so its slab
 * is packed when it is first asked for. */
#include "cpu/search/pairs.h"
#include "cpu/search/search.h"

typedef struct prepared_base {
    rf_metric metric;
    rf_matrix b;
    rf_cpu_search packed[2]; /* by every_value */
    bool tried[2];
} prepared_base;

/* Packs nothing if that would take more than half of what the memory limit leaves. */
static rf_status pack_all(rf_cpu_search *search) {
    const rf_cpu_plan *plan = &search->plan;
    const rf_range rows = {0, plan->b.rows};
    if (!plan->engine->pack)
        return RF_OK;
    RF_TRY(rf_reserve_scratch(search));
    const rf_piece_sizes sizes = rf_measure_pieces(plan, RF_SIDE_B, rows);
    if (sizes.total > rf_budget_room(&plan->context->host_memory, RF_TOO_LARGE) / 2)
        return RF_OK;
    RF_TRY(rf_reserve_pieces(search, RF_SIDE_B, sizes, sizes.total));
    return rf_pack_pieces(search, RF_SIDE_B, rows);
}

static rf_status build(rf_context *context, prepared_base *base, bool every_value) {
    rf_cpu_search *search = &base->packed[every_value];
    const rf_pairs_job job = {.metric = base->metric,
                              .type = rf_result_type_of(base->b.type),
                              .a = base->b,
                              .b = base->b,
                              .self = true,
                              .row_count = base->b.rows};
    rf_cpu_sink matrix = {.job = &job, .every_value = true};
    rf_status status = rf_choose_engine(search, context, &job, every_value ? &matrix : NULL, NULL);
    if (status == RF_OK)
        status = pack_all(search);
    rf_release(context, search->scratch);
    search->scratch = NULL;
    search->plan.sink = NULL;
    if (status != RF_OK || !search->slab.pieces) {
        rf_cpu_search_close(search);
        *search = (rf_cpu_search){0};
    }
    base->tried[every_value] = status == RF_OK;
    return status;
}

/* A CSR copy of dense rows stands for all of b, so it is made again once rows have been added. */
static void forget_short_copies(prepared_base *base, const rf_matrix *b) {
    for (int n = 0; n < 2; n++)
        if (base->packed[n].copies[RF_SIDE_B].entries && base->packed[n].plan.b.rows < b->rows) {
            rf_cpu_search_close(&base->packed[n]);
            base->packed[n] = (rf_cpu_search){0};
            base->tried[n] = false;
        }
    base->b = *b;
}

rf_status rf_prepared_search(rf_context *context, const rf_pairs_job *job, bool every_value,
                             const rf_cpu_search **found) {
    prepared_base *base = job->prepared;
    *found = NULL;
    if (!base)
        return RF_OK;
    forget_short_copies(base, &job->b);
    const rf_cpu_engine *first = base->packed[0].plan.engine;
    every_value &= !first || !(first->base.goals & RF_GOAL_MATRIX);
    if (!base->tried[every_value])
        RF_TRY(build(context, base, every_value));
    if (base->packed[every_value].slab.pieces)
        *found = &base->packed[every_value];
    return RF_OK;
}

rf_status rf_cpu_prepare(rf_context *context, rf_metric metric, const rf_matrix *b,
                         void **prepared) {
    prepared_base *base = rf_allocate(context, 1, sizeof *base, "a prepared base");
    if (!base)
        return RF_ERROR_MEMORY;
    *base = (prepared_base){.metric = metric, .b = *b};
    const rf_status status = build(context, base, false);
    if (status == RF_OK)
        *prepared = base;
    else
        rf_release(context, base);
    return status;
}

void rf_cpu_release(rf_context *context, void *prepared) {
    prepared_base *base = prepared;
    rf_cpu_search_close(&base->packed[0]);
    rf_cpu_search_close(&base->packed[1]);
    rf_release(context, base);
}
