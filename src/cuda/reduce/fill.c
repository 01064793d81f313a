/* Fill: in place on the device, or for the host in rectangles that are made there and fetched. */
#include "cuda/reduce/task.h"
#include "cuda/runtime/transfer.h"

enum { RECTANGLE_BYTES = 128 << 20 };

static rf_status fill_on_device(rf_context *context, const rf_fill_job *job, int64_t first_col) {
    static rf_kernel kernels[2][2] = {
        {RF_FOLD_KERNEL(fill, rf_fill_rounded_f32), RF_FOLD_KERNEL(fill, rf_fill_rounded_f64)},
        {RF_FOLD_KERNEL(fill, rf_fill_plain_f32), RF_FOLD_KERNEL(fill, rf_fill_plain_f64)}};
    const int64_t bytes = job->rows * job->cols * rf_type_size(job->type) +
                          (int64_t)((uintptr_t)job->out % RF_PACK_BYTES);
    const rf_grid grid = {
        .blocks = rf_divide_up(bytes, (int64_t)RF_FILL_THREADS * RF_FILL_PACKS * RF_PACK_BYTES),
        .threads = RF_FILL_THREADS,
        .shared = job->plain
                      ? 0
                      : RF_FILL_THREADS / RF_WARP_LANES * (int64_t)sizeof(rf_fill_warp_scratch)};
    return rf_cuda_launch(context, &kernels[job->plain][job->type == RF_F64], grid,
                          &(rf_fill_arguments){*job, first_col, context->cuda->status});
}

/* For the host: whole rows at a time, or parts of one if the buffer is shorter than that. */
rf_status rf_cuda_fill(rf_context *context, const rf_fill_job *job) {
    if (job->space == RF_DEVICE)
        return fill_on_device(context, job, 0);
    const int64_t size = rf_type_size(job->type);
    const int64_t room = rf_cuda_room(context, RECTANGLE_BYTES) - RF_DEVICE_ALIGNMENT;
    const int64_t capacity = rf_clamp(room / size, 1, job->rows * job->cols);
    RF_CUDA_LOCAL(buffer, context, capacity, (size_t)size, "a part of the result");
    const int64_t cols = rf_min(job->cols, capacity), rows = capacity / cols;
    rf_progress_begin(context, job->rows * job->cols);
    for (int64_t row = 0; row < job->rows; row += rows)
        for (int64_t col = 0; col < job->cols; col += cols) {
            rf_fill_job part = *job;
            part.first_row += row;
            part.rows = rf_min(rows, job->rows - row);
            part.cols = part.stride = rf_min(cols, job->cols - col);
            part.out = buffer.memory;
            RF_TRY(fill_on_device(context, &part, col));

            const int64_t offset = (row * job->stride + col) * size;
            rf_matrix out = rf_dense((char *)job->out + offset, job->type, part.rows, part.cols);
            out.row_stride = job->stride;
            RF_TRY(rf_cuda_download_matrix(context, &out, buffer.memory));
            rf_progress_add(context, part.rows * part.cols);
        }
    return RF_OK;
}
