/* A prepared base is a sweep whose slab holds all of b, packed for searching. Later sweeps borrow
 * the slab. If it would crowd them out of the memory limit, nothing is prepared. */
#include "cpu/pairs/pairs.h"
#include "cpu/pairs/sweep.h"

static rf_status pack_base(rf_sweep *base, bool *kept) {
    const rf_plan *plan = &base->plan;
    const rf_range rows = {0, plan->b.rows};
    RF_TRY(rf_choose_engine(base, rows, NULL));
    const rf_piece_sizes sizes = rf_measure_pieces(plan, RF_SIDE_B, rows);
    RF_TRY(rf_reserve_scratch(base));
    if (sizes.total > rf_budget_room(&plan->context->host_memory, RF_TOO_LARGE) / 2)
        return RF_OK;
    RF_TRY(rf_reserve_pieces(base, RF_SIDE_B, sizes, sizes.total));
    RF_TRY(rf_pack_pieces(base, RF_SIDE_B, rows));
    rf_release(plan->context, base->scratch);
    base->scratch = NULL;
    *kept = true;
    return RF_OK;
}

rf_status rf_cpu_prepare(rf_context *context, rf_metric metric, const rf_matrix *b,
                         void **prepared) {
    rf_sweep *base = rf_allocate(context, 1, sizeof *base, "a prepared base");
    if (!base)
        return RF_ERROR_MEMORY;
    *base = (rf_sweep){.plan = {.context = context, .metric = metric, .a = *b, .b = *b}};
    bool kept = false;
    const rf_status status = pack_base(base, &kept);
    if (!kept)
        rf_cpu_release(context, base);
    *prepared = kept ? base : NULL;
    return status;
}

void rf_cpu_release(rf_context *context, void *prepared) {
    if (prepared)
        rf_sweep_close(prepared);
    rf_release(context, prepared);
}
