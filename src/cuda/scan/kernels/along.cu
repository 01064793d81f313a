/* Prefix sums of one line. A warp takes a span, a tile at a time: it loads neighbouring elements
 * together, and exchanges them through shared memory so that each lane has a run of them. The
 * lanes' sums are scanned as cascades, which are nearly always exact, so an interval is never wider
 * than one run makes it. */
#include "cuda/scan/kernels/prefix.cuh"

constexpr int ITEMS = RF_SCAN_ITEMS;

/* With a gap after each run, neither way of reading a tile has bank conflicts worth naming. */
template <typename Value> struct ScanTile {
    Value values[RF_SCAN_TILE + RF_WARP];

    __device__ Value &striped(int k) {
        const int place = k * RF_WARP + rf_lane_index();
        return values[place + place / ITEMS];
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
        Kind::add_all(args.job, sum, x, 0);
    }
    sum = rf_segmented_warp_scan(sum, 0);
    if (rf_lane_index() == RF_WARP - 1)
        *rf_carry_after(args, span, 0) = sum;
}

RF_SCAN_KERNELS(rf_sum_tails_along, 8, 6, sum_tails)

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
    rf_heads heads = {-1, 0};
    bool settled = true;
    for (int64_t first = span * args.span; first < end; first += RF_SCAN_TILE) {
        const int count = (int)rf_min(end - first, RF_SCAN_TILE);
        Value x[ITEMS];
        load_striped<Kind>(job, first, count, tile, x);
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
        ScanPrefix own;
        Kind::add_all(job, own, x, head_bits);
        settled &= Kind::results(job, rf_prefix_in_warp(carry, own, head_bits != 0), x, head_bits,
                                 tile.run());
        __syncwarp();
        Kind::template store<ITEMS>(
            job, [=](int k) { return k * RF_WARP < count - lane; },
            [=](int k) { return first + lane + k * RF_WARP; },
            [&](int k) { return tile.striped(k); });
    }
    if (!settled)
        *args.unsettled = 1;
}

RF_SCAN_KERNELS(rf_scan_along, 5, 4, scan_spans)

/* A block for each line turns the sums of the spans' tails into carries. Each thread takes a run of
 * spans, and one that holds a head starts the sum again. */
RF_KERNEL(rf_scan_carries, RF_CARRY_THREADS, 1, rf_scan_arguments) {
    __shared__ double warp_words[RF_WARP][RF_CASCADE_WORDS];
    __shared__ bool warp_has_head[RF_WARP];
    if (!rf_can_scan(args.job, args.status))
        return;
    ScanPrefix *warp_sums = reinterpret_cast<ScanPrefix *>(warp_words);
    const int64_t each = rf_divide_up(args.spans - 1, blockDim.x);
    const int64_t first = threadIdx.x * each, end = rf_min(first + each, args.spans - 1);
    const auto walk = [&](ScanPrefix &sum, bool writing) {
        const rf_segments &segments = args.job.segments;
        rf_heads heads = rf_heads_from(&segments, rf_min(first * args.span, segments.total));
        bool any = false;
        for (int64_t span = first; span < end; span++) {
            const int64_t next = (span + 1) * args.span;
            if (heads.next <= next) {
                sum = ScanPrefix();
                any = true;
                heads = rf_heads_from(&segments, next);
            }
            sum.merge(*rf_carry_after(args, span, blockIdx.x));
            sum.normalise();
            if (writing)
                *rf_carry_after(args, span, blockIdx.x) = sum;
        }
        return any;
    };
    ScanPrefix own, total;
    const bool has_head = walk(own, false), warp_head = __any_sync(RF_ALL_LANES, has_head);
    rf_prefix_in_warp(total, own, has_head);
    if (rf_lane_index() == 0) {
        warp_sums[rf_warp()] = total;
        warp_has_head[rf_warp()] = warp_head;
    }
    __syncthreads();
    const bool real = rf_lane_index() < (int)blockDim.x / RF_WARP;
    ScanPrefix none;
    const ScanPrefix of_warps = rf_prefix_in_warp(none, real ? warp_sums[rf_lane_index()] : none,
                                                  real && warp_has_head[rf_lane_index()]);
    ScanPrefix carry = rf_shuffle(of_warps, rf_warp());
    ScanPrefix sum = rf_prefix_in_warp(carry, own, has_head);
    walk(sum, true);
}
