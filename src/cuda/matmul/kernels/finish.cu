/* The steps that follow a product's main kernel: joining the slices of the depth, closing what they
 * leave open, and rounding the all-pairs engines' results to a narrower type. */
#include "cuda/matmul/kernels/refine.cuh"

/* Lists a result for rf_matmul_resolve. The whole warp calls this. */
RF_INLINE void list_open(const rf_slices &slices, bool open, int64_t number) {
    const unsigned lanes = __ballot_sync(RF_ALL_LANES, open);
    if (!lanes)
        return;
    unsigned long long first = 0;
    if (rf_lane_index() == 0)
        first = atomicAdd(slices.open_count, (unsigned long long)__popc(lanes));
    const int64_t start = (int64_t)rf_shuffle(first, 0);
    if (open)
        slices.open[start + __popc(lanes & ((1U << rf_lane_index()) - 1))] = number;
    for (int64_t n = start; n < rf_min(start + __popc(lanes), slices.capacity); n++) {
        rf_shared_sum &exact = slices.exact[n];
        for (int limb = rf_lane_index(); limb < RF_LIMBS; limb += RF_WARP)
            exact.sum.limb[limb] = 0;
        exact.slices_done = exact.not_finite = 0;
    }
}

/* Some lanes share each result. Adding balls loses next to nothing, however many there are. */
RF_KERNEL(rf_matmul_merge, RF_PRODUCT_THREADS, 1, rf_product_params) {
    constexpr int BATCH = 4;
    const rf_slices &slices = args.slices;
    const int lanes = 1 << args.lane_bits, lane = rf_lane_index() % lanes;
    const int64_t number = rf_grid_thread() >> args.lane_bits, results = rf_result_count(&args.job);
    const rf_result_place place = rf_place_of(&args.job, number);
    const bool needed = number < results && (!args.symmetric || place.row <= place.col);
    const auto add = [](rf_ball a, rf_ball b) { return rf_ball_add(a, b, true); };
    rf_ball total = rf_exactly(0);
    int spoiled = 0;
    for (int64_t first = lane; needed && first < slices.count; first += BATCH * lanes) {
        rf_ball parts[BATCH] = {};
#pragma unroll
        for (int n = 0; n < BATCH; n++)
            if (const int64_t slice = first + n * lanes; slice < slices.count) {
                const rf_slice_sum sum = slices.sums[slice * results + number];
                parts[n] = {sum.hi, slices.lows ? slices.lows[slice * results + number] : 0,
                            sum.radius};
            }
#pragma unroll
        for (const rf_ball &part : parts)
            spoiled |= part.radius < 0;
        total = add(total, add(add(parts[0], parts[1]), add(parts[2], parts[3])));
    }
    const rf_rounded result = rf_ball_round_to(rf_warp_merge(total, add, lanes), args.job.type);
    spoiled = rf_warp_sum(spoiled, lanes);
    if (needed && lane == 0 && (spoiled || result.settled))
        rf_put(args, place, spoiled ? rf_nan() : result.value);
    list_open(slices, needed && lane == 0 && !spoiled && !result.settled, number);
}

RF_COLD void add_to_shared(rf_shared_sum *exact, double x, double y) {
    if (rf_is_finite(x) && rf_is_finite(y))
        rf_fixed_add_product(&exact->sum, x, y, 0);
    else
        exact->not_finite = 1;
}

/* Asking for every limb at once brings them to the cache, where rounding finds them one by one. */
RF_COLD double round_shared(rf_type type, rf_shared_sum *exact) {
    int64_t any = 0;
#pragma unroll
    for (int limb = 0; limb < RF_LIMBS; limb++)
        any |= exact->sum.limb[limb];
    return exact->not_finite ? rf_nan()
           : any             ? rf_round_fixed(type, &exact->sum, exact->digits)
                             : 0;
}

/* A few open results of great depth: the whole grid shares them. Each warp sums one slice of some
 * results as expansions, and adds those to their exact sums. The last to do so rounds.
 *
 * Unless the operands run along the depth, a warp takes many results at the same places of it,
 * since their elements then share cache lines. */
