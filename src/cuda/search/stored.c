/* Copying a base's rows to, from and on the device, and naming results by its ids. */
#include "cuda/runtime/transfer.h"
#include "cuda/search/engine.h"
#include "cuda/search/gather.h"
#include "cuda/search/kernels/gather.h"

RF_PAIRS_KERNEL("gather", rf_pairs_name_rows);

static rf_status copy_listed(rf_context *context, void *to, const rf_matrix *from,
                             const int64_t *rows, int64_t count) {
    enum { WANTED_BYTES = 16 << 20, BYTES_PER_ROW = 16 /* with room for pinned buffers */ };
    const int64_t room = rf_budget_room(&context->host_memory, rf_cuda_room(context, WANTED_BYTES));
    const int64_t most = rf_min(count, room / BYTES_PER_ROW + 1);
    RF_RELEASED uint32_t *batch = rf_allocate(context, most, sizeof *batch, "a list of rows");
    if (!batch)
        return RF_ERROR_MEMORY;
    RF_CUDA_LOCAL(chosen, context, most, sizeof *batch, "a list of rows");
    for (int64_t done = 0, taken; done < count; done += taken) {
        /* Rows are counted in 32 bits, from the start of the span that the batch's first lies in.
         */
        const int64_t start = rows[done] >> 32 << 32;
        for (taken = 0;
             taken < rf_min(most, count - done) && rows[done + taken] >> 32 << 32 == start; taken++)
            batch[taken] = (uint32_t)(rows[done + taken] - start);
        const rf_matrix rest = rf_some_rows(from, start, from->rows - start);
        RF_TRY(rf_cuda_upload(context, chosen.memory, batch, (size_t)taken * sizeof *batch));
        RF_TRY(rf_copy_chosen_rows(context, &rest, chosen.memory, taken,
                                   (char *)to + done * from->cols * rf_type_size(from->type)));
    }
    return RF_OK;
}

static rf_status download_rows(rf_context *context, char *to, const rf_matrix *from,
                               int64_t count) {
    enum { BATCH_BYTES = 256 << 20 };
    const int64_t row_bytes = from->cols * rf_type_size(from->type);
    if (rf_is_flat(from))
        return rf_cuda_download(context, to, from->data, (size_t)(count * row_bytes));
    const int64_t most = rf_min(count, rf_cuda_room(context, BATCH_BYTES) / 2 / row_bytes + 1);
    RF_CUDA_LOCAL(packed, context, most, (size_t)row_bytes, "a copy of some rows");
    for (int64_t done = 0; done < count; done += most) {
        const rf_matrix part = rf_some_rows(from, done, rf_min(most, count - done));
        RF_TRY(rf_copy_chosen_rows(context, &part, NULL, part.rows, packed.memory));
        RF_TRY(rf_cuda_download(context, to + done * row_bytes, packed.memory,
                                (size_t)(part.rows * row_bytes)));
    }
    return RF_OK;
}

rf_status rf_cuda_copy_rows(rf_context *context, void *to, rf_space space, const rf_matrix *from,
                            const int64_t *rows, int64_t count) {
    if (from->space == RF_HOST)
        return rf_cuda_upload_elements(context, to, from, 0, count * from->cols);
    if (space == RF_HOST)
        return download_rows(context, to, from, count);
    return rows ? copy_listed(context, to, from, rows, count)
                : rf_copy_chosen_rows(context, from, NULL, count, to);
}

rf_status rf_cuda_name_rows(rf_context *context, const rf_matrix *ids, int64_t *rows,
                            int64_t count) {
    return rf_cuda_launch(context, &rf_pairs_name_rows,
                          rf_grid_for(rf_min(count, rf_resident_threads(context))),
                          &(rf_naming_arguments){ids->data, ids->rows, rows, count});
}
