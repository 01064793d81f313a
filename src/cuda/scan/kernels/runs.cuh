/* A thread's run of neighbouring steps: its sum, and its results. Bit k of `heads` starts the sum
 * again at step k. The run is in registers, and also in `own` shared memory, for the rare loops
 * that are not unrolled. The results replace it there. */
#ifndef RF_CUDA_SCAN_KERNELS_RUNS_CUH
#define RF_CUDA_SCAN_KERNELS_RUNS_CUH

#include "cuda/runtime/kernels/loaded.cuh"
#include "cuda/scan/kernels/arguments.h"
#include "cuda/scan/kernels/prefix.cuh"

/* How elements and results are held. Floats serve where the types of both are at most f32. Doubles
 * hold 64-bit integers as their bits: elements if LONG, and results of that type. */
template <typename Held, bool LONG> struct ScanKind {
    using Value = Held;
    static constexpr bool NARROW = sizeof(Held) == sizeof(float);

    template <int N>
    static __device__ __forceinline__ void skip_nan(const rf_scan_job &job, Value (&x)[N]) {
        if (!LONG && job.skip_nan)
#pragma unroll
            for (Value &each : x)
                each = each == each ? each : 0;
    }

    static __device__ __forceinline__ void add(const rf_scan_job &job, ScanPrefix &sum, Value x) {
        if constexpr (LONG) {
            const rf_term term = rf_term_of(x, job.x.matrix.type == RF_I64 ? RF_I64 : RF_U64);
            sum.add(term.value);
            sum.add_low(term.rest, term.rest);
        } else {
            sum.add(x);
        }
    }

    /* The sum of a run of f32 is nearly always a double, which two roundings show. */
    template <int N>
    static __device__ __forceinline__ void add_all(const rf_scan_job &job, ScanPrefix &sum,
                                                   const Value (&x)[N]) {
        if constexpr (NARROW) {
            double down = x[0], up = x[0];
#pragma unroll
            for (int k = 1; k < N; k++) {
                down = __dadd_rd(down, x[k]);
                up = __dadd_ru(up, x[k]);
            }
            if (up - down == 0)
                return sum.add(up);
        }
#pragma unroll
        for (const Value each : x)
            add(job, sum, each);
        if (!LONG && rf_is_nan(sum.up))
#pragma unroll
            for (const Value each : x)
                sum.note(each);
    }

    /* Moves the sum on past the run. */
    template <int N>
    static __device__ __forceinline__ void pass(const rf_scan_job &job, ScanPrefix &sum,
                                                const Value (&x)[N], unsigned heads) {
        if (heads)
            sum = ScanPrefix();
        const int last_head = 31 - __clz((int)(heads | 1));
        Value tail[N];
#pragma unroll
        for (int k = 0; k < N; k++)
            tail[k] = k >= last_head ? x[k] : 0;
        add_all(job, sum, tail);
    }

    /* Results of f32 from one double rounded down and one up, and of f64 from the ends of the
     * prefix. False if the ends differ anywhere. A PLAIN run is inclusive, and has no head after
     * its first step. */
    template <bool PLAIN, int N>
    static __device__ __forceinline__ bool round_ends(const rf_scan_job &job, ScanPrefix sum,
                                                      const Value (&x)[N], unsigned heads,
                                                      Value *own) {
        if constexpr (NARROW) {
            sum.down = __dadd_rd(sum.high, sum.down);
            sum.up = __dadd_ru(sum.high, sum.up);
        }
        /* Sums of f32 are multiples of the least one, so only a zero rounds to one; and rounding up
         * makes that +0. */
        const auto ends = [&](Value &most) {
            most = NARROW ? (Value)sum.up : (Value)(sum.high + sum.up);
            return most == (NARROW ? (Value)sum.down : (Value)(sum.high + sum.down));
        };
        bool settled = true;
#pragma unroll
        for (int k = 0; k < N; k++) {
            if (!PLAIN && heads >> k & 1)
                sum = ScanPrefix();
            if (!PLAIN && job.exclusive)
                settled &= ends(own[k]);
            if constexpr (NARROW)
                sum.add_low(x[k], x[k]);
            else
                add(job, sum, x[k]);
            if (PLAIN || !job.exclusive)
                settled &= ends(own[k]);
        }
        return settled;
    }

    /* False if a result is unsettled. */
    template <int N>
    static __device__ __forceinline__ bool results(const rf_scan_job &job, ScanPrefix sum,
                                                   const Value (&x)[N], unsigned heads,
                                                   Value *own) {
        if (heads & 1)
            sum = ScanPrefix();
        if (job.type == (NARROW ? RF_F32 : RF_F64) &&
            (heads > 1 || job.exclusive ? round_ends<false>(job, sum, x, heads, own)
                                        : round_ends<true>(job, sum, x, heads, own)))
            return true;
#pragma unroll
        for (int k = 0; k < N; k++)
            own[k] = x[k];
        bool settled = true;
#pragma unroll 1
        for (int k = 0; k < N; k++) {
            if (heads >> k & 1)
                sum = ScanPrefix();
            ScanPrefix rounded = sum;
            add(job, sum, own[k]);
            sum.note(LONG ? 0 : own[k]);
            if (!job.exclusive)
                rounded = sum;
            double result;
            settled &= rounded.round_to(job.type, result);
            if (job.type == RF_I64)
                own[k] = (Value)result;
            else
                rf_store(own, NARROW ? RF_F32 : RF_F64, k, result);
        }
        return settled;
    }

    /* Stores result(k) at place(k) from `first`, where wanted(k). */
    template <int N, typename Wanted, typename Place, typename Result>
    static __device__ __forceinline__ void store(const rf_scan_job &job, int64_t first,
                                                 Wanted wanted, Place place, Result result) {
        if (rf_type_size(job.type) == sizeof(Value)) {
            Value *out = static_cast<Value *>(job.out) + first;
#pragma unroll
            for (int k = 0; k < N; k++)
                if (wanted(k))
                    out[place(k)] = result(k);
            return;
        }
#pragma unroll 4
        for (int k = 0; k < N; k++)
            if (wanted(k))
                rf_store_result(job.out, job.type, first + place(k), result(k));
    }
};

/* Defines a kernel for each kind. */
#define RF_SCAN_KERNELS(name, narrow_blocks, blocks, function)                                     \
    RF_KERNEL(name##_narrow, RF_SCAN_THREADS, narrow_blocks, rf_scan_arguments) {                  \
        function<ScanKind<float, false>>(args);                                                    \
    }                                                                                              \
    RF_KERNEL(name##_wide, RF_SCAN_THREADS, blocks, rf_scan_arguments) {                           \
        function<ScanKind<double, false>>(args);                                                   \
    }                                                                                              \
    RF_KERNEL(name##_long, RF_SCAN_THREADS, blocks, rf_scan_arguments) {                           \
        function<ScanKind<double, true>>(args);                                                    \
    }

#endif
