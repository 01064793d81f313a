/* A task on host data, streamed through the device in slabs of bounded size.
 *
 * Consecutive segments that fit a slab are an ordinary device task. A longer segment goes in parts:
 * sums meet in a superaccumulator on the device, and extremes are compared on the host. Long
 * columns go a strip at a time, so that the host reads whole cache lines. */
#include "core/extremes.h"
#include "cuda/reduce/task.h"
#include "cuda/runtime/transfer.h"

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

/* ---- Slabs: rectangles of the operands, copied to the device ---- */

typedef struct rectangle {
    int64_t row, rows, col, cols;
} rectangle;

/* Of a broadcast operand, only its one row is taken. */
static rectangle own_part(const rf_matrix *x, rectangle part) {
    if (rf_is_sparse(x) ? x->rows == 1 : x->row_stride == 0)
        return (rectangle){0, rf_min(part.rows, 1), part.col, part.cols};
    return part;
}

static int64_t entries_within(const rf_matrix *x, rectangle part) {
    int64_t entries = 0;
    for (int64_t row = part.row; row < part.row + part.rows; row++)
        entries += rf_find_entry(x, row, part.col + part.cols) - rf_find_entry(x, row, part.col);
    return entries;
}

/* Some columns of CSR are first cut out on the host, as 64-bit CSR of their own. */
static bool needs_cutting(const rf_matrix *x, rectangle part) {
    return rf_is_sparse(x) && part.cols < x->cols;
}

static int64_t cut_bytes(const rf_matrix *x, int64_t rows, int64_t entries) {
    return (rows + 1 + entries) * (int64_t)sizeof(int64_t) + entries * rf_type_size(x->type);
}

/* An upper bound on a copy's bytes, or else any number above `most`. A broadcast dense row counts
 * once for each use, which bounds the work on a slab too. */
static int64_t operand_bytes(const rf_matrix *x, rectangle part, int64_t most) {
    enum { PADDING = 3 * RF_DEVICE_ALIGNMENT };
    if (!rf_is_sparse(x))
        return rf_min(part.rows * part.cols, most) * rf_type_size(x->type) + PADDING;
    part = own_part(x, part);
    if (part.rows > most / (int64_t)sizeof(int32_t))
        return most + 1;
    return needs_cutting(x, part) ? cut_bytes(x, part.rows, entries_within(x, part)) + PADDING
                                  : rf_cuda_rows_bytes(x, part.row, part.rows);
}

/* Whether the rectangle takes at most `device_bytes` there, and `host_bytes` on its way. */
static bool slab_fits(const rf_fold_task *task, rectangle part, int64_t device_bytes,
                      int64_t host_bytes) {
    const rf_matrix *operands[] = {&task->a, &task->b};
    for (int i = 0; i <= task->paired; i++) {
        const int64_t bytes = operand_bytes(operands[i], part, device_bytes);
        if (bytes > device_bytes || (needs_cutting(operands[i], part) && bytes > host_bytes))
            return false;
        device_bytes -= bytes;
    }
    return true;
}

static rf_status upload_cut(rf_context *context, const rf_matrix *x, rectangle part,
                            rf_matrix *copy) {
    const int64_t entries = entries_within(x, part);
    RF_RELEASED int64_t *offsets =
        rf_allocate(context, cut_bytes(x, part.rows, entries), 1, "a part of a sparse matrix");
    if (!offsets)
        return RF_ERROR_MEMORY;
    int64_t *columns = offsets + part.rows + 1;
    char *values = (char *)(columns + entries);
    offsets[0] = 0;
    for (int64_t r = 0; r < part.rows; r++)
        offsets[r + 1] = rf_append_row(rf_walk_row(x, part.row + r, part.col, part.col + part.cols),
                                       values, offsets[r], columns, RF_CSR64, -part.col);
    const rf_matrix cut =
        rf_csr(values, x->type, part.rows, part.cols, RF_CSR64, offsets, columns, entries);
    return rf_cuda_upload_rows(context, &cut, 0, part.rows, copy);
}

/* The copy keeps the order in which the elements lie in memory. */
static rf_status upload_dense(rf_context *context, const rf_matrix *x, rectangle part, bool across,
                              rf_matrix *copy) {
    rf_matrix view = *x;
    view.data = part.rows && part.cols ? rf_element_address(x, part.row, part.col) : NULL;
    view.rows = part.rows;
    view.cols = part.cols;
    if (across)
        view = rf_transposed(&view);
    RF_TRY(rf_cuda_upload_rows(context, &view, 0, view.rows, copy));
    if (across)
        *copy = rf_transposed(copy);
    return RF_OK;
}

static rf_status upload_operand(rf_context *context, const rf_matrix *x, rectangle part,
                                bool across, rf_matrix *copy) {
    const rectangle own = own_part(x, part);
    if (needs_cutting(x, own))
        return upload_cut(context, x, own, copy);
    if (rf_is_sparse(x))
        return rf_cuda_upload_rows(context, x, own.row, own.rows, copy);
    RF_TRY(upload_dense(context, x, own, across, copy));
    if (own.rows < part.rows) {
        copy->rows = part.rows;
        copy->row_stride = 0;
    }
    return RF_OK;
}

/* A task on a rectangle of another's operands, which it holds on the device. */
typedef struct slab {
    rf_context *context;
    rf_fold_task task;
} slab;

