/* An instruction set's table of engines. */
#include "cpu/search/kernels.h"
#include "cpu/search/pairs.h"

#define ENGINES(filter)                                                                            \
    {                                                                                              \
        &rf_direct_engine.base, &rf_tiles_engine.base, &rf_plain_engine.base, &(filter).base,      \
            &rf_argmin_engine.base, &rf_tree_engine.base, &rf_sparse_engine.base,                  \
            &rf_disjoint_engine.base, &rf_terms_engine.base, &rf_bits_engine.base,                 \
            &rf_equal_engine.base, &rf_overlap_engine.base, &rf_blocked_engine.base,               \
            &rf_blocked_csr_engine.base, NULL                                                      \
    }

static const rf_engine *const *engines(void) {
    static const rf_engine *const table[] = ENGINES(rf_filter_engine);
#ifdef RF_ISA_AVX512
    extern const rf_cpu_engine rf_filter_engine_avx2;
    static const rf_engine *const without_vnni[] = ENGINES(rf_filter_engine_avx2);
    if (!__builtin_cpu_supports("avx512vnni"))
        return without_vnni;
#endif
    return table;
}

const struct rf_pairs_kernels RF_ISA(rf_pairs) = {
    .engines = engines, .refine = rf_refine, .nonzeros = rf_nonzeros, .mark = rf_mark};
