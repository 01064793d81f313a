/* The usual case of top_k.cu, in a fraction of its instructions and shared memory: k is small, and
 * plain sums of aligned rows round every open candidate.
 *
 * A block reads its candidates once, and keeps the maximum of each run of them. It then goes back
 * only to the runs that reach a pivot, and to those that still reach the threshold after that.
 * Nothing that counts is written before the end. So a block that meets anything else just sets its
 * row's count, and the general kernel takes that row from the start. */
#include "cuda/search/kernels/merge_candidates.cuh"
#include "cuda/search/kernels/pivot.cuh"
#include "cuda/search/kernels/value.cuh"
#include "cuda/search/kernels/warp_sinks.cuh"

/* With more runs of the bound matrix in a pass, the filter may be too blunt to go on with. */
constexpr uint32_t MOST_RUNS_OF_BOUNDS = 256;

constexpr int PIECE_KEYS = 4;

struct fixed_room {
    rf_neighbour top_k[RF_MOST_LEAN_K], incoming[RF_WARP];
    uint32_t runs, gathered, kept; /* of the pass, of its latest batch, and of those */
    uint32_t held, open, in_vain;  /* deferred for the row; and for rf_list_counts */
    bool left;
};

/* The sizes of a product's terms take the place of a total, which only moments have. */
struct stored_sums {
    double of[RF_MOMENT_SUMS];
};
constexpr int SIZES = RF_MOMENT_SUMS - 1;

static_assert(sizeof(rf_entry) + sizeof(stored_sums) + sizeof(uint32_t) == RF_LEAN_CANDIDATE_BYTES);

/* Dynamic shared memory. */
struct sized_room {
    rf_entry *batch;
    stored_sums *sums;
    rf_best_two *best; /* of each thread */
    float *maxima;     /* [run][thread] */
    uint32_t *places;

    __device__ explicit sized_room(uint32_t count)
        : batch(rf_dynamic_shared<rf_entry>()),
          sums(reinterpret_cast<stored_sums *>(batch + count)),
          best(reinterpret_cast<rf_best_two *>(sums + count)),
          maxima(reinterpret_cast<float *>(best + blockDim.x)),
          places(reinterpret_cast<uint32_t *>(maxima + RF_LEAN_RUNS * blockDim.x)) {}
};

/* ---- Runs ---- */

/* A piece is four bounds or one entry. The pieces of a thread's run are a block apart. */
class run_reader {
    const float4 *pieces;
    const bool of_bounds;

  public:
    const uint32_t count; /* of pieces */

    __device__ explicit run_reader(const rf_merge_candidates &all)
        : pieces(all.bounds ? reinterpret_cast<const float4 *>(all.bounds)
                            : reinterpret_cast<const float4 *>(all.entries)),
          of_bounds(all.bounds), count(of_bounds ? all.count / PIECE_KEYS : all.count) {}

    __device__ int runs() const {
        return (int)((count - 1) / (RF_RUN_PIECES * blockDim.x) + 1);
    }
    static __device__ uint32_t piece(int run, int n) {
        return (run * RF_RUN_PIECES + n) * blockDim.x + threadIdx.x;
    }
    __device__ uint32_t place(int run, int key) const {
        const uint32_t n = piece(run, key / PIECE_KEYS);
        return of_bounds ? n * PIECE_KEYS + key % PIECE_KEYS : n;
    }

    /* Keys that are not there are NaN. */
    __device__ void load(int run, float4 (&keys)[RF_RUN_PIECES]) const {
        const float none = (float)rf_nan();
#pragma unroll
        for (int n = 0; n < RF_RUN_PIECES; n++)
            keys[n] =
                piece(run, n) < count ? pieces[piece(run, n)] : float4{none, none, none, none};
        if (of_bounds)
            return;
#pragma unroll
        for (int n = 0; n < RF_RUN_PIECES; n++) {
            rf_entry entry;
            memcpy(&entry, &keys[n], sizeof entry);
            keys[n] = {piece(run, n) < count ? (float)entry.score : none, none, none, none};
        }
    }

