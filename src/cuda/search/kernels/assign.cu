/* The nearest row for each of many queries, as in the assignment step of k-means.
 *
 * rf_pairs_shortlist multiplies f16 copies on the tensor cores, a tile of queries by every strip of
 * the base, and keeps in registers each query's best upper bounds from exact/filter.h. The queries
 * are the main loop's B, so that a lane has many products for each of a few of them.
 * rf_pairs_settle rounds the value of the best row, and of the second if that may reach it. If any
 * other row may too, the query is left undecided, and rf_pairs_scan_undecided takes a few such.
 * Where only the rows are wanted, rf_pairs_label spares most queries that. */
#include "cuda/gemm/loop.cuh"
#include "cuda/search/kernels/assign.h"
#include "cuda/search/kernels/filter_rows.cuh"
#include "cuda/search/kernels/value.cuh"

constexpr int WARPS = RF_GEMM_THREADS / RF_WARP, QUERIES = 2 * RF_B_FRAGMENTS;

/* A key is a bound with a number in place of its last bits. So that it is never infinite, a bias is
 * at most HUGE_BIAS in size, and a key beyond half of that stands for infinity. Every other term of
 * a bound is below 2^116. */
constexpr uint32_t NUMBER_BITS = 7;
constexpr float HUGE_BIAS = 0x1p126F, NO_KEY = -HUGE_BIAS;

/* The highest bound that has this key or a lower one. */
RF_INLINE float bound_of(float key) {
    if (fabsf(key) > HUGE_BIAS / 2)
        return key * (float)rf_infinity();
    return rf_from_bits32(rf_merge_bits(rf_bits32(key), key < 0 ? 0 : NUMBER_BITS, NUMBER_BITS));
}

RF_INLINE void offer(rf_shortlist &list, float key, uint32_t row) {
    const bool first = key > list.bounds[0], second = key > list.bounds[1];
    list.bounds[2] = fmaxf(list.bounds[2], fminf(list.bounds[1], key));
    list.bounds[1] = fmaxf(list.bounds[1], fminf(list.bounds[0], key));
    list.bounds[0] = fmaxf(list.bounds[0], key);
    list.rows[1] = first ? list.rows[0] : second ? row : list.rows[1];
    list.rows[0] = first ? row : list.rows[0];
}

/* bounds[2] may exceed the others, since it covers rows that were never offered. */
RF_INLINE rf_shortlist merged(rf_shortlist list, rf_shortlist other) {
    offer(list, other.bounds[0], other.rows[0]);
    offer(list, other.bounds[1], other.rows[1]);
    list.bounds[2] = fmaxf(list.bounds[2], other.bounds[2]);
    return list;
}

/* ---- Shortlists ---- */

struct alignas(8) base_terms {
    float step, bias;
};

struct alignas(RF_CORE_BYTES) assign_room {
    base_terms base[WARPS * RF_STRIP]; /* all of them if they fit, or else each warp's latest */
    rf_filter_shares shares[WARPS];
};
static_assert(sizeof(assign_room) == RF_ASSIGN_ROOM_BYTES);

RF_INLINE assign_room &room() {
    return *rf_dynamic_shared<assign_room>();
}

RF_INLINE int strips_of(const rf_cuda_panel &panel) {
    return (int)rf_divide_up(panel.x.rows, RF_STRIP);
}

/* A block takes every gridDim.x-th tile of queries. */
class shortlist_slabs {
    const rf_assign_arguments &args;
    rf_slabs next = {};
    int top = (int)blockIdx.x * RF_TILE, strip = 0, slabs_left = 0;

    __device__ const char *packed_row(const rf_cuda_panel &panel, int row) const {
        return static_cast<const char *>(panel.packed) + rf_packed_offset(args.format, row);
    }

  public:
    __device__ explicit shortlist_slabs(const rf_assign_arguments &arguments) : args(arguments) {}

    __device__ rf_slabs operator()() {
        if (slabs_left-- > 0)
            return next = {next.a + RF_STRIP_SLAB_BYTES, next.b + RF_STRIP_SLAB_BYTES};
        if (top >= args.queries.x.rows)
            return {};
        next = {packed_row(args.base, strip), packed_row(args.queries, top)};
        slabs_left = args.format.slabs - 1;
        strip = strip + RF_STRIP < args.base.x.rows ? strip + RF_STRIP : 0;
        top += strip ? 0 : (int)gridDim.x * RF_TILE;
        return next;
    }
};

