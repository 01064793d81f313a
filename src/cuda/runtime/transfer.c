#include "cuda/runtime/transfer.h"

#include <stdlib.h>

#include "cuda/runtime/driver.h"

enum {
    SLOTS = 3,
    /* Pinning is slow, so the ring starts small and grows with the transfers that it sees. */
    SMALLEST_SLOT = 1 << 10,
    FIRST_SLOT = 256 << 10,
    LARGEST_SLOT = 16 << 20,
    PIECES = 4,             /* a transfer in this many pieces hides most of its packing */
    LIMIT_SHARE = 4,        /* the ring takes at most this fraction of a memory limit */
    TASK_BYTES = 128 << 10, /* amortises the cost of handing out a task */
    STRIP = 64              /* columns whose cache lines stay in L1 while the rows are walked */
};

/* ---- Moving host items into a packed buffer, or out of one, on the context's threads ---- */

/* Host memory as a sequence of items: rows of `cols`, with strides in bytes. */
typedef struct host_layout {
    char *data;
    int64_t size; /* of an item: 1, 2, 4 or 8 bytes */
    int64_t cols, row_stride, col_stride;
    int64_t origin; /* if not 0, the items are integers, and packing subtracts it */
} host_layout;

typedef struct move {
    const host_layout *layout;
    int64_t first, count;
    char *packed;
    bool packing;
} move;

static host_layout layout_of_array(const void *data, int64_t count, int64_t size) {
    return (host_layout){.data = (char *)data, .size = size, .cols = count, .col_stride = size};
}

static host_layout layout_of_matrix(const rf_matrix *x) {
    const int64_t size = rf_type_size(x->type);
    if (rf_is_flat(x))
        return layout_of_array(x->data, x->rows * x->cols, size);
    return (host_layout){.data = (char *)x->data,
                         .size = size,
                         .cols = x->cols,
                         .row_stride = x->row_stride * size,
                         .col_stride = x->col_stride * size};
}

RF_INLINE void copy_sized(char *to, int64_t to_step, const char *from, int64_t from_step,
                          int64_t count, size_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, size);
}

static void copy_items(char *to, int64_t to_step, const char *from, int64_t from_step,
                       int64_t count, int64_t size) {
    if (to_step == size && from_step == size)
        memcpy(to, from, (size_t)(count * size));
    else if (size == 8)
        copy_sized(to, to_step, from, from_step, count, 8);
    else if (size == 4)
        copy_sized(to, to_step, from, from_step, count, 4);
    else if (size == 2)
        copy_sized(to, to_step, from, from_step, count, 2);
    else
        copy_sized(to, to_step, from, from_step, count, 1);
}

/* Items begin .. end - 1, which lie in one row. */
static void move_run(const move *m, int64_t row, int64_t begin, int64_t end) {
    const host_layout *layout = m->layout;
    const int64_t col = begin - row * layout->cols, size = layout->size;
    char *host = layout->data + row * layout->row_stride + col * layout->col_stride;
    char *packed = m->packed + (begin - m->first) * size;
    if (m->packing)
        copy_items(packed, size, host, layout->col_stride, end - begin, size);
    else
        copy_items(host, layout->col_stride, packed, size, end - begin, size);
}

static void subtract_origin(const host_layout *layout, void *packed, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (layout->size == 4)
            ((int32_t *)packed)[i] -= (int32_t)layout->origin;
        else
            ((int64_t *)packed)[i] -= layout->origin;
}

/* Scattered columns go strip by strip, so that a column-major view uses whole cache lines. */
static void move_task(void *argument, int64_t task, int worker) {
    (void)worker;
    const move *m = argument;
    const host_layout *layout = m->layout;
    const int64_t cols = layout->cols, items = TASK_BYTES / layout->size;
    const int64_t begin = m->first + task * items, end = rf_min(begin + items, m->first + m->count);
    const int64_t first_row = begin / cols, last_row = (end - 1) / cols;
    const int64_t strip = layout->col_stride != layout->size && cols < items ? STRIP : cols;
    for (int64_t col = 0; col < cols; col += strip)
        for (int64_t row = first_row; row <= last_row; row++) {
            const int64_t low = rf_max(begin, row * cols + col);
            const int64_t high = rf_min(end, row * cols + rf_min(col + strip, cols));
            if (low < high)
                move_run(m, row, low, high);
        }
    if (layout->origin)
        subtract_origin(layout, m->packed + (begin - m->first) * layout->size, end - begin);
}

static rf_status move_items(rf_context *context, move m) {
    const int64_t tasks = rf_divide_up(m.count * m.layout->size, TASK_BYTES);
    return rf_parallel(context, context->threads, tasks, move_task, &m);
}

/* ---- The ring ---- */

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
static rf_status open_ring(rf_context *context, const host_layout *layout, int64_t count,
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

static rf_status queue_upload(rf_context *context, void *device, const host_layout *layout,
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
        RF_TRY(move_items(context, (move){layout, first + done, piece, pinned, .packing = true}));
        RF_TRY(RF_CU(cuMemcpyHtoDAsync, rf_address((char *)device + done * layout->size), pinned,
                     (size_t)(piece * layout->size), context->stream));
        RF_TRY(RF_CU(cuEventRecord, ring->copied[slot], context->stream));
    }
    return RF_OK;
}

/* Piece p goes through slot p % SLOTS, and is unpacked while the next ones are copied. Earlier
 * uploads from the slots may be on another stream. */
static rf_status drain_download(rf_context *context, const host_layout *layout, const void *device,
                                int64_t count) {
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
        RF_TRY(move_items(context,
                          (move){layout, p * items, rf_min(items, count - p * items),
                                 ring->pinned + p % SLOTS * ring->slot_bytes, .packing = false}));
    }
    return RF_OK;
}

/* A failed transfer may leave a copy in flight with no event recorded after it. */
static rf_status settle(rf_context *context, rf_status status) {
    if (status != RF_OK)
        rf_cu.cuStreamSynchronize(context->stream);
    return status;
}

static rf_status upload(rf_context *context, void *device, const host_layout *layout, int64_t first,
                        int64_t count) {
    RF_TRY(rf_cuda_require_no_capture(context));
    context->cuda->busy = true;
    return settle(context, queue_upload(context, device, layout, first, count));
}

static rf_status download(rf_context *context, const host_layout *layout, const void *device,
                          int64_t count) {
    RF_TRY(rf_cuda_require_no_capture(context));
    return settle(context, drain_download(context, layout, device, count));
}

rf_status rf_cuda_upload(rf_context *context, void *device, const void *host, size_t bytes) {
    const host_layout layout = layout_of_array(host, (int64_t)bytes, 1);
    return upload(context, device, &layout, 0, (int64_t)bytes);
}

rf_status rf_cuda_upload_elements(rf_context *context, void *device, const rf_matrix *x,
                                  int64_t first, int64_t count) {
    const host_layout layout = layout_of_matrix(x);
    return upload(context, device, &layout, first, count);
}

rf_status rf_cuda_download(rf_context *context, void *host, const void *device, size_t bytes) {
    if (bytes > RF_MAILBOX_BYTES) {
        const host_layout layout = layout_of_array(host, (int64_t)bytes, 1);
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
    const host_layout layout = layout_of_matrix(out);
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
    const host_layout values = layout_of_array(x->data, x->entries, rf_type_size(x->type));
    const host_layout columns =
        layout_of_array(x->col_indices, x->entries, rf_index_size(x->storage));
    host_layout offsets = layout_of_array(x->row_offsets, x->rows + 1, rf_index_size(x->storage));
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
