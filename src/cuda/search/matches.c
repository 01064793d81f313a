/* The cut-off sink. A round's matches stay in the list until the round has met all of B, and are
 * then put in order and handed over. A round of one row is in order launch by launch, so however
 * many matches a row has, they pass through a list of any length. */
#include "cuda/search/pairs.h"
#include "cuda/search/search.h"

RF_PAIRS_KERNEL("lists", rf_pairs_order_matches);

typedef struct receiver {
    rf_match_fn receive;
    void *user;
    int64_t last_i, last_j; /* the latest match handed over */
    int64_t batch;
    int64_t *arrays; /* a batch of i, of j and of values */
} receiver;

static rf_status hand_over(rf_cuda_search *search, const rf_entry *entries, int64_t first,
                           int64_t count) {
    (void)first;
    receiver *to = search->state;
    const rf_pairs_job *round = &search->params.sink.job;
    int64_t *i = to->arrays, *j = i + to->batch;
    void *values = j + to->batch;
    int64_t fresh = 0;
    for (int64_t n = 0; n < count; n++) {
        i[fresh] = round->first_row + rf_entry_row(entries[n]);
        j[fresh] = rf_entry_index(entries[n]);
        /* A round of one row that starts again on a sharper engine finds its first matches twice.
         */
        if (i[fresh] == to->last_i && j[fresh] <= to->last_j)
            continue;
        to->last_i = i[fresh];
        to->last_j = j[fresh];
        rf_store(values, round->type, fresh++, rf_score(round->metric, entries[n].score));
    }
    return fresh && to->receive(to->user, fresh, i, j, values) ? rf_cancelled() : RF_OK;
}

static rf_status deliver(rf_cuda_search *search) {
    rf_context *context = search->context;
    receiver *to = search->state;
    uint32_t matches;
    if (search->counts.entries == 0)
        return RF_OK;
    RF_TRY(rf_group_rows(search));
    const rf_grid rows = {.blocks = search->params.sink.job.row_count, .threads = RF_LIST_THREADS};
    RF_TRY(rf_cuda_launch(
        context, &rf_pairs_order_matches, rows,
        &(rf_list_arguments){.grouped = search->grouped, .row_starts = search->row_starts}));
    RF_TRY(rf_cuda_download(
        context, &matches, search->row_starts + search->params.sink.job.row_count, sizeof matches));
    to->batch = rf_host_batch(context, matches);
    to->arrays = rf_allocate(context, to->batch, 3 * sizeof *to->arrays, "a batch of matches");
    if (!to->arrays)
        return RF_ERROR_MEMORY;
    const rf_status status =
        rf_fetch_entries(search, search->grouped, matches, to->batch, hand_over);
    rf_release(context, to->arrays);
    return status;
}

static rf_status begin_round(rf_cuda_search *search) {
    search->list_kept = search->params.sink.job.row_count > 1;
    return RF_OK;
}

static rf_status take(rf_cuda_search *search) {
    RF_TRY(rf_refine_list(search));
    return search->list_kept ? RF_OK : deliver(search);
}

static rf_status end_round(rf_cuda_search *search) {
    return search->list_kept ? deliver(search) : RF_OK;
}

rf_status rf_cuda_matches(rf_context *context, const rf_pairs_job *job, rf_match_fn receive,
                          void *user) {
    static const rf_sink_steps steps = {
        .begin_round = begin_round, .take = take, .end_round = end_round};
    rf_cuda_search search;
    rf_status status = rf_search_open(&search, context, job, RF_GOAL_MATCHES, 1);
    if (status == RF_OK)
        status = rf_search_run(&search, &steps,
                               &(receiver){.receive = receive, .user = user, .last_j = -1});
    return rf_search_close(&search, status);
}
