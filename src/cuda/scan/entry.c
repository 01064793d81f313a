/* The back end's entry for prefix sums, and their host data. If that fits, it is an ordinary device
 * call. If not, each line passes through the device in slabs. The bus then sets the pace, so they
 * take the exact pass alone, which carries its sum from one to the next. */
#include "cuda/runtime/window.h"
#include "cuda/scan/passes.h"
#include "cuda/scan/scan.h"

enum { MOST_SLAB_BYTES = 256 << 20, SHARES = 4 };

static int64_t offset_bytes(const rf_segments *segments) {
    return segments->offsets ? (segments->count + 1) * (int64_t)sizeof *segments->offsets : 0;
}

static bool fits(rf_context *context, const rf_scan_job *job) {
    const int64_t bytes = rf_cuda_unfolding_bytes(&job->x) + offset_bytes(&job->segments) +
                          job->segments.total * job->width * rf_type_size(job->type);
    const int64_t wanted = bytes + bytes / 2 + 4 * (int64_t)sizeof(rf_piece_sum);
    return rf_cuda_room(context, wanted) == wanted;
}

static rf_status run_whole(rf_context *context, const rf_scan_job *job) {
    const int64_t bytes = job->segments.total * job->width * rf_type_size(job->type);
    rf_scan_job copy = *job;
    RF_UPLOADED(x, context);
    RF_CUDA_LOCAL(out, context, bytes, 1, "the results");
    RF_CUDA_LOCAL(offsets, context, offset_bytes(&job->segments), 1, "the offsets");
    if (job->segments.offsets) {
        RF_TRY(rf_cuda_upload(context, offsets.memory, job->segments.offsets,
                              (size_t)offset_bytes(&job->segments)));
        copy.segments.offsets = offsets.memory;
    }
    RF_TRY(rf_cuda_upload_unfolding(&job->x, &x));
    copy.x = rf_unfolding_of(&x.matrix);
    copy.out = out.memory;
    RF_TRY(rf_scan_on_device(context, &copy));
    return rf_cuda_download(context, job->out, out.memory, (size_t)bytes);
}

/* ---- Slab by slab ---- */

typedef struct slab {
    int64_t steps, most_heads, sum_bytes;
    void *elements, *results;
    int64_t *offsets, *host_offsets;
    rf_piece_sum *sums;
    rf_superacc carry;
} slab;

/* Gives the slab from step `first` on its segments, which may shorten it, and its first step's
 * kind. */
static rf_status cut_slab(rf_context *context, const rf_segments *all, const slab *room,
                          int64_t first, rf_segments *own, bool *continues) {
    rf_heads heads = rf_heads_from(all, first);
    int64_t count = 0, end = rf_min(first + room->steps, all->total);
    *continues = heads.next != first;
    if (*continues)
        room->host_offsets[count++] = 0;
    for (; heads.next < end && count < room->most_heads; rf_pass_head(all, &heads))
        room->host_offsets[count++] = heads.next - first;
    end = rf_min(end, heads.next);
    room->host_offsets[count] = end - first;
    *own = (rf_segments){count, 0, end - first, room->offsets};
    return rf_cuda_upload(context, room->offsets, room->host_offsets, (size_t)offset_bytes(own));
}

static rf_status upload_steps(rf_context *context, const rf_scan_job *job, int64_t line,
                              rf_steps steps, char *device) {
    if (job->width > 1)
        return rf_cuda_upload_window(context, device, &job->x,
                                     (rf_window){steps.first, steps.end - steps.first, line, 1});
    const int64_t cols = job->x.matrix.cols, size = rf_type_size(job->x.matrix.type);
    for (int64_t at = steps.first; at < steps.end;) {
        const int64_t left = steps.end - at, col = at % cols;
        const bool whole_rows = col == 0 && left >= cols;
        const rf_window part = {at / cols, whole_rows ? left / cols : 1, col,
                                rf_min(cols - col, left)};
        RF_TRY(rf_cuda_upload_window(context, device + (at - steps.first) * size, &job->x, part));
        at += part.rows * part.cols;
    }
    return RF_OK;
}

