/* What the sinks do with the list: see kernels/refine.cu and kernels/lists.cu. */
#include "cuda/runtime/driver.h"
#include "cuda/search/search.h"

RF_PAIRS_KERNEL("refine", rf_pairs_refine);
RF_PAIRS_KERNEL("lists", rf_pairs_total_counts);
RF_PAIRS_KERNEL("lists", rf_pairs_place_counts);
RF_PAIRS_KERNEL("lists", rf_pairs_group);

enum {
    REFINE_BLOCKS = 12, /* for each multiprocessor */
    HOST_BATCH = 1 << 17,
    HOST_BYTES_PER_ENTRY = 256 /* a batch keeps to a small share of a memory limit */
};

/* How many entries take about 0.1 s if all need the exact layer, where a block takes one at a time:
 * rounding it costs as much as adding a thousand or so terms. */
static int64_t entries_between_polls(const rf_cuda_search *search) {
    enum { TERMS_PER_MULTIPROCESSOR = 1 << 24, ROUNDING_TERMS = 1024 };
    const rf_matrix *b = &search->job.b;
    const int64_t terms = rf_is_sparse(b) ? b->entries / b->rows : b->cols;
    return (TERMS_PER_MULTIPROCESSOR / (terms + ROUNDING_TERMS) + REFINE_BLOCKS) *
           search->context->cuda->multiprocessors;
}

/* A kernel cannot be cancelled, so a list with very many open entries is refined in parts. */
rf_status rf_refine_list(rf_cuda_search *search) {
    rf_context *context = search->context;
    const int64_t end = (int64_t)search->counts.entries, open = (int64_t)search->counts.open;
    const int64_t pass = RF_LIST_THREADS >> search->params.b.lane_bits;
    const int64_t most = (int64_t)REFINE_BLOCKS * context->cuda->multiprocessors;
    const int64_t part = entries_between_polls(search);
    const int64_t step = context->progress && search->counts_read && open > part ? part : end;
    if (open > 0 && search->params.sink.goal != RF_GOAL_NEAREST)
        RF_TRY(rf_refine_long_rows(search, search->listed, end));
    for (int64_t from = search->listed; open > 0 && from < end; from += step) {
        if (from > search->listed) {
            RF_TRY(RF_CU(cuStreamSynchronize, context->stream));
            RF_TRY(rf_progress_poll(context));
        }
        const rf_list_arguments entries = {
            .params = search->params, .from = from, .to = rf_min(from + step, end)};
        const rf_grid grid = {.blocks = rf_min(rf_divide_up(entries.to - from, pass), most),
                              .threads = RF_LIST_THREADS};
        RF_TRY(rf_cuda_launch(context, &rf_pairs_refine, grid, &entries));
    }
    return RF_OK;
}

/* The totals take the room of the grouped entries, and repay their launch beyond a few blocks. */
rf_status rf_place_counts(rf_cuda_search *search, rf_counts_arguments counts) {
    enum { FEW_BLOCKS = 8 };
    const rf_cuda_sink *sink = &search->params.sink;
    const rf_grid grid = {.blocks = rf_divide_up(counts.count, RF_SUMMED_COUNTS),
                          .threads = RF_MOST_LIST_THREADS};
    if (grid.blocks > FEW_BLOCKS &&
        grid.blocks * (int64_t)sizeof(uint32_t) <= sink->grouped_bytes) {
        counts.totals = (uint32_t *)sink->grouped;
        RF_TRY(rf_cuda_launch(search->context, &rf_pairs_total_counts, grid, &counts));
    }
    return rf_cuda_launch(search->context, &rf_pairs_place_counts, grid, &counts);
}

rf_status rf_group_rows(rf_cuda_search *search) {
    rf_context *context = search->context;
    const rf_cuda_sink *sink = &search->params.sink;
    const rf_list_arguments arguments = {.params = search->params};
    RF_TRY(rf_place_counts(search,
                           (rf_counts_arguments){sink->row_counts, (int)sink->job.row_count,
                                                 sink->spacing_bits, .starts = sink->row_starts}));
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
