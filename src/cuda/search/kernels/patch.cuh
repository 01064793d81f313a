/* The epilogue of the f64 tiles and of the residues. One warp takes a patch of 16 x 32 scaled dot
 * products to the sink, a lane to a column, so that a matrix and its mirror image are both written
 * in whole sectors. */
#ifndef RF_CUDA_SEARCH_KERNELS_PATCH_CUH
#define RF_CUDA_SEARCH_KERNELS_PATCH_CUH

#include "cuda/search/kernels/sink.cuh"
#include "cuda/search/kernels/tiles.h"

/* What a row of A brings to the glance. */
struct rf_patch_row {
    double reach, bias;
    rf_entry bar;
};

/* Row i of A's panel, or the nearest one that is in the round. */
RF_INLINE rf_patch_row rf_load_patch_row(const rf_scene &scene, int64_t i) {
    const int64_t start = rf_round_start(&scene);
    const int64_t row = rf_min(rf_max(i - start, 0), scene.sink.job.row_count - 1);
    const rf_gauge &gauge = scene.a.gauges[start + row];
    return {gauge.reach, gauge.bias, rf_bar(scene.sink, row)};
}

/* This lane's row of B. */
struct rf_patch_column {
    int64_t j;
    double reach, bias;

    __device__ rf_patch_column(const rf_scene &scene, int64_t first) : j(first + rf_lane_index()) {
        const rf_gauge &gauge = scene.b.gauges[rf_min(j, scene.b.x.rows - 1)];
        reach = gauge.reach;
        bias = gauge.bias;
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
    using glance = rf_glance<Kind, WIDE>;
    using result = typename rf_result<WIDE>::type;

    const rf_scene &scene;
    rf_patch_room<WIDE> &room;
    const Sum sum;
    const int64_t top, j;
    const double reach, bias;

    /* A bit for each of the patch's rows before row i of the panel, and for that row alone. */
    __device__ unsigned before(int64_t i) const {
        return (1U << rf_min(rf_max(i - top, 0), RF_PATCH_ROWS)) - 1;
    }

    __device__ unsigned only(int64_t i) const {
        return (uint64_t)(i - top) < RF_PATCH_ROWS ? 1U << (i - top) : 0;
    }

    __device__ glance glance_at(int r, double dot, double error) const {
        return glance(dot, error, room.rows[r].reach * reach, room.rows[r].bias + bias);
    }

    /* Those of `rows` that `decide` leaves undone. A sum of 0 gets a second chance as an exact one.
     */
    template <typename Decide> __device__ unsigned glance_all(unsigned rows, Decide decide) const {
        constexpr int BATCH = 8;
        unsigned undone = 0;
#pragma unroll 1
        for (int first = 0; first < RF_PATCH_ROWS; first += BATCH) {
            /* All is read before anything is written, so that the rows' long chains overlap. */
            glance glances[BATCH];
#pragma unroll
            for (int r = 0; r < BATCH; r++) {
                const rf_ball dot = sum(first + r);
                glances[r] = glance_at(first + r, dot.hi, dot.radius + RF_GLANCE_SLACK);
            }
#pragma unroll
            for (int r = 0; r < BATCH; r++)
                undone |= (unsigned)!decide(first + r, glances[r]) << r << first;
        }
        undone &= rows;
        for (unsigned left = !Kind::DISTANCE ? undone : 0; left; left &= left - 1)
            if (const int r = __ffs((int)left) - 1;
                sum(r).hi == 0 && sum.is_zero(r, top + r, j) && decide(r, glance_at(r, 0, 0)))
                undone ^= 1U << r;
        return undone;
    }

    /* Leaves a value in the room, or NaN if it is open or not one of `rows`. */
    __device__ bool keep(unsigned rows, int r, result value) const {
        const rf_pairs_job &job = scene.sink.job;
        const result none = WIDE ? (result)rf_nan() : rf_from_bits32(RF_OPEN_VALUE);
        const result cutoff = job.has_cutoff ? (result)job.cutoff : none;
        value = (!Kind::DISTANCE ? value < cutoff : value > cutoff) ? 0 : value;
        room.values[r][rf_lane_index()] = rows >> r & 1 ? value : none;
        return value == value;
    }

    /* Both keep the entries of `rows` that they can, and return the others. */
    __device__ unsigned settle_f32(unsigned rows) const {
        return glance_all(rows, [&](int r, glance x) { return keep(rows, r, x.value()); });
    }

    template <typename Step> __device__ unsigned settle_f64(unsigned rows) const {
        const int64_t last = rf_min(j, scene.b.x.rows - 1);
        const rf_row_summary b = scene.b.summaries[last];
        const double power = scene.b.gauges[last].power;
        unsigned undone = 0;
#pragma unroll 2
        for (int r = 0; r < RF_PATCH_ROWS; r++) {
            const int64_t i = rf_min(top + r, scene.a.x.rows - 1);
            const rf_ball dot = rf_unscaled(sum(r), scene.a.gauges[i].power * power);
            const rf_rounded x =
                rf_pair_finish(Step::traits(), true, dot, &scene.a.summaries[i], &b);
            undone |= (unsigned)!keep(rows, r, x.settled ? x.value : rf_nan()) << r;
        }
        return undone & rows;
    }

    __device__ unsigned settle(unsigned rows) const {
        if constexpr (!WIDE)
            return settle_f32(rows);
        else if (!Kind::DISTANCE && rf_normalises(scene.sink.job.metric))
            return settle_f64<rf_epilogue_kind<RF_TERM_PRODUCT, RF_STEP_NORMALISE>>(rows);
        else
            return settle_f64<Kind>(rows);
    }

    __device__ void write_matrix() const {
        const rf_sink &sink = scene.sink;
        const int lane = rf_lane_index();
        const auto write = [](result *place, result value) {
            if (value == value)
                *place = value;
        };
        const int64_t row = scene.a.first + top, col = scene.b.first + j, stride = sink.job.stride;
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
    __device__ rf_patch(const rf_scene &where, rf_patch_room<WIDE> &shared, int64_t row,
                        const rf_patch_column &column, Sum sums)
        : scene(where), room(shared), sum(sums), top(row), j(column.j), reach(column.reach),
          bias(column.bias) {}

    __device__ void finish() const {
        const rf_pairs_job &job = scene.sink.job;
        const rf_partners partners(scene, j);
        const int64_t index = scene.b.first + j;
        unsigned undone = before(partners.end) & ~before(partners.begin) & ~only(partners.except);
        if (!__any_sync(RF_ALL_LANES, undone))
            return;
        if (scene.sink.kind != RF_SINK_MATRIX) {
            undone = glance_all(undone, [&](int r, glance x) {
                return x.misses(job.metric, index, room.rows[r].bar);
            });
        } else {
            const unsigned diagonal = job.has_diagonal ? undone & only(index - scene.a.first) : 0;
            undone = settle(undone ^ diagonal) | diagonal;
            write_matrix();
        }
        for (; __any_sync(RF_ALL_LANES, undone); undone &= undone - 1) {
            const int r = undone ? __ffs((int)undone) - 1 : 0;
            const rf_ball dot = sum(r);
            rf_attend<WIDE>(scene, undone, top + r, j, undone ? sum.unscaled(r, top + r, j) : dot,
                            glance_at(r, dot.hi, dot.radius + RF_GLANCE_SLACK).promise(job.metric));
        }
    }
};

/* `row` is the patch's first within A's panel. The warp meets before and after. */
template <bool WIDE, typename Sum>
RF_INLINE void rf_finish_patch(const rf_scene &scene, rf_patch_room<WIDE> &room, int64_t row,
                               const rf_patch_column &column, Sum sum) {
    __syncwarp();
    rf_with_epilogue_kind(scene.sink.job.metric, [&](auto kind) {
        rf_patch<decltype(kind), WIDE, Sum>(scene, room, row, column, sum).finish();
    });
    __syncwarp();
}

#endif
