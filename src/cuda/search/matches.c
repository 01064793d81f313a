/* The cut-off sink. A round's matches stay in the list until the round has met all of B, and are
 * then put in order and handed over. A round of one row is in order launch by launch, so however
 * many matches a row has, they pass through a list of any length. */
#include "cuda/search/pairs.h"
#include "cuda/search/search.h"

RF_PAIRS_KERNEL("lists", rf_pairs_order_short_rows);
RF_PAIRS_KERNEL("lists", rf_pairs_order_long_rows);
RF_PAIRS_KERNEL("lists", rf_pairs_store_matches);

enum { ORDERING_BLOCKS = 32 }; /* for each multiprocessor */

/* A round that starts again finds the same matches in the same order, so those that the caller
 * already has are left out by counting. */
typedef struct receiver {
    rf_match_fn receive;
    rf_match_room_fn room; /* if there is no `receive` */
    void *user;
    int64_t found, delivered;
    int64_t round_start, found_before; /* the latest round's first row, and `found` at its start */
    int64_t batch;
    int64_t *arrays; /* a batch of i, of j and of values */
} receiver;

static rf_status hand_over(rf_cuda_search *search, const rf_entry *entries, int64_t first,
                           int64_t count) {
    (void)first;
    receiver *to = search->state;
    rf_match_arrays out = {to->arrays, to->arrays + to->batch, to->arrays + 2 * to->batch};
    for (int64_t n = 0; n < count; n++)
        rf_store_match(&search->params.sink.job, out, n, entries[n]);
    return to->receive(to->user, count, out.i, out.j, out.values) ? rf_cancelled() : RF_OK;
}

static rf_status deliver_to_host(rf_cuda_search *search, const rf_entry *matches, int64_t count) {
    receiver *to = search->state;
    to->batch = rf_host_batch(search->context, count);
    to->arrays =
        rf_allocate(search->context, to->batch, 3 * sizeof *to->arrays, "a batch of matches");
    if (!to->arrays)
        return RF_ERROR_MEMORY;
    const rf_status status = rf_fetch_entries(search, matches, count, to->batch, hand_over);
    rf_release(search->context, to->arrays);
    return status;
}

static rf_status deliver_to_device(rf_cuda_search *search, const rf_entry *matches, int64_t count) {
    const receiver *to = search->state;
    rf_store_matches_arguments arguments = {search->params.sink.job, matches, count, {0}};
    if (to->room(to->user, count, &arguments.out.i, &arguments.out.j, &arguments.out.values))
        return rf_cancelled();
    return rf_cuda_launch(search->context, &rf_pairs_store_matches, rf_grid_for(count), &arguments);
}

/* Leaves the list in order, without the pairs that were dropped. */
static rf_status order(rf_cuda_search *search) {
    rf_context *context = search->context;
    const int64_t rows = search->params.sink.job.row_count,
                  entries = (int64_t)search->counts.entries;
    const rf_list_arguments arguments = {.params = search->params};
    RF_TRY(rf_group_rows(search));
    RF_TRY(rf_cuda_launch(context, &rf_pairs_order_short_rows, rf_grid_for(entries), &arguments));
    if (rf_min(entries, search->job.b.rows) <= RF_SHORT_MATCHES)
        return RF_OK;
    /* Blocks enough to fill the GPU, and a thread for each row. */
    const int64_t busy = rf_min(rows, (int64_t)ORDERING_BLOCKS * context->cuda->multiprocessors);
    const int64_t spans = rf_min(rf_divide_up(search->job.b.rows, RF_ORDERED_SPAN),
                                 (int64_t)ORDERING_BLOCKS * context->cuda->multiprocessors / busy);
    const bool long_rows =
        entries > rows * RF_MOST_LIST_THREADS || rows <= context->cuda->multiprocessors;
    const rf_grid grid = {rf_max(busy, rf_divide_up(rows, RF_LIST_THREADS)), spans,
                          long_rows ? RF_MOST_LIST_THREADS : RF_LIST_THREADS, 0};
    return rf_cuda_launch(context, &rf_pairs_order_long_rows, grid, &arguments);
}

/* Only refining drops pairs, so without open ones their number is known. */
static rf_status deliver(rf_cuda_search *search) {
    receiver *to = search->state;
    uint32_t matches = (uint32_t)search->counts.entries;
    if (matches == 0)
        return RF_OK;
    RF_TRY(order(search));
    if (search->counts.open)
        RF_TRY(rf_cuda_download(search->context, &matches,
                                search->params.sink.row_starts + search->params.sink.job.row_count,
                                sizeof matches));
    const int64_t old = to->delivered - to->found;
    to->found += matches;
    if (matches <= old)
        return RF_OK;
    RF_TRY((to->receive ? deliver_to_host : deliver_to_device)(
        search, search->params.sink.entries + old, matches - old));
    to->delivered = to->found;
    return RF_OK;
}

static rf_status begin_round(rf_cuda_search *search) {
    const rf_pairs_job *round = &search->params.sink.job;
    receiver *to = search->state;
    if (round->first_row == to->round_start)
        to->found = to->found_before;
    to->round_start = round->first_row;
    to->found_before = to->found;
    search->list_kept = round->row_count > 1;
    return RF_OK;
}

static rf_status take(rf_cuda_search *search) {
    RF_TRY(rf_refine_list(search));
    return search->list_kept ? RF_OK : deliver(search);
}

static rf_status end_round(rf_cuda_search *search) {
    return search->list_kept ? deliver(search) : RF_OK;
}

static rf_status find_matches(rf_context *context, const rf_pairs_job *job, receiver *to) {
    static const rf_sink_steps steps = {
        .begin_round = begin_round, .take = take, .end_round = end_round};
    rf_cuda_search search;
    rf_status status = rf_search_open(&search, context, job, RF_GOAL_MATCHES, 1);
    if (status == RF_OK)
        status = rf_search_run(&search, &steps, to);
    return rf_search_close(&search, status);
}

rf_status rf_cuda_matches_undivided(rf_context *context, const rf_pairs_job *job,
                                    rf_match_fn receive, void *user) {
    return find_matches(context, job, &(receiver){.receive = receive, .user = user});
}

rf_status rf_cuda_matches_into_undivided(rf_context *context, const rf_pairs_job *job,
                                         rf_match_room_fn room, void *user, int64_t *delivered) {
    receiver to = {.room = room, .user = user, .delivered = *delivered};
    const rf_status status = find_matches(context, job, &to);
    *delivered = to.delivered;
    return status;
}
