/* Choosing how the CPU does a matrix product. */
#include "cpu/cpu.h"
#include "cpu/matmul/matmul.h"
#include "cpu/matmul/work.h"
#include "cpu/search/pairs.h"
#include "matmul/by_pairs.h"
#include "matmul/columns.h"

/* What rf_statistics.engine says, and what tests may force. */
static const char TINY[] = "matmul-tiny", BLOCKS[] = "matmul-blocks", SPARSE[] = "matmul-sparse";

enum { MOST_TINY_TERMS = 256, LARGE_SIDE = 256 };

static bool is_forced(const rf_context *context, const char *name) {
    return context->forced_engine && strcmp(context->forced_engine, name) == 0;
}

static bool is_tiny(const rf_context *context, const rf_matmul_job *job) {
    const int64_t rows = job->a.rows, cols = job->b.cols, depth = rf_max(job->a.cols, 1);
    if (rf_max(rf_max(rows, cols), depth) > RF_TINY_ELEMENTS ||
        (rows + cols) * depth > RF_TINY_ELEMENTS)
        return false;
    return context->forced_engine ? is_forced(context, TINY)
                                  : rows * cols * depth <= MOST_TINY_TERMS || rows * cols <= 4;
}

/* The all-pairs engines have an index for two sparse matrices, and a third word for f64 sums that
 * cancel. */
static bool suits_pairs(const rf_context *context, const rf_matmul_job *job) {
    if (rf_is_sparse(&job->a) && rf_is_sparse(&job->b))
        return true;
    if (context->forced_engine)
        return !is_forced(context, TINY) && !is_forced(context, BLOCKS);
    return rf_result_type(&job->a, &job->b) == RF_F64 && job->type == RF_F64 &&
           !(rf_is_integer(job->a.type) && rf_is_integer(job->b.type)) && !rf_is_sparse(&job->a) &&
           !rf_is_sparse(&job->b) &&
           rf_min(rf_min(job->a.rows, job->b.cols), job->a.cols) >= LARGE_SIDE;
}

typedef struct copying {
    rf_matrix from;
    char *to;
} copying;

enum { COPIED_ROWS = 256, FEWEST_COPIED_COLS = 8 };

RF_INLINE void copy_elements(const copying *work, int64_t first, int64_t size) {
    const rf_matrix x = work->from;
    for (int64_t col = 0; col < x.cols; col++)
        for (int64_t row = first; row < rf_min(first + COPIED_ROWS, x.rows); row++)
            memcpy(work->to + (row * x.cols + col) * size,
                   (const char *)x.data + (row * x.row_stride + col * x.col_stride) * size,
                   (size_t)size);
}

static void copy_rows(void *argument, int64_t task, int worker) {
    (void)worker;
    const copying *work = argument;
    const int64_t size = rf_type_size(work->from.type);
    if (size == sizeof(float))
        copy_elements(work, task * COPIED_ROWS, sizeof(float));
    else if (size == sizeof(double))
        copy_elements(work, task * COPIED_ROWS, sizeof(double));
    else
        copy_elements(work, task * COPIED_ROWS, size);
}

/* Rows of `b` that are used many times repay a copy in which each is one run, if there is room. */
static rf_status multiply_csr_rows(rf_product_work work) {
    rf_context *context = work.context;
    const rf_matrix b = work.job.b;
    const int64_t size = rf_type_size(b.type),
                  room = rf_budget_room(&context->host_memory, INT64_MAX);
    if (b.col_stride == 1 || b.cols < FEWEST_COPIED_COLS || work.job.a.entries <= 2 * b.rows ||
        b.rows * b.cols > room / 2 / size)
        return context->isa->matmul->sparse(&work);
    RF_RELEASED char *copy =
        rf_allocate(context, b.rows * b.cols, (size_t)size, "a transposed matrix");
    if (!copy)
        return RF_ERROR_MEMORY;
    RF_TRY(rf_parallel(context, context->threads, rf_divide_up(b.rows, COPIED_ROWS), copy_rows,
                       &(copying){b, copy}));
    work.job.b = rf_dense(copy, b.type, b.rows, b.cols);
    return context->isa->matmul->sparse(&work);
}

/* A dense matrix times CSR is the transpose of CSR times a dense matrix. */
static rf_status multiply_sparse(rf_context *context, const rf_matmul_job *job) {
    rf_product_work work = {context, *job, .exchanged = rf_is_sparse(&job->b)};
    context->engine = SPARSE;
    if (!work.exchanged)
        return multiply_csr_rows(work);
    work.job.b = rf_transposed(&job->a);
    for (int64_t first = 0; first < job->b.cols; first += work.job.a.rows) {
        RF_SCOPED(rf_release_columns) rf_columns columns;
        RF_TRY(rf_take_columns(context, &job->b, first, &columns));
        work.job.a = columns.rows;
        work.job.out = (char *)job->out + first * rf_type_size(job->type);
        RF_TRY(multiply_csr_rows(work));
    }
    return RF_OK;
}

rf_status rf_cpu_matmul(rf_context *context, const rf_matmul_job *job) {
    /* `paired` is fast on rows that are runs of memory. */
    rf_paired_job dots;
    if (!context->forced_engine && rf_paired_for(job, &dots) &&
        (job->a.rows * job->b.cols == 1 || (job->b.cols == 1 ? dots.a : dots.b).col_stride == 1))
        return rf_cpu_backend.paired(context, &dots);
    rf_progress_begin(context, rf_result_count(job));
    RF_TRY(rf_progress_poll(context));
    if (suits_pairs(context, job))
        return rf_multiply_by_pairs(context, job, rf_cpu_pairs);
    if (rf_is_sparse(&job->a) || rf_is_sparse(&job->b))
        return multiply_sparse(context, job);
    const bool tiny = is_tiny(context, job);
    context->engine = tiny ? TINY : BLOCKS;
    return (tiny ? context->isa->matmul->tiny : context->isa->matmul->blocks)(context, job);
}
