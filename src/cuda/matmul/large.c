/* Large and sparse products of device data, on the all-pairs engines. */
#include "cuda/matmul/steps.h"
#include "cuda/runtime/transfer.h"
#include "cuda/search/pairs.h"
#include "matmul/by_pairs.h"
#include "matmul/columns.h"

static rf_kernel copy_rows = RF_PRODUCT_KERNEL("copy", "copy_rows");
static rf_kernel narrow = RF_PRODUCT_KERNEL("finish", "narrow");

/* Results that wait to be rounded again take at most this much, or a share of the room. */
enum { MOST_HELD_BYTES = 1 << 30, HELD_SHARE = 4 };

/* The engines read each row several times, and quickly only if it is one run of memory. */
static rf_status straighten(rf_cuda_local *copy, rf_matrix *x) {
    if (rf_is_sparse(x) || x->col_stride == 1)
        return RF_OK;
    const int64_t size = rf_type_size(x->type);
    RF_TRY(rf_cuda_allocate(copy->context, &copy->memory, x->rows * x->cols, (size_t)size,
                            "a transposed matrix"));
    const rf_copy_rows_arguments arguments = {*x, copy->memory};
    const rf_grid grid = {.blocks = rf_divide_up(x->rows, RF_COPY_SIDE) *
                                    rf_divide_up(x->cols, RF_COPY_SIDE),
                          .threads = RF_PRODUCT_THREADS,
                          .shared = size * RF_COPY_SIDE * (RF_COPY_SIDE + 1)};
    *x = rf_on_device(rf_dense(copy->memory, x->type, x->rows, x->cols));
    return rf_cuda_launch(copy->context, &copy_rows, grid, &arguments);
}

/* The wider results of some rows at a time are held, and rounded again. */
static rf_status multiply_and_narrow(rf_context *context, const rf_matmul_job *job,
                                     rf_pairs_job *pairs, int64_t first) {
    const int64_t size = rf_type_size(pairs->type), cols = pairs->b.rows;
    const int64_t wanted = rf_min(job->a.rows * cols * size, MOST_HELD_BYTES);
    const int64_t rows =
        rf_max(rf_cuda_room(context, HELD_SHARE * wanted) / HELD_SHARE / size / cols, 1);
    RF_CUDA_LOCAL(held, context, rows * cols, (size_t)size, "unrounded results");
    rf_narrow_arguments arguments = {.params = {.status = context->cuda->status,
                                                .units_across = rf_divisor_of(cols),
                                                .job = *job},
                                     .first_col = first};
    if (!rf_is_sparse(&job->b)) {
        arguments.params.job.a = pairs->a;
        arguments.params.job.b = rf_transposed(&pairs->b);
    }
    pairs->values = held.memory;
    pairs->stride = cols;
    for (; pairs->first_row < job->a.rows; pairs->first_row += rows) {
        pairs->row_count = rf_min(rows, job->a.rows - pairs->first_row);
        RF_TRY(rf_run_pairs(context, rf_cuda_pairs, pairs));
        arguments.wider = rf_dense(held.memory, pairs->type, pairs->row_count, cols);
        arguments.first_row = pairs->first_row;
        RF_TRY(rf_cuda_launch(context, &narrow,
                              rf_grid_holding(pairs->row_count * cols, RF_PRODUCT_THREADS),
                              &arguments));
    }
    return RF_OK;
}

static rf_status multiply_columns(rf_context *context, const rf_matmul_job *job,
                                  const rf_matrix *columns, int64_t first) {
    rf_pairs_job pairs = rf_pairs_for(job, columns, first);
    RF_SCOPED(rf_cuda_free_local) rf_cuda_local a = {context, NULL};
    RF_SCOPED(rf_cuda_free_local) rf_cuda_local b = {context, NULL};
    RF_TRY(straighten(&a, &pairs.a));
    if (pairs.self)
        pairs.b = pairs.a;
    RF_TRY(straighten(&b, &pairs.b));
    return pairs.type == job->type ? rf_run_pairs(context, rf_cuda_pairs, &pairs)
                                   : multiply_and_narrow(context, job, &pairs, first);
}

/* Sets *host to a copy of one array of a CSR matrix. */
static rf_status fetch(rf_context *context, void **host, const void *device, int64_t count,
                       int64_t size) {
    *host = rf_allocate(context, count, (size_t)size, "a copy of a sparse matrix");
    return *host ? rf_cuda_download(context, *host, device, (size_t)(count * size))
                 : RF_ERROR_MEMORY;
}

/* A CSR `b` is transposed on the host, once the GPU has found its indices sound. */
static rf_status multiply_by_csr(rf_context *context, const rf_matmul_job *job) {
    const rf_matrix *b = &job->b;
    const int64_t index_size = rf_index_size(b->storage);
    RF_RELEASED void *data = NULL;
    RF_RELEASED void *offsets = NULL;
    RF_RELEASED void *indices = NULL;
    RF_TRY(rf_cuda_synchronize(context));
    RF_TRY(fetch(context, &data, b->data, b->entries, rf_type_size(b->type)));
    RF_TRY(fetch(context, &offsets, b->row_offsets, b->rows + 1, index_size));
    RF_TRY(fetch(context, &indices, b->col_indices, b->entries, index_size));
    const rf_matrix host =
        rf_csr(data, b->type, b->rows, b->cols, b->storage, offsets, indices, b->entries);
    for (int64_t first = 0; first < b->cols;) {
        RF_SCOPED(rf_release_columns) rf_columns columns;
        rf_matrix uploaded;
        RF_TRY(rf_take_columns(context, &host, first, &columns));
        RF_TRY(rf_cuda_upload_rows(context, &columns.rows, 0, columns.rows.rows, &uploaded));
        const rf_status status = multiply_columns(context, job, &uploaded, first);
        rf_cuda_free_rows(context, &uploaded);
        RF_TRY(status);
        first += columns.rows.rows;
    }
    return RF_OK;
}

rf_status rf_cuda_multiply_by_pairs(rf_context *context, const rf_matmul_job *job) {
    if (rf_is_sparse(&job->b))
        return multiply_by_csr(context, job);
    for (int64_t product = 0; product < job->count; product++) {
        const rf_matmul_job one = rf_one_product(job, product);
        const rf_matrix columns = rf_transposed(&one.b);
        RF_TRY(multiply_columns(context, &one, &columns, 0));
    }
    return RF_OK;
}
