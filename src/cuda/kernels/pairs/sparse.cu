/* All pairs through an inverted index. A block takes one row of A against one chunk of B. Its warps
 * share out the row's terms and add each posting's product to a sum in shared memory, atomically;
 * then the block takes the sums to the sink.
 *
 * A sum has at most one term for each element of the row, in any order, which is the depth that
 * exact/pair.h needs. For f64 results the atomic's old value gives each addition's error, which
 * goes to a second sum. Sums start as -0 and no product of tame rows' nonzero elements is 0, so a
 * sum that is still -0 had no term, and is exact. */
#include "cuda/kernels/pairs/sink.cuh"
#include "cuda/kernels/pairs/terms.cuh"

constexpr int WARPS = RF_SPARSE_THREADS / RF_WARP;

/* The rows of the chunk that the launch covers, and their sums. */
template <bool WIDE> struct chunk_sums {
    int64_t chunk;
    int begin, end;
    double *hi, *lo;

    __device__ chunk_sums(const rf_scene &scene, int64_t i) {
        chunk = scene.place * RF_TILE / RF_CHUNK_ROWS + blockIdx.y;
        const auto clip = [&](int64_t n) {
            const int64_t j = rf_min((scene.place + n) * RF_TILE, scene.b.x.rows);
            return (int)rf_min(rf_max(j - chunk * RF_CHUNK_ROWS, 0), RF_CHUNK_ROWS);
        };
        begin = clip(rf_first_needed(&scene, i));
        end = clip(scene.places);
        hi = rf_dynamic_shared<double>();
        lo = hi + rf_min(scene.b.x.rows, RF_CHUNK_ROWS);
    }

    __device__ void clear() const {
        for (int row = begin + (int)threadIdx.x; row < end; row += RF_SPARSE_THREADS) {
            hi[row] = -0.0;
            if (WIDE)
                lo[row] = 0;
        }
    }

    __device__ void add(int row, double x, double y) const {
        if (row < begin || row >= end)
            return;
        const rf_ball product = rf_two_product(x, y);
        const double before = atomicAdd(&hi[row], product.hi);
        if constexpr (WIDE)
            if (const double error = rf_two_sum(before, product.hi).lo + product.lo; error != 0)
                atomicAdd(&lo[row], error);
    }
};

template <typename Posting, bool WIDE>
RF_INLINE void accumulate(const rf_panel &b, const rf_any_row &row, const chunk_sums<WIDE> &sums) {
    constexpr int BATCH = 4;
    const Posting *postings = static_cast<const Posting *>(b.packed);
    for (int64_t first = rf_warp(); first < row.count; first += RF_SPARSE_THREADS) {
        const int64_t n = first + rf_lane_index() * WARPS;
        const double value = n < row.count ? row.value(n) : 0;
        const rf_term term =
            value != 0 ? *rf_find_term<false>(b, sums.chunk, row.column(n)) : rf_term{};
        for (unsigned found = __ballot_sync(RF_ALL_LANES, term.count); found; found &= found - 1) {
            const int finder = __ffs((int)found) - 1;
            const double x = rf_shuffle(value, finder);
            const Posting *end = postings + rf_shuffle(term.end, finder);
            for (int left = (int)rf_shuffle(term.count, finder) - rf_lane_index(); left > 0;
                 left -= BATCH * RF_WARP) {
                Posting batch[BATCH];
#pragma unroll
                for (int k = 0; k < BATCH; k++)
                    batch[k] = left > k * RF_WARP ? end[k * RF_WARP - left] : Posting{0, -1};
#pragma unroll
                for (const Posting &posting : batch)
                    sums.add(posting.row, x, (double)posting.value);
            }
        }
    }
}

/* Whether the glance disposes of the pair. */
template <bool WIDE, bool DISTANCE>
RF_INLINE bool dispose(const rf_scene &scene, int64_t i, int64_t j, rf_entry bar, rf_interval x) {
    const rf_sink &sink = scene.sink;
    const int64_t col = scene.b.first + j;
    if (sink.kind != RF_SINK_MATRIX)
        return !rf_precedes(rf_entry_of(rf_promise<DISTANCE>(sink.job, x), 0, col, true), bar);
    const float value = rf_glance_value<DISTANCE>(sink.job.metric, x);
    if (WIDE || value != value)
        return false;
    rf_matrix_store(sink, scene.a.first + i, col, (double)value);
    return true;
}

template <bool WIDE, bool DISTANCE>
RF_INLINE void finish(const rf_scene &scene, int64_t i, double depth,
                      const chunk_sums<WIDE> &sums) {
    const rf_gauge a = scene.a.gauges[i];
    const rf_entry bar = rf_bar(scene.sink, i - rf_round_start(&scene));
    const double relative = (depth + 1) * RF_UNIT * RF_HIGHER_ORDER + RF_GLANCE_SLACK;
    for (int first = sums.begin; first < sums.end; first += RF_SPARSE_THREADS) {
        const int row = first + (int)threadIdx.x;
        const int64_t j = sums.chunk * RF_CHUNK_ROWS + row;
        bool undone = row < sums.end && rf_partners(scene, j).include(i), zero = false;
        rf_interval x = {};
        if (undone) {
            const rf_gauge b = scene.b.gauges[j];
            const double sum = sums.hi[row], reaches = a.reach * b.reach;
            zero = rf_bits(sum) == rf_bits(-0.0) && !rf_is_nan(reaches);
            x = rf_glance<DISTANCE>(fma(sum, a.factor * b.factor, 0.0),
                                    zero ? 0 : relative * reaches, a.bias + b.bias);
            undone = !dispose<WIDE, DISTANCE>(scene, i, j, bar, x);
        }
        if (!__any_sync(RF_ALL_LANES, undone))
            continue;
        rf_ball dot = rf_exactly(0);
        if (undone && !zero)
            dot = rf_pair_dot(rf_ball_of(sums.hi[row], WIDE ? sums.lo[row] : 0, 0),
                              &scene.a.summaries[i], &scene.b.summaries[j], depth, WIDE);
        rf_attend<WIDE>(scene, undone, i, j, dot, rf_promise<DISTANCE>(scene.sink.job, x));
    }
}

template <bool WIDE> RF_INLINE void compare(const rf_scene &scene) {
    const int64_t i = rf_round_start(&scene) + blockIdx.x;
    const chunk_sums<WIDE> sums(scene, i);
    if (sums.begin >= sums.end)
        return;
    const rf_any_row row(scene.a.x, i);
    sums.clear();
    if (rf_given_up(scene.sink))
        return;
    if (WIDE && scene.b.x.type == RF_F64)
        accumulate<rf_wide_posting>(scene.b, row, sums);
    else
        accumulate<rf_posting>(scene.b, row, sums);
    __syncthreads();
    if (rf_is_distance(scene.sink.job.metric))
        finish<WIDE, true>(scene, i, (double)row.count, sums);
    else
        finish<WIDE, false>(scene, i, (double)row.count, sums);
}

RF_KERNEL(rf_pairs_sparse_f32, RF_SPARSE_THREADS, 1024 / RF_SPARSE_THREADS, rf_scene) {
    compare<false>(args);
}

RF_KERNEL(rf_pairs_sparse_f64, RF_SPARSE_THREADS, 1024 / RF_SPARSE_THREADS, rf_scene) {
    compare<true>(args);
}
