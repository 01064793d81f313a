/* From residues back to dot products, and on to the sink. A warp takes a patch of 16 rows of A by
 * 32 of B, and a block 16 rows of a unit.
 *
 * The bound. Let rounding have made A and B of the scaled rows a and b. A . B is less than half of
 * the `span` in size, so by the Chinese remainder theorem its share of the span is the sum of its
 * residues times their fractions, taken between -1/2 and 1/2. That is how integers wrap around.
 * Each fraction was cut off, which loses less than 255 in the last place for a part. Then
 * a . b - A . B = (a - A) . b + A . (b - B), which is at most each row's residual times the other's
 * peak. */
#include "cuda/kernels/pairs/patch.cuh"
#include "cuda/kernels/pairs/residues.h"

constexpr int WARPS = RF_TILE / RF_PATCH_COLS;

/* An rf_rounding, in the units of the scaled row. */
struct alignas(16) rounding {
    double residual, peak;
};

/* A whole number of grid steps bounds the rounded elements too. */
RF_INLINE rounding rounding_of(const rf_decode_arguments &args, const rf_panel &panel, int64_t i) {
    const rf_rounding row = static_cast<const rf_rounding *>(panel.table)[i];
    return {row.residual * (args.grid / (1 << RF_RESIDUAL_BITS)),
            ceil(rf_from_bits((uint64_t)row.peak << 32)) * (args.grid * RF_OUTWARD)};
}

/* A warp's shared memory. A share of the span has 64 bits for an f32 result, and 96 for f64. */
template <bool WIDE> struct decode_room {
    rf_patch_room<WIDE> patch;
    rounding rows[RF_PATCH_ROWS];
    uint64_t high[RF_PATCH_ROWS][RF_WARP];
    uint32_t low[WIDE ? RF_PATCH_ROWS : 1][RF_WARP];
};

/* Leaves this lane's shares in the room. Returns a bit for each row whose residues are all 0. */
template <bool WIDE>
RF_INLINE unsigned add_up(const rf_decode_arguments &args, decode_room<WIDE> &room) {
    const int parts = args.batch.parts;
    const uint4 *part = reinterpret_cast<const uint4 *>(
                            args.batch.products + (int64_t)blockIdx.y * parts * RF_UNIT_PAIRS) +
                        blockIdx.x * RF_TILE + threadIdx.x;
    constexpr int STRIDE = RF_UNIT_PAIRS / sizeof *part;
    for (int p = 1; p < parts; p++)
        rf_prefetch(part + p * STRIDE);
    uint64_t high[RF_PATCH_ROWS] = {}, low[RF_PATCH_ROWS] = {};
    uint32_t seen[4] = {};
    uint4 next = __ldcs(part);
#pragma unroll 1
    for (int p = 1, m = 0; p <= parts; p++, m = m + 1 < args.count ? m + 1 : 0) {
        const uint32_t words[] = {next.x, next.y, next.z, next.w};
        if (p < parts)
            next = __ldcs(part + p * STRIDE);
        const rf_fraction fraction = args.fractions[m];
#pragma unroll
        for (int n = 0; n < RF_PATCH_ROWS; n++) {
            const uint32_t residue = __byte_perm(words[n / 4], 0, 0x4440 + n % 4);
            seen[n / 4] |= words[n / 4];
            high[n] += fraction.high * residue;
            if constexpr (WIDE)
                low[n] += (uint64_t)fraction.low * residue;
        }
    }
    unsigned zeros = 0;
#pragma unroll
    for (int n = 0; n < RF_PATCH_ROWS; n++) {
        const int r = rf_residue_row(n / 4, n % 4);
        room.high[r][rf_lane_index()] = high[n] + (low[n] >> 32);
        if constexpr (WIDE)
            room.low[r][rf_lane_index()] = (uint32_t)low[n];
        zeros |= seen[n / 4] & 0xffU << n % 4 * 8 ? 0 : 1U << r;
    }
    return zeros;
}

/* A dot product is a multiple of its rows' grains. If the ball is too small to hold two of those,
 * this gives the one. Taking multiples away is exact, and adding the low word errs by far less than
 * the radius. */
