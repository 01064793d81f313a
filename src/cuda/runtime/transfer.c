#include "cuda/runtime/transfer.h"

#include <stdlib.h>

#include "cuda/runtime/driver.h"
#include "cuda/runtime/fixtures.h"
#include "cuda/runtime/pack.h"

enum {
    SLOTS = 3,
    /* Pinning is slow, so the ring starts small and grows with the transfers that it sees. */
    SMALLEST_SLOT = 1 << 10,
    FIRST_SLOT = 256 << 10,
    LARGEST_SLOT = 16 << 20,
    PIECES = 4,      /* a transfer in this many pieces hides most of its packing */
    LIMIT_SHARE = 4, /* the ring takes at most this fraction of a memory limit */
};

typedef struct rf_staging {
    char *pinned;
    int64_t slot_bytes;
    CUevent copied[SLOTS]; /* the GPU's latest copy from or to each slot */
    int next;
} rf_staging;

static void unpin(rf_context *context, rf_staging *ring) {
    if (ring->pinned)
        rf_cu.cuMemFreeHost(ring->pinned);
    rf_budget_return(&context->host_memory, (uint64_t)(SLOTS * ring->slot_bytes));
    ring->pinned = NULL;
    ring->slot_bytes = 0;
}

void rf_cuda_free_staging(rf_context *context) {
    rf_staging *ring = context->cuda->staging;
    if (!ring)
        return;
    for (int slot = 0; slot < SLOTS && ring->copied[slot]; slot++) {
        rf_cu.cuEventSynchronize(ring->copied[slot]);
        rf_cu.cuEventDestroy(ring->copied[slot]);
    }
    unpin(context, ring);
    free(ring);
    context->cuda->staging = NULL;
}

/* The size of the pieces for a transfer of `bytes`: a power of two. */
static int64_t piece_bytes(int64_t bytes) {
    int64_t piece = FIRST_SLOT;
    while (piece < LARGEST_SLOT && piece * PIECES < bytes)
        piece *= 2;
    return piece;
}

static int64_t slot_within_limit(const rf_context *context, int64_t slot) {
    const rf_budget *budget = &context->host_memory;
    if (!budget->limit)
        return slot;
    const int64_t held = SLOTS * context->cuda->staging->slot_bytes;
    const int64_t room = held + rf_budget_room(budget, (int64_t)(budget->limit / LIMIT_SHARE));
    while (slot > SMALLEST_SLOT &&
           SLOTS * slot > rf_min(room, (int64_t)(budget->limit / LIMIT_SHARE)))
        slot /= 2;
    return slot;
}

static rf_status pin(rf_context *context, rf_staging *ring, int64_t slot_bytes) {
    for (int slot = 0; slot < SLOTS; slot++) {
        if (!ring->copied[slot])
            RF_TRY(RF_CU(cuEventCreate, &ring->copied[slot], CU_EVENT_DISABLE_TIMING));
        RF_TRY(RF_CU(cuEventSynchronize, ring->copied[slot]));
    }
    unpin(context, ring);
    const size_t bytes = (size_t)(SLOTS * slot_bytes);
    void *pinned;
    RF_TRY(rf_budget_take(&context->host_memory, bytes, "pinned buffers"));
    const rf_status status = RF_CU(cuMemHostAlloc, &pinned, bytes, 0);
    if (status) {
        rf_budget_return(&context->host_memory, bytes);
        return rf_fail(status, "no memory for pinned buffers: %s", rf_message());
    }
    ring->pinned = pinned;
    ring->slot_bytes = slot_bytes;
    return RF_OK;
}

/* Makes the ring fit for a transfer, and gives the number of items in each piece of it. */
static rf_status open_ring(rf_context *context, const rf_host_layout *layout, int64_t count,
                           int64_t *items) {
    rf_cuda *cuda = context->cuda;
    if (!cuda->staging)
        cuda->staging = calloc(1, sizeof *cuda->staging);
    if (!cuda->staging)
        return rf_fail(RF_ERROR_MEMORY, "no memory for pinned buffers");
    const int64_t piece = slot_within_limit(context, piece_bytes(count * layout->size));
    if (piece > cuda->staging->slot_bytes)
        RF_TRY(pin(context, cuda->staging, piece));
    *items = piece / layout->size;
    return RF_OK;
}

