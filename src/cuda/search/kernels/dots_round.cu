/* From the sums of the dots engines to the sink. A block takes a rectangle of pairs, and gives each
 * the interval of exact/prefilter.h. That rounds f32 results, and only bounds f64 ones. Sums of
 * bytes are exact, and need none. Sums in double-double get the
 * interval by their high words, and are then rounded as balls.
 *
 * The bound. Let e be rf_sum_error of 1. A sum of squares s is off by at most e s, and a dot
 * product d by e |a| |b|.
 *
 * - Each inverse norm is off by e / 2, so a cosine is off by e (|a| |b| + |d|) times the two.
 * - s_a + s_b - 2 d is off by 2 e (s_a + s_b). Subtracting the centre moves each row by u of its
 *   norm, and so the square of their distance by 4 u (s_a + s_b) at most.
 *
 * RF_INTERVAL_SLACK covers that and the interval's own roundings. Products of f64 elements may
 * underflow: LEAST_SQUARES, added to each row's, outweighs what they lose.
 *
 * A correlation is of floats. Let g be e plus that slack. A total t is off by e sqrt(n s), so
 * v = s - t^2 / n is off by 3 g s. Let c = s / v be the row's condition, with g c below 2^-12. Its
 * factor 1 / sqrt(v) is then off by 1.51 g c, which moves a correlation by no more. And
 * d - t_a t_b / n is off by 3 g sqrt(s_a s_b), or after the factors by 1.5 g (c_a + c_b). So
 * 4 g (c_a + c_b) covers both. */
#include "cuda/search/kernels/dots.h"
#include "cuda/search/kernels/sink.cuh"

constexpr int EACH = RF_DOTS_ROUNDED_PAIRS / RF_PAIRS_THREADS;
static_assert((int)RF_DOTS_ROUNDED_ROWS == RF_PAIRS_THREADS);

constexpr double LEAST_SQUARES = 0x1p-900, MOST_SQUARES = 0x1p900;

constexpr double MOST_CONDITION_ERROR = 0x1p-12, CONDITION_SHARES = 4;

/* `size` is a norm; for a distance its square; and for a correlation the condition, with the offset
 * of exact/prefilter.h in place of the squares. It and `factor` are NaN if the row is out of range,
 * which leaves its pairs open and unbounded. */
struct row_terms {
    double squares, size, factor;
};

struct row_flags {
    bool has_signs, has_nan;
};

RF_INLINE double error_share(const rf_dots_arguments &args) {
    return rf_sum_error(1, rf_dots_depth(&args), false) + RF_INTERVAL_SLACK;
}

RF_INLINE row_terms terms_about_mean(const rf_dots_arguments &args, rf_dots_row sums) {
    if (sums.squares == 0)
        return {};
    const double count = (double)args.params.b.x.cols;
    const double spread = sums.squares - sums.other * sums.other / count;
    const bool known = error_share(args) * sums.squares < MOST_CONDITION_ERROR * spread;
    const double factor = known ? 1 / sqrt(spread) : rf_nan();
    return {sums.other * factor / sqrt(count), sums.squares * factor * factor, factor};
}

RF_INLINE row_terms terms_of(const rf_dots_arguments &args, const rf_dots_side &side, int64_t row,
                             row_flags &flags) {
    const rf_metric metric = args.params.sink.job.metric;
    const rf_dots_row sums = reinterpret_cast<const rf_dots_row *>(args.sums + side.words)[row];
    const bool in_range = sums.squares <= MOST_SQUARES &&
                          (args.plain || !rf_normalises(metric) || sums.squares >= LEAST_SQUARES);
    const bool less_mean = rf_subtracts_means(metric);
    flags = {sums.other != 0 || !args.plain || less_mean, args.plain && !in_range};
    if (less_mean)
        return terms_about_mean(args, sums);
    const double squares = in_range ? sums.squares + (args.plain ? 0 : LEAST_SQUARES) : rf_nan();
    const double size = rf_squares_differences(metric) ? squares : sqrt(squares);
    const double factor = !rf_normalises(metric) ? 1 : size == 0 ? 0 : 1 / sqrt(sums.squares);
    return {sums.squares, size, in_range ? factor : rf_nan()};
}

/* The block's pairs, row by row. */
struct rectangle {
    int64_t top, left; /* within the launch's rows */
    int height, width;
    uint32_t inverse;

