/* All pairs through an inverted index. A block takes one row of A against one chunk of B. Its warps
 * share out the row's terms and add each posting's product to a sum in shared memory, atomically;
 * then the block takes the sums to the sink. sparse_sums.cuh has their bounds. */
#include "cuda/search/kernels/sink.cuh"
#include "cuda/search/kernels/sparse_sums.cuh"
#include "cuda/search/kernels/terms.cuh"

constexpr int THREADS = RF_SPARSE_THREADS, WARPS = THREADS / RF_WARP;

/* The block's row of A, and the rows of its chunk that this row is to meet. */
struct block_work {
    int64_t i, chunk, first; /* the last is the chunk's first row in the panel */
    int begin, end;

    __device__ explicit block_work(const rf_search_params &params)
        : i(rf_round_start(&params) + blockIdx.x),
          chunk((params.place * RF_TILE >> params.b.chunk_bits) + blockIdx.y),
          first(chunk << params.b.chunk_bits) {
        const auto clip = [&](int64_t n) {
            const int64_t j = rf_min((params.place + n) * RF_TILE, params.b.x.rows);
            return (int)rf_min(rf_max(j - first, 0), 1 << params.b.chunk_bits);
        };
        const int64_t same = params.a.first + i - params.b.first - first;
        begin = params.sink.triangle ? (int)rf_min(rf_max(clip(0), same), INT32_MAX) : clip(0);
        end = clip(params.places);
    }
};

/* ---- Adding up ---- */

/* Terms have from one posting to thousands. They are cut into runs, which keep a whole warp busy,
 * and the rest into pieces for half a warp each. */
constexpr int RUN = RF_POSTING_BATCH * RF_WARP, PIECE = RF_WARP / 2;

struct alignas(16) piece {
    double x; /* A's element */
    uint32_t begin, end;
};

RF_INLINE piece *warp_pieces() {
    __shared__ piece pieces[WARPS][RF_WARP];
    return pieces[rf_warp()];
}

/* Adds the products of the runs of each lane's term, and leaves it the rest. */
template <typename Posting, typename Sums>
RF_INLINE void add_runs(const Sums &sums, const Posting *postings, piece &term) {
    const uint32_t runs = (term.end - term.begin) / RUN;
    for (unsigned lanes = __ballot_sync(RF_ALL_LANES, runs); lanes; lanes &= lanes - 1) {
        const piece whole = rf_shuffle(term, __ffs((int)lanes) - 1);
#pragma unroll 1
        for (uint32_t first = whole.begin; first + RUN <= whole.end; first += RUN) {
            const Posting *mine = postings + first + rf_lane_index();
            Posting batch[RF_POSTING_BATCH];
            double x[RF_POSTING_BATCH];
#pragma unroll
            for (int k = 0; k < RF_POSTING_BATCH; k++) {
                batch[k] = mine[k * RF_WARP];
                x[k] = whole.x;
            }
            sums.add(x, batch);
        }
    }
    term.begin += runs * RUN;
}

/* Piece n of the warp's terms: this lane's has pieces `before` up to `through`. */
RF_INLINE piece find_piece(piece term, uint32_t before, uint32_t through, uint32_t n) {
    int owner = 0;
#pragma unroll
    for (int step = RF_WARP / 2; step > 0; step /= 2)
        owner += rf_shuffle(through, owner + step - 1) <= n ? step : 0;
    piece found = rf_shuffle(term, owner);
    found.begin += (n - rf_shuffle(before, owner)) * PIECE;
    return found;
}

/* Adds the products of the first `count` of the warp's pieces. Those after them are empty, and a
 * lane without a posting adds 0: that costs less than a branch. */