    /* A bit for each key of the run in [low, high). */
    __device__ uint32_t between(int run, float low, float high) const {
        float4 keys[RF_RUN_PIECES];
        load(run, keys);
        uint32_t bits = 0;
#pragma unroll
        for (int n = 0; n < RF_RUN_PIECES; n++) {
            const float four[] = {keys[n].x, keys[n].y, keys[n].z, keys[n].w};
#pragma unroll
            for (int key = 0; key < PIECE_KEYS; key++)
                bits |= (uint32_t)rf_is_between(four[key], low, high) << (n * PIECE_KEYS + key);
        }
        return bits;
    }
};

/* Keeps the runs' maxima, and gives a key that about `wanted` candidates reach. */
RF_INLINE float scan(const run_reader &reader, const sized_room &room, int wanted) {
    rf_best_two best;
#pragma unroll 2
    for (int run = 0; run < reader.runs(); run++) {
        float4 keys[RF_RUN_PIECES];
        reader.load(run, keys);
        float most = (float)rf_nan();
        for (const float4 four : keys) {
            const float key = fmaxf(fmaxf(four.x, four.y), fmaxf(four.z, four.w));
            best.add(key);
            most = fmaxf(most, key);
        }
        room.maxima[run * blockDim.x + threadIdx.x] = most;
    }
    room.best[threadIdx.x] = best;
    __syncthreads();
    best = {};
    for (uint32_t n = rf_lane_index(); n < blockDim.x; n += RF_WARP) {
        best.add(room.best[n].first);
        best.add(room.best[n].second);
    }
    return best.pivot(wanted);
}

/* A thread's way through the candidates whose keys are in [low, high). */
struct pass {
    const run_reader &reader;
    float low, high;
    uint32_t runs = 0, keys = 0; /* bits: those still to read, and what is left of `run` */
    int run = 0;

    __device__ pass(const run_reader &candidates, const sized_room &room, float from, float to)
        : reader(candidates), low(from), high(to) {
        for (int n = 0; n < reader.runs(); n++)
            runs |= (uint32_t)(room.maxima[n * blockDim.x + threadIdx.x] >= low) << n;
    }

    /* Writes their places, up to `most`. True if there are more: the next call goes on from there.
     */
    __device__ bool gather(uint32_t *places, uint32_t *size, uint32_t most) {
#pragma unroll 1
        for (;; runs &= runs - 1) {
            for (uint32_t n = keys ? atomicAdd(size, (uint32_t)__popc(keys)) : 0; keys && n < most;
                 keys &= keys - 1)
                places[n++] = reader.place(run, __ffs((int)keys) - 1);
            if (keys || !runs)
                return keys;
            run = __ffs((int)runs) - 1;
            keys = reader.between(run, low, high);
        }
    }
};

/* ---- A batch ---- */

/* Makes entries of the gathered candidates that may beat the threshold. If it `defers`, only those
 * that find no room among the deferred. */
RF_INLINE void keep(const rf_merge_candidates &all, fixed_room &fixed, const sized_room &room,
                    rf_entry threshold, bool defers) {
    const rf_deferred &deferred = all.args.deferred;
    if (threadIdx.x >= min(fixed.gathered, all.args.batch))
        return;
    const rf_entry entry = all[room.places[threadIdx.x]];
    if (!rf_precedes(entry, threshold))
        return;
    atomicAdd(&fixed.open, 1U);
    if (const uint32_t place = defers ? atomicAdd(&fixed.held, 1U) : deferred.each;
        place < deferred.each)
        deferred.entries[(int64_t)all.row * deferred.each + place] = entry;
    else
        room.batch[atomicAdd(&fixed.kept, 1U)] = entry;
}

