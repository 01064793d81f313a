/* Eight warps multiply a tile of B by a strip of A, both of unsigned bytes as residues.h packs
 * them. There is one way for Hopper and one for every other card, and they look the same:
 *
 *     rf_multiplier multiplier(stages, source);     in a block of RF_MULTIPLIER_THREADS
 *     if (multiplier.start())
 *         multiplier.multiply(slabs, sums);         for one product after another
 *
 * source() gives the next slabs, and is called well ahead of their use. A warp gets fragments of 16
 * rows of B by 8 of A, from rf_first_b_row() and rf_first_a_row() on. */
#ifndef RF_CUDA_GEMM_MULTIPLIER_CUH
#define RF_CUDA_GEMM_MULTIPLIER_CUH

#include "cuda/gemm/pipeline.cuh"
#include "cuda/search/kernels/residues.h"

/* Both are NULL after the last. A stage holds the one of A, and then the one of B. */
struct rf_slabs {
    const char *a, *b;
};

constexpr int RF_TILE_SLAB_BYTES = RF_TILE * RF_RESIDUE_COLS;
constexpr int RF_BLOCK_BYTES = RF_BLOCK_ROWS * RF_BLOCK_COLS;
constexpr int RF_MMA_DEPTH = 2 * RF_BLOCK_COLS, RF_FRAGMENT_ROWS = 2 * RF_BLOCK_ROWS;

#ifdef RF_HOPPER
constexpr int RF_B_FRAGMENTS = 1, RF_A_FRAGMENTS = 32;
constexpr int RF_MULTIPLIER_THREADS = RF_PAIRS_THREADS + RF_WARP;
#else
constexpr int RF_B_FRAGMENTS = 4, RF_A_FRAGMENTS = 8;
constexpr int RF_MULTIPLIER_THREADS = RF_PAIRS_THREADS;
#endif

using rf_byte_sums = int32_t[RF_B_FRAGMENTS][RF_A_FRAGMENTS][4];

RF_INLINE int rf_first_b_row() {
    return rf_warp() * RF_B_FRAGMENTS * RF_FRAGMENT_ROWS % RF_TILE;
}

RF_INLINE int rf_first_a_row() {
    return rf_warp() * RF_B_FRAGMENTS * RF_FRAGMENT_ROWS / RF_TILE * RF_A_FRAGMENTS * RF_BLOCK_ROWS;
}

#ifdef RF_HOPPER

/* A ninth warp keeps a ring of stages filled. Each group of four others takes half of the tile,
 * straight from there. The groups never wait for each other, so one can multiply while the other
 * stores. */
template <typename Source> class rf_multiplier {
    static constexpr int WARPS = RF_PAIRS_THREADS / RF_WARP, GROUP_ROWS = RF_TILE / 2;

    struct ring {
        uint64_t filled[RF_MOST_RESIDUE_STAGES], spent[RF_MOST_RESIDUE_STAGES];
        alignas(RF_BLOCK_BYTES) char stages[RF_MOST_RESIDUE_STAGES][RF_RESIDUE_STAGE_BYTES];
    };
    static_assert(offsetof(ring, stages) == RF_RESIDUE_RING_BYTES);

    ring &shared = *rf_dynamic_shared<ring>();
    const int stages;
    int slot = 0, lap = 0; /* the lap's parity */
    Source source;

    __device__ void advance() {
        slot = slot + 1 < stages ? slot + 1 : 0;
        lap ^= slot == 0;
    }

    __device__ void feed() {
        for (rf_slabs next; (next = source()).a; advance()) {
            char *stage = shared.stages[slot];
            uint64_t *filled = &shared.filled[slot];
            rf_barrier_wait(&shared.spent[slot], lap ^ 1);
            rf_barrier_expect(filled, RF_RESIDUE_STAGE_BYTES);
            rf_copy_bulk(stage, next.a, RF_RESIDUE_SLAB_BYTES, filled);
            rf_copy_bulk(stage + RF_RESIDUE_SLAB_BYTES, next.b, RF_TILE_SLAB_BYTES, filled);
        }
    }

    static __device__ uint64_t operand(const char *rows, int col) {
        return rf_group_operand(rows + col * RF_BLOCK_ROWS, RF_BLOCK_BYTES,
                                RF_BLOCK_ROWS * RF_RESIDUE_COLS);
    }

    __device__ void begin_slab(rf_byte_sums &sums, bool add) const {
        const char *a = shared.stages[slot];
        const char *b = a + RF_RESIDUE_SLAB_BYTES +
                        rf_first_b_row() / GROUP_ROWS * GROUP_ROWS * RF_RESIDUE_COLS;
        rf_barrier_wait(&shared.filled[slot], lap);
        rf_group_begin();
#pragma unroll
        for (int col = 0; col < RF_RESIDUE_COLS; col += RF_MMA_DEPTH)
            rf_group_mma_u8(sums[0], operand(b, col), operand(a, col), add || col);
        rf_group_commit();
    }

    __device__ void release_previous() const {
        if (rf_lane_index() == 0)
            rf_barrier_arrive(&shared.spent[(slot ? slot : stages) - 1]);
    }

  public:
    __device__ rf_multiplier(int stage_count, Source slabs) : stages(stage_count), source(slabs) {
        if ((int)threadIdx.x < stages) {
            rf_barrier_init(&shared.filled[threadIdx.x], 1);
            rf_barrier_init(&shared.spent[threadIdx.x], WARPS);
        }
        __syncthreads();
    }

    /* False in the ninth warp, which has then done all of its work. */
    __device__ bool start() {
        if (threadIdx.x == RF_PAIRS_THREADS)
            feed();
        return threadIdx.x < RF_PAIRS_THREADS;
    }

    __device__ __forceinline__ void multiply(int slabs, rf_byte_sums &sums) {
#pragma unroll 1
        for (int slab = 0; slab < slabs; slab++, advance()) {
            begin_slab(sums, slab > 0);
            rf_group_wait<1>(sums[0]);
            if (slab > 0)
                release_previous();
        }
        rf_group_wait<0>(sums[0]);
        release_previous();
    }
};

