/* The main loop for the architecture that is being compiled. A kernel has RF_LOOP_THREADS threads,
 * and rf_size_loop gives its stages and shared memory.
 *
 *     rf_main_loop<TYPE, Source> loop(memory, stages, source, a_rows);
 *     if (loop.start())
 *         loop.multiply(slabs, epilogue);    and so on, for as long as the source gives slabs
 *
 * Only the first `a_rows` rows of a strip are sure to be read. start() is true in the first
 * RF_GEMM_THREADS threads, for which loop.sync() is a barrier. multiply() calls epilogue(sums) on
 * the product of the next slabs. If its third argument is a `shift` other than 0, that product
 * counts 2^shift times, and twice as many slabs more are added to it. A fourth argument is
 * called before the epilogue: on Hopper, while the tensor cores are still at work.
 *
 * A third template argument, NARROW, promises signed bytes and no more than RF_NARROW_STRIP
 * `a_rows`. Hopper then multiplies only those.
 *
 * loop.take_turns(slabs) is a hint for a kernel whose products all have that length, and whose
 * epilogues take about as long as they do.
 *
 * For lane 4 g + t, sums[m][n][i] is the product of two of the warp's rows: 16 m + 8 (i / 2) + g of
 * B, and 8 n + 2 t + i % 2 of A. */
#ifndef RF_CUDA_GEMM_LOOP_CUH
#define RF_CUDA_GEMM_LOOP_CUH

#include "cuda/gemm/operands.cuh"

#ifdef RF_HOPPER
#include "cuda/gemm/wgmma.cuh"
#else
#include "cuda/gemm/mma.cuh"
#endif

#endif
