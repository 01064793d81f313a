/* A search's memory: scratch for each thread, and the packed pieces of both sides. */
#include "cpu/search/search.h"

static int64_t piece_length(const rf_cpu_plan *plan, rf_side side) {
    return side == RF_SIDE_A ? plan->shape.height : plan->shape.width;
}

static rf_pieces *pieces_of(rf_cpu_search *search, rf_side side) {
    return side == RF_SIDE_A ? &search->band : &search->slab;
}

/* The piece that starts at `first`, among `rows`. */
static rf_range piece_at(const rf_cpu_plan *plan, rf_side side, int64_t first, rf_range rows) {
    return (rf_range){first, rf_min(first + piece_length(plan, side), rows.end)};
}

static int64_t piece_bytes(const rf_cpu_plan *plan, rf_side side, rf_range piece) {
    return plan->engine->piece_bytes
               ? rf_max(plan->engine->piece_bytes(plan, side, piece), RF_CACHE_LINE)
               : RF_CACHE_LINE;
}

rf_piece_sizes rf_measure_pieces(const rf_cpu_plan *plan, rf_side side, rf_range rows) {
    rf_piece_sizes sizes = {0, 0, 0};
    for (int64_t first = rows.first; first < rows.end; first += piece_length(plan, side)) {
        const int64_t bytes = piece_bytes(plan, side, piece_at(plan, side, first, rows));
        sizes.count++;
        sizes.most = rf_max(sizes.most, bytes);
        sizes.total = rf_min(sizes.total + bytes, RF_TOO_LARGE);
    }
    return sizes;
}

int64_t rf_scratch_bytes(const rf_cpu_plan *plan) {
    return plan->engine->scratch_bytes ? plan->engine->scratch_bytes(plan) : RF_CACHE_LINE;
}

rf_status rf_reserve_scratch(rf_cpu_search *search) {
    const rf_cpu_plan *plan = &search->plan;
    search->scratch_stride = rf_scratch_bytes(plan);
    search->scratch = rf_allocate(plan->context, search->threads, (size_t)search->scratch_stride,
                                  "the threads' tiles");
    return search->scratch ? RF_OK : RF_ERROR_MEMORY;
}

rf_status rf_reserve_pieces(rf_cpu_search *search, rf_side side, rf_piece_sizes sizes,
                            int64_t wanted) {
    rf_pieces *store = pieces_of(search, side);
    store->capacity = rf_max(sizes.most, rf_min(sizes.total, wanted));
    store->places = store->capacity == sizes.total ? sizes.count
                                                   : store->capacity / (sizes.total / sizes.count);
    const int64_t list = rf_round_up(store->places * (int64_t)sizeof(char *), RF_CACHE_LINE);
    store->pieces = rf_allocate(search->plan.context, list + store->capacity, 1, "packed rows");
    if (!store->pieces)
        return RF_ERROR_MEMORY;
    store->memory = (char *)store->pieces + list;
    return RF_OK;
}

typedef struct packing {
    rf_cpu_search *search;
    rf_side side;
} packing;

static void pack_piece(void *argument, int64_t piece, int worker) {
    const packing *work = argument;
    rf_cpu_search *search = work->search;
    const rf_cpu_plan *plan = &search->plan;
    const rf_pieces *store = pieces_of(search, work->side);
    const int64_t first = store->rows.first + piece * piece_length(plan, work->side);
    plan->engine->pack(plan, work->side, piece_at(plan, work->side, first, store->rows),
                       store->pieces[piece], search->scratch + worker * search->scratch_stride);
}

rf_status rf_pack_pieces(rf_cpu_search *search, rf_side side, rf_range rows) {
    const rf_cpu_plan *plan = &search->plan;
    rf_pieces *store = pieces_of(search, side);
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
    if (count == 0 && rf_length(rows) > 0)
        return rf_fail(RF_ERROR_MEMORY, "a piece of packed rows is larger than the room for it");
    if (!plan->engine->pack)
        return RF_OK;
    return rf_parallel(plan->context, search->threads, count, pack_piece, &(packing){search, side});
}

void rf_cpu_search_close(rf_cpu_search *search) {
    rf_context *context = search->plan.context;
    if (!search->borrowed) {
        rf_release(context, search->plan.centring.origin);
        rf_release(context, search->plan.centring.centre);
    }
    rf_release(context, search->slab.pieces);
    rf_release(context, search->band.pieces);
    rf_release(context, search->scratch);
    rf_release(context, search->stage.job.values);
    rf_release_compressed(context, &search->copies[RF_SIDE_A]);
    rf_release_compressed(context, &search->copies[RF_SIDE_B]);
}
