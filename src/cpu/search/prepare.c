/* A prepared base is a search whose slab holds all of b, for later searches to borrow. The one for
 * searches is built at once. A dense matrix needs norms instead of an int8 copy, so it gets another
 * when first asked for. What would crowd later calls out of the memory limit is not built. */
#include "cpu/cpu.h"
#include "cpu/search/pairs.h"
#include "cpu/search/search.h"

typedef struct bases {
    rf_metric metric;
    rf_matrix b;
    rf_cpu_search searches[2]; /* by plan.every_value */
    bool tried[2];
} bases;

static rf_status pack_all(rf_cpu_search *base) {
    const rf_cpu_plan *plan = &base->plan;
    const rf_range rows = {0, plan->b.rows};
    RF_TRY(rf_choose_engine(base, rows, NULL));
    if (!plan->engine->pack)
        return RF_OK; /* later calls choose their own engine */
    RF_TRY(rf_reserve_scratch(base));
    const rf_piece_sizes sizes = rf_measure_pieces(plan, RF_SIDE_B, rows);
    if (sizes.total > rf_budget_room(&plan->context->host_memory, RF_TOO_LARGE) / 2)
        return RF_OK;
    RF_TRY(rf_reserve_pieces(base, RF_SIDE_B, sizes, sizes.total));
    return rf_pack_pieces(base, RF_SIDE_B, rows);
}

static rf_status build(rf_context *context, bases *all, bool every_value) {
    rf_cpu_search *base = &all->searches[every_value];
    *base = (rf_cpu_search){.plan = {.context = context,
                                     .metric = all->metric,
                                     .traits = rf_traits(all->metric),
                                     .a = all->b,
                                     .b = all->b,
                                     .every_value = every_value}};
    const rf_status status = pack_all(base);
    rf_release(context, base->scratch);
    base->scratch = NULL;
    if (status != RF_OK || !base->slab.pieces) {
        rf_cpu_search_close(base);
        *base = (rf_cpu_search){0};
    }
    all->tried[every_value] = status == RF_OK;
    return status;
}

rf_status rf_prepared_search(rf_context *context, void *prepared, bool every_value,
                             const rf_cpu_search **base) {
    bases *all = prepared;
    *base = NULL;
    if (!all)
        return RF_OK;
    if (all->searches[0].plan.engine == context->isa->pairs->sparse)
        every_value = false;
    if (!all->tried[every_value])
        RF_TRY(build(context, all, every_value));
    if (all->searches[every_value].slab.pieces)
        *base = &all->searches[every_value];
    return RF_OK;
}

rf_status rf_cpu_prepare(rf_context *context, rf_metric metric, const rf_matrix *b,
                         void **prepared) {
    bases *all = rf_allocate(context, 1, sizeof *all, "a prepared base");
    if (!all)
        return RF_ERROR_MEMORY;
    *all = (bases){.metric = metric, .b = *b};
    const rf_status status = build(context, all, false);
    if (status == RF_OK)
        *prepared = all;
    else
        rf_cpu_release(context, all);
    return status;
}

void rf_cpu_release(rf_context *context, void *prepared) {
    bases *all = prepared;
    rf_cpu_search_close(&all->searches[0]);
    rf_cpu_search_close(&all->searches[1]);
    rf_release(context, all);
}