    __device__ explicit rectangle(const rf_dots_arguments &args) {
        const uint32_t across = (uint32_t)rf_divide_up(args.b.rows, RF_DOTS_ROUNDED_ROWS);
        top = (int64_t)(blockIdx.x / across) * rf_dots_height(&args);
        left = (int64_t)(blockIdx.x % across) * RF_DOTS_ROUNDED_ROWS;
        height = (int)rf_min(args.a.rows - top, rf_dots_height(&args));
        width = (int)rf_min(args.b.rows - left, RF_DOTS_ROUNDED_ROWS);
        inverse = (1U << 20) / (uint32_t)width + 1;
    }

    __device__ int pairs() const {
        return height * width;
    }
    /* n / width, since their product is below 2^20. */
    __device__ int row(int n) const {
        return (int)((uint32_t)n * inverse >> 20);
    }
    __device__ int col(int n) const {
        return n - row(n) * width;
    }
};

struct rounding_room {
    row_terms a[RF_DOTS_ROUNDED_ROWS], b[RF_DOTS_ROUNDED_ROWS];
    row_flags a_flags[RF_DOTS_ROUNDED_ROWS], b_flags[RF_DOTS_ROUNDED_ROWS];
    rf_entry thresholds[RF_DOTS_ROUNDED_ROWS];
    double levels[RF_DOTS_ROUNDED_ROWS];
    /* First the dot products; then the scores, NaN for pairs that do not count. */
    double pairs[RF_DOTS_ROUNDED_PAIRS];
    bool open[RF_DOTS_ROUNDED_PAIRS], undecided[RF_DOTS_ROUNDED_ROWS];
    /* The pairs that the next step is to take. */
    uint16_t queue[RF_DOTS_ROUNDED_PAIRS];
    uint32_t queued;
};

/* ---- Values ---- */

RF_INLINE rf_rounded product_value(rf_metric metric, rf_ball dot, rf_ball a, rf_ball b) {
    if (!rf_normalises(metric))
        return rf_ball_round(dot, true);
    const rf_ball cosine = rf_ball_formula(RF_FORMULA_COSINE, true, dot, a, b, 0, 0);
    return rf_ball_round(
        rf_is_complement(metric) ? rf_ball_subtract(rf_exactly(1), cosine, true) : cosine, true);
}

/* Whether the rows are finite and share no column, which makes their dot product and cosine 0. */
RF_INLINE bool are_disjoint(const rf_dots_arguments &args, double dot, const row_terms &a,
                            const row_terms &b) {
    return args.sparse && rf_bits(dot) == rf_bits(-0.0) && a.squares + b.squares <= MOST_SQUARES;
}

/* From exact sums of bytes. */
template <typename Kind>
RF_INLINE rf_rounded whole_value(rf_metric metric, double dot, double a, double b) {
    if (Kind::DISTANCE)
        return {Kind::ROOT ? sqrt(a + b - 2 * dot) : a + b - 2 * dot, true};
    return product_value(metric, rf_exactly(dot), rf_exactly(a), rf_exactly(b));
}

/* The rows' sizes include LEAST_SQUARES, and are NaN if out of range. Under a distance they are
 * squares, and |a| |b| is at most their mean. */
template <typename Kind>
RF_INLINE rf_rounded doubled_value(const rf_dots_arguments &args, int64_t i, int64_t j, double high,
                                   const row_terms &a, const row_terms &b) {
    const double *low = args.sums + args.plane_words;
    const auto squares = [&](const rf_dots_side &side, int64_t row, const row_terms &terms) {
        return rf_ball_of(
            terms.squares, reinterpret_cast<const rf_dots_row *>(low + side.words)[row].squares,
            RF_DOUBLED_DOTS_ERROR * (Kind::DISTANCE ? terms.size : terms.size * terms.size));
    };
    const double norms = Kind::DISTANCE ? (a.size + b.size) / 2 : a.size * b.size;
    const rf_ball dot = rf_ball_of(high, low[i * args.a.pitch + j], RF_DOUBLED_DOTS_ERROR * norms),
                  left = squares(args.a, i, a), right = squares(args.b, j, b);
    if (!Kind::DISTANCE)
        return product_value(args.params.sink.job.metric, dot, left, right);
    const rf_ball sum = rf_ball_add(rf_ball_add(left, right, true), rf_ball_scale(dot, -2), true);
    return rf_ball_round(Kind::ROOT ? rf_ball_sqrt(sum, true) : sum, true);
}

