/* Refining a few pairs of very long dense rows, which would keep a few warps busy and the rest of
 * the GPU waiting. The open entries are collected, warps add up slices of each pair in
 * double-double, and a warp joins them and rounds. Whatever this leaves open is refined as usual,
 * so which entries it takes decides only time. */
#include "cuda/search/kernels/long_rows.h"
#include "cuda/search/kernels/sink.cuh"
#include "cuda/search/kernels/value.cuh"

RF_INLINE int64_t slices_of(const rf_long_rows_arguments &args) {
    return rf_divide_up(args.params.b.x.cols, RF_LONG_SLICE);
}

/* Whether fewer than k entries of its row of the bound matrix rank before it. */
RF_INLINE bool may_be_neighbour(const rf_search_params &params, rf_entry entry) {
    const rf_entry *row = rf_bound_entries(&params, rf_entry_row(entry));
    const int64_t count = rf_bounds_width(&params);
    int64_t before = 0;
#pragma unroll 4
    for (int64_t n = 0; n < count && before < params.sink.k; n++)
        before += rf_precedes(row[n], entry);
    return before < params.sink.k;
}

RF_KERNEL(rf_pairs_long_collect, RF_PAIRS_THREADS, 4, rf_long_rows_arguments) {
    const rf_cuda_sink &sink = args.params.sink;
    const int64_t n = args.from + rf_grid_thread(), width = rf_bounds_width(&args.params);
    if (n >= args.to || (!sink.bounds && n >= (int64_t)sink.counts->entries))
        return;
    rf_entry *entry =
        sink.bounds ? rf_bound_entries(&args.params, n / width) + n % width : sink.entries + n;
    if (!(entry->tag & RF_TAG_OPEN) || (sink.bounds && !may_be_neighbour(args.params, *entry)))
        return;
    if (const uint32_t place = atomicAdd(args.count, 1U); place < args.most)
        args.taken[place] = entry;
}

RF_INLINE rf_pair_sums merged(rf_pair_sums sums, rf_metric_traits kind) {
    return rf_warp_merge(
        sums, [&](rf_pair_sums a, rf_pair_sums b) { return rf_merge_pair_sums(a, b, kind, true); });
}

RF_INLINE rf_pair_sums add_slice(const rf_search_params &params, rf_entry entry, int64_t first,
                                 rf_metric_traits kind) {
    const rf_matrix &a = params.a.x, &b = params.b.x;
    const rf_cuda_panel warp = {.lane_bits = 5};
    rf_pair_sums sums = {};
    rf_with_rows(a, b, [&](auto row_kind) {
        using Row = typename decltype(row_kind)::row;
        const Row x(a, rf_round_start(&params) + rf_entry_row(entry)),
            y(b, rf_entry_index(entry) - params.b.first);
        rf_read_row<4, 0>(
            warp, y, rf_min(a.cols - first, RF_LONG_SLICE),
            [&](int64_t n) {
                return double2{x.value(first + n), y.value(first + n)};
            },
            [&](double2 two) { rf_add_elements(&sums, two.x, two.y, kind, true); });
    });
    return merged(sums, kind);
}

/* Neighbouring warps take the same slice, so that rows which come again are in the cache. */
RF_KERNEL(rf_pairs_long_slices, RF_PAIRS_THREADS, 3, rf_long_rows_arguments) {
    const int64_t count = min(*args.count, args.most);
    for (int64_t n = rf_grid_thread() / RF_WARP; n < count * slices_of(args);
         n += rf_grid_threads() / RF_WARP) {
        const rf_pair_sums sums =
            RF_WITH_SUMS_OF(rf_traits(args.params.sink.job.metric), add_slice, args.params,
                            *args.taken[n % count], n / count * RF_LONG_SLICE);
        if (rf_lane_index() == 0)
            args.sums[n] = sums;
    }
}

/* Sums of a row that is not finite are not finite either, and stay open. */
RF_KERNEL(rf_pairs_long_join, RF_PAIRS_THREADS, 2, rf_long_rows_arguments) {
    const rf_cuda_sink &sink = args.params.sink;
    const rf_metric_traits kind = rf_traits(sink.job.metric);
    const int64_t count = min(*args.count, args.most), n = rf_grid_thread() / RF_WARP;
    if (n >= count)
        return;
    rf_pair_sums sums = {};
    for (int64_t slice = rf_lane_index(); slice < slices_of(args); slice += RF_WARP)
        sums = rf_merge_pair_sums(sums, args.sums[slice * count + n], kind, true);
    sums = merged(sums, kind);
    if (rf_lane_index())
        return;
    /* Two loops and two merges of a warp, and a squared difference adds 2. */
    const double depth = (double)((RF_LONG_SLICE + slices_of(args)) / RF_WARP + 1 + 2 * 5 + 2);
    const bool wide = sink.job.type == RF_F64;
    for (int s = 0; s < 3; s++)
        sums.of[s] = rf_close_sum(sums.of[s], depth, true, wide);
    const rf_rounded result = wide ? rf_round_sums<true>(sink.job.metric, sums)
                                   : rf_round_sums<false>(sink.job.metric, sums);
    if (!result.settled)
        return;
    rf_entry &entry = *args.taken[n];
    entry = {rf_score(sink.job.metric, result.value), entry.tag ^ RF_TAG_OPEN};
    if (!sink.bounds)
        rf_act_on_closed(sink, entry);
}
