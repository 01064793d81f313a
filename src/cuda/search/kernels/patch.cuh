/* The epilogue of the f64 tiles and of the residues. One warp takes a patch of 16 x 32 scaled dot
 * products to the sink, a lane to a column, so that a matrix and its mirror image are both written
 * in whole sectors. */
#ifndef RF_CUDA_SEARCH_KERNELS_PATCH_CUH
#define RF_CUDA_SEARCH_KERNELS_PATCH_CUH

#include "cuda/search/kernels/sink.cuh"
#include "cuda/search/kernels/tiles.h"

/* What the interval test needs of a row of A. */
struct rf_patch_row {
    double factor, bias;
    rf_entry threshold;
};

/* Row i of A's panel, or the nearest one that is in the round. */
RF_INLINE rf_patch_row rf_load_patch_row(const rf_search_params &params, int64_t i) {
    const int64_t start = rf_round_start(&params);
    const int64_t row = rf_min(rf_max(i - start, 0), params.sink.job.row_count - 1);
    const rf_row_scale &scale = params.a.scales[start + row];
    return {scale.factor, scale.bias, rf_threshold(params.sink, row)};
}

/* This lane's row of B. */
struct rf_patch_column {
    int64_t j;
    double factor, bias;

    __device__ rf_patch_column(const rf_search_params &params, int64_t first)
        : j(first + rf_lane_index()) {
        const rf_row_scale &scale = params.b.scales[rf_min(j, params.b.x.rows - 1)];
        factor = scale.factor;
        bias = scale.bias;
    }
};

template <bool WIDE> struct rf_result { using type = float; };
template <> struct rf_result<true> { using type = double; };

/* A warp's shared memory. The caller fills in `rows`. */
template <bool WIDE> struct rf_patch_room {
    using result = typename rf_result<WIDE>::type;
    rf_patch_row rows[RF_PATCH_ROWS];
    result values[RF_PATCH_ROWS][RF_PATCH_COLS + (WIDE ? 1 : 2)]; /* against bank conflicts */
};

/* For row r of this lane's column, which is the pair of rows i and j of the panels:
 *
 *     sum(r)                 is a normalised ball around the scaled dot product;
 *     sum.is_zero(r, i, j)   says that its centre of 0 is known to be exact;
 *     sum.unscaled(r, i, j)  is the tightest ball known around the dot product itself. */