/* Does the steps from *first on that one slab holds, and moves that on. */
static rf_status run_slab(rf_context *context, const rf_scan_job *job, slab *room, int64_t line,
                          int64_t *first) {
    rf_scan_job part = *job;
    bool continues;
    RF_TRY(cut_slab(context, &job->segments, room, *first, &part.segments, &continues));
    const int64_t count = part.segments.total, place = *first * job->width + line;
    RF_TRY(upload_steps(context, job, line, (rf_steps){*first, *first + count}, room->elements));
    const rf_matrix x = rf_on_device(rf_dense(room->elements, job->x.matrix.type, 1, count));
    part.x = rf_unfolding_of(&x);
    part.width = 1;
    part.out = room->results;
    rf_exact_scan_arguments args = rf_plan_exact_scan(context, &part, room->sum_bytes);
    args.sums = room->sums;
    args.carried = true;
    args.continues = continues;
    args.first_place = place;
    args.place_stride = job->width;
    if (continues)
        RF_TRY(rf_cuda_upload(context, room->sums, &room->carry, sizeof room->carry));
    RF_TRY(rf_scan_exactly(context, &args));
    RF_TRY(rf_cuda_download(context, &room->carry, room->sums + args.pieces, sizeof room->carry));
    rf_superacc_carry(&room->carry, RF_FORMULA_SUM);
    rf_matrix out =
        rf_dense((char *)job->out + place * rf_type_size(job->type), job->type, 1, count);
    out.col_stride = job->width;
    *first += count;
    rf_progress_add(context, count);
    return rf_cuda_download_matrix(context, &out, room->results);
}

static rf_status run_slabs(rf_context *context, const rf_scan_job *job) {
    const int64_t share =
        rf_cuda_room(context, (int64_t)SHARES * MOST_SLAB_BYTES) / SHARES - RF_DEVICE_ALIGNMENT;
    const int64_t size = rf_type_size(job->x.matrix.type), result_size = rf_type_size(job->type);
    slab room = {.steps = rf_max(rf_min(share / rf_max(size, result_size), job->segments.total), 1),
                 .sum_bytes = rf_max(share / 4, 2 * sizeof(rf_piece_sum))};
    const int64_t offset_room =
        rf_budget_room(&context->host_memory, share) / 4 / (int64_t)sizeof(int64_t);
    room.most_heads = rf_max(rf_min(offset_room, job->segments.count + 1), 2);
    RF_RELEASED int64_t *host_offsets =
        rf_allocate(context, room.most_heads + 1, sizeof(int64_t), "the offsets");
    if (!host_offsets)
        return RF_ERROR_MEMORY;
    RF_CUDA_LOCAL(elements, context, room.steps, (size_t)size, "a slab of the input");
    RF_CUDA_LOCAL(results, context, room.steps, (size_t)result_size, "a slab of the results");
    RF_CUDA_LOCAL(offsets, context, room.most_heads + 1, sizeof(int64_t), "the offsets");
    RF_CUDA_LOCAL(sums, context, room.sum_bytes, 1, "the carries of a prefix sum");
    room.elements = elements.memory;
    room.results = results.memory;
    room.offsets = offsets.memory;
    room.host_offsets = host_offsets;
    room.sums = sums.memory;
    rf_progress_begin(context, job->segments.total * job->width);
    for (int64_t line = 0; line < job->width; line++)
        for (int64_t first = 0; first < job->segments.total;)
            RF_TRY(run_slab(context, job, &room, line, &first));
    return RF_OK;
}

rf_status rf_cuda_cumsum(rf_context *context, const rf_scan_job *job) {
    const bool on_device = job->x.matrix.space == RF_DEVICE,
               waits = job->type == RF_I64 || !on_device;
    if (waits)
        RF_TRY(rf_cuda_require_no_capture(context));
    RF_TRY(on_device            ? rf_scan_on_device(context, job)
           : fits(context, job) ? run_whole(context, job)
                                : run_slabs(context, job));
    return waits ? rf_cuda_synchronize(context) : RF_OK;
}