RF_INLINE rf_ball snapped(rf_ball dot, double grain) {
    if (!(dot.radius < grain / 4 && rf_is_finite(grain)))
        return dot;
    const double high = rint(dot.hi / grain) * grain;
    return rf_two_sum(high, rint((dot.hi - high + dot.lo) / grain) * grain);
}

template <bool WIDE> struct decoded_sum {
    const rf_decode_arguments &args;
    const decode_room<WIDE> &room;
    rounding column;
    unsigned zeros;

    /* The share is at most 1/2. In f64, three roundings make less than 2 u of the span; in
     * double-double, two of up to 2^-96 and the span's own radius make far less than 2^-90. */
    __device__ double least_error() const {
        const double cut_off = args.batch.parts * 255 * (WIDE ? 0x1p-96 : 0x1p-64);
        return args.span.hi * (cut_off + (WIDE ? 0x1p-90 : 2 * RF_UNIT)) * RF_OUTWARD;
    }

    __device__ double rounding_error(int r, double others) const {
        const rounding row = room.rows[r];
        return fma(row.residual, column.peak, fma(row.peak, column.residual, others));
    }

    __device__ rf_ball operator()(int r) const {
        const int64_t high = (int64_t)room.high[r][rf_lane_index()];
        const double radius = rounding_error(r, least_error());
        if constexpr (!WIDE)
            return rf_ball_of((double)high * (args.span.hi * 0x1p-64), 0, radius);
        /* Two halves of 48 bits, each of which a double holds. */
        const double upper = (double)(high >> 16) * 0x1p-48;
        const double lower = (double)((high & 0xffff) << 32 | room.low[r][rf_lane_index()]);
        const rf_ball product = rf_two_product(upper, args.span.hi);
        const double rest =
            fma(lower, args.span.hi * 0x1p-96, fma(upper, args.span.lo, product.lo));
        return rf_ball_normalise(rf_ball_of(product.hi, rest, radius));
    }

    __device__ bool is_zero(int r, int64_t, int64_t) const {
        return zeros >> r & 1 && rounding_error(r, 0) == 0;
    }

    __device__ rf_ball unscaled(int r, int64_t i, int64_t j) const {
        const rf_scene &scene = args.scene;
        const rf_ball dot = is_zero(r, i, j) ? rf_exactly(0) : (*this)(r);
        return snapped(rf_unscaled(dot, scene.a.gauges[i].power * scene.b.gauges[j].power),
                       scene.a.summaries[i].grain * scene.b.summaries[j].grain);
    }
};

/* blockIdx.y counts units, and x the patches down one. */
template <bool WIDE> RF_INLINE void decode(const rf_decode_arguments &args) {
    __shared__ decode_room<WIDE> rooms[WARPS];
    const rf_scene &scene = args.scene;
    const rf_unit unit = rf_unit_at(&args.batch, (int)blockIdx.y);
    const int64_t strip = rf_round_start(&scene) / RF_RESIDUE_STRIP + unit.strip;
    const int64_t top = strip * RF_RESIDUE_STRIP + blockIdx.x * RF_PATCH_ROWS;
    const rf_patch_column column(scene, (int64_t)unit.tile * RF_TILE + rf_warp() * RF_PATCH_COLS);
    const rf_partners partners(scene, column.j);
    const bool needed = rf_max(top, partners.begin) < rf_min(top + RF_PATCH_ROWS, partners.end);
    if (rf_given_up(scene.sink) || !__any_sync(RF_ALL_LANES, needed))
        return;
    decode_room<WIDE> &room = rooms[rf_warp()];
    if (const int r = rf_lane_index(); r < RF_PATCH_ROWS) {
        room.patch.rows[r] = rf_load_patch_row(scene, top + r);
        room.rows[r] = rounding_of(args, scene.a, top + r);
    }
    const decoded_sum<WIDE> sum = {args, room, rounding_of(args, scene.b, column.j),
                                   add_up(args, room)};
    rf_finish_patch(scene, room.patch, top, column, sum);
}

RF_KERNEL(rf_pairs_decode_f32, RF_TILE, 6, rf_decode_arguments) {
    decode<false>(args);
}

RF_KERNEL(rf_pairs_decode_f64, RF_TILE, 4, rf_decode_arguments) {
    decode<true>(args);
}
