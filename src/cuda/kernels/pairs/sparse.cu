/* All pairs through an inverted index. A block takes one row of A against one chunk of B. Its warps
 * share out the row's terms and add each posting's product to a sum in shared memory, atomically;
 * then the block takes the sums to the sink.
 *
 * Both rows are scaled to a norm below 1, so the sizes of a sum's terms add up to less than 1, and
 * it has at most `terms` of them: one for each nonzero element of A's row. There are two kinds of
 * sum. Each gives a ball whose radius is 0 for rows with no term in common. */
#include "cuda/kernels/pairs/sink.cuh"
#include "cuda/kernels/pairs/terms.cuh"

constexpr int WARPS = RF_PAIRS_THREADS / RF_WARP;

/* In fixed point, because only 32-bit integer atomics are native to shared memory. A product is
 * rounded down to a multiple of 2^-30 for the high word, and the rest is rounded up to a `unit` for
 * the low word, which is as fine as lets all terms fit. So a sum is too high by less than a unit
 * for each term, and exact if its low word is 0. Counts never touch the low word. */
struct fixed_sums {
    static constexpr int MOST_TERMS = 2047; /* beyond this, too many results would stay open */
    static constexpr double HIGH_UNIT = 0x1p-30;
    uint32_t *high, *low;
    double unit, terms;

    __device__ fixed_sums(int rows, int64_t count)
        : high(rf_dynamic_shared<uint32_t>()), low(high + rows),
          unit(HIGH_UNIT * rf_power_of_two(-__clz((int)count | 1))), terms((double)count) {}

    __device__ void clear(int row) const {
        high[row] = low[row] = 0;
    }

    /* Adding an anchor leaves a whole number of units in the lowest bits. */
    __device__ void add(int row, double x, double y) const {
        constexpr double ANCHOR = HIGH_UNIT * 0x1.8p52;
        const double anchored = __fma_rd(x, y, ANCHOR);
        const uint32_t rest =
            (uint32_t)rf_bits(__dadd_ru(__fma_ru(x, y, ANCHOR - anchored), unit * 0x1p52));
        atomicAdd(&high[row], (uint32_t)rf_bits(anchored));
        if (rest)
            atomicAdd(&low[row], rest);
    }

    __device__ rf_ball operator()(int row) const {
        rf_ball sum = rf_two_sum((int32_t)high[row] * HIGH_UNIT, low[row] * unit);
        sum.radius = low[row] ? terms * unit : 0;
        return sum;
    }

    /* For terms whose sizes add up to at most a magnitude, and which are multiples of `grain`. */
    __device__ rf_ball tighten(rf_ball sum, double, double grain) const {
        sum.radius = grain >= unit ? 0 : sum.radius;
        return sum;
    }
};

/* In f64, or in double-double: the atomic's old value gives each addition's error. Sums start as
 * -0, and no product of tame rows' nonzero elements is 0, so a sum that is still -0 had no term. */
template <bool DOUBLED> struct float_sums {
    double *hi, *lo;
    double terms;

    __device__ float_sums(int rows, int64_t count)
        : hi(rf_dynamic_shared<double>()), lo(hi + rows), terms((double)count) {}

    __device__ void clear(int row) const {
        hi[row] = -0.0;
        if (DOUBLED)
            lo[row] = 0;
    }

    __device__ void add(int row, double x, double y) const {
        const rf_ball product = rf_two_product(x, y);
        const double before = atomicAdd(&hi[row], product.hi);
        if constexpr (DOUBLED)
            if (const double error = rf_two_sum(before, product.hi).lo + product.lo; error != 0)
                atomicAdd(&lo[row], error);
    }

    __device__ rf_ball operator()(int row) const {
        rf_ball sum = rf_two_sum(hi[row], DOUBLED ? lo[row] : 0);
        sum.radius = rf_bits(hi[row]) == rf_bits(-0.0) ? 0 : rf_dot_radius(1, 0, terms, DOUBLED);
        return sum;
    }

    __device__ rf_ball tighten(rf_ball sum, double magnitude, double grain) const {
        sum.radius = fmin(sum.radius, rf_dot_radius(magnitude, grain, terms, DOUBLED));
        return sum;
    }
};

/* The block's row of A, and the rows of its chunk that this row is to meet. */
struct meeting {
    int64_t i, chunk;
    int begin, end;

    __device__ explicit meeting(const rf_scene &scene)
        : i(rf_round_start(&scene) + blockIdx.x),
          chunk(scene.place * RF_TILE / RF_CHUNK_ROWS + blockIdx.y) {
        const auto clip = [&](int64_t n) {
            const int64_t j = rf_min((scene.place + n) * RF_TILE, scene.b.x.rows);
            return (int)rf_min(rf_max(j - chunk * RF_CHUNK_ROWS, 0), RF_CHUNK_ROWS);
        };
        begin = clip(rf_first_needed(&scene, i));
        end = clip(scene.places);
    }
};

