/* Finding a term in the inverted index, by linear probing. If the table has a slot for every key,
 * the key is the slot. Otherwise it is at most half full, so a search ends. */
#ifndef RF_CUDA_SEARCH_KERNELS_TERMS_CUH
#define RF_CUDA_SEARCH_KERNELS_TERMS_CUH

#include "cuda/search/kernels/rows.cuh"
#include "cuda/search/kernels/sparse.h"

static_assert((1 << RF_MOST_CHUNK_BITS) - 1 <= RF_POSTING_ROW_MASK);

struct alignas(16) rf_wide_posting {
    double scaled;
    int32_t place;

    static __device__ rf_wide_posting zero(int row) {
        return {0, row};
    }
    __device__ double value() const {
        return scaled;
    }
    __device__ int row() const {
        return place;
    }
};

struct rf_posting {
    uint64_t bits;

    static __device__ rf_posting zero(int row) {
        return {(uint64_t)row};
    }
    __device__ double value() const {
        return rf_from_bits(bits & ~(uint64_t)RF_POSTING_ROW_MASK);
    }
    __device__ int row() const {
        return (int)(bits & RF_POSTING_ROW_MASK);
    }
};

/* The slot that holds the term, or else the free one where it belongs, which CLAIM takes. */
template <bool CLAIM>
RF_INLINE rf_term_slot *rf_find_term(const rf_cuda_panel &b, int64_t chunk, int64_t col) {
    const uint64_t number = (uint64_t)(chunk * b.x.cols + col), slots = (uint64_t)b.slots;
    const bool direct = rf_possible_terms(&b) <= b.slots;
    constexpr uint64_t GOLDEN = 0x9e3779b97f4a7c15U;
    const uint64_t mixed = number * GOLDEN;
    rf_term_slot *terms = static_cast<rf_term_slot *>(b.table);
    if (direct)
        return terms + number;
    for (uint64_t slot = rf_multiply_high((mixed ^ mixed >> 32) * GOLDEN, slots);;
         slot = slot + 1 < slots ? slot + 1 : 0) {
        const uint64_t key =
            CLAIM ? atomicCAS(&terms[slot].key, 0ULL, number + 1ULL) : terms[slot].key;
        if (key == 0 || key == number + 1)
            return terms + slot;
    }
}

#endif
