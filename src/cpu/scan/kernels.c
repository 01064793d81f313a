/* Prefix sums by vectors. Along a block, only the additions of the high and of the low words are
 * chains of single doubles. Their errors and the rounding tests, which are most of the work, follow
 * from what each addition started with. */
#include "cpu/simd/lanes.h"

#include "cpu/scan/scan.h"
#include "exact/cascade.h"
#include "scan/job.h"

enum { ROOM = RF_SCAN_BLOCK + RF_SCAN_PADDING };

RF_INLINE rf_lane lanes_at(const double *values, int k) {
    return rf_load_lane(values, RF_F64, k);
}

static int total(const rf_scan_block *block, double *parts) {
    rf_lane high = rf_splat(0), low = high, spilt = high;
    for (int k = 0; k < block->count; k += RF_LANES) {
        const rf_ball upper = rf_two_sum(high, lanes_at(block->x, k)),
                      lower = rf_two_sum(low, upper.lo);
        high = upper.hi;
        low = lower.hi;
        spilt += rf_abs(lower.lo);
    }
    rf_store_lane(parts, RF_F64, 0, high);
    rf_store_lane(parts, RF_F64, RF_LANES, low);
    return rf_any(spilt != 0.0) ? 0 : 2 * RF_LANES;
}

/* Stores `count` results, of which up to a vector's worth are left. Gives the lanes that are not.
 */
RF_INLINE unsigned store(rf_type type, rf_cell sums, void *out, int k, int count) {
    const int lanes = (int)rf_min(count - k, RF_LANES);
    const unsigned wanted = (1U << lanes) - 1;
    if (type == RF_I64) {
        const rf_ball sum = rf_cascade_ball(sums);
        unsigned failed = rf_mask_bits(sum.radius != 0.0);
        for (int lane = 0; lane < lanes; lane++)
            failed |=
                (unsigned)!rf_join_whole(sum.hi[lane], sum.lo[lane], (int64_t *)out + k + lane)
                << lane;
        return failed & wanted;
    }
    rf_rounded result = {rf_splat(0), {0}};
    if (type == RF_F32) /* the test on one double settles all but ties */
        result = rf_ball_round(rf_ball_of(rf_cell_word(sums, RF_HIGH), rf_splat(0),
                                          (rf_abs(rf_cell_word(sums, RF_LOW)) +
                                           rf_cell_word(sums, RF_RADIUS) * RF_RADIUS_ROUNDING) *
                                              RF_OUTWARD),
                               false);
    if (rf_any(result.settled == 0))
        result = rf_cascade_round(sums, type);
    if (lanes == RF_LANES && rf_type_size(type) > 2 && !rf_any(result.value != result.value))
        rf_store_lane(out, type, k, result.value);
    else
        for (int lane = 0; lane < lanes; lane++)
            rf_store_result(out, type, k + lane, result.value[lane]);
    return ~rf_mask_bits(result.settled) & wanted;
}

/* ---- Along a block ---- */

/* Notes what each term is added to, and gives the last sum. */
RF_INLINE double chain(const rf_scan_block *block, const double *terms, double sum,
                       double *before) {
    for (int h = 0, k = 0; h <= block->heads; h++) {
#pragma GCC unroll 4
        for (const int end = block->head[h]; k < end; k++) {
            before[k] = sum;
            sum += terms[k];
        }
        sum = h < block->heads ? 0 : sum;
    }
    rf_store_lane(before, RF_F64, block->count, rf_splat(0));
    return sum;
}

/* Finds the error of each addition, and whether there is any. Unless the sum is exclusive, `before`
 * becomes the sum after it. */
RF_INLINE bool find_errors(int count, const double *terms, bool exclusive, double *before,
                           double *errors) {
    rf_lane_mask any = {0};
    for (int k = 0; k < count; k += RF_LANES) {
        const rf_ball sum = rf_two_sum(lanes_at(before, k), lanes_at(terms, k));
        if (!exclusive)
            rf_store_lane(before, RF_F64, k, sum.hi);
        rf_store_lane(errors, RF_F64, k, sum.lo);
        any |= sum.lo != 0.0;
    }
    return rf_any(any);
}