template <typename Posting, typename Sums>
RF_INLINE void add_pieces(const Sums &sums, const Posting *postings, const piece *pieces,
                          int count) {
    constexpr int INTERLEAVED = RF_WARP / PIECE, STEP = RF_POSTING_BATCH * INTERLEAVED;
    constexpr int IN_FLIGHT = sizeof(rf_wide_posting) / sizeof(Posting); /* batches */
    const piece *mine = pieces + rf_lane_index() / PIECE;
#pragma unroll 1
    for (; count > 0; count -= IN_FLIGHT * STEP, mine += IN_FLIGHT * STEP) {
        Posting batches[IN_FLIGHT][RF_POSTING_BATCH];
#pragma unroll
        for (int k = 0; k < IN_FLIGHT * RF_POSTING_BATCH; k++) {
            const uint32_t place = mine[k * INTERLEAVED].begin + threadIdx.x % PIECE;
            batches[k / RF_POSTING_BATCH][k % RF_POSTING_BATCH] =
                place < mine[k * INTERLEAVED].end ? postings[place]
                                                  : Posting::zero(rf_lane_index());
        }
#pragma unroll
        for (int b = 0; b < IN_FLIGHT; b++) {
            double x[RF_POSTING_BATCH];
#pragma unroll
            for (int k = 0; k < RF_POSTING_BATCH; k++)
                x[k] = mine[b * STEP + k * INTERLEAVED].x;
            if (b * STEP < count)
                sums.add(x, batches[b]);
        }
    }
}

/* Each lane looks up one term, and then its warp takes their runs, and their pieces 32 at a time.
 */
template <typename Posting, typename Sums>
RF_INLINE void accumulate(const rf_search_params &params, const block_work &at,
                          const rf_any_row &row, const Sums &sums) {
    const Posting *postings = static_cast<const Posting *>(params.b.packed);
    piece *pieces = warp_pieces();
    const double scale = 1 / params.a.scales[at.i].power;
    for (int64_t first = rf_warp(); first < row.count && !rf_is_nan(scale); first += THREADS) {
        const int64_t n = first + rf_lane_index() * WARPS;
        const double value = n < row.count ? row.value(n) * scale : 0;
        const rf_term_slot term =
            value != 0 ? *rf_find_term<false>(params.b, at.chunk, row.column(n)) : rf_term_slot{};
        piece rest = {value, term.end - term.count, term.end};
        add_runs(sums, postings, rest);
        const uint32_t own = (rest.end - rest.begin + PIECE - 1) / PIECE,
                       through = rf_warp_scan(own);
        const uint32_t total = rf_shuffle(through, RF_WARP - 1);
        for (uint32_t done = 0; done < total; done += RF_WARP) {
            pieces[rf_lane_index()] =
                find_piece(rest, through - own, through, done + rf_lane_index());
            __syncwarp();
            add_pieces(sums, postings, pieces, (int)min(total - done, (uint32_t)RF_WARP));
            __syncwarp();
        }
    }
}

/* ---- Delivering ---- */

template <typename Kind, bool WIDE>
RF_INLINE rf_interval<Kind, WIDE> interval_at(rf_metric metric, rf_ball dot, const rf_row_scale &a,
                                              const rf_row_scale &b) {
    return {dot.hi,
            rf_ball_is_zero(dot) ? rf_error_of_zero(metric) : dot.radius + RF_INTERVAL_SLACK,
            a.factor * b.factor, a.bias, b.bias};
}

/* The row's threshold. Until the row has k neighbours, the block finds one of its own: its threads
 * form at least k groups, and each group takes its best lower bound. At least k pairs reach the
 * worst of those. */
template <typename LowerBound>
RF_INLINE rf_entry find_threshold(const rf_search_params &params, const block_work &at,
                                  LowerBound lower_bound) {
    __shared__ rf_entry warp_thresholds[WARPS];
    const rf_cuda_sink &sink = params.sink;
    const rf_entry threshold = rf_threshold(sink, blockIdx.x);
    if (sink.goal != RF_GOAL_NEAREST || sink.k > THREADS ||
        rf_entry_index(threshold) != RF_NO_INDEX)
        return threshold;
    const auto better = [](rf_entry a, rf_entry b) { return rf_precedes(a, b) ? a : b; };
    const auto worse = [](rf_entry a, rf_entry b) { return rf_precedes(a, b) ? b : a; };
    rf_entry best = threshold;
    for (int row = at.begin + (int)threadIdx.x; row < at.end; row += THREADS)
        if (const int64_t j = at.first + row; rf_row_mask(params, j).include(at.i))
            best = better(rf_entry_of(lower_bound(row), 0, params.b.first + j + 1, false), best);
    const int lanes = 1 << (31 - __clz(THREADS / (int)sink.k));
    best = rf_warp_merge(rf_warp_merge(best, better, min(lanes, RF_WARP)), worse);
    if (rf_lane_index() == 0)
        warp_thresholds[rf_warp()] = best;
    __syncthreads();
    for (int warp = 0; warp < WARPS; warp++)
        best = worse(best, warp_thresholds[warp]);
    return best;
}

