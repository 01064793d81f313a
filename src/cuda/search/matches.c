/* The cut-off sink. A round's matches stay in the list until the round has met all of B, and are
 * then put in order and handed over. A round of one row is in order launch by launch, so however
 * many matches a row has, they pass through a list of any length. */
#include "cuda/search/pairs.h"
#include "cuda/search/search.h"

RF_PAIRS_KERNEL("ordering", rf_pairs_order_short_rows);
RF_PAIRS_KERNEL("ordering", rf_pairs_order_long_rows);
RF_PAIRS_KERNEL("ordering", rf_pairs_mark_matches);
RF_PAIRS_KERNEL("ordering", rf_pairs_store_matches);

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

static rf_status deliver_to_host(rf_cuda_search *search, rf_matches_arguments *list,
                                 int64_t count) {
    receiver *to = search->state;
    const rf_entry *matches = list->entries + list->skipped;
    if (list->marks) {
        matches = list->copy = search->params.sink.grouped;
        RF_TRY(rf_cuda_launch(search->context, &rf_pairs_store_matches, rf_grid_for(list->count),
                              list));
    }
    to->batch = rf_host_batch(search->context, count);
    to->arrays =
        rf_allocate(search->context, to->batch, 3 * sizeof *to->arrays, "a batch of matches");
    if (!to->arrays)
        return RF_ERROR_MEMORY;
    const rf_status status = rf_fetch_entries(search, matches, count, to->batch, hand_over);
    rf_release(search->context, to->arrays);
    return status;
}

static rf_status deliver_to_device(rf_cuda_search *search, rf_matches_arguments *list,
                                   int64_t count) {
    const receiver *to = search->state;
    if (to->room(to->user, count, &list->out.i, &list->out.j, &list->out.values))
        return rf_cancelled();
    return rf_cuda_launch(search->context, &rf_pairs_store_matches, rf_grid_for(list->count), list);
}

/* Leaves the list in order, without the pairs that were dropped. */
static rf_status order_by_rows(rf_cuda_search *search) {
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

/* The words of a bit for each pair of the round, or 0 if they would take longer than ordering the
 * rows, or too much room. */
static int64_t words_of_marks(const rf_cuda_search *search) {
    enum { WORDS_PER_ENTRY = 4 };
    const int64_t words = rf_divide_up(search->params.sink.job.row_count * search->job.b.rows, 32);
    const bool fits =
        (2 * words + 1) * (int64_t)sizeof(uint32_t) + RF_DEVICE_ALIGNMENT <= search->scratch;
    return fits && words <= WORDS_PER_ENTRY * (int64_t)search->counts.entries ? words : 0;
}

/* Leaves the list as it is, and gives it marks and their starts in `room`. */
static rf_status order_by_marks(rf_cuda_search *search, int64_t words, rf_cuda_local *room,
                                rf_matches_arguments *list) {
    rf_context *context = search->context;
    RF_TRY(rf_cuda_allocate(context, &room->memory, 2 * words + 1, sizeof(uint32_t),
                            "a list of pairs"));
    list->marks = room->memory;
    list->starts = list->marks + words;
    RF_TRY(rf_cuda_memset(context, list->marks, 0, (size_t)words * sizeof(uint32_t)));
    RF_TRY(rf_cuda_launch(context, &rf_pairs_mark_matches, rf_grid_for(list->count), list));
    return rf_place_counts(search, (rf_counts_arguments){list->marks, (int)words, .of_bits = true,
                                                         .starts = list->marks + words});
}

/* Only refining drops pairs, so without open ones their number is known. */
static rf_status deliver(rf_cuda_search *search) {
    const rf_cuda_sink *sink = &search->params.sink;
    receiver *to = search->state;
    uint32_t matches = (uint32_t)search->counts.entries;
    if (matches == 0)
        return RF_OK;
    const int64_t words = words_of_marks(search);
    rf_matches_arguments list = {sink->job, sink->entries, matches,
                                 .skipped = to->delivered - to->found};
    RF_SCOPED(rf_cuda_free_local) rf_cuda_local marks = {search->context, NULL};
    RF_TRY(words ? order_by_marks(search, words, &marks, &list) : order_by_rows(search));
    if (search->counts.open)
        RF_TRY(rf_cuda_download(
            search->context, &matches,
            words ? list.starts + words : sink->row_starts + sink->job.row_count, sizeof matches));
    to->found += matches;
    if (matches <= list.skipped)
        return RF_OK;
    list.count = words ? list.count : matches;
    RF_TRY(
        (to->receive ? deliver_to_host : deliver_to_device)(search, &list, matches - list.skipped));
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
