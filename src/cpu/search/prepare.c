/* Packing all of b once, for later searches to borrow. */
#include "cpu/search/pairs.h"
#include "cpu/search/search.h"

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

rf_status rf_cpu_prepare(rf_context *context, rf_metric metric, const rf_matrix *b,
                         void **prepared) {
    rf_cpu_base *base = rf_allocate(context, 1, sizeof *base, "a prepared base");
    if (!base)
        return RF_ERROR_MEMORY;
    const rf_pairs_job job = {
        .metric = metric, .a = *b, .b = *b, .self = true, .row_count = b->rows};
    rf_status status = rf_choose_engine(&base->packed, context, &job, NULL);
    if (status == RF_OK)
        status = pack_all(&base->packed);
    rf_release(context, base->packed.scratch);
    base->packed.scratch = NULL;
    base->isa = status == RF_OK && base->packed.slab.pieces ? context->isa : NULL;
    if (!base->isa)
        rf_cpu_search_close(&base->packed);
    base->packed.plan.context = NULL;
    if (status == RF_OK)
        *prepared = base;
    else
        rf_release(context, base);
    return status;
}

void rf_cpu_release(rf_context *context, void *prepared) {
    rf_cpu_base *base = prepared;
    base->packed.plan.context = context;
    if (base->isa)
        rf_cpu_search_close(&base->packed);
    rf_release(context, base);
}
