/* A task on host data, streamed through the device in slabs of bounded size.
 *
 * Consecutive segments that fit a slab are an ordinary device task. A longer segment goes in parts:
 * sums meet in a superaccumulator on the device, and extremes are compared on the host. Long
 * columns go a strip at a time, so that the host reads whole cache lines. */
#include "cuda/reduce/slabs.h"
#include "exact/result.h"

enum {
    DENSE_SLAB_BYTES = 128 << 20, /* amortises the wait for a slab's results */
    SPARSE_SLAB_BYTES = 1 << 30,  /* cutting CSR up takes a search in every row */
    SIDE_SHARE = 8,               /* results, offsets and superaccumulators each get 1/8 at most */
    STRIP = 256
};

typedef struct stream {
    rf_context *context;
    rf_fold_task task;
    bool columns;                     /* the segments lie side by side, not one after another */
    int64_t device_bytes, host_bytes; /* for a slab */
    int64_t most_segments, strip;     /* in a slab: whole, and in parts */

    /* On the device. */
    void *values;
    int64_t *indices, *offsets;
    rf_shared_superacc *superaccs;
} stream;

/* Segments first .. first + count - 1, from their element `done` on. */
typedef struct run {
    int64_t first, count, done;
} run;

/* ---- Geometry ---- */

static int64_t start_of(const stream *s, int64_t segment) {
    return rf_segment_start(&s->task.segments, segment);
}

static int64_t length_of(const stream *s, int64_t segment) {
    return start_of(s, segment + 1) - start_of(s, segment);
}

/* The next `length` elements of some columns. Dense ones are the rows of a transposed view. */
static rf_rectangle strip_of(const stream *s, run r, int64_t length) {
    return s->task.by_column ? (rf_rectangle){r.done, length, r.first, r.count}
                             : (rf_rectangle){r.first, r.count, r.done, length};
}

/* What holds positions from .. to - 1: a part of one row, or whole rows. */
static rf_rectangle cover(const stream *s, int64_t from, int64_t to) {
    const int64_t cols = s->task.a.cols;
    if (from == to)
        return (rf_rectangle){0, 0, 0, cols};
    const int64_t row = from / cols, rows = (to - 1) / cols + 1 - row;
    return rows == 1 ? (rf_rectangle){row, 1, from % cols, to - from}
                     : (rf_rectangle){row, rows, 0, cols};
}

/* What holds `count` whole segments. */
static rf_rectangle whole_segments(const stream *s, run r, int64_t count) {
    r.count = count;
    return s->columns ? strip_of(s, r, s->task.segments.length)
                      : cover(s, start_of(s, r.first), start_of(s, r.first + count));
}

/* At most the next `length` elements of each segment, and nothing else. */
static rf_rectangle next_part(const stream *s, run r, int64_t length) {
    if (s->columns)
        return strip_of(s, r, length);
    const int64_t from = start_of(s, r.first) + r.done, cols = s->task.a.cols;
    const bool whole_rows = from % cols == 0 && length >= cols;
    return cover(s, from,
                 from + (whole_rows ? length / cols * cols : rf_min(length, cols - from % cols)));
}

/* The largest size up to `most` at which `shape` fits a slab, or 0. */
static int64_t largest_fit(const stream *s, rf_rectangle (*shape)(const stream *, run, int64_t),
                           run r, int64_t most) {
    int64_t fits = 0;
    for (int64_t size = most; fits < most; size = most - (most - fits) / 2)
        if (rf_slab_fits(&s->task, shape(s, r, size), s->device_bytes, s->host_bytes))
            fits = size;
        else
            most = size - 1;
    return fits;
}

/* ---- Whole segments ---- */

/* Sets a slab's segments, given the position of its first element. */
static rf_status place_segments(const stream *s, run r, int64_t origin, rf_segments *segments) {
    const int64_t from = start_of(s, r.first), to = start_of(s, r.first + r.count);
    *segments = (rf_segments){r.count, s->task.segments.length, to - from, NULL};
    if (from == to)
        segments->length = 0;
    if (from == to || s->columns || (!s->task.segments.offsets && origin == from))
        return RF_OK;
    RF_RELEASED int64_t *offsets =
        rf_allocate(s->context, r.count + 1, sizeof *offsets, "segment offsets");
    if (!offsets)
        return RF_ERROR_MEMORY;
    for (int64_t k = 0; k <= r.count; k++)
        offsets[k] = start_of(s, r.first + k) - origin;
    *segments = (rf_segments){r.count, 0, to - origin, s->offsets};
    return rf_cuda_upload(s->context, s->offsets, offsets, (size_t)(r.count + 1) * sizeof *offsets);
}