/* Adds x times each of a term's postings, by one warp. */
template <typename Posting, typename Sums>
RF_INLINE void add_term(const meeting &at, const Sums &sums, double x, const Posting *postings,
                        int count) {
    constexpr int BATCH = 4;
#pragma unroll 1
    for (; count > 0; count -= BATCH * RF_WARP, postings += BATCH * RF_WARP) {
        Posting batch[BATCH];
#pragma unroll
        for (int k = 0; k < BATCH; k++) {
            const int n = k * RF_WARP + rf_lane_index();
            batch[k] = n < count ? postings[n] : Posting::none();
        }
#pragma unroll
        for (const Posting &posting : batch)
            if ((unsigned)(posting.row() - at.begin) < (unsigned)(at.end - at.begin))
                sums.add(posting.row(), x, posting.value());
        __syncwarp();
    }
}

/* Each lane looks up one term, and then its warp takes them in turn. */
template <typename Posting, typename Sums>
RF_INLINE void accumulate(const rf_scene &scene, const meeting &at, const rf_any_row &row,
                          const Sums &sums) {
    const double scale = 1 / scene.a.gauges[at.i].power;
    for (int64_t first = rf_warp(); first < row.count && !rf_is_nan(scale);
         first += RF_PAIRS_THREADS) {
        const int64_t n = first + rf_lane_index() * WARPS;
        const double value = n < row.count ? row.value(n) * scale : 0;
        const rf_term term =
            value != 0 ? *rf_find_term<false>(scene.b, at.chunk, row.column(n)) : rf_term{};
        for (unsigned found = __ballot_sync(RF_ALL_LANES, term.count); found; found &= found - 1) {
            const int finder = __ffs((int)found) - 1;
            add_term(at, sums, rf_shuffle(value, finder),
                     static_cast<const Posting *>(scene.b.packed) +
                         rf_shuffle(term.end - term.count, finder),
                     (int)rf_shuffle(term.count, finder));
        }
    }
}

template <rf_metric SHAPE, bool WIDE, typename Sums>
RF_INLINE void finish(const rf_scene &scene, const meeting &at, const Sums &sums) {
    const rf_sink &sink = scene.sink;
    const rf_gauge a = scene.a.gauges[at.i];
    const rf_entry bar = rf_bar(sink, blockIdx.x);
    for (int first = at.begin; first < at.end; first += RF_PAIRS_THREADS) {
        const int wanted = first + (int)threadIdx.x, row = min(wanted, at.end - 1);
        const int64_t j = at.chunk * RF_CHUNK_ROWS + row;
        const rf_gauge &b = scene.b.gauges[j];
        rf_ball dot = sums(row);
        const rf_glance<SHAPE, WIDE> glance(dot.hi,
                                            rf_ball_is_zero(dot) ? 0 : dot.radius + RF_GLANCE_SLACK,
                                            a.reach * b.reach, a.bias + b.bias);
        bool undone = row == wanted &&
                      (sink.kind == RF_SINK_MATRIX ||
                       !glance.misses(sink.job.metric, scene.b.first + j, bar)) &&
                      rf_partners(scene, j).include(at.i);
        if (!WIDE && sink.kind == RF_SINK_MATRIX && undone)
            if (const float value = glance.value(); value == value) {
                rf_matrix_store(sink, scene.a.first + at.i, scene.b.first + j, (double)value);
                undone = false;
            }
        if (!__any_sync(RF_ALL_LANES, undone))
            continue;
        const double powers = a.power * b.power;
        if (undone && dot.radius != 0) {
            const rf_row_summary &x = scene.a.summaries[at.i], &y = scene.b.summaries[j];
            dot =
                sums.tighten(dot, x.least + y.least == 0 ? dot.hi : 1, x.grain * y.grain / powers);
        }
        rf_attend<WIDE>(scene, undone, at.i, j, rf_unscaled(dot, powers),
                        glance.promise(sink.job.metric));
    }
}

template <bool WIDE, typename Sums>
RF_INLINE void compare(const rf_scene &scene, const meeting &at) {
    const rf_any_row row(scene.a.x, at.i);
    const Sums sums((int)rf_min(scene.b.x.rows, RF_CHUNK_ROWS), scene.a.gauges[at.i].nonzeros);
    for (int n = at.begin + (int)threadIdx.x; n < at.end; n += RF_PAIRS_THREADS)
        sums.clear(n);
    if (rf_given_up(scene.sink))
        return;
    if (WIDE && scene.b.x.type == RF_F64)
        accumulate<rf_wide_posting>(scene, at, row, sums);
    else
        accumulate<rf_posting>(scene, at, row, sums);
    __syncthreads();
    rf_with_shape(scene.sink.job.metric,
                  [&](auto shape) { finish<decltype(shape)::value, WIDE>(scene, at, sums); });
}

RF_KERNEL(rf_pairs_sparse_f32, RF_PAIRS_THREADS, 5, rf_scene) {
    const meeting at(args);
    if (at.begin >= at.end)
        return;
    if (args.a.gauges[at.i].nonzeros <= fixed_sums::MOST_TERMS)
        compare<false, fixed_sums>(args, at);
    else
        compare<false, float_sums<false>>(args, at);
}

RF_KERNEL(rf_pairs_sparse_f64, RF_PAIRS_THREADS, 4, rf_scene) {
    const meeting at(args);
    if (at.begin < at.end)
        compare<true, float_sums<true>>(args, at);
}
