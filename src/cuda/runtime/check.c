/* Checking indices that the caller holds on the device, and reporting what the checks found. */

#include "cuda/runtime/driver.h"
#include "cuda/runtime/launch.h"

/* With an allocator, the call will wait for the report. */
static rf_status check(rf_context *context, rf_kernel *kernel, int64_t indices,
                       const void *arguments) {
    if (rf_has_allocator(context))
        RF_TRY(rf_cuda_require_no_capture(context));
    context->cuda->unreported = true;
    const int64_t threads = rf_min(indices, rf_resident_threads(context));
    return rf_cuda_launch(context, kernel, rf_grid_holding(threads, RF_CHECK_THREADS), arguments);
}

rf_status rf_cuda_check_csr(rf_context *context, const rf_matrix *x) {
    static rf_kernel kernel = {.module = "runtime/check", .name = "rf_check_csr"};
    const rf_check_csr_arguments arguments = {context->cuda->status, *x};
    return rf_is_sparse(x) ? check(context, &kernel, rf_max(x->rows + 1, x->entries), &arguments)
                           : RF_OK;
}

rf_status rf_cuda_check_offsets(rf_context *context, const rf_segments *segments) {
    static rf_kernel kernel = {.module = "runtime/check", .name = "rf_check_offsets"};
    const rf_check_offsets_arguments arguments = {context->cuda->status, *segments};
    return segments->offsets ? check(context, &kernel, segments->count + 1, &arguments) : RF_OK;
}

static rf_status explain(rf_fault fault, int64_t place) {
    switch (fault) {
    case RF_FAULT_SEGMENT_OFFSET:
        return rf_fail(RF_ERROR_DATA,
                       "segment offset %" PRId64 " on the device is below the one before it, or "
                       "outside the matrix",
                       place);
    case RF_FAULT_ROW_OFFSET:
        return rf_fail(RF_ERROR_DATA,
                       "CSR row offset %" PRId64 " on the device is broken: the offsets must run "
                       "from 0 to the number of entries, and never fall",
                       place);
    case RF_FAULT_COLUMN:
        return rf_fail(RF_ERROR_DATA,
                       "the column of CSR entry %" PRId64 " on the device is outside the matrix, "
                       "or not above the one before it in its row",
                       place);
    default:
        return RF_OK;
    }
}

static rf_status explain_notice(rf_notice notice, int64_t place) {
    switch (notice) {
    case RF_NOTICE_KEY:
        return rf_fail(RF_ERROR_DATA,
                       "key %" PRId64
                       " on the device is out of range: a key is -1, or from 0 up to "
                       "the number of groups",
                       place);
    case RF_NOTICE_OVERFLOW:
        return rf_overflowed(place);
    case RF_NOTICE_UNCOVERED:
        return rf_fail(RF_ERROR_DATA, "the offsets of a prefix sum must cover every element");
    default:
        return RF_OK;
    }
}

rf_status rf_cuda_synchronize(rf_context *context) {
    rf_device_status *on_device = context->cuda->status, status;
    RF_TRY(rf_cuda_download(context, &status, on_device, sizeof status));
    if (status.fallbacks || status.fault || status.notice) {
        RF_TRY(rf_cuda_memset(context, on_device, 0, sizeof status));
        RF_TRY(RF_CU(cuStreamSynchronize, context->stream));
    }
    context->cuda->busy = context->cuda->unreported = false;
    context->fallbacks += (int64_t)status.fallbacks;
    RF_TRY(explain((rf_fault)status.fault, status.place));
    return explain_notice((rf_notice)status.notice, status.notice_place);
}