template <typename Kind, bool WIDE>
RF_INLINE rf_interval<Kind, WIDE> interval_of(double dot, const row_terms &a, const row_terms &b,
                                              double share, rf_metric metric) {
    if (!Kind::DISTANCE && rf_subtracts_means(metric)) {
        const double factors = a.factor * b.factor;
        return {dot * factors, factors == 0 ? 0 : CONDITION_SHARES * share * (a.size + b.size), 1,
                a.squares, b.squares};
    }
    const double offset = rf_is_complement(metric);
    const double sizes = Kind::DISTANCE
                             ? a.size + b.size
                             : fma(a.size, b.size, rf_normalises(metric) ? fabs(dot) : 0);
    return {dot, share * sizes, Kind::DISTANCE ? 1 : a.factor * b.factor,
            Kind::DISTANCE ? a.squares : offset, Kind::DISTANCE ? b.squares : offset};
}

/* Queues the pairs that are `wanted`, so that later steps have full warps. A warp queues
 * neighbouring pairs, which share their rows' counts. It begins and ends with a barrier. */
template <typename Wanted>
RF_INLINE void queue_pairs(const rectangle &mine, rounding_room &room, Wanted wanted) {
    __syncthreads();
    if (threadIdx.x == 0)
        room.queued = 0;
    const int first = rf_warp() * EACH * RF_WARP + rf_lane_index();
    uint32_t chosen = 0;
#pragma unroll
    for (int e = 0; e < EACH; e++)
        if (const int n = first + e * RF_WARP; n < mine.pairs())
            chosen |= (uint32_t)wanted(n) << e;
    __syncthreads();
    uint32_t place = 0;
    if (const uint32_t count = rf_warp_sum((uint32_t)__popc(chosen)); count && rf_lane_index() == 0)
        place = atomicAdd(&room.queued, count);
    place = rf_shuffle(place, 0);
#pragma unroll
    for (int e = 0; e < EACH; e++) {
        const unsigned lanes = __ballot_sync(RF_ALL_LANES, chosen >> e & 1);
        if (chosen >> e & 1)
            room.queue[place + __popc(lanes & ((1U << rf_lane_index()) - 1))] =
                (uint16_t)(first + e * RF_WARP);
        place += __popc(lanes);
    }
    __syncthreads();
}

/* No pair whose value, before any root and with the sign of a score, is below this can round to the
 * threshold. A value moves by 2^-24 of itself in rounding, or by less than the least f32 number. */
RF_INLINE double level_of(const rf_cuda_sink &sink, rf_entry threshold) {
    const double farthest = threshold.score - fabs(threshold.score) * 0x1p-22 - 0x1p-149;
    if (sink.goal == RF_GOAL_MATRIX || !rf_is_finite(farthest))
        return -rf_infinity();
    return rf_takes_root(sink.job.metric) ? farthest * fabs(farthest) : farthest;
}

/* A pair's interval before any root or rounding. */
template <typename Kind>
RF_INLINE auto rough_interval(const rf_dots_arguments &args, const rectangle &mine,
                              const rounding_room &room, int row, int col, double share) {
    using unrooted =
        rf_epilogue_kind<Kind::DISTANCE ? RF_TERM_SQUARED_DIFFERENCE : RF_TERM_PRODUCT>;
    return interval_of<unrooted, true>(room.pairs[row * mine.width + col], room.a[row], room.b[col],
                                       share, args.params.sink.job.metric);
}

RF_INLINE bool is_wanted(const rf_dots_arguments &args, const rectangle &mine, int row, int col) {
    const rf_pairs_job &job = args.params.sink.job;
    return (!job.self && !rf_has_selection(&job.filters)) ||
           rf_row_mask(args.params, args.b.first + mine.left + col)
               .include(args.a.first + mine.top + row);
}

/* Raises each query's level to what k of its pairs here are sure to reach. The lanes that share a
 * query form k groups or more, and each group finds its best. */
