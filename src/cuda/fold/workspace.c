/* The one block of device memory that the reductions keep. A smaller one only makes them slower:
 * fewer blocks share a segment, and the exact pass looks for its work in the output. */
#include "cuda/fold/fold.h"
#include "cuda/fold/task.h"

enum {
    MOST_BYTES = 16 << 20,
    LEAST_BYTES = 2 << 10,
    ROOM_SHARE = 8, /* it takes at most this fraction of what a limit or a full GPU leaves */
    /* Fractions of the workspace. The partial states get the rest. */
    TALLY_SHARE = 4,
    LIST_SHARE = 16,
    ARRIVAL_SHARE = 64
};

static int64_t workspace_bytes(rf_context *context) {
    const int64_t bytes = rf_cuda_room(context, (int64_t)MOST_BYTES * ROOM_SHARE) / ROOM_SHARE;
    return rf_max(bytes / LEAST_BYTES, 1) * LEAST_BYTES;
}

rf_status rf_cuda_fold_reserve(rf_context *context) {
    if (context->cuda->fold_workspace)
        return RF_OK;
    const int64_t bytes = workspace_bytes(context);
    void *block;
    RF_TRY(rf_cuda_allocate(context, &block, bytes, 1, "the reductions' workspace"));
    const rf_status status = rf_cuda_memset(context, block, 0, (size_t)bytes);
    if (status)
        rf_cuda_free(context, block);
    else
        context->cuda->fold_workspace = block;
    context->cuda->fold_workspace_bytes = bytes;
    return status;
}

rf_status rf_fold_workspace_of(rf_context *context, rf_fold_workspace *work) {
    RF_TRY(rf_cuda_fold_reserve(context));
    const int64_t bytes = context->cuda->fold_workspace_bytes;
    char *start = context->cuda->fold_workspace;
    char *tallies = start + RF_DEVICE_ALIGNMENT, *list = tallies + bytes / TALLY_SHARE;
    char *arrivals = list + bytes / LIST_SHARE, *partials = arrivals + bytes / ARRIVAL_SHARE;
    *work = (rf_fold_workspace){
        .backlog = (rf_backlog *)start,
        .tallies = (rf_shared_tally *)tallies,
        .list = (int64_t *)list,
        .arrivals = (uint32_t *)arrivals,
        .partials = partials,
        .tally_count = (list - tallies) / (int64_t)sizeof(rf_shared_tally),
        .list_length = (arrivals - list) / (int64_t)sizeof(int64_t),
        .arrival_count = (partials - arrivals) / (int64_t)sizeof(uint32_t),
        .partial_bytes = start + bytes - partials,
    };
    return RF_OK;
}