template <typename Kind, bool WIDE, typename Sum> class rf_patch {
    using interval = rf_interval<Kind, WIDE>;
    using result = typename rf_result<WIDE>::type;

    const rf_search_params &params;
    rf_patch_room<WIDE> &room;
    const Sum sum;
    const int64_t top, j;
    const double factor, bias;

    /* A bit for each of the patch's rows before row i of the panel, and for that row alone. */
    __device__ unsigned before(int64_t i) const {
        return (1U << rf_min(rf_max(i - top, 0), RF_PATCH_ROWS)) - 1;
    }

    __device__ unsigned only(int64_t i) const {
        return (uint64_t)(i - top) < RF_PATCH_ROWS ? 1U << (i - top) : 0;
    }

    __device__ interval interval_at(int r, double dot, double error) const {
        return interval(dot, error, room.rows[r].factor * factor, room.rows[r].bias, bias);
    }

    /* Calls `decide` on each row's interval, and gives those of `rows` where it returns false. A
     * sum of 0 that is known to be exact is tried again with no error. */
    template <typename Decide>
    __device__ unsigned test_intervals(unsigned rows, Decide decide) const {
        constexpr int BATCH = 8;
        unsigned undone = 0;
#pragma unroll 1
        for (int first = 0; first < RF_PATCH_ROWS; first += BATCH) {
            /* All is read before anything is written, so that the rows' long chains overlap. */
            interval intervals[BATCH];
#pragma unroll
            for (int r = 0; r < BATCH; r++) {
                const rf_ball dot = sum(first + r);
                intervals[r] = interval_at(first + r, dot.hi, dot.radius + RF_INTERVAL_SLACK);
            }
#pragma unroll
            for (int r = 0; r < BATCH; r++)
                undone |= (unsigned)!decide(first + r, intervals[r]) << r << first;
        }
        undone &= rows;
        for (unsigned left = !Kind::DISTANCE ? undone : 0; left; left &= left - 1)
            if (const int r = __ffs((int)left) - 1;
                sum(r).hi == 0 && sum.is_zero(r, top + r, j) &&
                decide(r, interval_at(r, 0, rf_error_of_zero(params.sink.job.metric))))
                undone ^= 1U << r;
        return undone;
    }

    /* Leaves a value in the room, or NaN if it is open or not one of `rows`. */
    __device__ bool keep(unsigned rows, int r, result value) const {
        const rf_pairs_job &job = params.sink.job;
        const result none = WIDE ? (result)rf_nan() : rf_from_bits32(RF_OPEN_VALUE);
        const result cutoff = job.has_cutoff ? (result)job.cutoff : none;
        value = (Kind::DISTANCE || rf_is_complement(job.metric) ? value > cutoff : value < cutoff)
                    ? 0
                    : value;
        room.values[r][rf_lane_index()] = rows >> r & 1 ? value : none;
        return value == value;
    }

    /* Both keep the entries of `rows` that they can, and return the others. */
    __device__ unsigned settle_f32(unsigned rows) const {
        return test_intervals(rows, [&](int r, interval x) {
            return keep(rows, r, x.value(params.sink.job.metric));
        });
    }

    template <typename Step> __device__ unsigned settle_f64(unsigned rows) const {
        const int64_t last = rf_min(j, params.b.x.rows - 1);
        const rf_row_summary b = params.b.summaries[last];
        const double power = params.b.scales[last].power;
        unsigned undone = 0;
#pragma unroll 2
        for (int r = 0; r < RF_PATCH_ROWS; r++) {
            const int64_t i = rf_min(top + r, params.a.x.rows - 1);
            const rf_ball dot = rf_unscaled(sum(r), params.a.scales[i].power * power);
            const rf_rounded x = rf_pair_finish(Step::traits().last_step == RF_STEP_NORMALISE
                                                    ? Step::traits_of(params.sink.job.metric)
                                                    : Step::traits(),
                                                true, dot, &params.a.summaries[i], &b);
            undone |= (unsigned)!keep(rows, r, x.settled ? x.value : rf_nan()) << r;
        }
        return undone & rows;
    }

    __device__ unsigned settle(unsigned rows) const {
        if constexpr (!WIDE)
            return settle_f32(rows);
        else if (!Kind::DISTANCE && rf_normalises(params.sink.job.metric))
            return settle_f64<rf_epilogue_kind<RF_TERM_PRODUCT, RF_STEP_NORMALISE>>(rows);
        else
            return settle_f64<Kind>(rows);
    }

    __device__ void write_matrix() const {
        const rf_cuda_sink &sink = params.sink;
        const int lane = rf_lane_index();
        const auto write = [](result *place, result value) {
            if (value == value)
                *place = value;
        };
        const int64_t row = params.a.first + top, col = params.b.first + j,
                      stride = sink.job.stride;
        result *values = static_cast<result *>(sink.job.values);
        int64_t place = rf_matrix_place(sink, row, col);
#pragma unroll
        for (int r = 0; r < RF_PATCH_ROWS; r++, place += stride)
            write(values + place, room.values[r][lane]);
        if (!sink.triangle)
            return;
        __syncwarp();
        const int r = lane % RF_PATCH_ROWS, odd = lane / RF_PATCH_ROWS;
        place = rf_matrix_place(sink, col - lane + odd, row + r);
#pragma unroll
        for (int c = 0; c < RF_PATCH_COLS; c += 2, place += 2 * stride)
            write(values + place, room.values[r][c + odd]);
    }

  public:
    __device__ rf_patch(const rf_search_params &where, rf_patch_room<WIDE> &shared, int64_t row,
                        const rf_patch_column &column, Sum sums)
        : params(where), room(shared), sum(sums), top(row), j(column.j), factor(column.factor),
          bias(column.bias) {}

    __device__ void finish() const {
        const rf_pairs_job &job = params.sink.job;
        const rf_row_mask mask(params, j);
        const int64_t index = params.b.first + j;
        unsigned undone = before(mask.end) & ~before(mask.begin) & ~only(mask.except);
        if (!__any_sync(RF_ALL_LANES, undone))
            return;
        if (params.sink.goal != RF_GOAL_MATRIX) {
            undone = test_intervals(undone, [&](int r, interval x) {
                return x.misses(job.metric, index, room.rows[r].threshold);
            });
            for (unsigned left = rf_has_selection(&job.filters) ? undone : 0; left;
                 left &= left - 1)
                if (const int r = __ffs((int)left) - 1; !mask.selects(top + r))
                    undone ^= 1U << r;
        } else {
            const unsigned diagonal = job.has_diagonal ? undone & only(index - params.a.first) : 0;
            undone = settle(undone ^ diagonal) | diagonal;
            write_matrix();
        }
        for (; __any_sync(RF_ALL_LANES, undone); undone &= undone - 1) {
            const int r = undone ? __ffs((int)undone) - 1 : 0;
            const rf_ball dot = sum(r);
            rf_full_test<WIDE>(
                params, Kind::traits_of(params.sink.job.metric), undone, top + r, j,
                undone ? sum.unscaled(r, top + r, j) : dot,
                interval_at(r, dot.hi, dot.radius + RF_INTERVAL_SLACK).upper_bound(job.metric));
        }
    }
};

/* `row` is the patch's first within A's panel. The warp meets before and after. */
template <bool WIDE, typename Sum>
RF_INLINE void rf_finish_patch(const rf_search_params &params, rf_patch_room<WIDE> &room,
                               int64_t row, const rf_patch_column &column, Sum sum) {
    __syncwarp();
    rf_with_epilogue_kind(params.sink.job.metric, [&](auto kind) {
        rf_patch<decltype(kind), WIDE, Sum>(params, room, row, column, sum).finish();
    });
    __syncwarp();
}

#endif
