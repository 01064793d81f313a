/* CSR rows times a dense matrix. Each entry scales a strip of one row of `b`, and the strip's sums
 * stay in registers. A row never meets the elements that its implied zeros would, so `b` is first
 * scanned for columns that are not finite. */
#include "cpu/matmul/sums.h"

enum {
    STRIP_VECTORS = 4, /* of plain sums; doubled ones have half as many */
    TASK_TERMS = 1 << 18,
    ROW_TERMS = 8, /* what rounding a result costs */
    ENTRIES_AHEAD = 16
};

typedef struct sparse_product {
    const rf_product_work *work;
    _Atomic uint8_t *spoiled; /* for each column */
    atomic_bool any_spoiled;
    int64_t width, row_tasks, task_cost; /* a task takes so many columns of some rows */
} sparse_product;

/* ---- Columns that are not finite ---- */

RF_INLINE bool is_finite_run(const void *first, rf_type type, int64_t count) {
    rf_lane_mask bad = {0};
    int64_t n = 0;
    for (; n + RF_LANES <= count; n += RF_LANES)
        bad |= rf_load_lane(first, type, n) * 0.0 != 0.0;
    return !rf_any(bad | (rf_load_lane_part(first, type, n, count - n) * 0.0 != 0.0));
}

static void find_spoiled(void *argument, int64_t task, int worker) {
    (void)worker;
    sparse_product *all = argument;
    const rf_matrix *b = &all->work->job.b;
    const bool down = b->row_stride == 1 && b->col_stride != 1;
    const rf_matrix x = down ? rf_transposed(b) : *b;
    const int64_t end = rf_min((task + 1) * TASK_TERMS, x.rows * x.cols);
    for (int64_t at = task * TASK_TERMS, count; at < end; at += count) {
        const void *run = rf_element_address(&x, at / x.cols, at % x.cols);
        count = rf_is_flat(&x) ? end - at : rf_min(end - at, x.cols - at % x.cols);
        if (x.col_stride == 1 && (x.type == RF_F32 ? is_finite_run(run, RF_F32, count)
                                                   : is_finite_run(run, x.type, count)))
            continue;
        for (int64_t n = 0; n < count; n++)
            if (!rf_is_finite(rf_load(run, x.type, n * x.col_stride))) {
                all->spoiled[down ? (at + n) / x.cols : (at + n) % x.cols] = 1;
                all->any_spoiled = true;
            }
    }
}

/* ---- Sums. `type` is that of both operands, or 0. ---- */

/* Sums whole vectors of a row's results from `col` on. With no `vectors`, it sums one that is short
 * or strided, whose last column stands for those that do not exist. */
RF_INLINE void sum_strip(const rf_matmul_job *job, rf_sum_level level, rf_type type, int vectors,
                         int64_t row, int64_t col, rf_ball *sums) {
    const rf_matrix a = job->a, b = job->b;
    const rf_type a_type = type ? type : a.type, b_type = type ? type : b.type;
    int64_t offsets[RF_LANES];
    RF_UNROLL
    for (int lane = 0; lane < RF_LANES; lane++)
        offsets[lane] = rf_min(col + lane, b.cols - 1) * b.col_stride;
    RF_UNROLL
    for (int v = 0; v < vectors + !vectors; v++)
        sums[v] = rf_exactly(rf_splat(0));
    for (int64_t entry = rf_row_start(&a, row), end = rf_row_start(&a, row + 1); entry < end;
         entry++) {
        const rf_lane x = rf_splat(rf_load(a.data, a_type, entry));
        const int64_t start = rf_entry_column(&a, entry) * b.row_stride;
        const int64_t later = rf_entry_column(&a, rf_min(entry + ENTRIES_AHEAD, a.entries - 1));
        __builtin_prefetch((const char *)b.data +
                           (later * b.row_stride + offsets[0]) * rf_type_size(b_type));
        RF_UNROLL
        for (int64_t v = 0; v < vectors; v++)
            rf_add_at_level(level, &sums[v], x,
                            rf_load_lane(b.data, b_type, start + col + v * RF_LANES));
        if (vectors)
            continue;
        rf_lane y = rf_splat(rf_load(b.data, b_type, start + offsets[0]));
        RF_UNROLL
        for (int lane = 1; lane < RF_LANES; lane++)
            y[lane] = rf_load(b.data, b_type, start + offsets[lane]);
        rf_add_at_level(level, sums, x, y);
    }
}

/* With one column, the lanes share the row's entries. Joining them deepens the sum. */
RF_INLINE rf_ball sum_single(const rf_matmul_job *job, rf_sum_level level, rf_type type,
                             int64_t row) {
    const rf_matrix *a = &job->a, *b = &job->b;
    rf_ball sum = rf_exactly(rf_splat(0));
    for (int64_t entry = rf_row_start(a, row), end = rf_row_start(a, row + 1); entry < end;
         entry += RF_LANES) {
        rf_lane y = {0};
        RF_UNROLL
        for (int lane = 0; lane < RF_LANES; lane++)
            y[lane] = rf_load(b->data, type,
                              rf_entry_column(a, rf_min(entry + lane, end - 1)) * b->row_stride);
        rf_add_at_level(level, &sum,
                        entry + RF_LANES <= end
                            ? rf_load_lane(a->data, type, entry)
                            : rf_load_lane_part(a->data, type, entry, end - entry),
                        y);
    }
    RF_UNROLL
    for (int distance = 1; distance < RF_LANES; distance *= 2) {
        const rf_ball other =
            rf_ball_of(rf_exchange(RF_F64, sum.hi, distance), rf_exchange(RF_F64, sum.lo, distance),
                       rf_exchange(RF_F64, sum.radius, distance));
        sum = level == RF_PLAIN_SUM
                  ? rf_ball_of(sum.hi + other.hi, sum.lo, sum.radius + other.radius)
                  : rf_merge_doubled(sum, other);
    }
    return sum;
}