RF_INLINE base_terms base_terms_of(rf_row_terms row) {
    return {rf_filter_step(row), fminf(fmaxf(row.bias, NO_KEY), HUGE_BIAS)};
}

/* Fills the room, and gives the shares of the whole base. */
template <typename Loop>
RF_INLINE rf_filter_shares load_base(const rf_cuda_panel &base, const Loop &loop) {
    rf_filter_shares shares = {};
#pragma unroll 4
    for (int strip = 0; strip < strips_of(base); strip++) {
        const int row = strip * RF_STRIP + (int)threadIdx.x;
        shares = rf_filter_shares_with(shares, rf_terms_of(base)[row]);
        if (strip < WARPS)
            room().base[row] = base_terms_of(rf_terms_of(base)[row]);
    }
    shares = rf_warp_merge(shares, rf_larger_shares);
    if (rf_lane_index() == 0)
        room().shares[rf_warp()] = shares;
    loop.sync();
    return rf_warp_merge(room().shares[rf_lane_index() % WARPS], rf_larger_shares, WARPS);
}

/* What a lane keeps for one of its queries. */
struct query {
    rf_row_terms terms;
    rf_shortlist list;
};

struct two_best {
    float best = NO_KEY, second = NO_KEY;

    __device__ void add(float bound, uint32_t number, bool first) {
        const float key = rf_from_bits32(rf_merge_bits(rf_bits32(bound), number, NUMBER_BITS));
        second = first ? second : fmaxf(second, fminf(best, key));
        best = first ? key : fmaxf(best, key);
    }
    __device__ int number() const {
        return (int)(rf_bits32(best) & NUMBER_BITS);
    }
};

/* The epilogue, for the warp's rows of the base from `top` on. A lane sets out a query's bounds in
 * a grid, and takes the maximum of each line and of each column. The best line and the best column
 * cross at the row that is offered. Every other row lies in another line or in another column, so
 * the second best of those bound it. That is two comparisons a bound, where keeping the two best
 * and a number would take four operations. Only a SHORT strip has branches, to leave early. */
template <bool SHORT>
RF_INLINE void keep_best(const rf_warp_sums<float> &sums, int top, int rows, const base_terms *base,
                         rf_filter_shares shares, query (&queries)[QUERIES]) {
    constexpr int COLUMNS = NUMBER_BITS + 1, LINE_FRAGMENTS = COLUMNS / 2;
    static_assert(RF_A_FRAGMENTS / LINE_FRAGMENTS <= NUMBER_BITS + 1);
    const int mine = rf_lane_index() % 4 * 2;
    float columns[QUERIES][COLUMNS], line[QUERIES];
    two_best lines[QUERIES];
#pragma unroll
    for (int n = 0; n < RF_A_FRAGMENTS; n++) {
        if (SHORT && n % 8 == 0 && n && top + n * RF_MMA_COLS >= rows)
            break;
        const float4 two = reinterpret_cast<const float4 &>(base[n * RF_MMA_COLS + mine]);
#pragma unroll
        for (int e = 0; e < 2 * QUERIES; e++) {
            const int q = e / 2, c = e % 2, column = (2 * n + c) % COLUMNS;
            const float bound =
                rf_filter_quick_upper(sums[q / 2][n][e % 4], queries[q].terms.scale,
                                      rf_filter_margin_in_steps(shares, queries[q].terms),
                                      c ? two.z : two.x, c ? two.w : two.y);
            columns[q][column] = n < LINE_FRAGMENTS ? bound : fmaxf(columns[q][column], bound);
            line[q] = column == 0 ? bound : fmaxf(line[q], bound);
            if (column == COLUMNS - 1)
                lines[q].add(line[q], n / LINE_FRAGMENTS, n < LINE_FRAGMENTS);
        }
    }
#pragma unroll
    for (int q = 0; q < QUERIES; q++) {
        two_best across;
#pragma unroll
        for (int column = 0; column < COLUMNS; column++)
            across.add(columns[q][column], column, column == 0);
        const int fragment = lines[q].number() * LINE_FRAGMENTS + across.number() / 2;
        rf_shortlist &list = queries[q].list;
        offer(list, lines[q].best, top + mine + fragment * RF_MMA_COLS + across.number() % 2);
        list.bounds[2] = fmaxf(list.bounds[2], fmaxf(lines[q].second, across.second));
    }
}

