/* The residues of dot products, on the int8 tensor cores. Nothing here is rounded: a slice is short
 * enough for its sums to fit in 31 bits.
 *
 * Each block stays on its multiprocessor and takes every gridDim.x-th item, which is one part of
 * one unit. Items go through all units for one part before the next, so blocks that run together
 * share their operands in the cache. Copies run ahead from one item into the next. */
#include "cuda/gemm/loop.cuh"
#include "cuda/search/kernels/residues.cuh"
#include "cuda/search/kernels/sink.cuh"

struct item {
    int unit, part, modulus, first_slab, slabs;

    __device__ item(const rf_products_arguments &args, int number) {
        const rf_residue_batch &batch = args.batch;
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
        return (plane * args.moduli.slabs + next.first_slab) * RF_STRIP_SLAB_BYTES;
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
            a += RF_STRIP_SLAB_BYTES;
            b += RF_STRIP_SLAB_BYTES;
        }
        left--;
        return {a, b};
    }
};

RF_INLINE uint32_t *part_words(const rf_residue_batch &batch, int unit, int part) {
    return reinterpret_cast<uint32_t *>(batch.products +
                                        ((int64_t)unit * batch.parts + part) * RF_UNIT_PAIRS);
}

/* The epilogue: reduces a warp's sums to residues. A lane packs its four sums for one row of B,
 * from two fragments, into a word. Rows beyond the round are left out, 64 at a time. */
RF_INLINE void store(const rf_products_arguments &args, const item &done,
                     const rf_warp_sums<int32_t> &sums) {
    const int b_row = rf_warp_b_row(), a_row = rf_warp_a_row();
    const rf_modulus modulus = args.moduli.of[done.modulus];
    const int rows = args.rows - rf_unit_at(&args.batch, done.unit).strip * RF_STRIP - a_row;
    const int g = rf_lane_index() / 4, t = rf_lane_index() % 4;
    const int octet = a_row / RF_CORE_ROWS + t / 2;
    uint32_t *out =
        part_words(args.batch, done.unit, done.part) + (octet * RF_TILE + b_row + g) * 2 + t % 2;
#pragma unroll
    for (int n = 0; n < RF_A_FRAGMENTS; n += 2) {
        if (n % 8 == 0 && n * RF_CORE_ROWS >= rows)
            return;
#pragma unroll
        for (int m = 0; m < 2 * RF_B_FRAGMENTS; m++)
            out[(n * RF_TILE + m * RF_CORE_ROWS) * 2] = rf_word_of([&](int byte) {
                const int32_t sum = sums[m / 2][n + byte / 2][m % 2 * 2 + byte % 2];
                return rf_residue<1>({(uint32_t)sum}, 0, modulus);
            });
    }
}

RF_KERNEL(rf_pairs_products, RF_LOOP_THREADS, 1, rf_products_arguments) {
    if (rf_launch_failed(args.sink))
        return;
    rf_main_loop<RF_UNSIGNED_BYTES, slab_source> loop(rf_dynamic_shared<char>(), args.stages,
                                                      slab_source{args});
    if (!loop.start())
        return;
#pragma unroll 1
    for (int n = (int)blockIdx.x; n < args.batch.count * args.batch.parts; n += (int)gridDim.x) {
        const item next(args, n);
        loop.multiply(next.slabs, [&](const auto &sums) { store(args, next, sums); });
    }
}

/* Adds each unit's slices up into its first. A thread takes a word, and blockIdx.y counts units. */
RF_KERNEL(rf_pairs_merge_slices, RF_PAIRS_THREADS, 1, rf_products_arguments) {
    constexpr int PART_WORDS = RF_UNIT_PAIRS / sizeof(uint32_t);
    constexpr int PATCH_WORDS = RF_PATCH_ROWS * RF_TILE / sizeof(uint32_t);
    const int unit = (int)blockIdx.y, word = (int)rf_grid_thread() % PART_WORDS;
    const int first = (int)rf_grid_thread() / PART_WORDS;
    const int top = rf_unit_at(&args.batch, unit).strip * RF_STRIP;
    if (top + word / PATCH_WORDS * RF_PATCH_ROWS >= args.rows)
        return;
    uint32_t sums[4] = {};
    for (int part = first; part < args.batch.parts; part += args.moduli.count) {
        const uint32_t residues = part_words(args.batch, unit, part)[word];
#pragma unroll
        for (int byte = 0; byte < 4; byte++)
            sums[byte] += residues >> 8 * byte & UINT8_MAX;
    }
    part_words(args.batch, unit, first)[word] =
        rf_word_of([&](int byte) { return rf_residue<1>({sums[byte]}, 0, args.moduli.of[first]); });
}