/* Stores a vector of results one by one, and closes those that are open. */
static void store_carefully(const sparse_product *all, rf_result_place place, rf_rounded result) {
    const rf_matmul_job *job = &all->work->job;
    if (rf_any(~result.settled)) {
        rf_ball sum;
        sum_strip(job, RF_CAREFUL_SUM, 0, 0, place.row, place.col, &sum);
        result = rf_ball_round_to(sum, job->type);
    }
    for (int lane = 0; lane < RF_LANES && place.col < job->b.cols; lane++, place.col++)
        if (all->spoiled[place.col])
            rf_put_result(all->work, place, rf_nan());
        else if (result.settled[lane])
            rf_put_result(all->work, place, result.value[lane]);
        else
            rf_put_exact_result(all->work, place);
}

RF_INLINE void multiply_strip(const sparse_product *all, rf_sum_level level, rf_type type,
                              int vectors, rf_result_place place) {
    const rf_matmul_job *job = &all->work->job;
    const int64_t terms = rf_row_start(&job->a, place.row + 1) - rf_row_start(&job->a, place.row);
    const rf_type result_type = type ? type : job->type;
    rf_ball sums[STRIP_VECTORS];
    if (type && !vectors && job->b.cols == 1)
        sums[0] = sum_single(job, level, type, place.row);
    else
        sum_strip(job, level, type, vectors, place.row, place.col, sums);
    RF_UNROLL
    for (int v = 0; v < vectors + !vectors; v++, place.col += RF_LANES) {
        rf_rounded result = rf_round_at_level(level, sums[v], terms + RF_LANES, result_type);
        if (terms > INT32_MAX)
            result.settled = (rf_lane_mask){0};
        const bool simple = type && !all->any_spoiled && !rf_any(~result.settled);
        if (simple && vectors && !all->work->exchanged)
            rf_store_lane(job->out, type, rf_out_index(all->work, place), result.value);
        else if (simple)
            for (int64_t lane = 0; lane < RF_LANES && place.col + lane < job->b.cols; lane++)
                rf_store(job->out, type,
                         rf_out_index(all->work, (rf_result_place){0, place.row, place.col + lane}),
                         result.value[lane]);
        else
            store_carefully(all, place, result);
    }
}

RF_INLINE void multiply_rows(const sparse_product *all, rf_sum_level level, rf_type type,
                             int64_t first, int64_t end, int64_t left) {
    const rf_matmul_job *job = &all->work->job;
    const int vectors = level == RF_PLAIN_SUM ? STRIP_VECTORS : STRIP_VECTORS / 2;
    const int64_t right = rf_min(left + all->width, job->b.cols),
                  strip = (int64_t)vectors * RF_LANES;
    for (int64_t row = first; row < end; row++)
        for (rf_result_place place = {0, row, left}; place.col < right;)
            if (job->b.col_stride == 1 && place.col + strip <= right) {
                multiply_strip(all, level, type, vectors, place);
                place.col += strip;
            } else {
                multiply_strip(all, level, type, 0, place);
                place.col += RF_LANES;
            }
}

/* The first row with at least this much work before it. */
static int64_t row_at(const rf_matrix *a, int64_t cost) {
    return RF_FIRST_WHERE(row, 0, a->rows, rf_row_start(a, row) + row * ROW_TERMS >= cost);
}

static void run_some(void *argument, int64_t task, int worker) {
    (void)worker;
    const sparse_product *all = argument;
    const rf_matmul_job *job = &all->work->job;
    const int64_t part = task % all->row_tasks, left = task / all->row_tasks * all->width;
    const int64_t first = row_at(&job->a, part * all->task_cost),
                  end = row_at(&job->a, (part + 1) * all->task_cost);
    const rf_type type = job->a.type == job->type && job->b.type == job->type ? job->type : 0;
    if (type == RF_F32)
        multiply_rows(all, RF_PLAIN_SUM, RF_F32, first, end, left);
    else if (type == RF_F64)
        multiply_rows(all, RF_DOUBLED_SUM, RF_F64, first, end, left);
    else
        multiply_rows(all, RF_DOUBLED_SUM, 0, first, end, left);
    rf_progress_add(all->work->context, (end - first) * rf_min(all->width, job->b.cols - left));
}

rf_status rf_multiply_sparse(const rf_product_work *work) {
    enum { WIDEST = 256 };
    rf_context *context = work->context;
    const rf_matrix *a = &work->job.a, *b = &work->job.b;
    RF_RELEASED _Atomic uint8_t *spoiled =
        rf_allocate(context, b->cols, 1, "a mark for each column");
    if (!spoiled)
        return RF_ERROR_MEMORY;
    RF_TRY(rf_set_bytes(context, (void *)spoiled, 0, b->cols));
    /* Strided columns go a vector at a time through all rows, so that they stay in the cache. */
    sparse_product all = {work, spoiled,
                          .width = b->col_stride == 1 ? rf_min(b->cols, WIDEST) : RF_LANES};
    all.task_cost = TASK_TERMS / rf_max(all.width, RF_LANES);
    all.row_tasks = rf_divide_up(a->entries + a->rows * ROW_TERMS, all.task_cost);
    if (!rf_is_integer(b->type))
        RF_TRY(rf_parallel(context, context->threads, rf_divide_up(b->rows * b->cols, TASK_TERMS),
                           find_spoiled, &all));
    return rf_parallel(context, context->threads, all.row_tasks * rf_divide_up(b->cols, all.width),
                       run_some, &all);
}
