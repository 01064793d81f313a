/* The reductions' workspace: counters, which must be zero and are left so, and scratch. A smaller
 * one only makes them slower: fewer blocks share a segment, and the exact pass looks for its work
 * in the output.
 *
 * A context without an allocator keeps one workspace. With an allocator, each task borrows its own,
 * and clears the counters unless its stream has some that are known to be zero. */
#include "cuda/reduce/task.h"
#include "cuda/runtime/driver.h"

enum {
    MOST_BYTES = 16 << 20,
    LEAST_BYTES = 2 << 10,
    BYTES_PER_ITEM = 64, /* for each term or segment: more than any walker can use */
    ROOM_SHARE = 8,      /* it takes at most this fraction of the free memory */
    /* Fractions of the workspace. The partial states get the rest. */
    SUPERACC_SHARE = 4,
    LIST_SHARE = 16,
    ARRIVAL_SHARE = 64,
    /* The worklist, then the arrivals. */
    MOST_COUNTER_BYTES = RF_DEVICE_ALIGNMENT + MOST_BYTES / ARRIVAL_SHARE
};

static int64_t counter_bytes(int64_t bytes) {
    return RF_DEVICE_ALIGNMENT + bytes / ARRIVAL_SHARE;
}

/* If the GPU refuses, it asks for less. */
static rf_status allocate(rf_context *context, int64_t wanted, char **block, int64_t *bytes) {
    rf_status status;
    do {
        const int64_t room = rf_cuda_room(context, wanted * ROOM_SHARE) / ROOM_SHARE;
        *bytes = rf_max(room / LEAST_BYTES, 1) * LEAST_BYTES;
        status = rf_cuda_allocate(context, block, *bytes, 1, "the reductions' workspace");
    } while (status == RF_ERROR_MEMORY && rf_cuda_plan_for_less(context));
    return status;
}

static rf_fold_workspace lay_out(char *block, int64_t bytes, char *counters) {
    char *superaccs = block + counter_bytes(bytes), *list = superaccs + bytes / SUPERACC_SHARE;
    char *partials = list + bytes / LIST_SHARE;
    return (rf_fold_workspace){
        .worklist = (rf_worklist *)counters,
        .arrivals = (uint32_t *)(counters + RF_DEVICE_ALIGNMENT),
        .superaccs = (rf_shared_superacc *)superaccs,
        .list = (int64_t *)list,
        .partials = partials,
        .arrival_count = bytes / ARRIVAL_SHARE / (int64_t)sizeof(uint32_t),
        .superacc_count = (list - superaccs) / (int64_t)sizeof(rf_shared_superacc),
        .list_length = (partials - list) / (int64_t)sizeof(int64_t),
        .partial_bytes = block + bytes - partials,
    };
}

rf_status rf_cuda_fold_reserve(rf_context *context) {
    rf_cuda *cuda = context->cuda;
    if (cuda->fold_workspace || rf_has_allocator(context))
        return RF_OK;
    char *block;
    RF_TRY(allocate(context, MOST_BYTES, &block, &cuda->fold_workspace_bytes));
    const rf_status status =
        rf_cuda_memset(context, block, 0, (size_t)counter_bytes(cuda->fold_workspace_bytes));
    if (status)
        rf_cuda_free(context, block);
    else
        cuda->fold_workspace = block;
    return status;
}

/* Sets *counters to those of the current stream, or to NULL if it has none and can get none. They
 * are outside any memory limit, so a context with a limit does without. */
static rf_status find_stream_counters(rf_context *context, char **counters) {
    uint64_t id;
    *counters = NULL;
    RF_TRY(rf_cuda_stream_id(context, &id));
    if (id == 0 || context->device_memory.limit)
        return RF_OK;
    rf_stream_counters *own = context->cuda->fixtures->counters;
    const rf_stream_counters *end = own + RF_STREAMS_WITH_COUNTERS;
    while (own < end && own->stream_id && own->stream_id != id)
        own++;
    if (own == end || (!own->memory && rf_driver_allocate(&own->memory, MOST_COUNTER_BYTES)))
        return RF_OK;
    if (!own->stream_id)
        RF_TRY(rf_cuda_memset(context, own->memory, 0, MOST_COUNTER_BYTES));
    own->stream_id = id;
    *counters = own->memory;
    return RF_OK;
}

static rf_status borrow(rf_context *context, int64_t items, rf_fold_workspace *work, char **block) {
    int64_t wanted = LEAST_BYTES, bytes;
    while (wanted < MOST_BYTES && wanted / BYTES_PER_ITEM < items)
        wanted *= 2;
    char *counters;
    RF_TRY(find_stream_counters(context, &counters));
    RF_TRY(allocate(context, wanted, block, &bytes));
    *work = lay_out(*block, bytes, counters ? counters : *block);
    return counters ? RF_OK : rf_cuda_memset(context, *block, 0, (size_t)counter_bytes(bytes));
}

rf_status rf_fold_with_workspace(rf_context *context, rf_fold_task *task, int64_t items,
                                 rf_status (*run)(rf_context *context, rf_fold_task *task)) {
    rf_cuda *cuda = context->cuda;
    char *borrowed = NULL;
    rf_status status = rf_has_allocator(context) ? borrow(context, items, &task->work, &borrowed)
                                                 : rf_cuda_fold_reserve(context);
    if (status == RF_OK) {
        if (!borrowed)
            task->work =
                lay_out(cuda->fold_workspace, cuda->fold_workspace_bytes, cuda->fold_workspace);
        status = run(context, task);
        /* If the exact pass was not launched, nothing else will empty the worklist. */
        if (status != RF_OK)
            rf_cu.cuMemsetD8Async(rf_address(task->work.worklist), 0, sizeof(rf_worklist),
                                  context->stream);
    }
    rf_cuda_free(context, borrowed);
    return status;
}
