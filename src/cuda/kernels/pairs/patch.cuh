/* The f64 tiles' epilogue. One warp takes a patch of 16 x 32 scaled dot products to the sink, a
 * lane to a column, so that a matrix and its mirror image are both written in whole sectors. */
#ifndef RF_CUDA_KERNELS_PAIRS_PATCH_CUH
#define RF_CUDA_KERNELS_PAIRS_PATCH_CUH

#include "cuda/kernels/pairs/sink.cuh"
#include "cuda/kernels/pairs/tiles.h"

/* A warp's shared memory. */
struct rf_patch_room {
    rf_entry bars[RF_PATCH_ROWS];
    double reach[RF_PATCH_ROWS], bias[RF_PATCH_ROWS];
    float values[RF_PATCH_ROWS][RF_PATCH_COLS + 2]; /* padded against bank conflicts */
};

/* sum(r) is the normalised ball around the scaled dot product in row r of this lane's column. */
template <bool DISTANCE, typename Sum> class rf_patch {
    const rf_tiles_arguments &args;
    const rf_scene &scene;
    rf_patch_room &room;
    const Sum sum;
    const int64_t top, j;
    double reach, bias; /* of row j */
    unsigned wanted;    /* a bit for each row */

    /* Whether the two rows have no column in which both are nonzero. */
    __device__ bool disjoint(int r) const {
        const auto height = [](const rf_panel &p) {
            return rf_divide_up(p.x.rows, RF_TILE) * RF_TILE;
        };
        const uint64_t *a = static_cast<const uint64_t *>(scene.a.table) + top + r;
        const uint64_t *b = static_cast<const uint64_t *>(scene.b.table) + j;
        uint64_t common = 0;
#pragma unroll 4
        for (int64_t word = 0; word * RF_SUPPORT_COLS < scene.a.x.cols; word++)
            common |= __ldg(a + word * height(scene.a)) & __ldg(b + word * height(scene.b));
        return !common;
    }

    __device__ rf_interval glance(int r, rf_ball dot, bool zero) const {
        const double reaches = room.reach[r] * reach;
        const double error = zero ? 0 : dot.radius + RF_GLANCE_SLACK;
        return rf_glance<DISTANCE>(dot.hi * reaches, error * reaches, room.bias[r] + bias);
    }

    /* Puts the f32 entry in the room, or NaN if the glance leaves it open. */
    __device__ bool settle(int r, rf_interval x) const {
        const rf_pairs_job &job = scene.sink.job;
        float value = rf_glance_value<DISTANCE>(job.metric, x);
        const bool settled = value == value;
        if ((job.has_cutoff || job.has_diagonal) && settled)
            value = (float)rf_matrix_entry(&job, scene.a.first + top + r, scene.b.first + j, value);
        room.values[r][rf_lane_index()] = wanted >> r & 1 ? value : (float)rf_nan();
        return settled && value == value;
    }

    __device__ bool reject(int r, rf_interval x) const {
        const double promise = rf_promise<DISTANCE>(scene.sink.job, x);
        return !rf_precedes(rf_entry_of(promise, 0, scene.b.first + j, true), room.bars[r]);
    }

    /* The rows that `decide` leaves undone. A sum of 0 gets a second chance as an exact one. */
    template <typename Decide> __device__ unsigned glance_all(Decide decide) const {
        unsigned undone = 0, zeros = 0;
#pragma unroll 8
        for (int r = 0; r < RF_PATCH_ROWS; r++) {
            const rf_ball dot = sum(r);
            undone |= (unsigned)!decide(r, glance(r, dot, false)) << r;
            zeros |= (unsigned)(!DISTANCE && dot.hi == 0) << r;
        }
        for (zeros &= undone & wanted; zeros; zeros &= zeros - 1) {
            const int r = __ffs((int)zeros) - 1;
            if (disjoint(r) && decide(r, glance(r, rf_exactly(0), true)))
                undone ^= 1U << r;
        }
        return undone & wanted;
    }

    __device__ void write_matrix() const {
        const rf_sink &sink = scene.sink;
        const int lane = rf_lane_index();
        const auto write = [](float *place, float value) {
            if (value == value)
                *place = value;
        };
        const int64_t row = scene.a.first + top, col = scene.b.first + j, stride = sink.job.stride;
        float *values = static_cast<float *>(sink.job.values);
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

    /* The tightest ball known around the dot product itself. */
    __device__ rf_ball unscaled(int r, rf_ball dot) const {
        const rf_row_summary *a = &scene.a.summaries[top + r], *b = &scene.b.summaries[j];
        const double a_power = scene.a.gauges[top + r].power, b_power = scene.b.gauges[j].power;
        const double power = a_power * b_power, grid = args.planes.grid[args.planes.count - 1];
        if (rf_is_nan(power))
            return rf_ball_of(0, 0, rf_infinity());
        if (dot.hi == 0 && disjoint(r))
            return rf_exactly(0);
        /* On the last grid no product was rounded, and only adding up the planes may have been. */
        if (a->grain >= grid * a_power && b->grain >= grid * b_power)
            dot.radius = sum.adding_error();
        dot = rf_ball_of(dot.hi * power, dot.lo * power, dot.radius * power);
        if (args.planes.count == 1) {
            const double depth = (double)(scene.a.x.cols + args.slices);
            dot.radius = fmin(dot.radius, rf_pair_dot(dot, a, b, depth, false).radius);
        }
        return dot;
    }

  public:
    __device__ rf_patch(const rf_tiles_arguments &arguments, rf_patch_room &shared, int64_t row,
                        int64_t col, Sum sums)
        : args(arguments), scene(arguments.scene), room(shared), sum(sums), top(row),
          j(col + rf_lane_index()) {
        const rf_partners partners(scene, j);
        const auto below = [&](int64_t i) {
            return (1U << rf_min(rf_max(i - top, 0), RF_PATCH_ROWS)) - 1;
        };
        wanted = below(partners.end) & ~below(partners.begin) &
                 ~(below(partners.except + 1) ^ below(partners.except));
    }

    template <bool WIDE> __device__ void finish() {
        if (!__any_sync(RF_ALL_LANES, wanted))
            return;
        const rf_gauge &gauge = scene.b.gauges[rf_min(j, scene.b.x.rows - 1)];
        reach = gauge.reach;
        bias = gauge.bias;
        if (const int r = rf_lane_index(); r < RF_PATCH_ROWS) {
            const int64_t start = rf_round_start(&scene);
            const int64_t row = rf_min(rf_max(top + r - start, 0), scene.sink.job.row_count - 1);
            room.reach[r] = scene.a.gauges[start + row].reach;
            room.bias[r] = scene.a.gauges[start + row].bias;
            room.bars[r] = rf_bar(scene.sink, row);
        }
        __syncwarp();

        unsigned undone = wanted;
        if (scene.sink.kind != RF_SINK_MATRIX) {
            undone = glance_all([&](int r, rf_interval x) { return reject(r, x); });
        } else if (!WIDE) {
            undone = glance_all([&](int r, rf_interval x) { return settle(r, x); });
            write_matrix();
        }
        for (; __any_sync(RF_ALL_LANES, undone); undone &= undone - 1) {
            const int r = undone ? __ffs((int)undone) - 1 : 0;
            const rf_ball dot = sum(r);
            rf_attend<WIDE>(scene, undone, top + r, j, undone ? unscaled(r, dot) : dot,
                            rf_promise<DISTANCE>(scene.sink.job, glance(r, dot, false)));
        }
        __syncwarp();
    }
};

/* `row` and `col` are the patch's first, within the panels. */
template <bool WIDE, typename Sum>
RF_INLINE void rf_finish_patch(const rf_tiles_arguments &args, rf_patch_room &room, int64_t row,
                               int64_t col, Sum sum) {
    if (rf_is_distance(args.scene.sink.job.metric))
        rf_patch<true, Sum>(args, room, row, col, sum).template finish<WIDE>();
    else
        rf_patch<false, Sum>(args, room, row, col, sum).template finish<WIDE>();
}

#endif
