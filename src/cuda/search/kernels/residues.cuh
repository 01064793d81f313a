/* Taking residues, a word at a time. */
#ifndef RF_CUDA_SEARCH_KERNELS_RESIDUES_CUH
#define RF_CUDA_SEARCH_KERNELS_RESIDUES_CUH

#include "cuda/runtime/kernels/common.cuh"
#include "cuda/search/kernels/residues.h"

/* The residue of `bias` plus the number in these words. Weighing its bytes leaves a congruent y
 * below 2^20, and y * inverse exceeds the true quotient by less than 2^-2 / value: too little to
 * pass a whole number. Read as a float, y is subnormal, so a product rounded towards zero is that
 * quotient's floor, for half of what an integer product costs. */
template <int WORDS>
RF_INLINE uint32_t rf_residue(const uint32_t (&words)[WORDS], uint32_t bias,
                              const rf_modulus &modulus) {
    uint32_t y = bias;
#pragma unroll
    for (int w = 0; w < WORDS; w++)
        y = __dp4a(words[w], modulus.weights[w], y);
    return y - rf_bits32(__fmul_rz(rf_from_bits32(y), modulus.inverse)) * modulus.value;
}

/* byte(0) to byte(3) in a word, from its low end. */
template <typename Byte> RF_INLINE uint32_t rf_word_of(Byte byte) {
    return __byte_perm(__byte_perm(byte(0), byte(1), 0x40), __byte_perm(byte(2), byte(3), 0x40),
                       0x5410);
}

#endif
