/* Planning prefix sums. If a span can start within a segment there are three steps: the sums of
 * the spans' tails, their scan, and the results. No block waits for another. */
#include "cuda/scan/passes.h"

enum {
    WARP = 32,
    /* For each multiprocessor: a few waves, so that the last one's idle part is small. */
    SPANS_ALONG = 120,
    THREADS_ACROSS = 4096,
    /* Shorter spans take less time than the two launches that carries need. */
    LEAST_SPAN_ALONG = 4 * RF_SCAN_TILE,
    LEAST_SPAN_ACROSS = 32,
    /* Whole segments need no carries and one read less, which is worth spans this much longer. */
    WHOLE_SEGMENT_STRETCH = 8,
    LEAST_PIECE = 1024,
    MOST_PIECES = 8192
};

#define SCAN_KERNEL(file, symbol)                                                                  \
    { .module = "scan/" #file, .name = #symbol }
#define EACH_KIND(file, symbol)                                                                    \
    {                                                                                              \
        SCAN_KERNEL(file, symbol##_narrow), SCAN_KERNEL(file, symbol##_wide),                      \
            SCAN_KERNEL(file, symbol##_long)                                                       \
    }

rf_exact_scan_arguments rf_plan_exact_scan(const rf_context *context, const rf_scan_job *job,
                                           int64_t bytes) {
    const rf_segments *segments = &job->segments;
    const int64_t size = segments->total * job->width;
    const int64_t most = rf_max(rf_min(bytes / (int64_t)sizeof(rf_piece_sum) - 1, MOST_PIECES), 1);
    int64_t piece = rf_max(rf_divide_up(size, most), LEAST_PIECE);
    const bool whole =
        !segments->offsets && segments->length <= piece && segments->total % segments->length == 0;
    if (whole)
        piece = rf_divide_up(piece, segments->length) * segments->length;
    return (rf_exact_scan_arguments){.job = *job,
                                     .piece = piece,
                                     .pieces = rf_divide_up(size, piece),
                                     .carried = !whole && size > piece,
                                     .status = context->cuda->status,
                                     .place_stride = 1};
}

rf_status rf_scan_exactly(rf_context *context, const rf_exact_scan_arguments *args) {
    static rf_kernel sum = SCAN_KERNEL(exact, rf_sum_piece_tails);
    static rf_kernel carry = SCAN_KERNEL(exact, rf_scan_piece_tails);
    static rf_kernel scan = SCAN_KERNEL(exact, rf_scan_pieces);
    const rf_grid grid = rf_grid_holding(args->pieces, RF_PIECE_THREADS);
    if (args->carried) {
        RF_TRY(rf_cuda_launch(context, &sum, grid, args));
        RF_TRY(
            rf_cuda_launch(context, &carry, rf_grid_holding(RF_LIMBS + 1, RF_PIECE_THREADS), args));
    }
    return rf_cuda_launch(context, &scan, grid, args);
}

/* Chooses the spans, with carries of at most `bytes`, and gives the bytes that those take. */
static int64_t plan_spans(const rf_context *context, int64_t bytes, rf_scan_arguments *args) {
    const rf_scan_job *job = &args->job;
    const rf_segments *segments = &job->segments;
    const bool along = job->width == 1;
    const int64_t span_bytes = job->width * RF_CARRY_BYTES;
    const int64_t wanted = rf_divide_up((int64_t)context->cuda->multiprocessors *
                                            (along ? SPANS_ALONG : THREADS_ACROSS),
                                        job->width);
    const int64_t unit = along ? RF_SCAN_TILE : LEAST_SPAN_ACROSS;
    const int64_t least = rf_divide_up(segments->total, rf_min(wanted, bytes / span_bytes + 1));
    args->span = rf_divide_up(least, unit) * unit;
    const int64_t longest =
        rf_max(args->span * WHOLE_SEGMENT_STRETCH, along ? LEAST_SPAN_ALONG : unit);
    const bool whole = segments->offsets ? segments->total <= longest : segments->length <= longest;
    if (whole) {
        const int64_t length = segments->offsets ? segments->total : segments->length;
        args->span = rf_max(args->span / length, 1) * length;
    }
    args->spans = rf_divide_up(segments->total, args->span);
    return whole ? 0 : (args->spans - 1) * span_bytes;
}

static rf_status do_fast_pass(rf_context *context, rf_scan_arguments *args) {
    static rf_kernel tails[][3] = {EACH_KIND(along, rf_sum_tails_along),
                                   EACH_KIND(across, rf_sum_tails_across)};
    static rf_kernel scans[][3] = {EACH_KIND(along, rf_scan_along),
                                   EACH_KIND(across, rf_scan_across)};
    static rf_kernel carry = SCAN_KERNEL(along, rf_scan_carries);
    const rf_scan_job *job = &args->job;
    const rf_type elements = job->x.matrix.type;
    const bool narrow = rf_result_type_of(elements) == RF_F32 && job->type != RF_F64,
               across = job->width > 1;
    const int kind = narrow ? 0 : rf_is_long_integer(elements) ? 2 : 1;
    rf_grid grid = rf_grid_holding(args->spans * (across ? job->width : WARP), RF_SCAN_THREADS);
    grid.shared = (int64_t)RF_SCAN_THREADS * ((across ? RF_SCAN_STEPS : RF_SCAN_ITEMS) + 1) *
                  (int64_t)(narrow ? sizeof(float) : sizeof(double));
    if (args->carries)
        RF_TRY(rf_cuda_launch(context, &tails[across][kind], grid, args));
    for (args->stride = 1; args->carries && 2 * args->stride < args->spans;
         args->stride *= RF_CARRY_RADIX) {
        const int64_t warps = rf_divide_up(args->spans, args->stride * RF_CARRY_RADIX) * job->width;
        RF_TRY(
            rf_cuda_launch(context, &carry, rf_grid_holding(warps * WARP, RF_SCAN_THREADS), args));
    }
    return rf_cuda_launch(context, &scans[across][kind], grid, args);
}

rf_status rf_scan_on_device(rf_context *context, const rf_scan_job *job) {
    RF_TRY(rf_cuda_check_csr(context, &job->x.matrix));
    RF_TRY(rf_cuda_check_offsets(context, &job->segments));
    /* The two passes use the same memory, after a flag. */
    const int64_t most = (MOST_PIECES + 1) * (int64_t)sizeof(rf_piece_sum) + RF_DEVICE_ALIGNMENT;
    const int64_t room = rf_max(rf_cuda_room(context, most) - 2 * (int64_t)RF_DEVICE_ALIGNMENT, 0);
    rf_scan_arguments fast = {.job = *job, .status = context->cuda->status};
    rf_exact_scan_arguments exact = rf_plan_exact_scan(context, job, room);
    const int64_t carry_bytes = plan_spans(context, room, &fast);
    const int64_t bytes = rf_max(carry_bytes, (exact.pieces + 1) * (int64_t)sizeof(rf_piece_sum));
    RF_CUDA_LOCAL(block, context, RF_DEVICE_ALIGNMENT + bytes, 1, "the carries of a prefix sum");
    void *rest = (char *)block.memory + RF_DEVICE_ALIGNMENT;
    exact.unsettled = fast.unsettled = block.memory;
    fast.carries = carry_bytes ? rest : NULL;
    exact.sums = rest;
    RF_TRY(rf_cuda_memset(context, fast.unsettled, 0, sizeof *fast.unsettled));
    RF_TRY(do_fast_pass(context, &fast));
    return rf_scan_exactly(context, &exact);
}
