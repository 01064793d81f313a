/* A thread's own cell, in registers. The SIMPLE kind serves sums and means of elements that doubles
 * hold, with nothing to ask of the job in its loop. */
#ifndef RF_CUDA_KEYED_KERNELS_PARTIAL_CUH
#define RF_CUDA_KEYED_KERNELS_PARTIAL_CUH

#include "cuda/keyed/kernels/keys.cuh"
#include "keyed/sums.h"

template <bool SIMPLE> struct KeyedPartial {
    double words[RF_MOST_WORDS] = {};

    static __device__ rf_formula formula(const rf_keyed_job &job) {
        return !SIMPLE                          ? job.formula
               : job.formula == RF_FORMULA_MEAN ? RF_FORMULA_MEAN
                                                : RF_FORMULA_SUM;
    }

    __device__ __forceinline__ rf_cell cell() {
        return rf_cell_of(words, 1);
    }

    /* Both numbers are as they were loaded. */
    __device__ __forceinline__ void add(const rf_keyed_job &job, rf_visit visit, double x,
                                        double weight) {
        if constexpr (SIMPLE) {
            rf_cascade_add_element(cell(), x);
            words[RF_COUNT] += 1;
        } else {
            rf_add_visited(cell(), &job, job.formula, visit, rf_term_of(x, job.x.matrix.type),
                           rf_is_weighted(&job) ? rf_term_of(weight, job.weights.matrix.type)
                                                : rf_term{1, 0});
        }
    }

    /* Adds it to a cell that other threads add to as well. */
    __device__ __forceinline__ void share(const rf_keyed_job &job, double *first_word,
                                          int64_t pitch) {
        rf_merge_cells(rf_cell{first_word, pitch, true, false}, cell(), formula(job));
    }
};

/* Defines a kernel in both kinds. */
#define RF_KEYED_KERNELS(name, threads, simple_blocks, blocks, function)                           \
    RF_KERNEL(name##_simply, threads, simple_blocks, rf_keyed_arguments) {                         \
        function<true>(args);                                                                      \
    }                                                                                              \
    RF_KERNEL(name, threads, blocks, rf_keyed_arguments) {                                         \
        function<false>(args);                                                                     \
    }

#endif
