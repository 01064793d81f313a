/* What reductions, those by key and prefix sums share: their operand, and the checks of options. */
#ifndef RF_API_REDUCTION_H
#define RF_API_REDUCTION_H

#include "api/array.h"

/* For a NULL in their place. */
extern const rf_reduce_options rf_default_reduce_options;

/* The segments that the options give a checked matrix, with any offsets on the host checked too. */
rf_status rf_validate_segments(const rf_matrix *x, const rf_reduce_options *options,
                               rf_segments *segments, rf_extent *offsets);

/* Checks that `axes` are those of `x`, and stand in place of `over`. */
rf_status rf_validate_axes(const rf_array *x, uint64_t axes, const rf_reduce_options *options);

/* Checks the options that every reduction has, and gives the result's type. */
rf_status rf_validate_reduction(rf_reduction reduction, rf_type elements,
                                const rf_reduce_options *options, rf_type *type);

/* Checks that the weights have this shape and space, and unfolds them as rf_unfold does. */
rf_status rf_unfold_weights(const rf_array *weights, int rank, const int64_t *shape, rf_space space,
                            uint64_t axes, rf_unfolding *unfolding);

/* Checks the `count` results that a reduction writes, and gives their extents. One that it does not
 * write gets none. */
rf_status rf_validate_results(rf_reduction reduction, rf_type type, int64_t count,
                              const void *values, const int64_t *indices, rf_extent extents[2]);

/* For options with keys. */
rf_status rf_reduce_by_key(rf_context *context, rf_reduction reduction, const rf_matrix *x,
                           const rf_reduce_options *options, void *values, int64_t *indices);
rf_status rf_reduce_axis_by_key(rf_context *context, rf_reduction reduction, const rf_array *x,
                                uint64_t axes, const rf_reduce_options *options, void *values,
                                int64_t *indices);

/* rf_reduce_count, likewise. */
int64_t rf_count_by_key(const rf_matrix *x, const rf_reduce_options *options);

#endif