RF_INLINE bool store_block(rf_type type, int count, const double *highs, const double *lows,
                           double radius, void *out) {
    unsigned failed = 0;
    const int64_t plane = RF_LANES;
    for (int k = 0; k < count; k += RF_LANES) {
        double words[RF_CASCADE_WORDS * RF_LANES];
        rf_store_lane(words, RF_F64, RF_HIGH * plane, lanes_at(highs, k));
        rf_store_lane(words, RF_F64, RF_LOW * plane, lanes_at(lows, k));
        rf_store_lane(words, RF_F64, RF_RADIUS * plane, rf_splat(radius));
        rf_store_lane(words, RF_F64, RF_NON_FINITE * plane, rf_splat(0));
        failed |= store(type, rf_cell_of(words, RF_LANES), out, k, count);
    }
    return !failed;
}

static bool along(const rf_scan_job *job, const rf_scan_block *block, double *words, void *out) {
    const int count = block->count, carried = block->head[0];
    double highs[ROOM], lows[ROOM], errors[ROOM];
    const double high = chain(block, block->x, words[RF_HIGH], highs);
    const bool rounded = find_errors(count, block->x, job->exclusive, highs, errors);
    double low = block->heads ? 0 : words[RF_LOW];
    if (rounded) {
        low = chain(block, errors, words[RF_LOW], lows);
        if (find_errors(count, errors, job->exclusive, lows, errors))
            return false;
    } else if (words[RF_LOW] != 0 || words[RF_RADIUS] != 0) {
        for (int k = 0; k < count; k += RF_LANES)
            rf_store_lane(lows, RF_F64, k,
                          rf_only_if(rf_lane_numbers() + k < carried, rf_splat(words[RF_LOW])));
    } else if (job->type == RF_F32 || job->type == RF_F64) {
        for (int k = 0; k < count; k++)
            if (job->type == RF_F32)
                ((float *)out)[k] = (float)highs[k];
            else
                ((double *)out)[k] = highs[k];
        words[RF_HIGH] = high;
        return true;
    } else {
        memset(lows, 0, sizeof lows);
    }
    const double radius = words[RF_RADIUS];
    const bool settled = job->type == RF_F32 ? store_block(RF_F32, count, highs, lows, radius, out)
                         : job->type == RF_F64
                             ? store_block(RF_F64, count, highs, lows, radius, out)
                             : store_block(job->type, count, highs, lows, radius, out);
    if (settled) {
        words[RF_HIGH] = high;
        words[RF_LOW] = low;
    }
    return settled;
}

/* ---- Across neighbours ---- */

RF_INLINE void across_as(rf_type type, bool exclusive, const double *x, const double *rests,
                         int count, double *words, void *out, bool *failed) {
    for (int k = 0; k < count; k += RF_LANES) {
        const rf_cell sums = rf_cell_of(words + k, RF_SCAN_STRIP);
        unsigned unsettled = exclusive ? store(type, sums, out, k, count) : 0;
        rf_cascade_add_element(sums, lanes_at(x, k));
        if (rests)
            rf_cascade_add_low(sums, lanes_at(rests, k));
        if (!exclusive)
            unsettled = store(type, sums, out, k, count);
        for (; unsettled; unsettled &= unsettled - 1)
            failed[k + rf_trailing_zeros(unsettled)] = true;
    }
}

static void across(const rf_scan_job *job, const double *x, const double *rests, int count,
                   double *words, void *out, bool *failed) {
    if (job->type == RF_F32 && !job->exclusive)
        across_as(RF_F32, false, x, rests, count, words, out, failed);
    else
        across_as(job->type, job->exclusive, x, rests, count, words, out, failed);
}

const rf_scan_kernels RF_ISA(rf_scan) = {total, along, across};
