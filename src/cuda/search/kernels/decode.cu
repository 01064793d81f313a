/* From residues back to dot products, and on to the sink. A warp takes a patch of 16 rows of A by
 * 32 of B, and a block 16 rows of a unit.
 *
 * The bound. Let rounding have made A and B of the scaled rows a and b. A . B is less than half of
 * the `span` in size, so by the Chinese remainder theorem its share of the span is the sum of its
 * residues times their fractions, taken between -1/2 and 1/2. That is how integers wrap around.
 * The host counts what the fractions' cut-off digits and the product with the span lose. Last,
 * a . b - A . B = (a - A) . b + A . (b - B), which is at most each row's residual times the other's
 * peak. */
#include "cuda/search/kernels/patch.cuh"
#include "cuda/search/kernels/residues.h"

constexpr int WARPS = RF_TILE / RF_PATCH_COLS, OCTET = 8, PART_OCTETS = RF_UNIT_PAIRS / OCTET;

/* An rf_rounding, in the units of the scaled row. */
struct alignas(16) rounding {
    double residual, peak;
};

/* A whole number of grid steps bounds the rounded elements too. */
RF_INLINE rounding rounding_of(const rf_decode_arguments &args, const rf_cuda_panel &panel,
                               int64_t i) {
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

struct share {
    uint64_t high;
    uint32_t low;
};

/* From the sums of each digit of the fractions. */
RF_INLINE share share_of(const uint32_t (&digits)[RF_FRACTION_DIGITS]) {
    const uint64_t low = ((uint64_t)digits[4] << 16) + digits[5];
    return {((uint64_t)((digits[0] << 16) + digits[1]) << 32) + ((uint64_t)digits[2] << 16) +
                digits[3] + (low >> 32),
            (uint32_t)low};
}

/* All 96 bits times the span, from two halves of 48 bits, each of which a double holds. */
RF_INLINE rf_ball wide_ball(const rf_decode_arguments &args, share x, double radius) {
    const double upper = (double)((int64_t)x.high >> 16) * 0x1p-48;
    const double lower = (double)(int64_t)((x.high & 0xffff) << 32 | x.low);
    const rf_ball product = rf_two_product(upper, args.span.hi);
    const double rest = fma(lower, args.span.hi * 0x1p-96, fma(upper, args.span.lo, product.lo));
    return rf_ball_normalise(rf_ball_of(product.hi, rest, radius));
}

/* This lane's first octet of residues. */
RF_INLINE const uint2 *lane_residues(const rf_decode_arguments &args) {
    return reinterpret_cast<const uint2 *>(args.batch.products) +
           (int64_t)blockIdx.y * args.batch.parts * PART_OCTETS + blockIdx.x * 2 * RF_TILE +
           threadIdx.x;
}

/* Decodes row r again, as for an f64 result. Products of 16-bit data often lie on a tie of f32, and
 * it takes those further bits to see that. */
RF_COLD rf_ball decode_finely(const rf_decode_arguments &args, int r) {
    const int octet = r / 4 % 2, byte = r / 2 % 2 * 4 + r / 8 * 2 + r % 2; /* undoes rf_octet_row */
    const uint8_t *in =
        reinterpret_cast<const uint8_t *>(lane_residues(args) + octet * RF_TILE) + byte;
    uint32_t digits[RF_FRACTION_DIGITS] = {};
#pragma unroll
    for (int m = 0; m < RF_MOST_F32_MODULI; m++) {
        const uint32_t residue = m < args.count ? in[m * RF_UNIT_PAIRS] : 0;
#pragma unroll
        for (int d = 0; d < RF_FRACTION_DIGITS; d++)
            digits[d] += residue * (args.fractions[m / 2][d] >> m % 2 * 16 & UINT16_MAX);
    }
    return wide_ball(args, share_of(digits), args.finest_error);
}

/* Leaves this lane's shares for one octet in the room, from its residues at `in`. Returns a bit for
 * each row whose residues are all 0. */
template <bool WIDE>
RF_INLINE unsigned add_up(const rf_decode_arguments &args, const uint2 *in, int octet,
                          decode_room<WIDE> &room) {
    constexpr int COUPLES = ((WIDE ? RF_MOST_MODULI : RF_MOST_F32_MODULI) + 1) / 2;
    constexpr int DIGITS = WIDE ? RF_FRACTION_DIGITS : RF_F32_FRACTION_DIGITS;
    uint2 residues[2 * COUPLES];
#pragma unroll
    for (int m = 0; m < 2 * COUPLES; m++)
        residues[m] = m < args.count ? __ldcs(in + m * PART_OCTETS) : uint2{};

    /* Two moduli and two rows at a time. No sum reaches 2^29. */
    uint32_t sums[OCTET][RF_FRACTION_DIGITS] = {}, seen[2] = {};
#pragma unroll
    for (int c = 0; c < COUPLES; c++) {
        if (2 * c >= args.count)
            break;
        const uint2 first = residues[2 * c], second = residues[2 * c + 1];
        seen[0] |= first.x | second.x;
        seen[1] |= first.y | second.y;
#pragma unroll
        for (int n = 0; n < OCTET; n += 2) {
            const uint32_t bytes = __byte_perm(
                n < 4 ? first.x : first.y, n < 4 ? second.x : second.y, n % 4 ? 0x7362 : 0x5140);
#pragma unroll
            for (int d = 0; d < DIGITS; d++) {
                sums[n][d] = __dp2a_lo(args.fractions[c][d], bytes, sums[n][d]);
                sums[n + 1][d] = __dp2a_hi(args.fractions[c][d], bytes, sums[n + 1][d]);
            }
        }
    }

    unsigned zeros = 0;
#pragma unroll
    for (int n = 0; n < OCTET; n++) {

        const int r = rf_octet_row(octet, n);
        const share whole = share_of(sums[n]);
        room.high[r][rf_lane_index()] = whole.high;
        if constexpr (WIDE)
            room.low[r][rf_lane_index()] = whole.low;
        zeros |= seen[n / 4] & 0xffU << n % 4 * 8 ? 0 : 1U << r;
    }
    return zeros;
}

template <bool WIDE>
RF_INLINE unsigned add_up(const rf_decode_arguments &args, decode_room<WIDE> &room) {
    const uint2 *in = lane_residues(args);
    /* A lane has 8 bytes of a sector, so a quad can ask for those of four moduli at once. */
    for (int m = rf_lane_index() % 4; m < args.count; m += 4)
        rf_prefetch(in + RF_TILE + m * PART_OCTETS);
    unsigned zeros = 0;
#pragma unroll 1
    for (int octet = 0; octet < 2; octet++)
        zeros |= add_up(args, in + octet * RF_TILE, octet, room);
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

    /* Residues of 0 are decoded without error. */
    __device__ double error(int r, bool zero) const {
        const rounding row = room.rows[r];
        return fma(row.residual, column.peak,
                   fma(row.peak, column.residual, zero ? 0 : args.least_error));
    }

    __device__ rf_ball operator()(int r) const {
        const int64_t high = (int64_t)room.high[r][rf_lane_index()];
        const double radius = error(r, WIDE && zeros >> r & 1);
        if constexpr (!WIDE)
            return rf_ball_of((double)high * (args.span.hi * 0x1p-64), 0, radius);
        return wide_ball(args, {(uint64_t)high, room.low[r][rf_lane_index()]}, radius);
    }

    __device__ bool is_zero(int r, int64_t, int64_t) const {
        return error(r, zeros >> r & 1) == 0;
    }

    __device__ rf_ball unscaled(int r, int64_t i, int64_t j) const {
        const rf_search_params &params = args.params;
        const bool unrounded = error(r, true) == 0;
        const rf_ball dot = is_zero(r, i, j)     ? rf_exactly(0)
                            : !WIDE && unrounded ? decode_finely(args, r)
                                                 : (*this)(r);
        return snapped(rf_unscaled(dot, params.a.scales[i].power * params.b.scales[j].power),
                       params.a.summaries[i].grain * params.b.summaries[j].grain);
    }
};

/* blockIdx.y counts units, and x the patches down one. */
template <bool WIDE> RF_INLINE void decode(const rf_decode_arguments &args) {
    __shared__ decode_room<WIDE> rooms[WARPS];
    const rf_search_params &params = args.params;
    const rf_unit unit = rf_unit_at(&args.batch, (int)blockIdx.y);
    const int64_t strip = rf_round_start(&params) / RF_STRIP + unit.strip;
    const int64_t top = strip * RF_STRIP + blockIdx.x * RF_PATCH_ROWS;
    const rf_patch_column column(params, (int64_t)unit.tile * RF_TILE + rf_warp() * RF_PATCH_COLS);
    const rf_row_mask mask(params, column.j);
    const bool needed = rf_max(top, mask.begin) < rf_min(top + RF_PATCH_ROWS, mask.end);
    if (rf_launch_failed(params.sink) || !__any_sync(RF_ALL_LANES, needed))
        return;
    decode_room<WIDE> &room = rooms[rf_warp()];
    if (const int r = rf_lane_index(); r < RF_PATCH_ROWS) {
        room.patch.rows[r] = rf_load_patch_row(params, top + r);
        room.rows[r] = rounding_of(args, params.a, top + r);
    }
    const decoded_sum<WIDE> sum = {args, room, rounding_of(args, params.b, column.j),
                                   add_up(args, room)};
    rf_finish_patch(params, room.patch, top, column, sum);
}

RF_KERNEL(rf_pairs_decode_f32, RF_TILE, 6, rf_decode_arguments) {
    decode<false>(args);
}

RF_KERNEL(rf_pairs_decode_f64, RF_TILE, 4, rf_decode_arguments) {
    decode<true>(args);
}
