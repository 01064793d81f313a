/* A thread's part of a prefix sum: the cascade that it starts from, and its next few elements. */
#ifndef RF_CUDA_SCAN_KERNELS_PREFIX_CUH
#define RF_CUDA_SCAN_KERNELS_PREFIX_CUH

#include "cuda/runtime/kernels/loaded.cuh"
#include "cuda/scan/kernels/arguments.h"

struct ScanPrefix {
    double words[RF_CASCADE_WORDS] = {};

    __device__ __forceinline__ rf_cell cell() {
        return rf_cell_of(words, 1);
    }

    __device__ __forceinline__ void merge(ScanPrefix other) {
        rf_cascade_merge(cell(), other.cell());
        words[RF_NON_FINITE] += other.words[RF_NON_FINITE];
    }

    /* A low word that has grown would spill sooner. */
    __device__ __forceinline__ void normalise() {
        const rf_ball sum = rf_two_sum(words[RF_HIGH], words[RF_LOW]);
        words[RF_HIGH] = sum.hi;
        words[RF_LOW] = sum.lo;
    }
};

/* Gives each lane the merge of its own and the lower lanes', back to the nearest that is a head. */
RF_INLINE ScanPrefix rf_segmented_warp_scan(ScanPrefix sum, unsigned heads) {
    const int lane = rf_lane_index();
    const int reach = lane - (31 - __clz((int)((heads | 1) & (RF_ALL_LANES >> (31 - lane)))));
#pragma unroll
    for (int by = 1; by < RF_WARP; by *= 2) {
        const ScanPrefix below = rf_shuffle_up(sum, (unsigned)by);
        if (by <= reach)
            sum.merge(below);
    }
    return sum;
}

/* What this lane's first step is added to, where `carry` is the same for lane 0 and `own` the sum
 * from this lane's last head on. `carry` moves on past the warp. */
RF_INLINE ScanPrefix rf_prefix_in_warp(ScanPrefix &carry, ScanPrefix own, bool has_head) {
    if (rf_lane_index() == 0 && !has_head)
        own.merge(carry);
    own = rf_segmented_warp_scan(own, __ballot_sync(RF_ALL_LANES, has_head));
    const ScanPrefix below = rf_shuffle_up(own, 1), first = carry;
    carry = rf_shuffle(own, RF_WARP - 1);
    carry.normalise();
    return rf_lane_index() == 0 ? first : below;
}

/* How elements and results are held. Floats serve where the types of both are at most f32. Doubles
 * hold 64-bit integers as their bits: elements if LONG, and results of that type. */
