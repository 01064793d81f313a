/* Reading a batch in slices, on one thread or on all, and merging the slices' sums. */
#include "cpu/reduce/read.h"

enum { SLICES_PER_THREAD = 16 }; /* of one batch, so that the wait for the last is short */

typedef struct slicing {
    const rf_batch *batch;
    rf_read_fn read;
    rf_merge_fn merge;
    int64_t length, step;
} slicing;

static void slice_task(void *argument, int64_t task, int worker) {
    const slicing *cut = argument;
    const rf_batch *batch = cut->batch;
    const int64_t from = task * cut->step, to = rf_min(from + cut->step, cut->length);
    rf_worker *own = &batch->fold->workers[worker];
    cut->read(&(rf_slice){batch, own, from, to});
    if (cut->merge)
        cut->merge(batch, own->kept, rf_states_of(batch->fold, own));
    if (!batch->retry)
        rf_progress_add(batch->fold->context, (to - from) * batch->end);
}

rf_status rf_run_slices(const rf_batch *batch, rf_read_fn read, rf_merge_fn merge) {
    const rf_fold *fold = batch->fold;
    if (!batch->shared) {
        read(&(rf_slice){batch, batch->owner, 0, INT64_MAX});
        return RF_OK;
    }
    /* Every slice costs a clear and a merge, so they are as long as load balance allows. */
    const int64_t length =
        rf_first_position(fold, batch->first + 1) - rf_first_position(fold, batch->first);
    const int64_t width = batch->end - batch->begin;
    const int64_t share = length / ((int64_t)fold->threads * SLICES_PER_THREAD);
    const int64_t step = rf_min(rf_max(share, RF_TASK_WEIGHT / width), RF_HEAVIEST / 2 / width);
    slicing cut = {batch, read, merge, length,
                   rf_max(rf_divide_up(step, RF_BLOCK_DEPTH), 1) * RF_BLOCK_DEPTH};
    /* All ones is a NaN at index -1, which is no extreme of floats. Other states start as zeros. */
    const int empty = fold->extreme && !rf_folds_integers(fold) ? 0xff : 0;
    const size_t bytes = (size_t)rf_divide_up(batch->end, RF_LANES) * sizeof(rf_fold_state);
    for (int w = 0; merge && w < fold->threads; w++)
        memset(fold->workers[w].kept, empty, bytes);
    RF_TRY(rf_parallel(fold->context, fold->threads, rf_divide_up(length, cut.step), slice_task,
                       &cut));
    if (merge)
        memset(rf_states_of(fold, batch->owner), empty, bytes);
    for (int w = 0; merge && w < fold->threads; w++)
        merge(batch, rf_states_of(fold, batch->owner), fold->workers[w].kept);
    return RF_OK;
}

void rf_merge_sums(int sums, rf_fold_state *into, const rf_fold_state *from) {
    for (int sum = 0; sum < sums; sum++)
        into->sum[sum] = rf_ball_add(into->sum[sum], from->sum[sum], true);
    into->saw_nan |= from->saw_nan;
    into->skipped += from->skipped;
}