RF_KERNEL(rf_pairs_shortlist, RF_LOOP_THREADS, 1, rf_assign_arguments) {
    rf_main_loop<RF_HALVES, shortlist_slabs> loop(rf_dynamic_shared<char>() + sizeof(assign_room),
                                                  args.stages, shortlist_slabs(args));
    if (rf_grid_thread() == 0)
        args.undecided->count = args.undecided->unsettled = 0;
    if (rf_grid_thread() == 0 && args.doubtful)
        args.doubtful[0] = 0;
    if (!loop.start())
        return;
    loop.take_turns(args.format.slabs);
    const rf_filter_shares shares = load_base(args.base, loop);
    if (rf_grid_thread() == 0)
        args.undecided->shares = shares;
    const int rows = (int)args.base.x.rows, count = (int)args.queries.x.rows;
    const int mine = rf_warp_b_row() + rf_lane_index() / 4;
    rf_shortlist *out =
        args.shortlists + rf_warp_a_row() / RF_WARP_A_ROWS * rf_round_up(count, RF_TILE) + mine;
#pragma unroll 1
    for (int first = (int)blockIdx.x * RF_TILE; first < count; first += (int)gridDim.x * RF_TILE) {
        query queries[QUERIES];
#pragma unroll
        for (int q = 0; q < QUERIES; q++) {
            queries[q] = {rf_terms_of(args.queries)[first + mine + 8 * q],
                          {{NO_KEY, NO_KEY, NO_KEY}, {0, 0}}};
        }
        rf_prefetch(
            rf_terms_of(args.queries) +
            min(first + (int)gridDim.x * RF_TILE + mine + rf_lane_index() % 2 * 8, count - 1));
#pragma unroll 1
        for (int strip = 0; strip < strips_of(args.base); strip++) {
            const int top = strip * RF_STRIP + rf_warp_a_row();
            const bool held = strips_of(args.base) <= WARPS;
            base_terms *base = room().base + (held ? top : rf_warp() * RF_STRIP);
            rf_terms_ahead<RF_WARP_A_ROWS> coming;
            if (!held)
                coming.load(rf_terms_of(args.base) + top);
            const auto meanwhile = [&] {
                if (!held)
                    coming.store(base, base_terms_of);
            };
            const auto epilogue = [&](const rf_warp_sums<float> &sums) {
                if (RF_A_FRAGMENTS > 8 && rows <= top + RF_WARP_A_ROWS * 3 / 4)
                    keep_best<true>(sums, top, rows, base, shares, queries);
                else
                    keep_best<false>(sums, top, rows, base, shares, queries);
            };
            loop.multiply(args.format.slabs, epilogue, 0, meanwhile);
        }
#pragma unroll
        for (int q = 0; q < QUERIES; q++) {
            const rf_shortlist list = rf_warp_merge(queries[q].list, merged, 4);
            if (rf_lane_index() % 4 == 0)
                out[first + 8 * q] = list;
        }
    }
}

/* ---- Settling ---- */

RF_INLINE rf_shortlist shortlist_of(const rf_assign_arguments &args, int64_t i) {
    rf_shortlist list = args.shortlists[i];
    for (int part = 1; part < args.parts; part++)
        list = merged(list, args.shortlists[part * rf_round_up(args.queries.x.rows, RF_TILE) + i]);
    return list;
}

/* For a squared distance whose value is not wanted: a thread takes a query, and gives it its best
 * row if the farthest that this may be is nearer than any other row can round to. The other queries
 * are listed, to be settled. */
RF_KERNEL(rf_pairs_label, RF_PAIRS_THREADS, 4, rf_assign_arguments) {
    const int64_t i = rf_grid_thread();
    bool doubtful = false;
    if (i < args.queries.x.rows) {
        const rf_shortlist list = shortlist_of(args, i);
        const rf_row_terms query = rf_terms_of(args.queries)[i];
        const double farthest =
            rf_filter_farthest_squares(args.frame, args.job.type, args.undecided->shares, query,
                                       rf_terms_of(args.base)[list.rows[0]], list.bounds[0]);
        const float others = bound_of(fmaxf(list.bounds[1], list.bounds[2])) + query.bias;
        doubtful = !(rf_is_finite(farthest) &&
                     others < rf_filter_min_score(args.frame, args.job.type, farthest));
        args.job.indices[i] = list.rows[0];
    }
    const unsigned lanes = __ballot_sync(RF_ALL_LANES, doubtful);
    const uint32_t first =
        lanes && rf_lane_index() == 0 ? atomicAdd(args.doubtful, (uint32_t)__popc(lanes)) : 0;
    const uint32_t place = rf_shuffle(first, 0) + __popc(lanes & ((1U << rf_lane_index()) - 1));
    if (doubtful)
        args.doubtful[1 + place] = (uint32_t)i;
}

