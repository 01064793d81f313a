/* The main loop on Hopper's wgmma. loop.cuh says how to use it.
 *
 * One warpgroup keeps a ring of stages filled by bulk copies. Two others each take half of the
 * tile straight from there. They need not wait for each other, so one can multiply while the other
 * runs its epilogue.
 *
 * A slab that a stage holds already is not copied again. So if the stages are a multiple of a row's
 * slabs, whichever side stays the same stays in shared memory. */
#ifndef RF_CUDA_GEMM_WGMMA_CUH
#define RF_CUDA_GEMM_WGMMA_CUH

#include "cuda/gemm/operands.cuh"

constexpr int RF_GROUP_THREADS = 4 * RF_WARP, RF_LOOP_THREADS = RF_GEMM_THREADS + RF_GROUP_THREADS;

template <rf_operand_type TYPE, typename Source, bool NARROW = false> class rf_main_loop {
    using sums_type = rf_warp_sums<rf_sum_of<TYPE>>;
    static constexpr int WARPS = RF_GEMM_THREADS / RF_WARP;
    /* The three groups start with 168 registers a thread, and share those out. */
    static constexpr int PRODUCER_REGISTERS = 40, CONSUMER_REGISTERS = 232;

    struct ring {
        uint64_t filled[RF_MOST_RING_STAGES], spent[RF_MOST_RING_STAGES], turns[2];
        rf_slabs held[RF_MOST_RING_STAGES];
        alignas(RF_CORE_BYTES) char stages[RF_MOST_RING_STAGES][RF_STAGE_BYTES];
    };
    static_assert(offsetof(ring, stages) == RF_RING_HEADER_BYTES);

    ring &shared;
    const int stages, a_bytes;
    int slot = 0, lap = 0; /* `lap` is the barriers' phase bit */
    const int group = group_of_thread();
    bool takes_turns = false;
    int turn = group; /* the phase bit of its latest: the first group need not wait at first */
    Source source;

    static __device__ int group_of_thread() {
        return rf_shuffle((int)threadIdx.x / RF_GROUP_THREADS, 0); /* which shows it is uniform */
    }

    __device__ void advance() {
        slot = slot + 1 < stages ? slot + 1 : 0;
        lap ^= slot == 0;
    }

    /* One thread takes longer over a slab than the tensor cores do, so the group's warps take
     * turns. With at least as many stages as those, none is ever two phases ahead of a barrier. */
    __device__ void feed() {
        constexpr int PRODUCERS = RF_GROUP_THREADS / RF_WARP;
        int others = rf_warp() % PRODUCERS; /* slabs before this warp's next */
        for (rf_slabs next; (next = source()).a; advance()) {
            if (others-- > 0)
                continue;
            others = PRODUCERS - 1;
            char *stage = shared.stages[slot];
            uint64_t *filled = &shared.filled[slot];
            rf_barrier_wait(&shared.spent[slot], lap ^ 1);
            const bool new_a = next.a != shared.held[slot].a, new_b = next.b != shared.held[slot].b;
            shared.held[slot] = next;
            rf_barrier_expect(filled, (new_a ? a_bytes : 0) + (new_b ? RF_TILE_SLAB_BYTES : 0));
            if (new_a)
                rf_copy_bulk(stage, next.a, a_bytes, filled);
            if (new_b)
                rf_copy_bulk(stage + RF_STRIP_SLAB_BYTES, next.b, RF_TILE_SLAB_BYTES, filled);
        }
    }

    /* An operand's address is in the lowest bits of its name, in units of 16 bytes. */
    __device__ uint64_t operand(int offset, int byte) const {
        const uint64_t first =
            rf_group_operand(shared.stages, RF_CORE_BYTES, RF_CORE_ROWS * RF_SLAB_COLS);
        const uint32_t further =
            slot * (RF_STAGE_BYTES / 16) + (offset + rf_slab_offset(0, byte)) / 16U;
        return first >> 32 << 32 | ((uint32_t)first + further);
    }

    __device__ void begin_slab(sums_type &sums, bool add) const {
        const int a = 0, b = RF_STRIP_SLAB_BYTES + group * (RF_TILE_SLAB_BYTES / 2);
        rf_barrier_wait(&shared.filled[slot], lap);
        rf_group_begin();
#pragma unroll
        for (int byte = 0; byte < RF_SLAB_COLS; byte += RF_MMA_DEPTH)
            if constexpr (NARROW)
                rf_group_mma_s8_narrow(sums[0], operand(b, byte), operand(a, byte), add || byte);
            else if constexpr (TYPE == RF_HALVES)
                rf_group_mma_f16(sums[0], operand(b, byte), operand(a, byte), add || byte);
            else if constexpr (TYPE == RF_SIGNED_BYTES)
                rf_group_mma_s8(sums[0], operand(b, byte), operand(a, byte), add || byte);
            else
                rf_group_mma_u8(sums[0], operand(b, byte), operand(a, byte), add || byte);
        rf_group_commit();
    }

    __device__ void release_previous() const {
        if (rf_lane_index() == 0)
            rf_barrier_arrive(&shared.spent[(slot ? slot : stages) - 1]);
    }

    template <typename Meanwhile>
    __device__ __forceinline__ void take_slabs(sums_type &sums, int slabs, bool add,
                                               Meanwhile meanwhile) {
        if (takes_turns)
            rf_barrier_wait(&shared.turns[group], turn ^= 1);
#pragma unroll 1
        for (int slab = 0; slab < slabs; slab++, advance()) {
            begin_slab(sums, add || slab > 0);
            if (takes_turns && slab == slabs - 1 && rf_lane_index() == 0)
                rf_barrier_arrive(&shared.turns[1 - group]);
            rf_group_wait<1>();
            if (slab > 0)
                release_previous();
        }
        meanwhile();
        rf_group_wait<0>();
        rf_group_pin(sums[0]);
        release_previous();
    }

  public:
    __device__ rf_main_loop(char *memory, int stage_count, Source slabs, int a_rows = RF_STRIP)
        : shared(*reinterpret_cast<ring *>(memory)), stages(stage_count),
          a_bytes(rf_slab_offset((a_rows + RF_CORE_ROWS - 1) & -RF_CORE_ROWS, 0)), source(slabs) {
        if ((int)threadIdx.x < stages) {
            shared.held[threadIdx.x] = {};
            rf_barrier_init(&shared.filled[threadIdx.x], 1);
            rf_barrier_init(&shared.spent[threadIdx.x], WARPS);
        }
        if (threadIdx.x < 2)
            rf_barrier_init(&shared.turns[threadIdx.x], WARPS / 2);
        __syncthreads();
    }

    /* False in the producer's group, which has then done all of its work. */
    __device__ __forceinline__ bool start() {
        if (threadIdx.x >= RF_GEMM_THREADS) {
            rf_group_shrink<PRODUCER_REGISTERS>();
            if (rf_lane_index() == 0)
                feed();
            return false;
        }
        rf_group_grow<CONSUMER_REGISTERS>();
        return true;
    }

    /* Each group then has the tensor cores to itself, while the other runs its epilogue. */
    __device__ void take_turns(int slabs) {
        takes_turns = 2 * slabs <= stages;
    }

    __device__ void sync() const {
        rf_sync_first<RF_GEMM_THREADS>();
    }

    template <typename Epilogue, typename Meanwhile = rf_nothing>
    __device__ __forceinline__ void multiply(int slabs, Epilogue epilogue, int shift = 0,
                                             Meanwhile meanwhile = {}) {
        sums_type sums;
        if constexpr (NARROW)
            memset(sums, 0, sizeof sums);
        take_slabs(sums, slabs, false, meanwhile);
        if constexpr (TYPE == RF_SIGNED_BYTES)
            if (shift) {
                rf_shift_sums(sums, shift);
                rf_group_pin(sums[0]);
                take_slabs(sums, 2 * slabs, true, rf_nothing());
            }
        epilogue(sums);
    }
};

#endif
