/* The nearest row for each of many queries, as in the assignment step of k-means.
 *
 * rf_pairs_shortlist multiplies f16 copies on the tensor cores, a tile of queries by every strip of
 * the base, and keeps in registers each query's best upper bounds from exact/filter.h. The queries
 * are the main loop's B, so that a lane has many products for each of a few of them.
 * rf_pairs_settle rounds the value of the best row, and of the second if that may reach it. If any
 * other row may too, the query is left undecided. */
#include "cuda/gemm/loop.cuh"
#include "cuda/search/kernels/assign.h"
#include "cuda/search/kernels/filter_rows.cuh"
#include "cuda/search/kernels/value.cuh"

constexpr int WARPS = RF_GEMM_THREADS / RF_WARP, QUERIES = 2 * RF_B_FRAGMENTS;

/* A key is a bound with the number of its fragment in place of its last bits. So that it is never
 * infinite, a bias is at most HUGE_BIAS in size, and a key beyond half of that stands for infinity.
 * Every other term of a bound is below 2^116. */
constexpr uint32_t FRAGMENT_BITS = 31;
constexpr float HUGE_BIAS = 0x1p126F, NO_KEY = -HUGE_BIAS;
static_assert(RF_A_FRAGMENTS <= FRAGMENT_BITS + 1);

/* At least the bound that a key was made from, whose last 5 bits are below 2^-18 of it. */
RF_INLINE float bound_of(float key) {
    if (fabsf(key) > HUGE_BIAS / 2)
        return key * (float)rf_infinity();
    return fmaf(fabsf(key), 0x1p-17F, key) + FLT_MIN;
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
    base_terms base[WARPS][RF_STRIP];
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

template <typename Loop>
RF_INLINE rf_filter_shares shares_of(const rf_cuda_panel &base, const Loop &loop) {
    rf_filter_shares shares = {};
#pragma unroll 4
    for (int row = (int)threadIdx.x; row < base.x.rows; row += RF_GEMM_THREADS)
        shares = rf_filter_shares_with(shares, rf_terms_of(base)[row]);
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

/* The epilogue, for the warp's rows of the base from `top` on. Of a lane's even columns, and of its
 * odd ones, the best is offered, and the second best bounds the rest. */
RF_INLINE void keep_best(const rf_warp_sums<float> &sums, int top, int rows,
                         rf_filter_shares shares, query (&queries)[QUERIES]) {
    const int col = rf_lane_index() % 4 * 2;
    float best[QUERIES][2], second[QUERIES][2];
#pragma unroll
    for (int e = 0; e < 2 * QUERIES; e++)
        best[e / 2][e % 2] = second[e / 2][e % 2] = NO_KEY;
#pragma unroll
    for (int n = 0; n < RF_A_FRAGMENTS; n++) {
        if (n % 8 == 0 && top + n * RF_MMA_COLS >= rows)
            break;
        const float4 two =
            reinterpret_cast<float4 &>(room().base[rf_warp()][n * RF_MMA_COLS + col]);
#pragma unroll
        for (int e = 0; e < 2 * QUERIES; e++) {
            const int q = e / 2, c = e % 2;
            const float bound =
                rf_filter_quick_upper(sums[q / 2][n][e % 4], queries[q].terms.scale,
                                      rf_filter_margin_in_steps(shares, queries[q].terms),
                                      c ? two.z : two.x, c ? two.w : two.y);
            const float key = rf_from_bits32(rf_merge_bits(rf_bits32(bound), n, FRAGMENT_BITS));
            second[q][c] = fmaxf(second[q][c], fminf(best[q][c], key));
            best[q][c] = fmaxf(best[q][c], key);
        }
    }
#pragma unroll
    for (int e = 0; e < 2 * QUERIES; e++) {
        rf_shortlist &list = queries[e / 2].list;
        const float key = best[e / 2][e % 2];
        offer(list, key, top + col + e % 2 + (rf_bits32(key) & FRAGMENT_BITS) * RF_MMA_COLS);
        list.bounds[2] = fmaxf(list.bounds[2], second[e / 2][e % 2]);
    }
}

RF_KERNEL(rf_pairs_shortlist, RF_LOOP_THREADS, 1, rf_assign_arguments) {
    rf_main_loop<RF_HALVES, shortlist_slabs> loop(rf_dynamic_shared<char>() + sizeof(assign_room),
                                                  args.stages, shortlist_slabs(args));
    if (rf_grid_thread() == 0)
        *args.undecided = 0;
    if (!loop.start())
        return;
    const rf_filter_shares shares = shares_of(args.base, loop);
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
            const rf_terms_ahead<RF_WARP_A_ROWS> base(rf_terms_of(args.base) + top);
            loop.multiply(args.format.slabs, [&](const rf_warp_sums<float> &sums) {
                if (rows > RF_STRIP || first == (int)blockIdx.x * RF_TILE)
                    base.store(room().base[rf_warp()], [](rf_row_terms row) {
                        return base_terms{rf_filter_step(row),
                                          fminf(fmaxf(row.bias, NO_KEY), HUGE_BIAS)};
                    });
                keep_best(sums, top, rows, shares, queries);
            });
        }
#pragma unroll
        for (int q = 0; q < QUERIES; q++) {
            const rf_shortlist list = rf_warp_merge(queries[q].list, merged, 4);
            if (rf_lane_index() % 4 == 0)
                out[first + 8 * q] = list;
        }
    }
}

/* ---- Settling. A few lanes share a query. ---- */

RF_KERNEL(rf_pairs_settle, RF_PAIRS_THREADS, 3, rf_assign_arguments) {
    const rf_pairs_job &job = args.job;
    const int64_t count = args.queries.x.rows, index = rf_grid_thread() >> args.queries.lane_bits;
    const int64_t i = rf_min(index, count - 1);
    rf_prefetch_row(args.queries, i);
    rf_shortlist list = args.shortlists[i];
    for (int part = 1; part < args.parts; part++)
        list = merged(list, args.shortlists[part * rf_round_up(count, RF_TILE) + i]);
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
        const bool wanted = place < 2 && index < count && may_reach(key);
        if (!rf_any_merging(args.queries, wanted)) {
            decided &= !may_reach(list.bounds[2]);
            break;
        }
        const int64_t j = place == 0 ? list.rows[0] : list.rows[1];
        const rf_rounded result =
            rf_value_of({args.queries, args.base, args.queries, job}, wanted, i, j);
        const rf_entry entry = rf_entry_of(rf_score(job.metric, result.value), 0, j, false);
        decided &= result.settled;
        best = wanted && result.settled && rf_precedes(entry, best) ? entry : best;
    }
    if (index >= count || rf_row_lane(args.queries))
        return;
    if (decided)
        rf_store_neighbour(&job, i, best);
    else
        args.undecided[1 + atomicAdd(args.undecided, 1U)] = (uint32_t)i;
}
