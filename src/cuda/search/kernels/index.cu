/* Builds a panel's inverted index in a zeroed table: count each term's postings, give each term its
 * room, then post. Zeros are left out, so dense rows are indexed as sparse ones are. */
#include "cuda/search/kernels/terms.cuh"

/* Calls `visit` on each nonzero element. RF_INDEX_LANES threads share a row. */
template <typename Visit> RF_INLINE void for_each_element(const rf_cuda_panel &panel, Visit visit) {
    const int64_t index = rf_grid_thread() / RF_INDEX_LANES;
    if (index >= panel.x.rows)
        return;
    const rf_any_row row(panel.x, index);
    for (int64_t n = rf_grid_thread() % RF_INDEX_LANES; n < row.count; n += RF_INDEX_LANES)
        if (const double value = row.value(n); value != 0)
            visit(index, row.column(n), value);
}

RF_KERNEL(rf_pairs_count_terms, RF_PAIRS_THREADS, 1, rf_cuda_panel) {
    for_each_element(args, [&](int64_t index, int64_t col, double) {
        atomicAdd(&rf_find_term<true>(args, index >> args.chunk_bits, col)->count, 1U);
    });
}

/* Leaves `end` at the start of the term's room, from where posting moves it. */
RF_KERNEL(rf_pairs_place_terms, RF_PAIRS_THREADS, 1, rf_cuda_panel) {
    rf_term_slot *terms = static_cast<rf_term_slot *>(args.table);
    const int64_t slot = rf_grid_thread();
    const uint32_t count = slot < args.slots ? terms[slot].count : 0, through = rf_warp_scan(count);
    uint32_t first = 0;
    if (rf_lane_index() == RF_WARP - 1 && through)
        first = atomicAdd(&terms[args.slots].count, through);
    first = rf_shuffle(first, RF_WARP - 1);
    if (count)
        terms[slot].end = first + through - count;
}

RF_KERNEL(rf_pairs_post, RF_PAIRS_THREADS, 1, rf_cuda_panel) {
    for_each_element(args, [&](int64_t index, int64_t col, double value) {
        const uint32_t place =
            atomicAdd(&rf_find_term<false>(args, index >> args.chunk_bits, col)->end, 1U);
        const double power = args.scales[index].power,
                     scaled = rf_is_nan(power) ? 0 : value / power;
        const int32_t row = (int32_t)index & ((1 << args.chunk_bits) - 1);
        if (rf_result_type_of(args.x.type) == RF_F64)
            static_cast<rf_wide_posting *>(args.packed)[place] = {scaled, row};
        else
            static_cast<rf_posting *>(args.packed)[place] = {rf_bits(scaled) | (uint64_t)row};
    });
}
