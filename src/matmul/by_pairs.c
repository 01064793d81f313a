#include "matmul/by_pairs.h"

#include "exact/product.h"
#include "matmul/columns.h"
#include "metrics/metrics.h"
#include "reference/reference.h"

/* Results that wait to be rounded again take at most this much, or a share of the limit. */
enum { MOST_HELD_BYTES = 64 << 20, HELD_SHARE = 4, TASK_RESULTS = 1 << 14 };

bool rf_paired_for(const rf_matmul_job *job, rf_paired_job *paired) {
    enum { SHORTEST = 64 };
    const int64_t rows = job->a.rows, cols = job->b.cols, results = rf_result_count(job);
    if (results > rf_max(rf_max(rows, cols), job->count) || job->a.cols < SHORTEST ||
        job->axes > 1 || job->stride != cols || rf_is_sparse(&job->a) || rf_is_sparse(&job->b) ||
        job->type != rf_result_type(&job->a, &job->b))
        return false;
    *paired = (rf_paired_job){.metric = RF_DOT,
                              .type = job->type,
                              .a = job->a,
                              .b = rf_transposed(&job->b),
                              .rows = results,
                              .values = job->out};
    if (job->axes) {
        paired->a.rows = paired->b.rows = results;
        paired->a.row_stride = job->batch[0].a_stride;
        paired->b.row_stride = job->batch[0].b_stride;
    }
    if (paired->a.rows == 1)
        paired->a.row_stride = results > 1 ? 0 : job->a.cols;
    if (paired->b.rows == 1)
        paired->b.row_stride = results > 1 ? 0 : job->a.cols;
    return true;
}

bool rf_is_deep_and_narrow(const rf_matmul_job *job) {
    enum { SHALLOWEST = 1 << 14, WIDEST = 128 };
    return !rf_is_sparse(&job->a) && !rf_is_sparse(&job->b) && job->a.cols >= SHALLOWEST &&
           rf_max(job->a.rows, job->b.cols) <= WIDEST;
}

bool rf_matmul_for(const rf_context *context, const rf_pairs_job *pairs, rf_matmul_job *job) {
    const rf_metric_traits metric = rf_traits(pairs->metric);
    if (metric.term != RF_TERM_PRODUCT || metric.last_step != RF_STEP_NONE || pairs->has_cutoff ||
        pairs->has_diagonal || context->forced_engine || rf_is_sparse(&pairs->a) ||
        rf_is_sparse(&pairs->b))
        return false;
    *job = (rf_matmul_job){.type = pairs->type,
                           .a = rf_some_rows(&pairs->a, pairs->first_row, pairs->row_count),
                           .b = rf_transposed(&pairs->b),
                           .count = 1,
                           .out = pairs->values,
                           .stride = pairs->stride};
    return rf_is_deep_and_narrow(job);
}

rf_pairs_job rf_pairs_for(const rf_matmul_job *job, const rf_matrix *columns, int64_t first) {
    rf_pairs_job pairs = {.metric = RF_DOT,
                          .type = job->type == RF_F64 ? RF_F64 : rf_result_type(&job->a, &job->b),
                          .a = job->a,
                          .b = *columns,
                          .self = rf_is_gram(job),
                          .row_count = job->a.rows,
                          .values = (char *)job->out + first * rf_type_size(job->type),
                          .stride = job->stride};
    /* The engines count on the strides that validation gives to empty and single rows. */
    for (rf_matrix *x = &pairs.a; x; x = x == &pairs.a ? &pairs.b : NULL) {
        if (x->cols <= 1)
            x->col_stride = 1;
        if (x->rows <= 1 || x->cols == 0)
            x->row_stride = x->cols;
    }
    return pairs;
}

/* The caller's callback, and the part of the whole call that a step is. */
typedef struct step {
    rf_progress_fn progress;
    void *user;
    double start, share;
} step;

static int report_step(void *argument, double fraction) {
    const step *part = argument;
    return part->progress(part->user, fmin(part->start + part->share * fraction, 1));
}

rf_status rf_run_pairs(rf_context *context, rf_pairs_fn pairs, const rf_pairs_job *job) {
    const int64_t total = context->work_total, done = context->work_done;
    const int64_t results = job->row_count * job->b.rows;
    step part = {context->progress, context->progress_user, (double)done / (double)total,
                 (double)results / (double)total};
    context->progress = part.progress ? report_step : NULL;
    context->progress_user = &part;
    rf_progress_begin(context, 0);
    const rf_status status = pairs(context, job);
    context->progress = part.progress;
    context->progress_user = part.user;
    rf_progress_begin(context, total);
    rf_progress_add(context, done + results);
    return status;
}

typedef struct narrowing {
    rf_context *context;
    const rf_matmul_job *job;
    rf_pairs_job wider;
    void *out; /* from the first of its columns */
} narrowing;

static void narrow_some(void *argument, int64_t task, int worker) {
    (void)worker;
    const narrowing *work = argument;
    const rf_pairs_job *wider = &work->wider;
    const rf_type type = work->job->type;
    const int64_t first = task * TASK_RESULTS, cols = wider->b.rows;
    const int64_t end = rf_min(first + TASK_RESULTS, wider->row_count * cols);
    for (int64_t n = first, i = wider->first_row + first / cols, j = first % cols; n < end; n++) {
        rf_rounded x = rf_round_again(type, rf_load(wider->values, wider->type, n));
        if (!x.settled) {
            work->context->fallbacks++;
            x.value = rf_reference_compare(work->context, RF_DOT, type, &wider->a, i, &wider->b, j);
        }
        rf_store_result(work->out, type, i * work->job->stride + j, x.value);
        if (++j == cols)
            i++, j = 0;
    }
}

static rf_status multiply_columns(rf_context *context, const rf_matmul_job *job, rf_pairs_job part,
                                  rf_pairs_fn pairs) {
    if (part.type == job->type)
        return rf_run_pairs(context, pairs, &part);
    const int64_t size = rf_type_size(part.type), cols = part.b.rows;
    const int64_t room =
        rf_budget_room(&context->host_memory, (int64_t)HELD_SHARE * MOST_HELD_BYTES) / HELD_SHARE;
    const int64_t rows = rf_min(rf_max(room / size / cols, 1), job->a.rows);
    RF_RELEASED void *held = rf_allocate(context, rows * cols, (size_t)size, "unrounded results");
    if (!held)
        return RF_ERROR_MEMORY;
    narrowing work = {context, job, part, part.values};
    work.wider.values = held;
    work.wider.stride = cols;
    for (; work.wider.first_row < job->a.rows; work.wider.first_row += rows) {
        work.wider.row_count = rf_min(rows, job->a.rows - work.wider.first_row);
        RF_TRY(rf_run_pairs(context, pairs, &work.wider));
        RF_TRY(rf_parallel(context, context->threads,
                           rf_divide_up(work.wider.row_count * cols, TASK_RESULTS), narrow_some,
                           &work));
    }
    return RF_OK;
}

rf_status rf_multiply_by_pairs(rf_context *context, const rf_matmul_job *job, rf_pairs_fn pairs) {
    for (int64_t product = 0; product < job->count; product++) {
        const rf_matmul_job one = rf_one_product(job, product);
        for (int64_t first = 0; first < one.b.cols;) {
            RF_SCOPED(rf_release_columns) rf_columns columns;
            RF_TRY(rf_take_columns(context, &one.b, first, &columns));
            RF_TRY(
                multiply_columns(context, &one, rf_pairs_for(&one, &columns.rows, first), pairs));
            first += columns.rows.rows;
        }
    }
    return RF_OK;
}