/* Calls `done` on the interval of each of this thread's pairs. Gives a bit for each where that
 * returns false. */
template <typename Kind, bool WIDE, typename Sums, typename Done>
RF_INLINE uint32_t test_intervals(const rf_search_params &params, const block_work &at,
                                  const Sums &sums, Done done) {
    static_assert(1 << RF_MOST_CHUNK_BITS <= 32 * THREADS);
    const rf_row_scale a = params.a.scales[at.i], *others = params.b.scales + at.first;
    uint32_t undone = 0, bit = 1;
#pragma unroll 2
    for (int row = at.begin + (int)threadIdx.x; row < at.end; row += THREADS, bit *= 2)
        undone |=
            done(row, interval_at<Kind, WIDE>(params.sink.job.metric, sums(row), a, others[row]))
                ? 0
                : bit;
    return undone;
}

/* Writes each f32 value whose interval has both ends round alike. */
template <typename Kind, typename Sums>
RF_INLINE uint32_t write_settled(const rf_search_params &params, const block_work &at,
                                 const Sums &sums) {
    const rf_cuda_sink &sink = params.sink;
    const int64_t i = params.a.first + at.i, left = params.b.first + at.first;
    float *values = static_cast<float *>(sink.job.values);
    const int64_t own = rf_matrix_place(sink, i, left), mirror = rf_matrix_place(sink, left, i);
    const bool altered = sink.job.has_cutoff || sink.job.has_diagonal;
    return test_intervals<Kind, false>(params, at, sums, [&](int row, const auto &interval) {
        float value = interval.value(sink.job.metric);
        if (value != value)
            return false;
        if (altered)
            value = (float)rf_matrix_entry(&sink.job, i, left + row, (double)value);
        values[own + row] = value;
        if (sink.triangle)
            values[mirror + row * sink.job.stride] = value;
        return true;
    });
}

/* Gives the full test to the pairs that the interval test has left. */
template <typename Kind, bool WIDE, typename Sums>
RF_INLINE void full_test(const rf_search_params &params, const block_work &at, const Sums &sums,
                         uint32_t undone) {
    for (; __any_sync(RF_ALL_LANES, undone); undone &= undone - 1) {
        const int row =
            at.begin + (undone ? (int)threadIdx.x + (__ffs((int)undone) - 1) * THREADS : 0);
        const int64_t j = at.first + row;
        const rf_row_scale &a = params.a.scales[at.i], &b = params.b.scales[j];
        rf_ball dot = sums(row);
        const double upper_bound = interval_at<Kind, WIDE>(params.sink.job.metric, dot, a, b)
                                       .upper_bound(params.sink.job.metric);
        const double powers = a.power * b.power;
        if (dot.radius != 0) {
            const rf_row_summary &x = params.a.summaries[at.i], &y = params.b.summaries[j];
            dot =
                sums.tighten(dot, x.least + y.least == 0 ? dot.hi : 1, x.grain * y.grain / powers);
        }
        rf_full_test<WIDE>(params, Kind::traits_of(params.sink.job.metric),
                           undone && rf_row_mask(params, j).include(at.i), at.i, j,
                           rf_unscaled(dot, powers), upper_bound);
    }
}

