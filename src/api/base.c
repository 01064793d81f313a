#include "api/base.h"

#include <stdlib.h>

#include "cuda/cuda_backend.h"

const rf_base *rf_base_of(const rf_matrix *x) {
    if (!x->base)
        return NULL;
    const rf_matrix *y = &x->base->matrix;
    const bool same = x->type == y->type && x->space == y->space && x->storage == y->storage &&
                      x->rows == y->rows && x->cols == y->cols && x->data == y->data &&
                      x->row_stride == y->row_stride && x->col_stride == y->col_stride &&
                      x->row_offsets == y->row_offsets && x->col_indices == y->col_indices &&
                      x->entries == y->entries;
    return same ? x->base : NULL;
}

rf_status rf_base_state(const rf_call *call, const rf_base *base, void **state) {
    rf_base *cache = (rf_base *)base; /* rf_prepare made it, so it is writable */
    void **slot = call->backend == &rf_cuda_backend ? &cache->on_gpu : &cache->on_host;
    *state = *slot;
    if (!*slot && base->matrix.rows > 0)
        RF_TRY(call->backend->prepare(call->context, base->metric, &base->matrix, state));
    *slot = *state;
    return RF_OK;
}

const rf_matrix *rf_base_matrix(const rf_base *base) {
    return base ? &base->matrix : NULL;
}

void rf_base_destroy(rf_base *base) {
    if (!base)
        return;
    rf_context *context = base->context;
    if (base->on_host)
        context->host_backend->release(context, base->on_host);
    if (base->on_gpu && rf_has_gpu(context) && rf_cuda_enter(context) == RF_OK) {
        rf_cuda_backend.release(context, base->on_gpu);
        rf_cuda_leave(context);
    }
    free(base);
}