static rf_status queue_upload(rf_context *context, void *device, const rf_host_layout *layout,
                              int64_t first, int64_t count) {
    int64_t items;
    if (count == 0)
        return RF_OK;
    RF_TRY(open_ring(context, layout, count, &items));
    rf_staging *ring = context->cuda->staging;
    for (int64_t done = 0; done < count; done += items) {
        const int slot = ring->next;
        const int64_t piece = rf_min(items, count - done);
        char *pinned = ring->pinned + slot * ring->slot_bytes;
        ring->next = (slot + 1) % SLOTS;
        RF_TRY(RF_CU(cuEventSynchronize, ring->copied[slot]));
        RF_TRY(rf_gather(context, layout, first + done, piece, pinned));
        RF_TRY(RF_CU(cuMemcpyHtoDAsync, rf_address((char *)device + done * layout->size), pinned,
                     (size_t)(piece * layout->size), context->stream));
        RF_TRY(RF_CU(cuEventRecord, ring->copied[slot], context->stream));
    }
    return RF_OK;
}

/* Piece p goes through slot p % SLOTS, and is unpacked while the next ones are copied. Earlier
 * uploads from the slots may be on another stream. */
static rf_status drain_download(rf_context *context, const rf_host_layout *layout,
                                const void *device, int64_t count) {
    int64_t items, asked = 0;
    if (count == 0)
        return RF_OK;
    RF_TRY(open_ring(context, layout, count, &items));
    const rf_staging *ring = context->cuda->staging;
    const int64_t pieces = rf_divide_up(count, items), size = layout->size;
    for (int slot = 0; slot < SLOTS; slot++)
        RF_TRY(RF_CU(cuStreamWaitEvent, context->stream, ring->copied[slot], 0));
    for (int64_t p = 0; p < pieces; p++) {
        for (; asked < rf_min(p + SLOTS, pieces); asked++) {
            RF_TRY(RF_CU(cuMemcpyDtoHAsync, ring->pinned + asked % SLOTS * ring->slot_bytes,
                         rf_address((const char *)device + asked * items * size),
                         (size_t)(rf_min(items, count - asked * items) * size), context->stream));
            RF_TRY(RF_CU(cuEventRecord, ring->copied[asked % SLOTS], context->stream));
        }
        RF_TRY(RF_CU(cuEventSynchronize, ring->copied[p % SLOTS]));
        RF_TRY(rf_scatter(context, layout, p * items, rf_min(items, count - p * items),
                          ring->pinned + p % SLOTS * ring->slot_bytes));
    }
    return RF_OK;
}

/* A failed transfer may leave a copy in flight with no event recorded after it. */
static rf_status settle(rf_context *context, rf_status status) {
    if (status != RF_OK)
        rf_cu.cuStreamSynchronize(context->stream);
    return status;
}

static rf_status upload(rf_context *context, void *device, const rf_host_layout *layout,
                        int64_t first, int64_t count) {
    RF_TRY(rf_cuda_require_no_capture(context));
    context->cuda->busy = true;
    return settle(context, queue_upload(context, device, layout, first, count));
}

static rf_status download(rf_context *context, const rf_host_layout *layout, const void *device,
                          int64_t count) {
    RF_TRY(rf_cuda_require_no_capture(context));
    return settle(context, drain_download(context, layout, device, count));
}

rf_status rf_cuda_upload(rf_context *context, void *device, const void *host, size_t bytes) {
    const rf_host_layout layout = rf_layout_of_array(host, (int64_t)bytes, 1);
    return upload(context, device, &layout, 0, (int64_t)bytes);
}

rf_status rf_cuda_upload_elements(rf_context *context, void *device, const rf_matrix *x,
                                  int64_t first, int64_t count) {
    const rf_host_layout layout = rf_layout_of_matrix(x);
    return upload(context, device, &layout, first, count);
}