template <typename Kind, bool WIDE, typename Sums>
RF_INLINE void finish(const rf_search_params &params, const block_work &at, const Sums &sums) {
    const rf_cuda_sink &sink = params.sink;
    uint32_t undone;
    if (!WIDE && sink.goal == RF_GOAL_MATRIX) {
        undone = write_settled<Kind>(params, at, sums);
    } else {
        const rf_entry threshold = find_threshold(params, at, [&](int row) {
            return interval_at<Kind, WIDE>(sink.job.metric, sums(row), params.a.scales[at.i],
                                           params.b.scales[at.first + row])
                .lower_bound();
        });
        const int64_t left = params.b.first + at.first;
        undone = test_intervals<Kind, WIDE>(params, at, sums, [&](int row, const auto &interval) {
            return sink.goal != RF_GOAL_MATRIX &&
                   interval.misses(sink.job.metric, left + row, threshold);
        });
    }
    full_test<Kind, WIDE>(params, at, sums, undone);
}

/* False if the launch has been given up. Only if WIDE may the postings be. */
template <bool WIDE, typename Sums>
RF_INLINE bool add_up(const rf_search_params &params, const block_work &at, const Sums &sums) {
    const rf_any_row row(params.a.x, at.i);
    for (int n = (int)threadIdx.x; n < 1 << params.b.chunk_bits; n += THREADS)
        sums.clear(n);
    if (rf_launch_failed(params.sink))
        return false;
    if (WIDE && rf_result_type_of(params.b.x.type) == RF_F64)
        accumulate<rf_wide_posting>(params, at, row, sums);
    else
        accumulate<rf_posting>(params, at, row, sums);
    __syncthreads();
    return true;
}

template <bool WIDE, typename Sums>
RF_INLINE void compare(const rf_search_params &params, const block_work &at) {
    const Sums sums(1 << params.b.chunk_bits, params.a.scales[at.i].nonzeros);
    if (add_up<WIDE>(params, at, sums))
        rf_with_epilogue_kind(params.sink.job.metric,
                              [&](auto kind) { finish<decltype(kind), WIDE>(params, at, sums); });
}

RF_KERNEL(rf_pairs_sparse_f32, THREADS, 8, rf_search_params) {
    const block_work at(args);
    if (at.begin >= at.end)
        return;
    if (args.a.scales[at.i].nonzeros <= rf_fixed_sums::MOST_TERMS)
        compare<false, rf_fixed_sums>(args, at);
    else
        compare<false, rf_float_sums<false>>(args, at);
}

RF_KERNEL(rf_pairs_sparse_f64, THREADS, 8, rf_search_params) {
    const block_work at(args);
    if (at.begin < at.end)
        compare<true, rf_float_sums<true>>(args, at);
}

/* For a metric that counts the nonzero places. A finite row's factor is 1, and any other's NaN. */
RF_KERNEL(rf_pairs_sparse_counts, THREADS, 8, rf_search_params) {
    const block_work at(args);
    const rf_common_counts common;
    if (at.begin >= at.end || !add_up<true>(args, at, common))
        return;
    const rf_pairs_job &job = args.sink.job;
    const rf_metric_traits metric = rf_traits(job.metric);
    const auto bits_of = [](const rf_row_scale &row) { return (double)row.nonzeros * row.factor; };
    const double bits = bits_of(args.a.scales[at.i]);
    const auto others = [&](int row) { return bits_of(args.b.scales[at.first + row]); };
    const auto value = [&](int row) {
        return rf_round_common_bits(metric, bits + others(row), common(row), job.type == RF_F64);
    };
    const rf_entry threshold = find_threshold(args, at, [&](int row) { return -value(row); });
    const rf_bit_test test = rf_bit_test_of(metric, -threshold.score, bits);
    const bool every_value = args.sink.goal == RF_GOAL_MATRIX;
    for (int first = at.begin; first < at.end; first += THREADS) {
        const int row = min(first + (int)threadIdx.x, at.end - 1);
        const bool tested = fmax(bits, others(row)) <= RF_MOST_TESTED_BITS;
        const bool hit = first + (int)threadIdx.x < at.end &&
                         (every_value || !tested ||
                          fmaf((float)common(row), test.slope, -(float)others(row)) >= test.least);
        if (!__any_sync(RF_ALL_LANES, hit))
            continue;
        const int64_t j = at.first + row;
        const double x = value(row);
        const bool wanted =
            every_value || rf_precedes(rf_entry_of(-x, 0, args.b.first + j, false), threshold);
        rf_deliver(args, hit && wanted && rf_row_mask(args, j).include(at.i), {at.i, j}, x);
    }
}
