/* The GPU's searches, which a selection may have divided into parts. */
#include "cuda/search/gather.h"
#include "cuda/search/kernels/parts.h"
#include "cuda/search/pairs.h"
#include "cuda/search/search.h"

RF_PAIRS_KERNEL("selection", rf_parts_count_allowed);
RF_PAIRS_KERNEL("selection", rf_parts_list_allowed);
RF_PAIRS_KERNEL("selection", rf_parts_gather_filters);
RF_PAIRS_KERNEL("selection", rf_parts_scatter_neighbours);

/* ---- The mover for data on the device ---- */

static rf_status list_allowed(rf_context *context, const uint8_t *allow, int64_t rows, int64_t most,
                              uint32_t **list, int64_t *count) {
    enum { MOST_PIECES = RF_MAILBOX_BYTES / sizeof(uint32_t), SHORTEST_PIECE = 512 };
    uint32_t counts[MOST_PIECES];
    const int64_t piece = rf_round_up(rf_divide_up(rows, MOST_PIECES), SHORTEST_PIECE);
    const int64_t pieces = rf_divide_up(rows, piece);
    const rf_grid grid = {.blocks = pieces, .threads = RF_WARP_THREADS};
    RF_CUDA_LOCAL(on_device, context, pieces, sizeof *counts, "a list of rows");
    rf_allowed_arguments arguments = {allow, rows, piece, on_device.memory, NULL};
    RF_TRY(rf_cuda_launch(context, &rf_parts_count_allowed, grid, &arguments));
    RF_TRY(rf_cuda_download(context, counts, arguments.counts, (size_t)pieces * sizeof *counts));
    *count = 0;
    for (int64_t n = 0; n < pieces; n++)
        *count += counts[n];
    if (*count > most)
        return RF_OK;
    RF_TRY(rf_cuda_allocate(context, list, *count, sizeof **list, "a list of rows"));
    arguments.list = *list;
    return rf_cuda_launch(context, &rf_parts_list_allowed, grid, &arguments);
}

static rf_status gather_rows(rf_context *context, const rf_matrix *x, rf_row_list list,
                             rf_matrix *copy) {
    return rf_gather_rows(context, x, list.rows + list.first, list.count, copy);
}

static rf_status gather_filters(rf_context *context, const rf_gathered_filters *side) {
    return rf_cuda_launch(context, &rf_parts_gather_filters, rf_grid_for(side->list.count), side);
}

static rf_status scatter_neighbours(rf_context *context, const rf_part_neighbours *part) {
    const int64_t threads =
        rf_min(part->a.count * part->whole.stride, rf_resident_threads(context));
    return rf_cuda_launch(context, &rf_parts_scatter_neighbours, rf_grid_for(threads), part);
}

static const rf_mover device_mover = {.room = rf_cuda_room,
                                      .allocate = rf_cuda_allocate,
                                      .release = rf_cuda_free,
                                      .upload = rf_cuda_upload,
                                      .download = rf_cuda_download,
                                      .list_allowed = list_allowed,
                                      .gather_rows = gather_rows,
                                      .gather_filters = gather_filters,
                                      .scatter_neighbours = scatter_neighbours};

/* ---- Searches ---- */

/* Rows on the host are gathered there, and then cross the bus. */
static rf_searcher searcher_for(const rf_pairs_job *job) {
    enum { BUS_READS = 200 };
    const bool on_host = job->a.space == RF_HOST;
    return (rf_searcher){.mover = on_host ? &rf_host_mover : &device_mover,
                         .nearest = rf_cuda_nearest_undivided,
                         .nearest_in_part = rf_cuda_nearest_in_part,
                         .matches = rf_cuda_matches_undivided,
                         .nearest_in_sets = rf_cuda_nearest_in_sets,
                         .gathering = on_host ? BUS_READS : 3,
                         .unprepared = on_host ? BUS_READS : 3,
                         .prepared = 0.25,
                         .queries_per_read = 200,
                         .call_terms = 0x1p33,
                         .sorting_terms = 0x1p21};
}

rf_status rf_cuda_nearest(rf_context *context, const rf_pairs_job *job) {
    const rf_searcher searcher = searcher_for(job);
    return rf_nearest_in_parts(context, &searcher, job);
}

rf_status rf_cuda_matches(rf_context *context, const rf_pairs_job *job, rf_match_fn receive,
                          void *user) {
    const rf_searcher searcher = searcher_for(job);
    rf_pairs_job rest = *job;
    RF_TRY(rf_matches_in_parts(context, &searcher, &rest, receive, user));
    return rest.row_count ? rf_cuda_matches_undivided(context, &rest, receive, user) : RF_OK;
}

/* Takes the matches of parts from the host to the caller's room on the device. */
typedef struct forwarder {
    rf_context *context;
    rf_match_room_fn room;
    void *user;
    int64_t value_size, found, delivered;
    rf_status status; /* of an upload */
} forwarder;

static int forward(void *argument, int64_t count, const int64_t *i, const int64_t *j,
                   const void *values) {
    forwarder *to = argument;
    const int64_t old = to->delivered - to->found;
    const size_t fresh = (size_t)(count - old);
    rf_match_arrays out;
    to->found += count;
    if (count <= old)
        return 0;
    if (to->room(to->user, count - old, &out.i, &out.j, &out.values))
        return 1;
    to->delivered = to->found;
    to->status = rf_cuda_upload(to->context, out.i, i + old, fresh * sizeof *i);
    if (to->status == RF_OK)
        to->status = rf_cuda_upload(to->context, out.j, j + old, fresh * sizeof *j);
    if (to->status == RF_OK)
        to->status =
            rf_cuda_upload(to->context, out.values, (const char *)values + old * to->value_size,
                           fresh * (size_t)to->value_size);
    return to->status != RF_OK;
}

rf_status rf_cuda_matches_into(rf_context *context, const rf_pairs_job *job, rf_match_room_fn room,
                               void *user, int64_t *delivered) {
    const rf_searcher searcher = searcher_for(job);
    rf_pairs_job rest = *job;
    forwarder to = {context, room, user, rf_type_size(job->type), .delivered = *delivered};
    rf_status status = rf_matches_in_parts(context, &searcher, &rest, forward, &to);
    int64_t of_rest = to.delivered - to.found;
    if (status == RF_OK && rest.row_count)
        status = rf_cuda_matches_into_undivided(context, &rest, room, user, &of_rest);
    *delivered = to.found + of_rest;
    /* Room that was taken and not filled cannot be asked for again. */
    if (to.status != RF_OK && to.status != RF_CANCELLED)
        return rf_fail(RF_ERROR_DEVICE, "the matches could not be copied to the GPU");
    return status;
}
