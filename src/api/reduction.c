#include "api/reduction.h"

const rf_reduce_options rf_default_reduce_options = {.over = RF_WHOLE};

static rf_status validate_offsets(const rf_segments *segments) {
    int64_t previous = 0;
    for (int64_t s = 0; s <= segments->count; previous = segments->offsets[s++]) {
        const int64_t offset = segments->offsets[s];
        if (offset < 0 || offset > segments->total)
            return rf_fail(RF_ERROR_DATA,
                           "offset %" PRId64 " is %" PRId64 ", outside the matrix's 0 to %" PRId64,
                           s, offset, segments->total);
        if (offset < previous)
            return rf_fail(RF_ERROR_DATA,
                           "offsets must not decrease, but offset %" PRId64 " is %" PRId64
                           " after %" PRId64,
                           s, offset, previous);
    }
    return RF_OK;
}

rf_status rf_validate_segments(const rf_matrix *x, const rf_reduce_options *options,
                               rf_segments *segments, rf_extent *offsets) {
    *offsets = (rf_extent){0};
    RF_TRY(rf_find_segments(x, options, segments));
    if (options->over != RF_SEGMENTS)
        return RF_OK;
    RF_TRY(rf_validate_array(options->offsets, "offsets", 1, options->segments + 1, 0,
                             sizeof(int64_t), offsets));
    return x->space == RF_HOST ? validate_offsets(segments) : RF_OK;
}

rf_status rf_validate_axes(const rf_array *x, uint64_t axes, const rf_reduce_options *options) {
    RF_TRY(rf_require(x, "x"));
    if (options->over != RF_WHOLE)
        return rf_fail(RF_ERROR_ARGUMENT, "`over` is for matrices: an array takes `axes` alone");
    if ((unsigned)x->rank <= RF_MOST_AXES && axes >> x->rank)
        return rf_fail(RF_ERROR_ARGUMENT, "axis %d is out of bounds for an array of %d axes",
                       63 - rf_leading_zeros(axes), x->rank);
    return RF_OK;
}

rf_status rf_validate_reduction(rf_reduction reduction, rf_type elements,
                                const rf_reduce_options *options, rf_type *type) {
    RF_TRY(rf_require_zero(options->reserved, sizeof options->reserved, "options"));
    if ((unsigned)reduction > RF_ARGMAX)
        return rf_fail(RF_ERROR_ARGUMENT, "%d is not a reduction", (int)reduction);
    if (options->ddof < 0)
        return rf_fail(RF_ERROR_ARGUMENT, "ddof is negative: %" PRId64, options->ddof);
    if (options->exclusive)
        return rf_fail(RF_ERROR_ARGUMENT, "only a prefix sum can be exclusive");
    if (options->weights && reduction != RF_MEAN)
        return rf_fail(RF_ERROR_ARGUMENT, "only a mean takes weights");
    const bool wide = options->weights && rf_result_type_of(options->weights->type) == RF_F64;
    *type = options->type ? options->type : wide ? RF_F64 : rf_result_type_of(elements);
    if (*type != RF_I64 && (!rf_is_known_type(*type) || rf_is_integer(*type)))
        return rf_fail(RF_ERROR_ARGUMENT, "a result is f16, bf16, f32, f64 or i64, not type %d",
                       (int)*type);
    if (*type == RF_I64 &&
        !(rf_is_integer(elements) && (reduction == RF_SUM || rf_is_extreme(reduction))))
        return rf_fail(RF_ERROR_ARGUMENT, "i64 results are for sums and extremes of integers");
    return RF_OK;
}

rf_status rf_unfold_weights(const rf_array *weights, int rank, const int64_t *shape, rf_space space,
                            uint64_t axes, rf_unfolding *unfolding) {
    RF_TRY(rf_unfold(weights, "weights", axes, false, unfolding));
    if (weights->space != space)
        return rf_fail(RF_ERROR_ARGUMENT, "one of x and its weights is on the host, one on a GPU");
    if (weights->rank != rank)
        return rf_fail(RF_ERROR_SHAPE, "x has %d axes, but its weights have %d", rank,
                       weights->rank);
    for (int a = 0; a < rank; a++)
        if (weights->shape[a] != shape[a])
            return rf_fail(RF_ERROR_SHAPE,
                           "there are %" PRId64 " weights along axis %d, whose length is %" PRId64,
                           weights->shape[a], a, shape[a]);
    return RF_OK;
}

rf_status rf_validate_results(rf_reduction reduction, rf_type type, int64_t count,
                              const void *values, const int64_t *indices, rf_extent extents[2]) {
    const bool indexed = reduction >= RF_ARGMIN;
    extents[0] = extents[1] = (rf_extent){0};
    if (values || !indexed)
        RF_TRY(rf_validate_array(values, "values", 1, count, 0, rf_type_size(type), &extents[0]));
    if (indexed)
        RF_TRY(rf_validate_array(indices, "indices", 1, count, 0, sizeof *indices, &extents[1]));
    return rf_validate_apart(extents[0], extents[1], "the other output");
}
