/* Planning the radix sort of keys. */
#include "cuda/keyed/passes.h"

enum { LEAST_PIECE = 1024, MOST_PIECES = 8192, WARP = 32 };

static int bits_of(int64_t highest) {
    return 64 - rf_leading_zeros((uint64_t)highest | 1);
}

static int count_passes(const rf_keyed_job *job) {
    return (int)rf_divide_up(bits_of(job->groups), RF_SORT_DIGIT_BITS);
}

static rf_sort_arguments plan(const rf_keyed_job *job) {
    const int64_t piece = rf_max(rf_divide_up(job->length, MOST_PIECES), LEAST_PIECE);
    return (rf_sort_arguments){.keys = job->keys,
                               .key_type = job->key_type,
                               .length = job->length,
                               .groups = job->groups,
                               .piece = piece,
                               .pieces = rf_max(rf_divide_up(job->length, piece), 1),
                               .digits = 1 << rf_divide_up(bits_of(job->groups), count_passes(job)),
                               .index.place_bits = bits_of(job->length)};
}

int64_t rf_index_bytes(const rf_keyed_job *job) {
    if (bits_of(job->length) + bits_of(job->groups) > 63)
        return INT64_MAX;
    const rf_sort_arguments sort = plan(job);
    const int64_t lists = count_passes(job) > 1 ? 2 : 1;
    return (lists * job->length + job->groups + 1 + sort.digits * (sort.pieces + 1)) *
           (int64_t)sizeof(int64_t);
}

rf_status rf_index_keys(rf_context *context, rf_keyed_arguments *args, void *memory,
                        bool if_marked) {
    static rf_kernel count = RF_KEYED_KERNEL(sort, rf_count_digits);
    static rf_kernel scan = RF_KEYED_KERNEL(sort, rf_scan_digits);
    static rf_kernel deal = RF_KEYED_KERNEL(sort, rf_deal_digits);
    static rf_kernel find = RF_KEYED_KERNEL(sort, rf_find_group_starts);
    rf_sort_arguments sort = plan(&args->job);
    sort.status = args->status;
    sort.needed = if_marked ? args->marked : NULL;
    sort.index.starts = memory;
    sort.totals = sort.index.starts + sort.groups + 1;
    sort.counts = sort.totals + sort.digits;
    uint64_t *lists = (uint64_t *)sort.counts + sort.digits * sort.pieces;
    const rf_grid warps = rf_grid_holding(sort.pieces * WARP, RF_SORT_WARPS * WARP);
    for (int pass = 0; pass < count_passes(&args->job); pass++) {
        sort.shift = sort.index.place_bits + pass * rf_trailing_zeros((uint64_t)sort.digits);
        sort.to = lists + pass % 2 * sort.length;
        RF_TRY(rf_cuda_launch(context, &count, warps, &sort));
        RF_TRY(rf_cuda_launch(
            context, &scan, (rf_grid){.blocks = sort.digits, .threads = RF_KEYED_THREADS}, &sort));
        RF_TRY(rf_cuda_launch(context, &deal, warps, &sort));
        sort.keys = NULL;
        sort.index.entries = sort.from = sort.to;
    }
    args->index = sort.index;
    return rf_cuda_launch(context, &find, rf_grid_holding(sort.groups + 1, RF_KEYED_THREADS),
                          &sort);
}
