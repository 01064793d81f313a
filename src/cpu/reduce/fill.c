/* Fill. Where every element is exact in f64, one FMA gives it; otherwise it is formed in
 * double-double, and the rare one that is too close to a tie goes to the exact layer.
 *
 * Tasks take equal ranges of row-major order. Each is computed into a small buffer, where whole
 * vectors may overrun the ends of rows, and is then copied out. Large outputs take non-temporal
 * stores, which saves reading them first. */
#include "cpu/reduce/work.h"

#include "exact/finish.h"

enum {
    BUFFER_BYTES = 2048,
    TASK_ELEMENTS = 1 << 17,
    STREAM_BYTES = 1 << 24 /* more than a last-level cache is likely to keep */
};

typedef struct filling {
    rf_context *context;
    const rf_fill_job *job;
    bool stream;
} filling;

static rf_lane exact_lanes(const filling *work, rf_rounded result, double row, rf_lane cols,
                           int64_t count) {
    const rf_fill_job *job = work->job;
    rf_superacc superacc;
    rf_scratch scratch;
    for (int k = 0; k < rf_min(count, RF_LANES); k++) {
        if (result.settled[k])
            continue;
        result.value[k] = rf_superacc_fill(&superacc, job->type, job->start, job->step,
                                           job->row_step, row, cols[k], &scratch);
        work->context->fallbacks++;
    }
    return result.value;
}

/* Writes `count` elements of a row from column `col` on, and up to a vector more. */
RF_INLINE void compute_row(rf_type type, bool plain, const filling *work, int64_t row, int64_t col,
                           int64_t count, char *out) {
    const double start = work->job->start, step = work->job->step, row_step = work->job->row_step;
    const double r = (double)(work->job->first_row + row);
    const rf_lane base = rf_splat(start + r * row_step + 0.0); /* never -0, nor then is a sum */
    rf_lane cols = __builtin_convertvector(rf_lane_numbers(), rf_lane) + (double)col;
    for (int64_t k = 0; k < count; k += RF_LANES, cols += (double)RF_LANES) {
        rf_lane values = rf_multiply_add(cols, rf_splat(step), base);
        if (!plain) {
            const rf_rounded result =
                rf_finish_fill(start, step, row_step, rf_splat(r), cols, type == RF_F64);
            values = rf_mask_bits(result.settled) == RF_ALL_LANES
                         ? result.value
                         : exact_lanes(work, result, r, cols, count - k);
        }
        rf_store_lane(out, type, k, values);
    }
}

static void copy_out(char *to, const char *from, int64_t bytes, bool stream) {
    const int64_t head = stream ? rf_min(bytes, (int64_t)(-(uintptr_t)to % RF_LINE_BYTES)) : bytes;
    const int64_t tail = bytes - (bytes - head) % RF_LINE_BYTES;
    memcpy(to, from, (size_t)head);
    for (int64_t k = head; k < tail; k += RF_VECTOR_BYTES)
        rf_stream(to + k, rf_load_vector(from + k));
    memcpy(to + tail, from + tail, (size_t)(bytes - tail));
}

RF_INLINE void fill_stretch(rf_type type, bool plain, const filling *work, int64_t first,
                            int64_t end) {
    const rf_fill_job *job = work->job;
    const int64_t size = rf_type_size(type);
    rf_lane buffer[BUFFER_BYTES / RF_VECTOR_BYTES + 1];
    int64_t row = first / job->cols, col = first % job->cols;
    while (first < end) {
        char *to = (char *)job->out + (row * job->stride + col) * size;
        /* Ending on a line lets the next copy begin on one. */
        int64_t count = (BUFFER_BYTES - (int64_t)((uintptr_t)to % RF_LINE_BYTES)) / size;
        count =
            rf_min(rf_min(count, end - first), job->stride == job->cols ? count : job->cols - col);
        for (int64_t done = 0; done < count;) {
            const int64_t part = rf_min(count - done, job->cols - col);
            compute_row(type, plain, work, row, col, part, (char *)buffer + done * size);
            done += part;
            col += part;
            if (col == job->cols) {
                row++;
                col = 0;
            }
        }
        copy_out(to, (const char *)buffer, count * size, work->stream);
        first += count;
    }
}

static void fill_task(void *argument, int64_t task, int worker) {
    (void)worker;
    const filling *work = argument;
    const rf_fill_job *job = work->job;
    const int64_t first = task * TASK_ELEMENTS;
    const int64_t end = rf_min(first + TASK_ELEMENTS, job->rows * job->cols);
    RF_AS(job->type, fill_stretch, job->plain, work, first, end);
    rf_stream_fence();
    rf_progress_add(work->context, end - first);
}

rf_status rf_fill_matrix(rf_context *context, const rf_fill_job *job) {
    const int64_t total = job->rows * job->cols;
    filling work = {context, job, total >= STREAM_BYTES / rf_type_size(job->type)};
    rf_progress_begin(context, total);
    return rf_parallel(context, context->threads, rf_divide_up(total, TASK_ELEMENTS), fill_task,
                       &work);
}