/* Runs a slab's task, and fetches the results that have somewhere to go. */
static rf_status run_slab(const stream *s, rf_fold_task *task, void *values, int64_t *indices) {
    const size_t count = (size_t)task->segments.count;
    task->values = values ? s->values : NULL;
    task->indices = indices ? s->indices : NULL;
    RF_TRY(rf_fold_run(s->context, task, NULL));
    if (indices)
        RF_TRY(rf_cuda_download(s->context, indices, s->indices, count * sizeof *indices));
    return rf_cuda_download(s->context, values, s->values,
                            values ? count * (size_t)rf_type_size(task->result) : 0);
}

static rf_status reduce_whole(const stream *s, run r) {
    const rf_fold_task *task = &s->task;
    const rf_rectangle part = whole_segments(s, r, r.count);
    char *values =
        task->values ? (char *)task->values + r.first * rf_type_size(task->result) : NULL;
    RF_SCOPED(rf_free_slab) rf_slab copy = {.context = s->context};
    RF_TRY(rf_upload_slab(&copy, task, part));
    RF_TRY(place_segments(s, r, part.row * task->a.cols + part.col, &copy.task.segments));
    copy.task.first_result = r.first;
    rf_progress_add(s->context, start_of(s, r.first + r.count) - start_of(s, r.first));
    return run_slab(s, &copy.task, values, task->indices ? task->indices + r.first : NULL);
}

/* ---- Segments in parts ---- */

static rf_term element_of(const stream *s, int64_t segment, int64_t index) {
    const rf_fold_task *task = &s->task;
    const rf_unfolding x = task->arrays[0] ? *task->arrays[0] : rf_unfolding_of(&task->a);
    const int64_t position = start_of(s, segment) + index;
    return task->by_column ? rf_term_at(&x, index, segment)
                           : rf_term_at(&x, position / task->a.cols, position % task->a.cols);
}

/* Only the indices are fetched: the host has the elements. */
static rf_status improve_extremes(const stream *s, run r, rf_fold_task *task, rf_extreme *best) {
    int64_t indices[STRIP];
    RF_TRY(run_slab(s, task, NULL, indices));
    for (int64_t k = 0; k < r.count; k++) {
        if (indices[k] < 0)
            continue;
        const rf_term found = element_of(s, r.first + k, r.done + indices[k]);
        const double rest = best[k].index < 0 ? 0 : element_of(s, r.first + k, best[k].index).rest;
        best[k] = rf_choose_rounded(best[k], (rf_extreme){found.value, r.done + indices[k]},
                                    rest - found.rest, task->maximum);
    }
    return RF_OK;
}

/* Streams a run's segments in parts: into `best` if given, else into the superaccumulators. */
static rf_status pass_parts(const stream *s, run r, rf_extreme *best) {
    for (const int64_t length = length_of(s, r.first); r.done < length;) {
        /* If not even one element fits, the attempt fails with the reason. */
        const int64_t size = rf_max(largest_fit(s, next_part, r, length - r.done), 1);
        const rf_rectangle part = next_part(s, r, size);
        const int64_t elements = part.rows * part.cols;
        RF_SCOPED(rf_free_slab) rf_slab copy = {.context = s->context};
        RF_TRY(rf_upload_slab(&copy, &s->task, part));
        copy.task.segments = (rf_segments){r.count, elements / r.count, elements, NULL};
        RF_TRY(best ? improve_extremes(s, r, &copy.task, best)
                    : rf_fold_run(s->context, &copy.task, s->superaccs));
        r.done += elements / r.count;
        rf_progress_add(s->context, elements);
        RF_TRY(rf_progress_poll(s->context));
    }
    return RF_OK;
}

static rf_status choose_in_parts(const stream *s, run r) {
    rf_extreme best[STRIP];
    for (int64_t k = 0; k < r.count; k++)
        best[k] = rf_no_extreme();
    RF_TRY(pass_parts(s, r, best));
    for (int64_t k = 0; k < r.count; k++) {
        const rf_term chosen =
            best[k].index < 0 ? (rf_term){rf_nan(), 0} : element_of(s, r.first + k, best[k].index);
        if (s->task.indices)
            s->task.indices[r.first + k] = best[k].index;
        if (s->task.values && !rf_store_term(s->task.values, s->task.result, r.first + k, chosen))
            return rf_overflowed(r.first + k);
    }
    return RF_OK;
}

