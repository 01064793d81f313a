/* The residues of dot products, on the int8 tensor cores. Nothing here is rounded: a slice is short
 * enough for its sums to fit in 31 bits.
 *
 * Each block stays on its multiprocessor and takes every gridDim.x-th item, which is one part of
 * one unit. Items go through all units for one part before the next, so blocks that run together
 * share their operands in the cache. Copies run ahead from one item into the next. */
#include "cuda/kernels/pairs/multiplier.cuh"
#include "cuda/kernels/pairs/residues.cuh"
#include "cuda/kernels/pairs/sink.cuh"

struct item {
    int unit, part, modulus, first_slab, slabs;

    __device__ item(const rf_products_arguments &args, int number) {
        const rf_batch &batch = args.batch;
        unit = number % batch.count;
        part = number / batch.count;
        modulus = part % args.moduli.count;
        first_slab = part / args.moduli.count * batch.slice_slabs;
        slabs = min(batch.slice_slabs, args.moduli.slabs - first_slab);
    }
};

/* Gives the slabs of this block's items, one after another. */
class slab_source {
    const rf_products_arguments &args;
    int number = (int)blockIdx.x, left = 0;
    const char *a = nullptr, *b = nullptr;

    __device__ int64_t offset(const item &next, int64_t strip) const {
        const int64_t plane = strip * args.moduli.count + next.modulus;
        return (plane * args.moduli.slabs + next.first_slab) * RF_RESIDUE_SLAB_BYTES;
    }

  public:
    __device__ explicit slab_source(const rf_products_arguments &arguments) : args(arguments) {}

    __device__ rf_slabs operator()() {
        if (left == 0) {
            if (number >= args.batch.count * args.batch.parts)
                return {};
            const item next(args, number);
            const rf_unit unit = rf_unit_at(&args.batch, next.unit);
            a = args.a + offset(next, unit.strip);
            b = args.b + offset(next, unit.tile / 2) + unit.tile % 2 * RF_TILE_SLAB_BYTES;
            left = next.slabs;
            number += (int)gridDim.x;
        } else {
            a += RF_RESIDUE_SLAB_BYTES;
            b += RF_RESIDUE_SLAB_BYTES;
        }
        left--;
        return {a, b};
    }
};

RF_INLINE void store(const rf_products_arguments &args, const item &done, const rf_byte_sums &sums) {
    constexpr int ROW_WORDS = RF_PATCH_ROWS / sizeof(uint32_t);
    const rf_modulus modulus = args.moduli.of[done.modulus];
    const int64_t part = (int64_t)done.unit * args.batch.parts + done.part;
    uint32_t *out = reinterpret_cast<uint32_t *>(args.batch.products + part * RF_UNIT_PAIRS) +
                    (rf_first_a_row() / RF_PATCH_ROWS * RF_TILE + rf_first_b_row()) * ROW_WORDS +
                    rf_lane_index();
    const int rows =
        args.rows - rf_unit_at(&args.batch, done.unit).strip * RF_RESIDUE_STRIP - rf_first_a_row();
#pragma unroll
    for (int n = 0; n < RF_A_FRAGMENTS / 2; n++) {
        if (n % 4 == 0 && n * RF_PATCH_ROWS >= rows)
            return;
#pragma unroll
        for (int m = 0; m < 2 * RF_B_FRAGMENTS; m++)
            out[(n * RF_TILE + m * RF_BLOCK_ROWS) * ROW_WORDS] = rf_word_of([&](int byte) {
                const int32_t sum = sums[m / 2][2 * n + byte / 2][m % 2 * 2 + byte % 2];
                return rf_residue<1>({(uint32_t)sum}, 0, modulus);
            });
    }
}

RF_KERNEL(rf_pairs_products, RF_MULTIPLIER_THREADS, 1, rf_products_arguments) {
    if (rf_given_up(args.sink))
        return;
    rf_multiplier multiplier(args.stages, slab_source{args});
    if (!multiplier.start())
        return;
#pragma unroll 1
    for (int n = (int)blockIdx.x; n < args.batch.count * args.batch.parts; n += (int)gridDim.x) {
        const item next(args, n);
        rf_byte_sums sums;
        multiplier.multiply(next.slabs, sums);
        store(args, next, sums);
    }
}
