/* Refining the list. It is a module of its own since many searches never need it, and a card that
 * compiles PTX takes seconds over it. */
#include "cuda/search/kernels/refine.cuh"
#include "cuda/search/kernels/sink.cuh"

/* Refines the open entries, batch by batch. For nearest, only heavy rows are refined here:
 * top_k.cu does the others, best first. */
RF_KERNEL(rf_pairs_refine, RF_LIST_THREADS, 6, rf_list_arguments) {
    const rf_cuda_sink &sink = args.params.sink;
    const auto wanted = [&](rf_entry entry) {
        const volatile uint32_t *count = rf_row_count(sink, rf_entry_row(entry));
        return sink.goal != RF_GOAL_NEAREST || *count > sink.heavy_row;
    };
    const auto closed = [&](rf_entry &entry) { rf_act_on_closed(sink, entry); };
    constexpr int MOST_PASSES = 16; /* between two barriers */
    const int64_t end = rf_min((int64_t)sink.counts->entries, args.to);
    const int64_t pass = RF_LIST_THREADS >> args.params.b.lane_bits;
    const int64_t batch = pass * rf_min((end - args.from) / (pass * gridDim.x) + 1, MOST_PASSES);
    for (int64_t first = args.from + blockIdx.x * batch; first < end; first += gridDim.x * batch)
        rf_refine_entries(args.params, sink.entries + first, (int)rf_min(batch, end - first), false,
                          wanted, closed);
}