template <typename Kind, bool WIDE>
RF_INLINE void raise_levels(const rf_dots_arguments &args, const rectangle &mine,
                            rounding_room &room, double share) {
    const rf_cuda_sink &sink = args.params.sink;
    const int bits = min(31 - __clz(RF_PAIRS_THREADS / mine.height), 5), lanes = 1 << bits;
    if (sink.k == 0 || sink.k > lanes || 4 * sink.k > mine.width)
        return;
    __syncthreads();
    const int row = (int)threadIdx.x >> bits, lane = (int)threadIdx.x & (lanes - 1);
    double least = -rf_infinity();
#pragma unroll 2
    for (int col = lane; row < mine.height && col < mine.width; col += lanes)
        if (is_wanted(args, mine, row, col))
            least =
                fmax(least, rough_interval<Kind>(args, mine, room, row, col, share).lower_bound());
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
        const double other = rf_shuffle_xor(least, distance);
        least = distance >= sink.k ? fmax(least, other) : fmin(least, other);
    }
    if (row >= mine.height || lane)
        return;
    const double score = Kind::ROOT ? -sqrt(-least) : least;
    room.levels[row] = fmax(room.levels[row], level_of(sink, {WIDE ? score : rf_narrow(score), 0}));
}

/* Replaces each dot product by its score, or by NaN if the pair does not count. A first test, which
 * needs no rounding and no root, leaves in the queue the pairs that may reach their thresholds. For
 * a matrix, all may. */
template <typename Kind, bool WIDE>
RF_INLINE void score_pairs(const rf_dots_arguments &args, const rectangle &mine,
                           rounding_room &room) {
    const rf_search_params &params = args.params;
    const rf_metric metric = params.sink.job.metric;
    const double share = error_share(args);
    raise_levels<Kind, WIDE>(args, mine, room, share);
    queue_pairs(mine, room, [&](int n) {
        const bool passes = rough_interval<Kind>(args, mine, room, mine.row(n), mine.col(n), share)
                                .upper_bound(metric) >= room.levels[mine.row(n)];
        room.open[n] = false;
        if (!passes)
            room.pairs[n] = rf_nan();
        return passes;
    });
#pragma unroll 1
    for (uint32_t place = threadIdx.x; place < room.queued; place += RF_PAIRS_THREADS) {
        const int n = room.queue[place];
        const row_terms &a = room.a[mine.row(n)], &b = room.b[mine.col(n)];
        const row_flags &left = room.a_flags[mine.row(n)], &right = room.b_flags[mine.col(n)];
        /* With no negative element, a sum of 0 is exact. */
        const bool zero =
            !Kind::DISTANCE && room.pairs[n] == 0 && !left.has_signs && !right.has_signs;
        const auto interval =
            interval_of<Kind, WIDE>(room.pairs[n], a, b, zero ? 0 : share, metric);
        rf_rounded result = {rf_nan(), true};
        if (!left.has_nan && !right.has_nan && is_wanted(args, mine, mine.row(n), mine.col(n))) {
            if (!Kind::DISTANCE && are_disjoint(args, room.pairs[n], a, b))
                result.value = rf_is_complement(metric);
            else if (WIDE && args.plain)
                result = whole_value<Kind>(metric, room.pairs[n], a.squares, b.squares);
            else if (WIDE && args.doubled)
                result = doubled_value<Kind>(args, mine.top + mine.row(n), mine.left + mine.col(n),
                                             room.pairs[n], a, b);
            else if (!WIDE)
                result.value = (double)interval.value(metric);
            result.settled &= !rf_is_nan(result.value);
        }
        room.pairs[n] =
            result.settled ? rf_score(metric, result.value) : interval.upper_bound(metric);
        room.open[n] = !result.settled;
    }
}

/* ---- Sinks ---- */

RF_INLINE rf_entry entry_at(const rf_dots_arguments &args, const rectangle &mine,
                            const rounding_room &room, int n) {
    const int64_t row = args.a.first + mine.top + mine.row(n) - rf_round_start(&args.params);
    return rf_entry_of(room.pairs[n], row,
                       args.params.b.first + args.b.first + mine.left + mine.col(n), room.open[n]);
}

/* Each pair counts those of its query that come before it. If the first k are all closed, they are
 * the neighbours. Otherwise the query is undecided, and its pairs are listed. */
