/* Prefix sums of one line. A warp takes a span, a tile at a time: it loads neighbouring elements
 * together, and exchanges them through shared memory so that each lane has a run of them. The runs'
 * sums are scanned in two words, which nearly always hold them exactly. So the interval of a result
 * is no wider than its own run makes it, however long the line. */
#include "cuda/scan/kernels/runs.cuh"
#include "cuda/scan/kernels/spans.cuh"

constexpr int ITEMS = RF_SCAN_ITEMS;

/* With a gap after each run, neither way of reading a tile has bank conflicts worth naming. */
template <typename Value> struct ScanTile {
    Value values[RF_SCAN_TILE + RF_WARP];

    __device__ Value &striped(int k) {
        const int lane = rf_lane_index();
        return values[lane + lane / ITEMS + k * (RF_WARP + RF_WARP / ITEMS)];
    }

    __device__ Value *run() {
        return values + rf_lane_index() * (ITEMS + 1);
    }
};

/* Gives each lane the elements first + lane, + 32 and so on, with zeros from `count` on. Those that
 * are not one run of memory are found one at a time. */
template <typename Kind>
RF_INLINE void load_striped(const rf_scan_job &job, int64_t first, int count,
                            ScanTile<typename Kind::Value> &tile,
                            typename Kind::Value (&x)[ITEMS]) {
    const rf_matrix &matrix = job.x.matrix;
    const int lane = rf_lane_index();
    if (rf_is_plain(&job.x) && rf_is_flat(&matrix)) {
        rf_load_batch((const char *)matrix.data + (first + lane) * rf_type_size(matrix.type),
                      matrix.type, [=](int k) { return k * RF_WARP < count - lane; },
                      [](int k) { return k * RF_WARP; }, x);
    } else {
        int64_t row = (first + lane) / matrix.cols, col = (first + lane) % matrix.cols;
        const int64_t rows = RF_WARP / matrix.cols, cols = RF_WARP % matrix.cols;
#pragma unroll 1
        for (int k = 0; k < ITEMS; k++) {
            tile.striped(k) = k * RF_WARP < count - lane
                                  ? (typename Kind::Value)rf_load_element(&job.x, row, col)
                                  : 0;
            const bool wraps = col + cols >= matrix.cols;
            row += rows + wraps;
            col += cols - (wraps ? matrix.cols : 0);
        }
#pragma unroll
        for (int k = 0; k < ITEMS; k++)
            x[k] = tile.striped(k);
    }
    Kind::skip_nan(job, x);
}

template <typename Value> RF_INLINE ScanTile<Value> &own_tile() {
    return rf_dynamic_shared<ScanTile<Value>>()[rf_warp()];
}

template <typename Kind> RF_INLINE void sum_tails(const rf_scan_arguments &args) {
    using Value = typename Kind::Value;
    const int64_t span = rf_grid_thread() / RF_WARP;
    if (!rf_can_scan(args.job, args.status) || span >= args.spans - 1)
        return;
    const rf_steps tail = rf_tail_of(args, span);
    ScanPrefix sum;
    for (int64_t first = tail.first; first < tail.end; first += RF_SCAN_TILE) {
        Value x[ITEMS];
        load_striped<Kind>(args.job, first, (int)rf_min(tail.end - first, RF_SCAN_TILE),
                           own_tile<Value>(), x);
        Kind::add_all(args.job, sum, x);
    }
    sum = rf_segmented_warp_scan(sum, false);
    if (rf_lane_index() == RF_WARP - 1)
        rf_carry_after(args, span, 0) = sum;
}

RF_SCAN_KERNELS(rf_sum_tails_along, 6, 6, sum_tails)

template <typename Kind> RF_INLINE void scan_spans(const rf_scan_arguments &args) {
    using Value = typename Kind::Value;
    const rf_scan_job &job = args.job;
    const int64_t span = rf_grid_thread() / RF_WARP;
    if (!rf_can_scan(job, args.status) || span >= args.spans)
        return;
    const int lane = rf_lane_index();
    const int64_t end = rf_min((span + 1) * args.span, job.segments.total);
    ScanTile<Value> &tile = own_tile<Value>();
    ScanPrefix carry = rf_carry_into(args, span, 0);
    const bool flat = rf_is_plain(&job.x) && rf_is_flat(&job.x.matrix);
    rf_heads heads = {-1, 0};
    bool settled = true;
    for (int64_t first = span * args.span; first < end; first += RF_SCAN_TILE) {
        const int count = (int)rf_min(end - first, RF_SCAN_TILE);
        Value x[ITEMS];
        load_striped<Kind>(job, first, count, tile, x);
        if (const int64_t later = first + RF_SCAN_TILE + lane * ITEMS; flat && later < end)
            rf_prefetch((const char *)job.x.matrix.data + later * rf_type_size(job.x.matrix.type));
        const int64_t run = rf_min(first + lane * ITEMS, job.segments.total);
        if (heads.next < run)
            heads = rf_heads_from(&job.segments, run);
        const unsigned head_bits = rf_head_bits<ITEMS>(job.segments, heads, run);
#pragma unroll
        for (int k = 0; k < ITEMS; k++)
            tile.striped(k) = x[k];
        __syncwarp();
#pragma unroll
        for (int k = 0; k < ITEMS; k++)
            x[k] = tile.run()[k];
        ScanPrefix own = lane == 0 ? carry : ScanPrefix();
        Kind::pass(job, own, x, head_bits);
        own = rf_segmented_warp_scan(own, head_bits != 0);
        const ScanPrefix below = rf_shuffle(own, (lane + RF_WARP - 1) % RF_WARP);
        settled &= Kind::results(job, lane == 0 ? carry : below, x, head_bits, tile.run());
        carry = below; /* lane 0 has the last lane's */
        carry.normalise();
        __syncwarp();
        Kind::template store<ITEMS>(
            job, first + lane, [=](int k) { return k * RF_WARP < count - lane; },
            [](int k) { return k * RF_WARP; }, [&](int k) { return tile.striped(k); });
    }
    if (!settled)
        *args.unsettled = 1;
}

RF_SCAN_KERNELS(rf_scan_along, 5, 4, scan_spans)

/* One level of the tree of carries. A warp scans 32 neighbouring sums of a line in place, each of
 * which covers `stride` spans. The last of them is then one of the next level's. */
RF_KERNEL(rf_scan_carries, RF_SCAN_THREADS, 4, rf_scan_arguments) {
    static_assert(RF_CARRY_RADIX == RF_WARP, "a lane for each");
    if (!rf_can_scan(args.job, args.status))
        return;
    const int64_t warp = rf_grid_thread() / RF_WARP, line = warp % args.job.width;
    const int64_t next = (warp / args.job.width * RF_WARP + rf_lane_index() + 1) * args.stride;
    const bool real = next < args.spans;
    const ScanPrefix sum = rf_segmented_warp_scan(
        real ? rf_carry_after(args, next - 1, line) : ScanPrefix(),
        real && rf_head_before(args, next) >= (next - args.stride) * args.span);
    if (real)
        rf_carry_after(args, next - 1, line) = sum;
}
