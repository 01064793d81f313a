/* What the sinks do with the list: see kernels/lists.cu. */
#include "cuda/search/search.h"

RF_PAIRS_KERNEL("lists", rf_pairs_refine);
RF_PAIRS_KERNEL("lists", rf_pairs_place_rows);
RF_PAIRS_KERNEL("lists", rf_pairs_group);

enum {
    REFINE_BLOCKS = 12, /* for each multiprocessor */
    HOST_BATCH = 1 << 17,
    HOST_BYTES_PER_ENTRY = 256 /* a batch keeps to a small share of a memory limit */
};

rf_status rf_refine_list(rf_cuda_search *search) {
    const int64_t count = (int64_t)search->counts.entries - search->listed;
    const int64_t pass = RF_LIST_THREADS >> search->params.b.lane_bits;
    const int64_t most = (int64_t)REFINE_BLOCKS * search->context->cuda->multiprocessors;
    const rf_grid grid = {.blocks = rf_min(rf_divide_up(count, pass), most),
                          .threads = RF_LIST_THREADS};
    if (search->counts.open == 0)
        return RF_OK;
    return rf_cuda_launch(search->context, &rf_pairs_refine, grid,
                          &(rf_list_arguments){.params = search->params, .from = search->listed});
}

rf_status rf_group_rows(rf_cuda_search *search) {
    rf_context *context = search->context;
    const rf_list_arguments arguments = {
        .params = search->params, .grouped = search->grouped, .row_starts = search->row_starts};
    RF_TRY(rf_cuda_launch(context, &rf_pairs_place_rows,
                          (rf_grid){.blocks = 1, .threads = RF_MOST_LIST_THREADS}, &arguments));
    return rf_cuda_launch(context, &rf_pairs_group, rf_grid_for((int64_t)search->counts.entries),
                          &arguments);
}

int64_t rf_host_batch(const rf_context *context, int64_t most) {
    const int64_t wanted = rf_min(most, HOST_BATCH) * HOST_BYTES_PER_ENTRY;
    return rf_max(rf_budget_room(&context->host_memory, wanted) / HOST_BYTES_PER_ENTRY, 1);
}

rf_status rf_fetch_entries(rf_cuda_search *search, const rf_entry *entries, int64_t count,
                           int64_t batch, rf_entries_fn use) {
    rf_entry *fetched =
        rf_allocate(search->context, batch, sizeof *fetched, "results from the GPU");
    rf_status status = fetched ? RF_OK : RF_ERROR_MEMORY;
    for (int64_t first = 0; status == RF_OK && first < count; first += batch) {
        const int64_t length = rf_min(batch, count - first);
        status = rf_cuda_download(search->context, fetched, entries + first,
                                  (size_t)length * sizeof *fetched);
        if (status == RF_OK)
            status = use(search, fetched, first, length);
    }
    rf_release(search->context, fetched);
    return status;
}