RF_INLINE void rank_pairs(const rf_dots_arguments &args, const rectangle &mine,
                          rounding_room &room) {
    constexpr int BATCH = 8;
    const rf_cuda_sink &sink = args.params.sink;
    const int k = (int)sink.k;
    int ranks[EACH];
#pragma unroll
    for (int e = 0; e < EACH; e++) {
        const int n = e * RF_PAIRS_THREADS + (int)threadIdx.x;
        ranks[e] = k;
        if (n >= mine.pairs() ||
            !rf_precedes(entry_at(args, mine, room, n), room.thresholds[mine.row(n)]))
            continue;
        const int j = mine.col(n);
        const double score = room.pairs[n], *query = room.pairs + n - j;
        int rank = 0;
#pragma unroll 1
        for (int first = 0; first < mine.width && rank < k; first += BATCH)
#pragma unroll
            for (int other = first; other < first + BATCH; other++)
                rank += other < mine.width && rf_ranks_before(query[other], other, score, j);
        ranks[e] = rank;
        if (rank < k && room.open[n])
            room.undecided[mine.row(n)] = true;
    }
    __syncthreads();
#pragma unroll
    for (int e = 0; e < EACH; e++)
        if (const int n = e * RF_PAIRS_THREADS + (int)threadIdx.x;
            ranks[e] < k && !room.undecided[mine.row(n)]) {
            const rf_entry entry = entry_at(args, mine, room, n);
            sink.top_k[rf_entry_row(entry) * k + ranks[e]] = entry;
        }
}

RF_KERNEL(rf_pairs_dots_round, RF_PAIRS_THREADS, 4, rf_dots_arguments) {
    __shared__ rounding_room room;
    const rf_search_params &params = args.params;
    const rf_cuda_sink &sink = params.sink;
    const rectangle mine(args);
    const int64_t first_row = args.a.first + mine.top - rf_round_start(&params);
    const int thread = (int)threadIdx.x;
#pragma unroll
    for (int n = thread; n < thread + RF_DOTS_ROUNDED_PAIRS; n += RF_PAIRS_THREADS)
        if (n < mine.pairs())
            rf_copy_async<sizeof(double)>(&room.pairs[n],
                                          args.sums + (mine.top + mine.row(n)) * args.a.pitch +
                                              mine.left + mine.col(n));
    rf_copy_commit();
    if (thread < mine.height) {
        room.thresholds[thread] = rf_threshold(sink, first_row + thread);
        room.levels[thread] = level_of(sink, room.thresholds[thread]);
        room.a[thread] = terms_of(args, args.a, mine.top + thread, room.a_flags[thread]);
        room.undecided[thread] = !args.ranks;
    }
    if (thread < mine.width)
        room.b[thread] = terms_of(args, args.b, mine.left + thread, room.b_flags[thread]);
    rf_copy_wait<0>();
    rf_with_epilogue_kind(sink.job.metric, [&](auto kind) {
        if (sink.job.type == RF_F64)
            score_pairs<decltype(kind), true>(args, mine, room);
        else
            score_pairs<decltype(kind), false>(args, mine, room);
    });
    __syncthreads();

    if (sink.goal == RF_GOAL_MATRIX || sink.bounds)
#pragma unroll 2
        for (int n = thread; n < mine.pairs(); n += RF_PAIRS_THREADS) {
            const int64_t i = args.a.first + mine.top + mine.row(n),
                          j = args.b.first + mine.left + mine.col(n);
            if (sink.bounds)
                rf_store_in_bounds(params, entry_at(args, mine, room, n));
            else if (!room.open[n] && rf_row_mask(params, j).include(i))
                rf_matrix_store(sink, params.a.first + i, params.b.first + j,
                                rf_score(sink.job.metric, room.pairs[n]));
        }
    if (sink.bounds)
        return;
    if (args.ranks)
        rank_pairs(args, mine, room);
#pragma unroll 1
    for (uint32_t first = 0; first < room.queued; first += RF_PAIRS_THREADS) {
        const int n = room.queue[min(first + thread, room.queued - 1)];
        const rf_entry entry = entry_at(args, mine, room, n);
        const bool wanted =
            first + thread < room.queued &&
            (sink.goal == RF_GOAL_MATRIX
                 ? room.open[n]
                 : room.undecided[mine.row(n)] && rf_precedes(entry, room.thresholds[mine.row(n)]));
        if (__syncthreads_or(wanted))
            rf_block_append(sink, wanted, entry);
    }
}
