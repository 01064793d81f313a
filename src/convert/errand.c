#include "convert/errand.h"

#include <stdlib.h>

#include "core/pages.h"
#include "cuda/cuda_backend.h"

/* The memory follows this header. */
typedef struct rf_errand_block {
    _Alignas(max_align_t) struct rf_errand_block *next;
} rf_errand_block;

static int report_stage(void *user, double fraction) {
    const rf_errand *errand = user;
    return errand->progress(errand->progress_user,
                            errand->stage_start + errand->stage_span * fraction);
}

rf_status rf_errand_begin(rf_errand *errand, rf_context *context) {
    RF_TRY(rf_require(context, "context"));
    *errand = (rf_errand){.context = context,
                          .progress = context->progress,
                          .progress_user = context->progress_user,
                          .stage_span = 1};
    if (context->progress) {
        context->progress = report_stage;
        context->progress_user = errand;
    }
    rf_environment_enter(&errand->callers);
    rf_progress_begin(context, 0);
    return RF_OK;
}

rf_status rf_errand_end(rf_errand *errand, rf_status status) {
    for (rf_errand_block *block = errand->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    errand->context->progress = errand->progress;
    errand->context->progress_user = errand->progress_user;
    rf_environment_leave(&errand->callers);
    return status;
}

void rf_errand_stage(rf_errand *errand, int64_t first, int64_t count, int64_t total) {
    errand->stage_start = (double)first / (double)total;
    errand->stage_span = (double)count / (double)total;
}

void *rf_errand_allocate(rf_errand *errand, int64_t count, int64_t size, const char *purpose) {
    int64_t bytes;
    rf_errand_block *block = __builtin_mul_overflow(count, size, &bytes)
                                 ? NULL
                                 : rf_allocate_pages(sizeof *block + (size_t)bytes);
    if (!block) {
        rf_set_message("no memory for %s (%.0f bytes)", purpose, (double)count * (double)size);
        return NULL;
    }
    block->next = errand->blocks;
    errand->blocks = block;
    return block + 1;
}

/* ---- To the host ---- */

static rf_status download(rf_errand *errand, const void **array, int64_t count, int64_t size) {
    if (count == 0)
        return RF_OK;
    void *copy = rf_errand_allocate(errand, count, size, "a host copy of device data");
    if (!copy)
        return RF_ERROR_MEMORY;
    const void *device = *array;
    *array = copy;
    rf_call call;
    RF_TRY(rf_call_begin(&call, errand->context, RF_DEVICE, 0));
    return rf_call_end(&call,
                       rf_cuda_download(errand->context, copy, device, (size_t)(count * size)));
}

rf_status rf_fetch_array(rf_errand *errand, rf_space space, const void **array, int64_t count,
                         int64_t size, const char *name) {
    rf_extent extent;
    if (count < 0 || (unsigned)space > RF_DEVICE)
        return rf_fail(RF_ERROR_ARGUMENT, "%s has a negative length or an unknown space", name);
    RF_TRY(rf_validate_array(*array, name, 1, count, 0, size, &extent));
    return space == RF_DEVICE ? download(errand, array, count, size) : RF_OK;
}

/* Copies all that lies between the lowest element and the highest, so the strides stay. */
static rf_status download_dense(rf_errand *errand, rf_matrix *x) {
    if (x->rows == 0 || x->cols == 0)
        return RF_OK;
    const int64_t down = (x->rows - 1) * x->row_stride, across = (x->cols - 1) * x->col_stride;
    const int64_t lowest = rf_min(down, 0) + rf_min(across, 0), size = rf_type_size(x->type);
    const int64_t highest = rf_max(down, 0) + rf_max(across, 0);
    const void *span = (const char *)x->data + lowest * size;
    RF_TRY(download(errand, &span, highest - lowest + 1, size));
    x->data = (const char *)span - lowest * size;
    return RF_OK;
}

static rf_status download_sparse(rf_errand *errand, rf_matrix *x) {
    const int64_t index_size = rf_index_size(x->storage);
    RF_TRY(download(errand, &x->data, x->entries, rf_type_size(x->type)));
    RF_TRY(download(errand, &x->row_offsets, x->rows + 1, index_size));
    return download(errand, &x->col_indices, x->entries, index_size);
}

rf_status rf_fetch_matrix(rf_errand *errand, const rf_matrix *x, const char *name,
                          rf_matrix *host) {
    RF_TRY(rf_validate_matrix(x, name, host));
    if (x->space == RF_HOST)
        return RF_OK;
    rf_matrix copy = *host;
    RF_TRY(rf_is_sparse(x) ? download_sparse(errand, &copy) : download_dense(errand, &copy));
    copy.space = RF_HOST;
    copy.base = NULL;
    return rf_validate_matrix(&copy, name, host);
}

/* ---- And back ---- */

rf_status rf_parcel_open(rf_errand *errand, const rf_matrix *x, void *target, int64_t count,
                         int64_t size, const char *name, rf_parcel *parcel) {
    *parcel = (rf_parcel){.target = target, .host = target};
    RF_TRY(rf_validate_array(target, name, 1, count, 0, size, &parcel->extent));
    RF_TRY(rf_validate_apart_from(parcel->extent, x, "x"));
    if (x->space == RF_HOST || count == 0)
        return RF_OK;
    parcel->host = rf_errand_allocate(errand, count, size, "a host copy of the result");
    return parcel->host ? RF_OK : RF_ERROR_MEMORY;
}

rf_status rf_parcel_send(rf_errand *errand, const rf_parcel *parcel) {
    if (parcel->host == parcel->target)
        return RF_OK;
    rf_call call;
    RF_TRY(rf_call_begin(&call, errand->context, RF_DEVICE, 0));
    return rf_call_end(&call, rf_cuda_upload(errand->context, parcel->target, parcel->host,
                                             parcel->extent.end - parcel->extent.begin));
}