#else

/* Each warp takes 64 rows of B by 64 of A. */
struct rf_byte_operands {
    static constexpr int STAGE_BYTES = RF_RESIDUE_STAGE_BYTES;
    static constexpr int GROUPS = RF_RESIDUE_COLS / RF_MMA_DEPTH;
    uint32_t b[RF_B_FRAGMENTS][4], a[RF_A_FRAGMENTS / 2][4];

    /* The blocks of 16 rows by 32 columns: down first, and then along. */
    static __device__ void load(uint32_t (&words)[4], const char *slab, int row, int group) {
        const int lane = rf_lane_index(), block = lane / RF_BLOCK_ROWS;
        rf_load_matrices(words, slab + (row + block % 2 * RF_BLOCK_ROWS) * RF_RESIDUE_COLS +
                                    (2 * group + block / 2) * RF_BLOCK_BYTES +
                                    lane % RF_BLOCK_ROWS * RF_BLOCK_COLS);
    }

    __device__ void load(const char *stage, int group) {
        static_assert(RF_A_FRAGMENTS == 2 * RF_B_FRAGMENTS);
#pragma unroll
        for (int m = 0; m < RF_B_FRAGMENTS; m++) {
            load(a[m], stage, rf_first_a_row() + m * RF_FRAGMENT_ROWS, group);
            load(b[m], stage + RF_RESIDUE_SLAB_BYTES, rf_first_b_row() + m * RF_FRAGMENT_ROWS,
                 group);
        }
    }

    __device__ void multiply(rf_byte_sums &sums) const {
#pragma unroll
        for (int m = 0; m < RF_B_FRAGMENTS; m++)
#pragma unroll
            for (int n = 0; n < RF_A_FRAGMENTS; n++)
                rf_mma_u8(sums[m][n], b[m], {a[n / 2][n % 2], a[n / 2][n % 2 + 2]});
    }
};

template <typename Source> class rf_multiplier {
    struct fetcher {
        Source source;

        __device__ void operator()(char *stage) {
            if (const rf_slabs next = source(); next.a) {
                rf_copy_block<RF_RESIDUE_SLAB_BYTES>(stage, next.a);
                rf_copy_block<RF_TILE_SLAB_BYTES>(stage + RF_RESIDUE_SLAB_BYTES, next.b);
            }
        }
    };
    rf_pipeline<rf_byte_operands, fetcher> pipeline;

  public:
    __device__ rf_multiplier(int stages, Source source)
        : pipeline(rf_dynamic_shared<char>(), min(stages, 3), {source}) {}

    __device__ bool start() {
        return pipeline.start(false);
    }

    __device__ __forceinline__ void multiply(int slabs, rf_byte_sums &sums) {
        memset(sums, 0, sizeof sums);
#pragma unroll 1
        for (int slab = 0; slab < slabs; slab++)
            pipeline.step(sums);
    }
};

#endif

#endif