/* Stores the sums of the batch's open entries. */
template <typename Row>
RF_INLINE void add_up(const rf_merge_candidates &all, const sized_room &room, int count,
                      rf_metric_traits kind) {
    const rf_search_params &params = all.args.params;
    const Row query(params.a.x, rf_round_start(&params) + all.row);
    const int bits = params.b.lane_bits;
#pragma unroll 1
    for (int first = rf_warp() * RF_WARP >> bits; first < count; first += (int)blockDim.x >> bits) {
        const int n = first + (rf_lane_index() >> bits);
        const rf_entry entry = n < count ? room.batch[n] : rf_entry{};
        const bool open = entry.tag & RF_TAG_OPEN;
        if (!__any_sync(RF_ALL_LANES, open))
            continue;
        rf_pair_sums sums = {};
        if (open)
            sums = rf_aligned_sums(params.b, params.sink.job.metric, query,
                                   Row(params.b.x, rf_entry_index(entry) - params.b.first), kind);
        stored_sums whole = {};
#pragma unroll
        for (int s = 0; s < rf_sums_of_kind(kind); s++)
            whole.of[s] = rf_warp_sum(sums.of[s].hi, 1 << bits);
        if (kind.term == RF_TERM_PRODUCT)
            whole.of[SIZES] = rf_warp_sum(sums.of[0].radius, 1 << bits);
        if (open && rf_row_lane(params.b) == 0)
            room.sums[n] = whole;
    }
}

RF_INLINE void add_up_any(const rf_merge_candidates &all, const sized_room &room, int count) {
    const rf_search_params &params = all.args.params;
    const rf_metric metric = params.sink.job.metric;
    const auto of_kind = [&](auto row_kind) {
        using Row = typename decltype(row_kind)::row;
        if (rf_needs_moments(metric))
            add_up<Row>(all, room, count, rf_moments_kind());
        else
            RF_WITH_SUMS_OF(rf_traits(metric), add_up<Row>, all, room, count);
    };
    rf_with_aligned_rows(params.b.x, params.b.x, of_kind, [] {});
}

RF_INLINE rf_rounded finish(const rf_search_params &params, const stored_sums &stored) {
    const rf_pairs_job &job = params.sink.job;
    const rf_metric_traits kind = rf_needs_moments(job.metric)
                                      ? rf_moments_kind()
                                      : rf_traits_with(rf_traits(job.metric).term, RF_STEP_NONE);
    rf_pair_sums sums = {};
#pragma unroll
    for (int s = 0; s < RF_MOMENT_SUMS; s++)
        sums.of[s].hi = stored.of[s];
    sums.of[0].radius = stored.of[SIZES];
    return rf_finish_sums<false>(job, sums, rf_shared_depth(job.b.cols, params.b.lane_bits, kind),
                                 kind);
}

/* One warp rounds the batch, and merges it into the top-k. */
RF_INLINE void merge(const rf_choose_arguments &args, fixed_room &fixed, const sized_room &room,
                     int count) {
    const int k = (int)args.params.sink.k;
#pragma unroll 1
    for (int n = rf_lane_index(); n - rf_lane_index() < count; n += RF_WARP) {
        const rf_entry entry = n < count ? room.batch[n] : rf_entry{rf_nan(), 0};
        rf_neighbour row = {entry.score, (uint32_t)rf_entry_index(entry)};
        if (entry.tag & RF_TAG_OPEN) {
            const rf_rounded result =
                args.refines ? finish(args.params, room.sums[n]) : rf_rounded{};
            row.score = rf_score(args.params.sink.job.metric, result.value);
            if (!result.settled)
                fixed.left = true;
        }
        const rf_neighbour threshold = fixed.top_k[k - 1];
        const int in_vain = __popc(__ballot_sync(RF_ALL_LANES, row.score < threshold.score));
        if (rf_lane_index() == 0)
            fixed.in_vain += in_vain;
        if (const unsigned lanes = __ballot_sync(RF_ALL_LANES, rf_precedes(row, threshold)))
            rf_merge_neighbours(fixed.top_k, k, k, fixed.incoming, row, lanes);
    }
}

/* ---- A row ---- */

RF_INLINE rf_entry entry_of(rf_neighbour found, uint32_t row) {
    return rf_entry_of(found.score, row, found.index == RF_NO_ROW_INDEX ? RF_NO_INDEX : found.index,
                       false);
}

