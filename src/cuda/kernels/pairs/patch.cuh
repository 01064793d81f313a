/* The f64 tiles' epilogue. One warp takes a patch of 16 x 32 scaled dot products to the sink, a
 * lane to a column, so that a matrix and its mirror image are both written in whole sectors. */
#ifndef RF_CUDA_KERNELS_PAIRS_PATCH_CUH
#define RF_CUDA_KERNELS_PAIRS_PATCH_CUH

#include "cuda/kernels/pairs/sink.cuh"
#include "cuda/kernels/pairs/tiles.h"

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

/* A warp's shared memory. The caller fills in `rows`. */
struct rf_patch_room {
    rf_patch_row rows[RF_PATCH_ROWS];
    float values[RF_PATCH_ROWS][RF_PATCH_COLS + 2]; /* padded against bank conflicts */
};

/* sum(r) is the normalised ball around the scaled dot product in row r of this lane's column. */
template <rf_metric SHAPE, bool WIDE, typename Sum> class rf_patch {
    using glance = rf_glance<SHAPE, WIDE>;

    const rf_tiles_arguments &args;
    const rf_scene &scene;
    rf_patch_room &room;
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
        for (unsigned left = SHAPE == RF_DOT ? undone : 0; left; left &= left - 1)
            if (const int r = __ffs((int)left) - 1;
                sum(r).hi == 0 && disjoint(r) && decide(r, glance_at(r, 0, 0)))
                undone ^= 1U << r;
        return undone;
    }

    /* Leaves in the room the f32 entry of each of `rows` that the glance settles, and NaN
     * elsewhere. */
    __device__ unsigned settle(unsigned rows) const {
        const rf_pairs_job &job = scene.sink.job;
        const float cutoff = job.has_cutoff ? (float)job.cutoff : rf_from_bits32(RF_OPEN_VALUE);
        return glance_all(rows, [&](int r, glance x) {
            float value = x.value();
            value = (SHAPE == RF_DOT ? value < cutoff : value > cutoff) ? 0 : value;
            room.values[r][rf_lane_index()] = rows >> r & 1 ? value : rf_from_bits32(RF_OPEN_VALUE);
            return value == value;
        });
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
        const double grid = args.planes.grid[args.planes.count - 1];
        /* On the last grid no product was rounded, and only adding up the planes may have been. */
        if (a->grain >= grid * a_power && b->grain >= grid * b_power)
            dot.radius = sum.adding_error();
        if (dot.hi == 0 && dot.radius != 0 && disjoint(r))
            dot.radius = 0;
        dot = rf_unscaled(dot, a_power * b_power);
        if (args.planes.count == 1 && rf_is_finite(dot.radius)) {
            const double depth = (double)(scene.a.x.cols + args.slices);
            dot.radius = fmin(dot.radius, rf_pair_dot(dot, a, b, depth, false).radius);
        }
        return dot;
    }

  public:
    __device__ rf_patch(const rf_tiles_arguments &arguments, rf_patch_room &shared, int64_t row,
                        const rf_patch_column &column, Sum sums)
        : args(arguments), scene(arguments.scene), room(shared), sum(sums), top(row), j(column.j),
          reach(column.reach), bias(column.bias) {}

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
        } else if (!WIDE) {
            const unsigned diagonal = job.has_diagonal ? undone & only(index - scene.a.first) : 0;
            undone = settle(undone ^ diagonal) | diagonal;
            write_matrix();
        }
        for (; __any_sync(RF_ALL_LANES, undone); undone &= undone - 1) {
            const int r = undone ? __ffs((int)undone) - 1 : 0;
            const rf_ball dot = sum(r);
            rf_attend<WIDE>(scene, undone, top + r, j, undone ? unscaled(r, dot) : dot,
                            glance_at(r, dot.hi, dot.radius + RF_GLANCE_SLACK).promise(job.metric));
        }
    }
};

/* `row` is the patch's first within A's panel. The warp meets before and after. */
template <bool WIDE, typename Sum>
RF_INLINE void rf_finish_patch(const rf_tiles_arguments &args, rf_patch_room &room, int64_t row,
                               const rf_patch_column &column, Sum sum) {
    __syncwarp();
    rf_with_shape(args.scene.sink.job.metric, [&](auto shape) {
        rf_patch<decltype(shape)::value, WIDE, Sum>(args, room, row, column, sum).finish();
    });
    __syncwarp();
}

#endif