rf_status rf_cuda_download(rf_context *context, void *host, const void *device, size_t bytes) {
    if (bytes > RF_MAILBOX_BYTES) {
        const rf_host_layout layout = rf_layout_of_array(host, (int64_t)bytes, 1);
        return download(context, &layout, device, (int64_t)bytes);
    }
    if (bytes == 0)
        return RF_OK;
    void *mailbox = context->cuda->fixtures->mailbox;
    RF_TRY(rf_cuda_require_no_capture(context));
    RF_TRY(RF_CU(cuMemcpyDtoHAsync, mailbox, rf_address(device), bytes, context->stream));
    RF_TRY(RF_CU(cuStreamSynchronize, context->stream));
    memcpy(host, mailbox, bytes);
    return RF_OK;
}

rf_status rf_cuda_download_matrix(rf_context *context, const rf_matrix *out, const void *device) {
    const rf_host_layout layout = rf_layout_of_matrix(out);
    return download(context, &layout, device, out->rows * out->cols);
}

/* ---- Rows of a matrix, in one block: the values and, for CSR, the columns and offsets ---- */

static int64_t aligned(int64_t bytes) {
    return rf_divide_up(bytes, RF_DEVICE_ALIGNMENT) * RF_DEVICE_ALIGNMENT;
}

int64_t rf_cuda_rows_bytes(const rf_matrix *x, int64_t first_row, int64_t rows) {
    if (!rf_is_sparse(x))
        return aligned(rf_max(rows * x->cols * rf_type_size(x->type), 1));
    const int64_t entries = rf_row_start(x, first_row + rows) - rf_row_start(x, first_row);
    return aligned(entries * rf_type_size(x->type)) + aligned(entries * rf_index_size(x->storage)) +
           aligned((rows + 1) * rf_index_size(x->storage));
}

static rf_status upload_csr(rf_context *context, const rf_matrix *x, int64_t first_row, char *block,
                            rf_matrix *copy) {
    const int64_t first = rf_row_start(x, first_row);
    const int64_t entries = rf_row_start(x, first_row + copy->rows) - first;
    const rf_host_layout values = rf_layout_of_array(x->data, x->entries, rf_type_size(x->type));
    const rf_host_layout columns =
        rf_layout_of_array(x->col_indices, x->entries, rf_index_size(x->storage));
    rf_host_layout offsets =
        rf_layout_of_array(x->row_offsets, x->rows + 1, rf_index_size(x->storage));
    offsets.origin = first;

    char *device_columns = block + aligned(entries * values.size);
    char *device_offsets = device_columns + aligned(entries * columns.size);
    copy->entries = entries;
    copy->col_indices = device_columns;
    copy->row_offsets = device_offsets;
    RF_TRY(upload(context, block, &values, first, entries));
    RF_TRY(upload(context, device_columns, &columns, first, entries));
    return upload(context, device_offsets, &offsets, first_row, copy->rows + 1);
}

rf_status rf_cuda_upload_rows(rf_context *context, const rf_matrix *x, int64_t first_row,
                              int64_t rows, rf_matrix *copy) {
    char *block;
    *copy = (rf_matrix){0};
    RF_TRY(rf_cuda_allocate(context, &block, rf_cuda_rows_bytes(x, first_row, rows), 1,
                            "a copy of the input"));
    *copy = (rf_matrix){.type = x->type,
                        .space = RF_DEVICE,
                        .storage = x->storage,
                        .rows = rows,
                        .cols = x->cols,
                        .data = block,
                        .row_stride = x->cols,
                        .col_stride = 1};
    const rf_status status =
        rf_is_sparse(x)
            ? upload_csr(context, x, first_row, block, copy)
            : rf_cuda_upload_elements(context, block, x, first_row * x->cols, rows * x->cols);
    if (status)
        rf_cuda_free_rows(context, copy);
    return status;
}

void rf_cuda_free_rows(rf_context *context, rf_matrix *copy) {
    rf_cuda_free(context, copy->data);
    *copy = (rf_matrix){0};
}