/* Whether the row has come upon far more than its share of the launch's open pairs. The general
 * kernel then finds out whether the others have too, before it refines them. */
RF_INLINE bool is_too_open(const rf_merge_candidates &all, const fixed_room &fixed) {
    return (int64_t)(fixed.open + fixed.gathered) * gridDim.x * gridDim.y / 2 >
           all.args.params.sink.open_limit;
}

/* False if the row is left. */
RF_INLINE bool choose(const rf_merge_candidates &all, fixed_room &fixed) {
    const rf_choose_arguments &args = all.args;
    const sized_room room(args.batch);
    const run_reader reader(all);
    if (reader.runs() > RF_LEAN_RUNS)
        return false;
    float low = scan(reader, room, all.first_wanted()), high = (float)rf_nan();
    const rf_neighbour &last = fixed.top_k[args.params.sink.k - 1];
    float min_score = all.min_score(entry_of(last, 0));
#pragma unroll 1
    for (bool first = true; !(min_score >= high); first = false) {
        pass walk(reader, room, fmaxf(low, min_score), high);
        const bool defers = args.defers && !first && last.index != RF_NO_ROW_INDEX;
        if (all.bounds && walk.runs)
            atomicAdd(&fixed.runs, (uint32_t)__popc(walk.runs));
#pragma unroll 1
        for (bool more = true; more; walk.low = fmaxf(walk.low, min_score)) {
            more = __syncthreads_or(walk.gather(room.places, &fixed.gathered, args.batch));
            if (fixed.runs > MOST_RUNS_OF_BOUNDS ||
                (all.bounds && __syncthreads_or(is_too_open(all, fixed))))
                return false;
            keep(all, fixed, room, entry_of(last, 0), defers);
            __syncthreads();
            const int count = (int)fixed.kept;
            if (args.refines && count)
                add_up_any(all, room, count);
            __syncthreads();
            if (rf_warp() == 0)
                merge(args, fixed, room, count);
            if (threadIdx.x == 0)
                fixed.gathered = fixed.kept = 0;
            __syncthreads();
            if (fixed.left)
                return false;
            min_score = count ? all.min_score(entry_of(last, 0)) : min_score;
        }
        high = low;
        low = (float)-rf_infinity();
    }
    return true;
}

/* With half of these registers it spills, which costs more than twice the warps gain. */
RF_KERNEL(rf_pairs_lean_top_k, RF_MOST_LEAN_THREADS, 1, rf_choose_arguments) {
    __shared__ fixed_room fixed;
    const rf_cuda_sink &sink = args.params.sink;
    const rf_merge_candidates all(args);
    if (all.count == 0)
        return;
    if (threadIdx.x < sink.k) {
        const rf_entry entry = all.best_so_far(threadIdx.x);
        fixed.top_k[threadIdx.x] = {entry.score, (uint32_t)rf_entry_index(entry)};
    }
    if (threadIdx.x == 0) {
        fixed.runs = fixed.gathered = fixed.kept = fixed.open = fixed.in_vain = 0;
        fixed.held = args.defers ? args.deferred.counts[all.row] : 0;
        fixed.left = false;
    }
    const bool done = choose(all, fixed);
    if (threadIdx.x == 0 && (!done || gridDim.y == 1)) /* parts start from a count of 0 */
        *rf_row_count(sink, all.row) = !done;
    if (!done)
        return;
    if (threadIdx.x < sink.k)
        all.home()[threadIdx.x] = entry_of(fixed.top_k[threadIdx.x], all.row);
    if (threadIdx.x)
        return;
    if (args.defers)
        all.count_deferred(min(fixed.held, args.deferred.each));
    if (fixed.in_vain)
        atomicAdd(&sink.counts->in_vain, (unsigned long long)fixed.in_vain);
    if (all.bounds) {
        atomicAdd(&sink.counts->merges, 1ULL);
        atomicAdd(&sink.counts->open, (unsigned long long)fixed.open);
    }
}