/* Makes row j the query's `best` if it is nearer. False if its value could not be rounded. The
 * lanes that share the pair call this together. */
RF_INLINE bool try_row(const rf_assign_arguments &args, bool wanted, int64_t i, int64_t j,
                       rf_entry &best) {
    const rf_rounded result =
        rf_value_of({args.queries, args.base, args.queries, args.job}, wanted, i, j);
    const rf_entry entry = rf_entry_of(rf_score(args.job.metric, result.value), 0, j, false);
    best = wanted && result.settled && rf_precedes(entry, best) ? entry : best;
    return result.settled;
}

/* A few lanes share a query, which does not count unless it is `present`. */
RF_INLINE void settle(const rf_assign_arguments &args, int64_t i, bool present) {
    const rf_pairs_job &job = args.job;
    rf_prefetch_row(args.queries, i);
    const rf_shortlist list = shortlist_of(args, i);
    const float bias = rf_terms_of(args.queries)[i].bias;

    rf_entry best = args.cutoff;
    bool decided = true;
#pragma unroll 1
    for (int place = 0;; place++) {
        const float key = place == 0 ? list.bounds[0] : list.bounds[1];
        const float least =
            rf_filter_min_score(args.frame, job.type, rf_score(job.metric, best.score));
        const auto may_reach = [&](float other) {
            return other > NO_KEY / 2 && bound_of(other) + bias >= least;
        };
        const bool wanted = place < 2 && present && may_reach(key);
        if (!rf_any_merging(args.queries, wanted)) {
            decided &= !may_reach(list.bounds[2]);
            break;
        }
        /* Among ties, a line and a column may cross in the padding. Any row will do for that. */
        const int64_t j = rf_min(place == 0 ? list.rows[0] : list.rows[1], args.base.x.rows - 1);
        decided &= try_row(args, wanted, i, j, best);
    }
    if (!present || rf_row_lane(args.queries))
        return;
    if (decided)
        rf_store_neighbour(&job, i, best);
    else
        reinterpret_cast<uint32_t *>(args.undecided + 1)[atomicAdd(&args.undecided->count, 1U)] =
            (uint32_t)i;
}

RF_KERNEL(rf_pairs_settle, RF_PAIRS_THREADS, 3, rf_assign_arguments) {
    const int bits = args.queries.lane_bits, each = RF_PAIRS_THREADS >> bits;
    const int count = args.doubtful ? (int)args.doubtful[0] : (int)args.queries.x.rows;
#pragma unroll 1
    for (int first = (int)blockIdx.x * each; first < count; first += (int)gridDim.x * each) {
        const int index = first + ((int)threadIdx.x >> bits), n = min(index, count - 1);
        settle(args, args.doubtful ? (int)args.doubtful[1 + n] : n, index < count);
    }
}

/* A block rounds an undecided query's value with every row. */
RF_KERNEL(rf_pairs_scan_undecided, RF_PAIRS_THREADS, 3, rf_assign_arguments) {
    __shared__ rf_entry bests[WARPS];
    const uint32_t count = args.undecided->count <= args.most_scanned ? args.undecided->count : 0;
    const int bits = args.queries.lane_bits, rows = (int)args.base.x.rows;
    const auto nearer = [](rf_entry a, rf_entry b) { return rf_precedes(b, a) ? b : a; };
#pragma unroll 1
    for (uint32_t n = blockIdx.x; n < count; n += gridDim.x) {
        const int64_t i = reinterpret_cast<const uint32_t *>(args.undecided + 1)[n];
        rf_entry best = args.cutoff;
#pragma unroll 1
        for (int first = 0; first < rows; first += RF_PAIRS_THREADS >> bits)
            if (const int j = first + ((int)threadIdx.x >> bits);
                !try_row(args, j < rows, i, min(j, rows - 1), best))
                args.undecided->unsettled = 1;
        best = rf_warp_merge(best, nearer);
        if (rf_lane_index() == 0)
            bests[rf_warp()] = best;
        __syncthreads();
        best = rf_warp_merge(bests[rf_lane_index() % WARPS], nearer, WARPS);
        if (threadIdx.x == 0)
            rf_store_neighbour(&args.job, i, best);
        __syncthreads();
    }
}
