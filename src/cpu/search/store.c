/* A sweep's memory: scratch for each thread, and the packed pieces of both sides. */
#include "cpu/search/sweep.h"

static int64_t piece_length(const rf_plan *plan, rf_side side) {
    return side == RF_SIDE_A ? plan->shape.height : plan->shape.width;
}

static rf_pieces *pieces_of(rf_sweep *sweep, rf_side side) {
    return side == RF_SIDE_A ? &sweep->band : &sweep->slab;
}

/* The piece that starts at `first`, among `rows`. */
static rf_range piece_at(const rf_plan *plan, rf_side side, int64_t first, rf_range rows) {
    return (rf_range){first, rf_min(first + piece_length(plan, side), rows.end)};
}

static int64_t piece_bytes(const rf_plan *plan, rf_side side, rf_range piece) {
    return rf_max(plan->engine->piece_bytes(plan, side, piece), RF_CACHE_LINE);
}

rf_piece_sizes rf_measure_pieces(const rf_plan *plan, rf_side side, rf_range rows) {
    rf_piece_sizes sizes = {0, 0, 0};
    for (int64_t first = rows.first; first < rows.end; first += piece_length(plan, side)) {
        const int64_t bytes = piece_bytes(plan, side, piece_at(plan, side, first, rows));
        sizes.count++;
        sizes.most = rf_max(sizes.most, bytes);
        sizes.total = rf_min(sizes.total + bytes, RF_TOO_LARGE);
    }
    return sizes;
}

rf_status rf_reserve_scratch(rf_sweep *sweep) {
    const rf_plan *plan = &sweep->plan;
    sweep->scratch_stride = rf_max(plan->engine->scratch_bytes(plan), RF_CACHE_LINE);
    sweep->scratch = rf_allocate(plan->context, sweep->threads, (size_t)sweep->scratch_stride,
                                 "the threads' tiles");
    return sweep->scratch ? RF_OK : RF_ERROR_MEMORY;
}

rf_status rf_reserve_pieces(rf_sweep *sweep, rf_side side, rf_piece_sizes sizes, int64_t wanted) {
    rf_pieces *store = pieces_of(sweep, side);
    store->capacity = rf_max(sizes.most, rf_min(sizes.total, wanted));
    store->places = store->capacity == sizes.total ? sizes.count
                                                   : store->capacity / (sizes.total / sizes.count);
    const int64_t list = rf_round_up(store->places * (int64_t)sizeof(char *), RF_CACHE_LINE);
    store->pieces = rf_allocate(sweep->plan.context, list + store->capacity, 1, "packed rows");
    if (!store->pieces)
        return RF_ERROR_MEMORY;
    store->memory = (char *)store->pieces + list;
    return RF_OK;
}

typedef struct packing {
    rf_sweep *sweep;
    rf_side side;
} packing;

static void pack_piece(void *argument, int64_t piece, int worker) {
    const packing *work = argument;
    rf_sweep *sweep = work->sweep;
    const rf_plan *plan = &sweep->plan;
    const rf_pieces *store = pieces_of(sweep, work->side);
    const int64_t first = store->rows.first + piece * piece_length(plan, work->side);
    plan->engine->pack(plan, work->side, piece_at(plan, work->side, first, store->rows),
                       store->pieces[piece], sweep->scratch + worker * sweep->scratch_stride);
}

rf_status rf_pack_pieces(rf_sweep *sweep, rf_side side, rf_range rows) {
    const rf_plan *plan = &sweep->plan;
    rf_pieces *store = pieces_of(sweep, side);
    int64_t count = 0, used = 0;
    store->rows = (rf_range){rows.first, rows.first};
    while (store->rows.end < rows.end && count < store->places) {
        const rf_range piece = piece_at(plan, side, store->rows.end, rows);
        const int64_t bytes = piece_bytes(plan, side, piece);
        if (used + bytes > store->capacity)
            break;
        store->pieces[count++] = store->memory + used;
        store->rows.end = piece.end;
        used += bytes;
    }
    if (!plan->engine->pack)
        return RF_OK;
    return rf_parallel(plan->context, sweep->threads, count, pack_piece, &(packing){sweep, side});
}
