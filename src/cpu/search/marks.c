/* Testing staged values against a threshold, for a bit each. */
#include "cpu/search/kernels.h"
#include "cpu/search/staged.h"

RF_INLINE unsigned reaching(rf_type type, rf_lane values, rf_lane sign, rf_lane least, bool ties) {
    const rf_lane scores = (rf_lane)((rf_lane_mask)values ^ (rf_lane_mask)sign);
    if (type == RF_F64)
        return rf_mask_bits(ties ? scores >= least : scores > least);
    const rf_floats x = (rf_floats)scores, y = (rf_floats)least;
    return rf_float_mask_bits(ties ? x >= y : x > y);
}

RF_INLINE int64_t mark_as(rf_type type, rf_metric metric, const char *values, int64_t count,
                          double threshold, bool ties, uint64_t *marks) {
    const int64_t lanes = rf_lanes_of(type), size = rf_type_size(type);
    const rf_lane sign = rf_splat_as(type, rf_score(metric, 0));
    const rf_lane least = rf_splat_as(type, rf_score(metric, threshold));
    int64_t marked = 0;
    for (; count >= RF_MARKS_PER_WORD; count -= RF_MARKS_PER_WORD) {
        uint64_t word = 0;
        RF_UNROLL
        for (int64_t k = 0; k < RF_MARKS_PER_WORD; k += lanes, values += RF_VECTOR_BYTES)
            word |= (uint64_t)reaching(type, rf_load_vector(values), sign, least, ties) << k;
        marked += __builtin_popcountll(*marks++ = word);
    }
    if (count == 0)
        return marked;
    uint64_t word = 0;
    for (int64_t k = 0; k < count; k += lanes) {
        const rf_lane part = rf_load_bytes(values + k * size, rf_min(count - k, lanes) * size);
        word |= (uint64_t)reaching(type, part, sign, least, ties) << k;
    }
    *marks = word & (((uint64_t)1 << count) - 1);
    return marked + __builtin_popcountll(*marks);
}

int64_t rf_mark(const rf_pairs_job *job, const void *values, int64_t count, double threshold,
                bool ties, uint64_t *marks) {
    return ties ? RF_AS(job->type, mark_as, job->metric, values, count, threshold, true, marks)
                : RF_AS(job->type, mark_as, job->metric, values, count, threshold, false, marks);
}