/* The caller then gives it segments and outputs. */
static rf_status upload_slab(slab *to, const rf_fold_task *task, rectangle part) {
    const bool across = rf_fold_lies_across(task);
    to->task = *task;
    to->task.a = to->task.b = (rf_matrix){0};
    RF_TRY(upload_operand(to->context, &task->a, part, across, &to->task.a));
    return task->paired ? upload_operand(to->context, &task->b, part, across, &to->task.b) : RF_OK;
}

static void free_slab(slab *held) {
    rf_cuda_free_rows(held->context, &held->task.a);
    rf_cuda_free_rows(held->context, &held->task.b);
}

/* ---- Geometry ---- */

static int64_t start_of(const stream *s, int64_t segment) {
    return rf_segment_start(&s->task.segments, segment);
}

static int64_t length_of(const stream *s, int64_t segment) {
    return start_of(s, segment + 1) - start_of(s, segment);
}

/* The next `length` elements of some columns. Dense ones are the rows of a transposed view. */
static rectangle strip_of(const stream *s, run r, int64_t length) {
    return s->task.by_column ? (rectangle){r.done, length, r.first, r.count}
                             : (rectangle){r.first, r.count, r.done, length};
}

/* What holds positions from .. to - 1: a part of one row, or whole rows. */
static rectangle cover(const stream *s, int64_t from, int64_t to) {
    const int64_t cols = s->task.a.cols;
    if (from == to)
        return (rectangle){0, 0, 0, cols};
    const int64_t row = from / cols, rows = (to - 1) / cols + 1 - row;
    return rows == 1 ? (rectangle){row, 1, from % cols, to - from}
                     : (rectangle){row, rows, 0, cols};
}

/* What holds `count` whole segments. */
static rectangle whole_segments(const stream *s, run r, int64_t count) {
    r.count = count;
    return s->columns ? strip_of(s, r, s->task.segments.length)
                      : cover(s, start_of(s, r.first), start_of(s, r.first + count));
}

/* At most the next `length` elements of each segment, and nothing else. */
static rectangle next_part(const stream *s, run r, int64_t length) {
    if (s->columns)
        return strip_of(s, r, length);
    const int64_t from = start_of(s, r.first) + r.done, cols = s->task.a.cols;
    const bool whole_rows = from % cols == 0 && length >= cols;
    return cover(s, from,
                 from + (whole_rows ? length / cols * cols : rf_min(length, cols - from % cols)));
}

/* The largest size up to `most` at which `shape` fits a slab, or 0. */
static int64_t largest_fit(const stream *s, rectangle (*shape)(const stream *, run, int64_t), run r,
                           int64_t most) {
    int64_t fits = 0;
    for (int64_t size = most; fits < most; size = most - (most - fits) / 2)
        if (slab_fits(&s->task, shape(s, r, size), s->device_bytes, s->host_bytes))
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
    task->values = s->values;
    task->indices = indices ? s->indices : NULL;
    RF_TRY(rf_fold_run(s->context, task, NULL));
    if (indices)
        RF_TRY(rf_cuda_download(s->context, indices, s->indices, count * sizeof *indices));
    return rf_cuda_download(s->context, values, s->values,
                            values ? count * (size_t)rf_type_size(task->type) : 0);
}

static rf_status reduce_whole(const stream *s, run r) {
    const rf_fold_task *task = &s->task;
    const rectangle part = whole_segments(s, r, r.count);
    char *values = task->values ? (char *)task->values + r.first * rf_type_size(task->type) : NULL;
    RF_SCOPED(free_slab) slab copy = {.context = s->context};
    RF_TRY(upload_slab(&copy, task, part));
    RF_TRY(place_segments(s, r, part.row * task->a.cols + part.col, &copy.task.segments));
    rf_progress_add(s->context, start_of(s, r.first + r.count) - start_of(s, r.first));
    return run_slab(s, &copy.task, values, task->indices ? task->indices + r.first : NULL);
}

/* ---- Segments in parts ---- */

static rf_status improve_extremes(const stream *s, run r, rf_fold_task *task, rf_extreme *best) {
    union {
        float f32[STRIP];
        double f64[STRIP];
    } values;
    int64_t indices[STRIP];
    RF_TRY(run_slab(s, task, &values, indices));
    for (int64_t k = 0; k < r.count; k++)
        if (indices[k] >= 0) {
            const rf_extreme found = {rf_load(&values, task->type, k), r.done + indices[k]};
            best[k] = rf_choose_element(&s->task.a, s->task.by_column, start_of(s, r.first + k),
                                        best[k], found, task->maximum);
        }
    return RF_OK;
}

/* Streams a run's segments in parts: into `best` if given, else into the superaccumulators. */
static rf_status pass_parts(const stream *s, run r, rf_extreme *best) {
    for (const int64_t length = length_of(s, r.first); r.done < length;) {
        /* If not even one element fits, the attempt fails with the reason. */
        const int64_t size = rf_max(largest_fit(s, next_part, r, length - r.done), 1);
        const rectangle part = next_part(s, r, size);
        const int64_t elements = part.rows * part.cols;
        RF_SCOPED(free_slab) slab copy = {.context = s->context};
        RF_TRY(upload_slab(&copy, &s->task, part));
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
    for (int64_t k = 0; k < r.count; k++)
        rf_store_extreme(best[k], s->task.type, s->task.values, s->task.indices, r.first + k);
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
        rf_store(task->values, task->type, r.first + k,
                 rf_superacc_round(&sum.superacc, task->formula, task->type,
                                   length_of(s, r.first) - sum.nans, task->ddof, &scratch));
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
    if (!task->paired && rf_is_flat(&task->a)) { /* as one row, it can be cut anywhere */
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
