/* The exact pass: a block redoes each marked result, from its group's members. Without an index it
 * must read every key to find them. Blocks take results in turn, so that a run of marks is shared.
 */
#include "cuda/keyed/kernels/keys.cuh"
#include "keyed/extremes.h"

/* Calls take(place) for this thread's share of the members in order, until it gives false. `pause`
 * is called by all threads, before a superaccumulator would have to be carried. */
template <typename Take, typename Pause>
RF_INLINE void for_members(const rf_keyed_arguments &args, int64_t group, Take take, Pause pause) {
    const rf_key_index &index = args.index;
    const int64_t end = index.entries ? index.starts[group + 1] : args.job.length;
    const uint64_t place_mask = ((uint64_t)1 << index.place_bits) - 1;
    bool going = true;
    for (int64_t first = index.entries ? index.starts[group] : 0; first < end;
         first += RF_CARRY_INTERVAL) {
        const int64_t stop = rf_min(first + RF_CARRY_INTERVAL, end);
        for (int64_t k = first + threadIdx.x; going && k < stop; k += blockDim.x)
            if (index.entries || rf_key_at(&args.job, k) == group)
                going = take(index.entries ? (int64_t)(index.entries[k] & place_mask) : k);
        if (stop < end)
            pause();
    }
}

struct KeyedScratch {
    rf_superacc sums;
    rf_scratch scratch;
    unsigned long long count, first_zero;
};

RF_INLINE void redo_extreme(const rf_keyed_arguments &args, int64_t group, int64_t column,
                            KeyedScratch &shared) {
    const rf_keyed_job &job = args.job;
    const auto look = [&](int64_t place) {
        const bool zero = rf_keyed_term(&job, place, column).value == 0;
        if (zero)
            atomicMax(&shared.first_zero, (unsigned long long)rf_earliness_of(place, 0));
        return !zero;
    };
    for_members(args, group, look, [] {});
    __syncthreads();
    const int64_t place = rf_place_of_earliness(shared.first_zero);
    if (threadIdx.x == 0)
        rf_store_choice(&job, rf_result_place(&job, group, column),
                        rf_keyed_term(&job, place, column), place);
}

RF_INLINE void redo_sums(const rf_keyed_arguments &args, int64_t group, int64_t column,
                         KeyedScratch &shared) {
    const rf_keyed_job &job = args.job;
    unsigned long long count = 0;
    const auto add = [&](int64_t place) {
        const rf_term x = rf_keyed_term(&job, place, column);
        if (!job.skip_nan || !rf_is_nan(x.value)) {
            rf_superacc_add_term(&shared.sums, job.formula, x,
                                 rf_keyed_weight(&job, place, column));
            count++;
        }
        return true;
    };
    for_members(args, group, add, [&] {
        __syncthreads();
        if (threadIdx.x == 0)
            rf_superacc_carry(&shared.sums, job.formula);
        __syncthreads();
    });
    count = rf_warp_sum(count);
    if (rf_lane_index() == 0)
        atomicAdd(&shared.count, count);
    __syncthreads();
    const int64_t place = rf_result_place(&job, group, column);
    if (threadIdx.x == 0 &&
        !rf_superacc_store(&shared.sums, job.formula, job.type, (int64_t)shared.count, job.ddof,
                           &shared.scratch, job.values, place))
        rf_report_notice(args.status, RF_NOTICE_OVERFLOW, place);
}

/* Small groups are best served by many blocks of one warp. */
RF_KERNEL(rf_redo_groups, RF_KEYED_THREADS, 2, rf_keyed_arguments) {
    __shared__ KeyedScratch shared;
    __shared__ unsigned marks[RF_KEYED_THREADS / RF_WARP];
    const rf_keyed_job &job = args.job;
    if ((args.marked && !*args.marked) || (rf_is_sparse(&job.x.matrix) && rf_faulted(args.status)))
        return;
    const int64_t count = job.groups * job.width;
    for (int64_t first = blockIdx.x; first < count; first += rf_grid_threads()) {
        const auto result = [&](int thread) { return first + (int64_t)thread * gridDim.x; };
        const KeyedQuotient own = rf_divide(result((int)threadIdx.x), job.width);
        const bool marked = own.whole < job.groups &&
                            rf_is_marked(&job, rf_result_place(&job, own.whole, own.rest));
        const unsigned warp_marks = __ballot_sync(RF_ALL_LANES, marked);
        __syncthreads();
        if (rf_lane_index() == 0)
            marks[rf_warp()] = warp_marks;
        __syncthreads();
        for (int warp = 0; warp < (int)blockDim.x / RF_WARP; warp++)
            for (unsigned left = marks[warp]; left; left &= left - 1) {
                const KeyedQuotient next =
                    rf_divide(result(warp * RF_WARP + __ffs((int)left) - 1), job.width);
                for (size_t k = threadIdx.x; k < sizeof shared.sums / sizeof(int64_t);
                     k += blockDim.x)
                    reinterpret_cast<int64_t *>(&shared.sums)[k] = 0;
                if (threadIdx.x == 0)
                    shared.count = shared.first_zero = 0;
                __syncthreads();
                if (rf_is_extreme(job.reduction))
                    redo_extreme(args, next.whole, next.rest, shared);
                else
                    redo_sums(args, next.whole, next.rest, shared);
                __syncthreads();
            }
    }
}
