/* Rounds a panel's scaled rows to whole numbers and packs their residues, as residues.h lays them
 * out. A warp takes 8 rows by 64 columns, and a lane every fourth of a row's: the order of the
 * columns is nothing to a dot product, as long as all rows have the same.
 *
 * Scaling a row in range is exact, and so is the change that rounding makes, which is noted. A row
 * out of range becomes zeros, and none of its pairs is settled from them. */
#include "cuda/search/kernels/residues.cuh"
#include "cuda/search/kernels/scaled.cuh"

static_assert(RF_SLAB_COLS == RF_QUAD * RF_QUAD_SHARE && RF_QUAD_SHARE == RF_CORE_COLS);

/* Puts the whole number nearest to x into the words, anchors and all, and returns what is left. */
template <int WORDS> RF_INLINE double round_into(uint32_t (&words)[WORDS], double x) {
    if constexpr (WORDS == 3) {
        const double high = fma(x, 0x1p-52, RF_HIGH_ANCHOR);
        words[2] = (uint32_t)rf_bits(high);
        x = fma(high - RF_HIGH_ANCHOR, -0x1p52, x);
    }
    const double low = x + RF_LOW_ANCHOR;
    words[0] = (uint32_t)rf_bits(low);
    words[1] = (uint32_t)(rf_bits(low) >> 32);
    return x - (low - RF_LOW_ANCHOR);
}

/* The quad adds its columns to the row's record. */
RF_INLINE void note(rf_rounding &row, double changes, uint32_t peak) {
    const uint32_t residual = rf_warp_sum(
        (uint32_t)__double2int_ru(changes * (RF_OUTWARD * (1 << RF_RESIDUAL_BITS))), RF_QUAD);
    peak = rf_warp_merge(
        peak, [](uint32_t a, uint32_t b) { return max(a, b); }, RF_QUAD);
    if (rf_lane_index() % RF_QUAD)
        return;
    if (residual)
        atomicAdd(&row.residual, residual);
    if (peak)
        atomicMax(&row.peak, peak + 1);
}

template <int WORDS> RF_INLINE void encode(const rf_encode_arguments &args) {
    const rf_moduli &moduli = args.moduli;
    /* Last rows first: the summary pass has just left those in the cache. */
    const int64_t warp = (rf_grid_threads() - 1 - rf_grid_thread()) / RF_WARP;
    const int64_t slab = warp % moduli.slabs;
    const int64_t index = warp / moduli.slabs * RF_CORE_ROWS + rf_lane_index() / RF_QUAD;
    double x[RF_QUAD_SHARE];
    rf_read_scaled(args.panel, args.centre, index, slab * RF_SLAB_COLS,
                   rf_power_of_two(moduli.bits), x);

    uint32_t words[RF_QUAD_SHARE][WORDS], peak = 0;
    double changes = 0;
#pragma unroll
    for (int n = 0; n < RF_QUAD_SHARE; n++) {
        changes += fabs(round_into(words[n], x[n]));
        peak = max(peak, (uint32_t)(rf_bits(x[n]) >> 32) & INT32_MAX);
    }
    note(static_cast<rf_rounding *>(args.panel.table)[index], changes, peak);

    constexpr int SLAB = RF_STRIP_SLAB_BYTES / sizeof(uint4);
    const int row = (int)(index % RF_STRIP);
    uint4 *out = static_cast<uint4 *>(args.panel.packed) +
                 (index / RF_STRIP * moduli.count * moduli.slabs + slab) * SLAB +
                 row / RF_CORE_ROWS * RF_WARP + rf_lane_index() % RF_QUAD * RF_CORE_ROWS +
                 row % RF_CORE_ROWS;
#pragma unroll 1
    for (int m = 0; m < moduli.count; m++, out += (int64_t)moduli.slabs * SLAB) {
        const rf_modulus modulus = moduli.of[m];
        const auto word = [&](int w) {
            return rf_word_of(
                [&](int byte) { return rf_residue(words[4 * w + byte], modulus.bias, modulus); });
        };
        *out = {word(0), word(1), word(2), word(3)};
    }
}

/* The grid covers whole strips, and no more. */
RF_KERNEL(rf_pairs_encode, RF_PAIRS_THREADS, 3, rf_encode_arguments) {
    if (args.moduli.bits <= RF_SHORT_BITS)
        encode<2>(args);
    else
        encode<3>(args);
}

/* A block for each sampled row, spread by the golden ratio, and a quad for each sampled slab. */
RF_KERNEL(rf_pairs_sample_depths, RF_PAIRS_THREADS, 1, rf_depths_arguments) {
    static_assert(RF_SAMPLED_SLABS * RF_QUAD == RF_PAIRS_THREADS);
    __shared__ rf_depths row;
    const int mine = (int)threadIdx.x;
    if (mine < RF_DEPTHS)
        row.elements[mine] = 0;
    if (mine == 0)
        row.peaks = 0;
    __syncthreads();

    const int64_t index = args.panel.x.rows * (uint32_t)(blockIdx.x * 0x9e3779b9U) >> 32;
    const int64_t slab = mine / RF_QUAD * max(args.slabs / RF_SAMPLED_SLABS, 1);
    double x[RF_QUAD_SHARE], peak = 0;
    rf_read_scaled(args.panel, args.centre, index, slab * RF_SLAB_COLS, 1, x);
#pragma unroll
    for (int n = 0; n < RF_QUAD_SHARE; n++) {
        peak = fmax(peak, fabs(x[n]));
        if (x[n] != 0)
            atomicAdd(&row.elements[min(-ilogb(rf_grain(x[n])), RF_DEPTHS - 1)], 1U);
    }
    atomicMax(&row.peaks, (uint32_t)(peak * (1 << RF_PEAK_BITS)));
    __syncthreads();

    if (mine < RF_DEPTHS)
        atomicAdd(&args.depths->elements[mine], row.elements[mine]);
    if (mine == 0)
        atomicAdd(&args.depths->peaks, row.peaks);
}
