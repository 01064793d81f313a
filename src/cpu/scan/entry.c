/* Scheduling prefix sums.
 *
 * Few neighbours are taken line by line. A line is cut into pieces, and if one can start within a
 * segment, a first pass finds the exact sum that each carries over. Many neighbours are taken side
 * by side, a strip of them down each segment. A line with a result that this leaves unsettled is
 * done again alone. */
#include "cpu/cpu.h"
#include "cpu/scan/line.h"
#include "cpu/stage.h"

enum { LEAST_NEIGHBOURS = 6, LEAST_STRIP = 64, TASK_ELEMENTS = 1 << 16, TASKS_PER_THREAD = 8 };

typedef struct work {
    rf_scan_call call;
    int threads;
    int64_t span, pieces;  /* the steps of a piece, and how many each line or strip has */
    int64_t strip, strips; /* neighbours */
    rf_superacc *carries;  /* for each piece of each line, or NULL */
} work;

static rf_steps steps_of(const work *w, int64_t piece) {
    const int64_t first = piece * w->span;
    return (rf_steps){first, rf_min(first + w->span, w->call.job->segments.total)};
}

/* ---- Line by line. Lines are the inner index of a task, so that they share the cache. ---- */

/* The steps of a piece that are in the segment where the next piece starts. */
static rf_steps tail_of(const work *w, int64_t piece) {
    const rf_steps steps = steps_of(w, piece);
    const int64_t head = rf_segment_around(&w->call.job->segments, steps.end).first;
    return (rf_steps){rf_max(steps.first, head), steps.end};
}

static void sum_tail(void *argument, int64_t task, int worker) {
    (void)worker;
    const work *w = argument;
    const int64_t width = w->call.job->width;
    rf_sum_line(&w->call, task % width, tail_of(w, task / width), &w->carries[task + width]);
}

static void scan_piece(void *argument, int64_t task, int worker) {
    (void)worker;
    work *w = argument;
    const int64_t width = w->call.job->width;
    const rf_steps steps = steps_of(w, task / width);
    rf_scan_line(&w->call, task % width, steps,
                 w->carries && task >= width ? &w->carries[task] : NULL);
    rf_progress_add(w->call.context, steps.end - steps.first);
}

static rf_status find_carries(work *w) {
    const int64_t width = w->call.job->width;
    RF_TRY(rf_parallel(w->call.context, w->threads, (w->pieces - 1) * width, sum_tail, w));
    for (int64_t piece = 1; piece < w->pieces - 1; piece++) {
        const int64_t end = steps_of(w, piece).end;
        if (rf_segment_around(&w->call.job->segments, end).first >= piece * w->span)
            continue;
        for (rf_superacc *carry = w->carries + piece * width, *last = carry + width; carry < last;
             carry++)
            rf_superacc_merge(carry + width, carry, RF_FORMULA_SUM);
    }
    return RF_OK;
}

static rf_status scan_lines(work *w) {
    rf_context *context = w->call.context;
    const rf_scan_job *job = w->call.job;
    const rf_segments *segments = &job->segments;
    const int64_t wanted = w->threads > 1 ? (int64_t)w->threads * TASKS_PER_THREAD : 1;
    const int64_t carry_bytes = job->width * (int64_t)sizeof(rf_superacc);
    const bool whole = !segments->offsets && segments->count * job->width >= wanted;
    const int64_t pieces =
        whole ? wanted : rf_budget_room(&context->host_memory, wanted * carry_bytes) / carry_bytes;
    w->span = rf_divide_up(segments->total, rf_max(pieces, 1));
    if (whole)
        w->span = rf_divide_up(w->span, segments->length) * segments->length;
    w->pieces = rf_divide_up(segments->total, w->span);
    RF_RELEASED rf_superacc *carries = NULL;
    if (!whole && w->pieces > 1) {
        w->carries = carries = rf_allocate(context, w->pieces, (size_t)carry_bytes, "the carries");
        RF_TRY(carries ? find_carries(w) : RF_ERROR_MEMORY);
    }
    return rf_parallel(context, w->threads, w->pieces * job->width, scan_piece, w);
}

/* ---- Side by side ---- */

static void scan_strip(work *w, int64_t first, int count, rf_steps segment) {
    const rf_scan_job *job = w->call.job;
    const int64_t size = rf_type_size(job->type);
    double words[RF_CASCADE_WORDS * RF_SCAN_STRIP];
    double x[RF_SCAN_STRIP + RF_SCAN_PADDING], room[RF_SCAN_STRIP + RF_SCAN_PADDING];
    bool failed[RF_SCAN_STRIP];
    const int64_t padded = rf_divide_up(count, RF_SCAN_PADDING) * RF_SCAN_PADDING;
    for (int64_t word = 0; word < RF_CASCADE_WORDS; word++)
        memset(words + word * RF_SCAN_STRIP, 0, (size_t)padded * sizeof *words);
    memset(failed, 0, (size_t)count);
    for (int64_t step = segment.first; step < segment.end; step++) {
        rf_stage_row(&job->x, step, first, count, x);
        const double *rests = rf_split_loaded(job, count, x, room);
        w->call.context->isa->scan->across(job, x, rests, count, words,
                                           (char *)job->out + (step * job->width + first) * size,
                                           failed);
        if (rf_interrupted_between(w->call.context, step * count, (step + 1) * count))
            return;
    }
    for (int k = 0; k < count; k++)
        if (failed[k])
            rf_scan_line(&w->call, first + k, segment, NULL);
}

static void scan_strips(void *argument, int64_t task, int worker) {
    (void)worker;
    work *w = argument;
    const rf_scan_job *job = w->call.job;
    const rf_steps steps = steps_of(w, task / w->strips);
    const int64_t first = task % w->strips * w->strip, count = rf_min(w->strip, job->width - first);
    for (int64_t step = steps.first; step < steps.end; step += job->segments.length)
        scan_strip(w, first, (int)count, (rf_steps){step, step + job->segments.length});
    rf_progress_add(w->call.context, (steps.end - steps.first) * count);
}

static rf_status scan_side_by_side(work *w) {
    const rf_scan_job *job = w->call.job;
    const int64_t length = job->segments.length;
    const int64_t sharers = rf_divide_up(w->threads, job->segments.count);
    const int64_t strips = rf_divide_up(rf_divide_up(job->width, RF_SCAN_STRIP), sharers) * sharers;
    w->strip = rf_divide_up(rf_divide_up(job->width, strips), LEAST_STRIP) * LEAST_STRIP;
    w->strips = rf_divide_up(job->width, w->strip);
    w->span = rf_divide_up(TASK_ELEMENTS, length * rf_min(w->strip, job->width)) * length;
    w->pieces = rf_divide_up(job->segments.total, w->span);
    return rf_parallel(w->call.context, w->threads, w->pieces * w->strips, scan_strips, w);
}

rf_status rf_cpu_cumsum(rf_context *context, const rf_scan_job *job) {
    const int64_t size = job->segments.total * job->width;
    work w = {.call = {context, job, INT64_MAX},
              .threads = (int)rf_min(context->threads, rf_divide_up(size, TASK_ELEMENTS))};
    rf_progress_begin(context, size);
    RF_TRY(job->width < LEAST_NEIGHBOURS ? scan_lines(&w) : scan_side_by_side(&w));
    return w.call.overflow == INT64_MAX ? RF_OK : rf_overflowed(w.call.overflow);
}
