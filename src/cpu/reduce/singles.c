/* Segments of one element. Each result is that element, its size, 0 or NaN, so nothing is added up
 * and nothing has to be proved. */
#include "cpu/reduce/read.h"

/* The results for a vector of elements. */
RF_INLINE rf_lane results_of(rf_type type, const rf_fold *fold, rf_lane x) {
    const rf_lane zero = rf_splat_as(type, 0), nan = rf_splat_as(type, rf_nan());
    const rf_lane size = (rf_lane)((rf_lane_mask)x & ~(rf_lane_mask)rf_splat_as(type, -0.0));
    const rf_lane_mask absent = rf_nan_as(type, x);
    if (fold->extreme)
        return rf_blend(absent, nan, x);
    switch (fold->formula) {
    case RF_FORMULA_SUM:
        return rf_blend(absent, fold->skip_nan ? zero : nan, rf_add_as(type, x, zero));
    case RF_FORMULA_MEAN:
        return rf_blend(absent, nan, rf_add_as(type, x, zero));
    case RF_FORMULA_NORM:
        return rf_blend(absent, fold->skip_nan ? zero : nan, size);
    default:
        return fold->ddof ? nan
                          : rf_if_greater(type, rf_splat_as(type, rf_infinity()), size, zero, nan);
    }
}

RF_INLINE void write_values(rf_type type, rf_fold fold, const char *data, int64_t count,
                            char *out) {
    const int64_t bytes = count * rf_type_size(type);
    int64_t b = 0;
    for (; b + RF_VECTOR_BYTES <= bytes; b += RF_VECTOR_BYTES)
        rf_store_lane(out + b, RF_F64, 0, results_of(type, &fold, rf_load_vector(data + b)));
    if (b < bytes) {
        const rf_lane last = results_of(type, &fold, rf_load_bytes(data + b, bytes - b));
        memcpy(out + b, &last, (size_t)(bytes - b));
    }
}

RF_INLINE void write_results(rf_type type, const rf_fold *fold, const char *data, int64_t first,
                             int64_t count) {
    if (fold->values)
        write_values(type, *fold, data, count, (char *)fold->values + first * rf_type_size(type));
    if (!fold->indices)
        return;
    int64_t *indices = fold->indices + first;
    if (!fold->skip_nan)
        memset(indices, 0, (size_t)count * sizeof *indices);
    else
        for (int64_t k = 0; k < count; k++)
            indices[k] = rf_is_nan(rf_load(data, type, k)) ? -1 : 0;
}

rf_status rf_settle_singles(const rf_batch *batch) {
    const rf_fold *fold = batch->fold;
    const rf_matrix *x = fold->x;
    const int64_t size = rf_type_size(fold->type);
    const bool in_place = x->type == fold->type && rf_is_flat(x);
    const int64_t most = in_place ? batch->end : RF_STAGED_BYTES / size;
    for (int64_t done = 0; done < batch->end; done += most) {
        const int64_t first = batch->first + done, count = rf_min(most, batch->end - done);
        char *staged = (char *)batch->owner->staged[0];
        if (!in_place)
            rf_stage_elements(fold, 0, first, count, staged);
        const char *data = in_place ? (const char *)x->data + first * size : staged;
        RF_AS(fold->type, write_results, fold, data, first, count);
    }
    return RF_OK;
}