static rf_status sum_in_parts(const stream *s, run r) {
    const rf_fold_task *task = &s->task;
    RF_TRY(rf_cuda_memset(s->context, s->superaccs, 0, (size_t)r.count * sizeof *s->superaccs));
    RF_TRY(pass_parts(s, r, NULL));
    for (int64_t k = 0; k < r.count; k++) {
        rf_shared_superacc sum;
        rf_scratch scratch;
        RF_TRY(rf_cuda_download(s->context, &sum, s->superaccs + k, sizeof sum));
        if (rf_is_weighted_mean(task) && sum.nans > 0)
            sum.superacc.seen = RF_SAW_NAN;
        if (!rf_superacc_store(&sum.superacc, task->formula, task->result,
                               length_of(s, r.first) - sum.nans, task->ddof, &scratch, task->values,
                               r.first + k))
            return rf_overflowed(r.first + k);
    }
    return RF_OK;
}

/* ---- The whole task ---- */

static rf_status pass_segments(const stream *s) {
    const int64_t count = s->task.segments.count;
    for (run r = {0}; r.first < count; r.first += r.count) {
        const int64_t left = count - r.first, strip = rf_min(s->strip, left);
        r.count = largest_fit(s, whole_segments, r, rf_min(s->most_segments, left));
        /* Sparse columns in parts would cost as much as dense ones. */
        if (r.count >= (s->task.by_column ? 1 : strip)) {
            RF_TRY(reduce_whole(s, r));
        } else {
            r.count = strip;
            RF_TRY(s->task.extreme ? choose_in_parts(s, r) : sum_in_parts(s, r));
        }
        RF_TRY(rf_progress_poll(s->context));
    }
    return RF_OK;
}

/* Divides the memory. Half of the host's is left for the pinned buffers. */
static stream plan_stream(rf_context *context, const rf_fold_task *task) {
    const bool sparse = rf_is_sparse(&task->a) && (!task->paired || rf_is_sparse(&task->b));
    stream s = {.context = context, .task = *task};
    if (!task->paired && !task->arrays[0] &&
        rf_is_flat(&task->a)) { /* as one row, it can be cut anywhere */
        s.task.a.cols = s.task.a.row_stride = task->segments.total;
        s.task.a.rows = 1;
    }
    s.columns = task->by_column || rf_fold_lies_across(&s.task);
    s.device_bytes = rf_cuda_room(context, sparse ? SPARSE_SLAB_BYTES : DENSE_SLAB_BYTES);
    s.host_bytes = rf_budget_room(&context->host_memory, 2 * s.device_bytes) / 2;

    const int64_t side = rf_min(s.device_bytes, s.host_bytes) / SIDE_SHARE;
    s.most_segments = rf_clamp(side / (int64_t)sizeof(int64_t), 1, task->segments.count);
    s.strip = rf_clamp(side / (int64_t)sizeof(rf_shared_superacc), 1,
                       s.columns ? rf_min(STRIP, s.most_segments) : 1);
    rf_progress_begin(context, task->segments.total);
    return s;
}

rf_status rf_fold_stream(rf_context *context, const rf_fold_task *task,
                         rf_shared_superacc *superacc) {
    if (!superacc || rf_folds_integers(task))
        RF_TRY(rf_cuda_fold_reserve(context));
    stream s = plan_stream(context, task);
    s.superaccs = superacc;
    if (superacc)
        return pass_parts(&s, (run){.count = 1}, NULL);
    const int64_t words = s.most_segments + 1;
    const int64_t bytes =
        3 * words * (int64_t)sizeof(int64_t) + s.strip * (int64_t)sizeof *superacc;
    RF_CUDA_LOCAL(sides, context, bytes, 1, "a part of the result");
    s.indices = sides.memory;
    s.offsets = s.indices + words;
    s.values = s.offsets + words;
    s.superaccs = (rf_shared_superacc *)(s.offsets + 2 * words);
    s.device_bytes = rf_max(s.device_bytes - bytes - RF_DEVICE_ALIGNMENT, 0);
    return pass_segments(&s);
}
