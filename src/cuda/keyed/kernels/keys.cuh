/* Reading keys, and ending a result. */
#ifndef RF_CUDA_KEYED_KERNELS_KEYS_CUH
#define RF_CUDA_KEYED_KERNELS_KEYS_CUH

#include "cuda/keyed/kernels/arguments.h"
#include "cuda/runtime/kernels/loaded.cuh"

/* key[k] is the one at place(k), or -1 from `length` on. One that is out of range is reported. */
template <int N, typename Place>
RF_INLINE void rf_load_keys(const void *keys, rf_type type, int64_t length, int64_t groups,
                            rf_device_status *status, Place place, int64_t (&key)[N]) {
    const auto load_each = [&](auto load) {
#pragma unroll
        for (int k = 0; k < N; k++)
            key[k] = place(k) < length ? load(place(k)) : -1;
    };
    /* They are read once, so they should not push the table out of the cache. */
    if (type == RF_I64)
        load_each([=](int64_t at) { return __ldcs(static_cast<const long long *>(keys) + at); });
    else if (type == RF_I32)
        load_each([=](int64_t at) { return __ldcs(static_cast<const int *>(keys) + at); });
    else
        load_each([=](int64_t at) { return rf_load_key(keys, type, at); });
#pragma unroll
    for (int k = 0; k < N; k++)
        if ((uint64_t)key[k] + 1 > (uint64_t)groups)
            rf_report_notice(status, RF_NOTICE_KEY, place(k));
}

struct KeyedQuotient {
    int64_t whole, rest;
};

/* Division of 64-bit integers takes several times as long, and is seldom needed. */
RF_INLINE KeyedQuotient rf_divide(int64_t a, int64_t b) {
    const int64_t whole = b == 1 ? a : (a | b) >> 32 ? a / b : (int64_t)((uint32_t)a / (uint32_t)b);
    return {whole, a - whole * b};
}

/* Every lane must call it. */
RF_INLINE void rf_record_outcome(const rf_keyed_arguments &args, rf_outcome outcome,
                                 int64_t place) {
    if (outcome == RF_UNSETTLED)
        rf_mark_unsettled(&args.job, place);
    if (outcome == RF_OVERFLOWED)
        rf_report_notice(args.status, RF_NOTICE_OVERFLOW, place);
    const unsigned unsettled = __ballot_sync(RF_ALL_LANES, outcome == RF_UNSETTLED);
    if (unsettled && rf_lane_index() == 0) {
        rf_count_fallbacks(args.status, __popc(unsettled));
        if (args.marked)
            *args.marked = 1;
    }
}

#endif
