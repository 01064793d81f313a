/* The back end's entry points: each describes its job as an rf_fold_task, and runs that. */
#include "cuda/reduce/task.h"

static rf_status run_anywhere(rf_context *context, const rf_fold_task *task,
                              rf_shared_superacc *superacc) {
    if (task->a.space == RF_HOST)
        return rf_fold_stream(context, task, superacc);
    RF_TRY(rf_cuda_check_csr(context, &task->a));
    RF_TRY(rf_cuda_check_csr(context, &task->b));
    RF_TRY(rf_cuda_check_offsets(context, &task->segments));
    return rf_fold_run(context, task, superacc);
}

/* Sums for f64 results need more bits than the kernels for f32 keep. */
static rf_type type_to_read_as(const rf_reduce_job *job) {
    if (job->type == RF_F64 && !rf_is_extreme(job->reduction))
        return RF_F64;
    return rf_result_type(&job->x, job->weights ? &job->weights->matrix : NULL);
}

rf_status rf_cuda_reduce(rf_context *context, const rf_reduce_job *job) {
    const bool extreme = rf_is_extreme(job->reduction);
    rf_fold_task task = {
        .a = job->x,
        .arrays = {job->array},
        .segments = job->segments,
        .formula = extreme ? RF_FORMULA_SUM : rf_reduction_formula(job->reduction),
        .type = type_to_read_as(job),
        .result = job->type,
        .by_column = job->by_column,
        .extreme = extreme,
        .maximum = rf_seeks_maximum(job->reduction),
        .skip_nan = job->skip_nan,
        .ddof = job->ddof,
        .values = job->values,
        .indices = job->indices,
    };
    rf_unfolding plain;
    if (job->weights) {
        task.b = job->weights->matrix;
        task.formula = RF_FORMULA_WEIGHTED_MEAN;
        task.paired = true;
        plain = rf_unfolding_of(&job->x);
        if (job->array || !rf_is_plain(job->weights)) {
            task.arrays[0] = job->array ? job->array : &plain;
            task.arrays[1] = job->weights;
        }
    }
    if (job->type != RF_I64 || !job->values)
        return run_anywhere(context, &task, NULL);
    RF_TRY(rf_cuda_require_no_capture(context));
    RF_TRY(run_anywhere(context, &task, NULL));
    return rf_cuda_synchronize(context); /* which reports any overflow */
}

/* Broadcasts a dense row, whose row stride is already 0. */
static rf_matrix spread(rf_matrix x, int64_t rows) {
    if (!rf_is_sparse(&x))
        x.rows = rows;
    return x;
}

rf_status rf_cuda_paired(rf_context *context, const rf_paired_job *job) {
    const rf_fold_task task = {
        .a = spread(job->a, job->rows),
        .b = spread(job->b, job->rows),
        .segments = {job->rows, job->a.cols, job->rows * job->a.cols, NULL},
        .formula = rf_metric_formula(job->metric),
        .type = job->type,
        .result = job->type,
        .paired = true,
        .values = job->values,
    };
    return run_anywhere(context, &task, NULL);
}

rf_status rf_cuda_accumulate(rf_context *context, const rf_matrix *a, const rf_matrix *b,
                             rf_superacc *superacc) {
    const int64_t total = a->rows * a->cols;
    const bool squares = rf_are_integer_squares(a, b), products = b && !squares;
    const rf_fold_task task = {
        .a = *a,
        .b = products ? *b : (rf_matrix){0},
        .segments = {1, total, total, NULL},
        .formula = squares    ? RF_FORMULA_NORM
                   : products ? RF_FORMULA_DOT
                              : RF_FORMULA_SUM,
        .type = RF_F64,
        .result = RF_F64,
        .paired = products,
    };
    RF_CUDA_LOCAL(sum, context, 1, sizeof(rf_shared_superacc), "an exact sum");
    RF_TRY(rf_cuda_memset(context, sum.memory, 0, sizeof(rf_shared_superacc)));
    RF_TRY(run_anywhere(context, &task, sum.memory));
    RF_TRY(rf_cuda_download(context, superacc, sum.memory, sizeof *superacc));
    rf_superacc_carry(superacc, task.formula);
    return rf_cuda_synchronize(context);
}

/* A mask computes nothing: it copies a few elements, and so is made where the data is. */
rf_status rf_cuda_mask(rf_context *context, const rf_mask_job *job) {
    static rf_kernel kernel = RF_FOLD_KERNEL(fill, rf_place_chosen);
    if (job->x.space == RF_HOST)
        return context->host_backend->mask(context, job);
    RF_TRY(rf_cuda_check_csr(context, &job->x));
    RF_TRY(rf_cuda_check_offsets(context, &job->segments));
    RF_TRY(rf_cuda_memset(context, job->out, 0,
                          (size_t)(job->segments.total * rf_type_size(job->type))));
    return rf_launch_plain(context, &kernel, job->segments.count,
                           &(rf_mask_arguments){*job, context->cuda->status});
}