template <typename Held, bool LONG> struct ScanKind {
    using Value = Held;
    static constexpr bool NARROW = sizeof(Held) == sizeof(float);

    static __device__ __forceinline__ void add(const rf_scan_job &job, ScanPrefix &sum, Value x) {
        if constexpr (LONG)
            rf_cascade_add_term(sum.cell(),
                                rf_term_of(x, job.x.matrix.type == RF_I64 ? RF_I64 : RF_U64));
        else
            rf_cascade_add_element(sum.cell(), x);
    }

    template <int N>
    static __device__ __forceinline__ void skip_nan(const rf_scan_job &job, Value (&x)[N]) {
        if (!LONG && job.skip_nan)
#pragma unroll
            for (Value &each : x)
                each = each == each ? each : 0;
    }

    /* Adds the elements. Bit k of `heads` starts the sum again at x[k]. */
    template <int N>
    static __device__ __forceinline__ void add_all(const rf_scan_job &job, ScanPrefix &sum,
                                                   const Value (&x)[N], unsigned heads) {
        if (heads)
            sum = ScanPrefix();
        const int last_head = 31 - __clz((int)(heads | 1));
#pragma unroll
        for (int k = 0; k < N; k++)
            add(job, sum, k >= last_head ? x[k] : 0);
    }

    /* f32 results from two doubles, one always rounded down and one up: the exact sum lies between.
     */
    template <int N>
    static __device__ __forceinline__ bool bracket(const rf_scan_job &job, ScanPrefix start,
                                                   const Value (&x)[N], unsigned heads,
                                                   Value (&out)[N]) {
        const double radius = start.words[RF_RADIUS] * RF_RADIUS_ROUNDING;
        double down = __dadd_rd(start.words[RF_HIGH], __dadd_rd(start.words[RF_LOW], -radius));
        double up = __dadd_ru(start.words[RF_HIGH], __dadd_ru(start.words[RF_LOW], radius));
        if (start.words[RF_NON_FINITE] != 0)
            down = up = start.words[RF_NON_FINITE];
        /* Sums of f32 are multiples of the least one, so no other sum rounds to a zero. */
        bool apart = false;
        float previous = (float)up + 0.0F;
        if (job.exclusive)
            apart = (float)down < previous;
#pragma unroll
        for (int k = 0; k < N; k++) {
            if (heads >> k & 1)
                down = up = previous = 0;
            down = __dadd_rd(down, x[k]);
            up = __dadd_ru(up, x[k]);
            const float next = (float)up + 0.0F;
            apart |= (float)down < next;
            out[k] = job.exclusive ? previous : next;
            previous = next;
        }
        return !apart;
    }

    /* False if it is unsettled. */
    static __device__ __forceinline__ bool round(rf_type type, ScanPrefix sum, Value &out) {
        if (!NARROW && type == RF_I64) {
            int64_t whole = 0;
            const bool known = rf_cascade_whole(sum.cell(), &whole);
            out = (Value)rf_from_bits((uint64_t)whole);
            return known;
        }
        const rf_rounded result = rf_cascade_round(sum.cell(), type);
        out = (Value)result.value;
        return result.settled;
    }

    /* Replaces the elements with their results, one after another. It is for memory, and not
     * unrolled, unless the results are f64. */
    template <int N, bool F64>
    static __device__ __forceinline__ bool cascade(const rf_scan_job &job, ScanPrefix sum, Value *x,
                                                   unsigned heads) {
        bool settled = true;
#pragma unroll(F64 ? N : 1)
        for (int k = 0; k < N; k++) {
            if (heads >> k & 1)
                sum = ScanPrefix();
            const ScanPrefix before = sum;
            add(job, sum, x[k]);
            settled &= round(F64 ? RF_F64 : job.type, job.exclusive ? before : sum, x[k]);
        }
        return settled;
    }

    /* Writes the results of the elements in `x`, which `own` holds too, over those. */
    template <int N>
    static __device__ __forceinline__ bool results(const rf_scan_job &job, ScanPrefix start,
                                                   const Value (&x)[N], unsigned heads,
                                                   Value *own) {
        if constexpr (NARROW) {
            Value out[N];
            if (job.type == RF_F32 && bracket(job, start, x, heads, out)) {
#pragma unroll
                for (int k = 0; k < N; k++)
                    own[k] = out[k];
                return true;
            }
        } else if (job.type == RF_F64) {
            return cascade<N, true>(job, start, own, heads);
        }
        return cascade<N, false>(job, start, own, heads);
    }

    /* Stores result(k) at place(k) where wanted(k). */
    template <int N, typename Wanted, typename Place, typename Result>
    static __device__ __forceinline__ void store(const rf_scan_job &job, Wanted wanted, Place place,
                                                 Result result) {
        const auto store_as = [&](rf_type type) {
#pragma unroll
            for (int k = 0; k < N; k++) {
                const Value value = result(k);
                if (wanted(k) && NARROW && type == RF_F32)
                    ((float *)job.out)[place(k)] =
                        value == value ? (float)value : rf_from_bits32(0x7fc00000);
                else if (wanted(k) && type == RF_I64)
                    ((double *)job.out)[place(k)] = value;
                else if (wanted(k))
                    rf_store_result(job.out, type, place(k), value);
            }
        };
        if (job.type == (NARROW ? RF_F32 : RF_F64))
            store_as(NARROW ? RF_F32 : RF_F64);
        else
            store_as(job.type);
    }
};

/* Bit k is set if step `first` + k is a head, for N steps. `heads` moves on past them. */
template <int N>
RF_INLINE unsigned rf_head_bits(const rf_segments &segments, rf_heads &heads, int64_t first) {
    unsigned bits = 0;
    for (const int64_t end = rf_min(first + N, segments.total); heads.next < end;
         rf_pass_head(&segments, &heads))
        bits |= 1U << (int)(heads.next - first);
    return bits;
}

/* Broken offsets have been reported, and must not be followed. */
RF_INLINE bool rf_can_scan(const rf_scan_job &job, rf_device_status *status) {
    const rf_segments &segments = job.segments;
    if ((segments.offsets || rf_is_sparse(&job.x.matrix)) && rf_faulted(status))
        return false;
    if (!segments.offsets ||
        (segments.offsets[0] == 0 && segments.offsets[segments.count] == segments.total))
        return true;
    if (rf_grid_thread() == 0)
        rf_report_notice(status, RF_NOTICE_UNCOVERED, 0);
    return false;
}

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

/* The steps of a span whose sum the next span starts from. */
RF_INLINE rf_steps rf_tail_of(const rf_scan_arguments &args, int64_t span) {
    const int64_t end = (span + 1) * args.span;
    return {rf_max(span * args.span, rf_segment_around(&args.job.segments, end).first), end};
}

RF_INLINE ScanPrefix *rf_carry_after(const rf_scan_arguments &args, int64_t span, int64_t line) {
    return reinterpret_cast<ScanPrefix *>(args.carries) + span * args.job.width + line;
}

RF_INLINE ScanPrefix rf_carry_into(const rf_scan_arguments &args, int64_t span, int64_t line) {
    return args.carries && span > 0 ? *rf_carry_after(args, span - 1, line) : ScanPrefix();
}

#endif
