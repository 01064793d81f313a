#include "cuda/search/gather.h"

#include "cuda/search/engine.h"
#include "cuda/search/kernels/gather.h"

RF_PAIRS_KERNEL("gather", rf_pairs_gather);
RF_PAIRS_KERNEL("gather", rf_pairs_densify);

static rf_status move_rows(rf_context *context, const rf_gather_arguments *arguments) {
    const rf_cuda *cuda = context->cuda;
    const int64_t resident = (int64_t)cuda->multiprocessors * cuda->threads_per_multiprocessor;
    return rf_cuda_launch(
        context, rf_is_sparse(&arguments->x) ? &rf_pairs_densify : &rf_pairs_gather,
        rf_grid_for(rf_min(arguments->count * arguments->x.cols, 4 * resident)), arguments);
}

static rf_matrix on_device(const void *data, rf_type type, int64_t rows, int64_t cols) {
    rf_matrix x = rf_dense(data, type, rows, cols);
    x.space = RF_DEVICE;
    return x;
}

rf_status rf_gather_rows(rf_context *context, const rf_matrix *x, const uint32_t *chosen,
                         int64_t count, rf_matrix *packed) {
    rf_gather_arguments arguments = {.x = *x, .chosen = chosen, .count = count};
    const rf_status status = rf_cuda_allocate(context, &arguments.packed, count * x->cols,
                                              (size_t)rf_type_size(x->type), "a copy of some rows");
    *packed = on_device(arguments.packed, x->type, count, x->cols);
    return status ? status : move_rows(context, &arguments);
}

rf_status rf_copy_chosen_rows(rf_context *context, const rf_matrix *x, const uint32_t *chosen,
                              int64_t count, void *packed) {
    return move_rows(context, &(rf_gather_arguments){*x, chosen, count, packed, .scatter = false});
}

rf_status rf_scatter_results(rf_context *context, const void *packed, rf_type type,
                             const uint32_t *chosen, int64_t count, void *to) {
    return move_rows(context, &(rf_gather_arguments){on_device(to, type, 0, 1), chosen, count,
                                                     (void *)packed, .scatter = true});
}
