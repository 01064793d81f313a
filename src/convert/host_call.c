#include "convert/host_call.h"

#include <stdlib.h>

#include "cuda/cuda_backend.h"

/* The memory follows this header. */
typedef struct rf_host_call_block {
    _Alignas(max_align_t) struct rf_host_call_block *next;
} rf_host_call_block;

static int report_stage(void *user, double fraction) {
    const rf_host_call *host_call = user;
    return host_call->progress(host_call->progress_user,
                               host_call->stage_start + host_call->stage_span * fraction);
}

rf_host_call *rf_host_call_begin(rf_host_call *host_call, rf_context *context) {
    *host_call = (rf_host_call){.context = context,
                                .progress = context->progress,
                                .progress_user = context->progress_user,
                                .stage_span = 1};
    if (context->progress) {
        context->progress = report_stage;
        context->progress_user = host_call;
    }
    rf_environment_enter(&host_call->callers);
    rf_progress_begin(context, 0);
    return host_call;
}

void rf_host_call_end(rf_host_call *const *variable) {
    const rf_host_call *host_call = *variable;
    for (rf_host_call_block *block = host_call->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    host_call->context->progress = host_call->progress;
    host_call->context->progress_user = host_call->progress_user;
    rf_environment_leave(&host_call->callers);
}

void rf_host_call_stage(rf_host_call *host_call, int64_t first, int64_t count, int64_t total) {
    host_call->stage_start = (double)first / (double)total;
    host_call->stage_span = (double)count / (double)total;
}

void *rf_host_call_allocate(rf_host_call *host_call, int64_t count, int64_t size,
                            const char *purpose) {
    int64_t bytes;
    rf_host_call_block *block = __builtin_mul_overflow(count, size, &bytes)
                                    ? NULL
                                    : rf_allocate_pages(sizeof *block + (size_t)bytes);
    if (!block) {
        rf_set_message("no memory for %s (%.0f bytes)", purpose, (double)count * (double)size);
        return NULL;
    }
    block->next = host_call->blocks;
    host_call->blocks = block;
    return block + 1;
}

/* ---- To the host ---- */

static rf_status download(rf_host_call *host_call, const void **array, int64_t count,
                          int64_t size) {
    if (count == 0)
        return RF_OK;
    void *copy = rf_host_call_allocate(host_call, count, size, "a host copy of device data");
    if (!copy)
        return RF_ERROR_MEMORY;
    const void *device = *array;
    *array = copy;
    rf_call call;
    RF_TRY(rf_call_begin(&call, host_call->context, RF_DEVICE, 0));
    return rf_call_end(&call,
                       rf_cuda_download(host_call->context, copy, device, (size_t)(count * size)));
}

rf_status rf_fetch_array(rf_host_call *host_call, rf_space space, const void **array, int64_t count,
                         int64_t size, const char *name) {
    rf_extent extent;
    if (count < 0 || (unsigned)space > RF_DEVICE)
        return rf_fail(RF_ERROR_ARGUMENT, "%s has a negative length or an unknown space", name);
    RF_TRY(rf_validate_array(*array, name, 1, count, 0, size, &extent));
    return space == RF_DEVICE ? download(host_call, array, count, size) : RF_OK;
}

/* Copies all that lies between the lowest element and the highest, so the strides stay. */
static rf_status download_dense(rf_host_call *host_call, rf_matrix *x) {
    if (x->rows == 0 || x->cols == 0)
        return RF_OK;
    const int64_t down = (x->rows - 1) * x->row_stride, across = (x->cols - 1) * x->col_stride;
    const int64_t lowest = rf_min(down, 0) + rf_min(across, 0), size = rf_type_size(x->type);
    const int64_t highest = rf_max(down, 0) + rf_max(across, 0);
    const void *span = (const char *)x->data + lowest * size;
    RF_TRY(download(host_call, &span, highest - lowest + 1, size));
    x->data = (const char *)span - lowest * size;
    return RF_OK;
}

static rf_status download_sparse(rf_host_call *host_call, rf_matrix *x) {
    const int64_t index_size = rf_index_size(x->storage);
    RF_TRY(download(host_call, &x->data, x->entries, rf_type_size(x->type)));
    RF_TRY(download(host_call, &x->row_offsets, x->rows + 1, index_size));
    return download(host_call, &x->col_indices, x->entries, index_size);
}

rf_status rf_fetch_matrix(rf_host_call *host_call, const rf_matrix *x, const char *name,
                          rf_matrix *host) {
    RF_TRY(rf_validate_matrix(x, name, host));
    if (x->space == RF_HOST)
        return RF_OK;
    rf_matrix copy = *host;
    RF_TRY(rf_is_sparse(x) ? download_sparse(host_call, &copy) : download_dense(host_call, &copy));
    copy.space = RF_HOST;
    copy.base = NULL;
    return rf_validate_matrix(&copy, name, host);
}

/* ---- And back ---- */

rf_status rf_host_output_open(rf_host_call *host_call, const rf_matrix *x, void *target,
                              int64_t count, int64_t size, const char *name,
                              rf_host_output *output) {
    *output = (rf_host_output){.target = target, .host = target};
    RF_TRY(rf_validate_array(target, name, 1, count, 0, size, &output->extent));
    RF_TRY(rf_validate_apart_from(output->extent, x, "x"));
    if (x->space == RF_HOST || count == 0)
        return RF_OK;
    output->host = rf_host_call_allocate(host_call, count, size, "a host copy of the result");
    return output->host ? RF_OK : RF_ERROR_MEMORY;
}

rf_status rf_host_csr_open(rf_host_call *host_call, const rf_matrix *x, const rf_matrix *csr,
                           rf_host_output parts[RF_CSR_PARTS]) {
    static const char *const NAMES[] = {"data", "row_offsets", "col_indices"};
    const void *const targets[] = {csr->data, csr->row_offsets, csr->col_indices};
    for (int k = 0; k < RF_CSR_PARTS; k++) {
        const int64_t size =
            k == RF_CSR_DATA ? rf_type_size(csr->type) : rf_index_size(csr->storage);
        RF_TRY(rf_host_output_open(host_call, x, (void *)targets[k],
                                   k == RF_CSR_OFFSETS ? csr->rows + 1 : csr->entries, size,
                                   NAMES[k], &parts[k]));
        for (int other = 0; other < k; other++)
            RF_TRY(rf_validate_apart(parts[k].extent, parts[other].extent, "another output"));
    }
    return RF_OK;
}

rf_status rf_host_outputs_send(rf_host_call *host_call, const rf_host_output *outputs, int count) {
    for (const rf_host_output *out = outputs; out < outputs + count; out++) {
        if (out->host == out->target)
            continue;
        rf_call call;
        RF_TRY(rf_call_begin(&call, host_call->context, RF_DEVICE, 0));
        RF_TRY(rf_call_end(&call, rf_cuda_upload(host_call->context, out->target, out->host,
                                                 out->extent.end - out->extent.begin)));
    }
    return RF_OK;
}