RF_INLINE void resolve_by_slices(const rf_product_params &params, int count) {
    constexpr int FEWEST_TERMS = 16; /* for a lane */
    const rf_matmul_job &job = params.job;
    const bool along = job.a.col_stride == 1 && job.b.row_stride == 1;
    const int lanes = along ? RF_WARP : RF_WARP >> (32 - __clz(min(count, RF_WARP) - 1));
    const int64_t warps = rf_grid_threads() / RF_WARP,
                  groups = rf_divide_up(count, RF_WARP / lanes);
    const int64_t depth =
        rf_max(rf_divide_up(job.a.cols, rf_max(warps / groups, 1)), FEWEST_TERMS * lanes);
    const int64_t slices = rf_divide_up(job.a.cols, depth);
    for (int64_t item = rf_grid_thread() / RF_WARP; item < groups * slices; item += warps) {
        const int64_t entry = (item % groups * RF_WARP + rf_lane_index()) / lanes;
        const int64_t first = item / groups * depth, end = rf_min(first + depth, job.a.cols);
        const bool active = entry < count;
        const rf_result_place place = rf_place_of(&job, active ? params.slices.open[entry] : 0);
        rf_shared_sum *exact = params.slices.exact + entry;
        auto spill = [=](double x, double y) { add_to_shared(exact, x, y); };
        rf_expansion sum;
        if (active)
            rf_with_refining_terms(job, [&](auto kind) {
                sum.add_terms(typename decltype(kind)::terms(job, place),
                              first + rf_lane_index() % lanes, end, lanes, spill);
            });
        sum.gather(lanes, spill);
        const bool leads = active && rf_lane_index() % lanes == 0;
#pragma unroll
        for (const double word : sum.words)
            if (leads)
                spill(word, 1);
        __threadfence();
        __syncwarp();
        if (leads && atomicAdd(&exact->slices_done, 1U) == slices - 1) {
            __threadfence();
            rf_count_fallbacks(params.status, 1);
            rf_put(params, place, round_shared(job.type, exact));
        }
    }
}

RF_KERNEL(rf_matmul_resolve, RF_PRODUCT_THREADS, RF_RESOLVING_BLOCKS, rf_product_params) {
    __shared__ rf_exact_room rooms[RF_PRODUCT_WARPS];
    const int64_t count = (int64_t)*args.slices.open_count, warps = rf_grid_threads() / RF_WARP;
    if (count == 0)
        return;
    if (count <= args.slices.capacity) {
        resolve_by_slices(args, (int)count);
        return;
    }
    /* So many fill the grid by themselves. */
    int each = 1;
    while (each < RF_WARP && each * warps < count)
        each *= 2;
    for (int64_t first = rf_grid_thread() / RF_WARP * each; first < count; first += warps * each) {
        const bool open = rf_lane_index() < rf_min(each, count - first);
        const int64_t number = open ? args.slices.open[first + rf_lane_index()] : 0;
        rf_refine(args, open, rf_place_of(&args.job, number), rooms[rf_warp()]);
    }
}

RF_KERNEL(rf_matmul_narrow, RF_PRODUCT_THREADS, 6, rf_narrow_arguments) {
    __shared__ rf_exact_room rooms[RF_PRODUCT_WARPS];
    const rf_matrix &wider = args.wider;
    const int64_t n = rf_grid_thread();
    uint32_t col = (uint32_t)n;
    const int64_t row = rf_take_quotient(col, args.params.units_across);
    const rf_result_place place = {0, args.first_row + row, args.first_col + col};
    bool open = false;
    if (row < wider.rows) {
        const rf_rounded x =
            rf_round_again(args.params.job.type, rf_load(wider.data, wider.type, n));
        rf_put(args.params, place, x.value);
        open = !x.settled;
    }
    rf_refine(args.params, open, place, rooms[rf_warp()]);
}
