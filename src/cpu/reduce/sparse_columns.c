/* Reducing the columns of a CSR matrix, in time that follows its entries.
 *
 * Columns are taken in blocks that fit the working memory. Threads share the rows, and each adds
 * the block's entries to its own words for each column. Columns that this leaves undecided are
 * added exactly in further passes, many at a time. */
#include "cpu/reduce/sparse_columns.h"

enum {
    BLOCK_BYTES = 1 << 24,    /* of all threads' columns together */
    SUPERACC_BYTES = 1 << 23, /* of all threads' superaccumulators together */
    TASK_COLUMNS = 1 << 12,   /* that are cleared or finished at one go */
    DECIDED = -1,
    UNDECIDED = -2
};

/* ---- Passes over the columns ---- */

static void clear_task(void *argument, int64_t task, int worker) {
    (void)worker;
    const rf_column_block *work = argument;
    const int64_t first = task * TASK_COLUMNS, count = rf_min(TASK_COLUMNS, work->width - first);
    const bool floats = !rf_is_integer(work->job->x.type);
    for (int w = 0; w < work->threads; w++) {
        rf_column_word *columns = rf_column_of(work, w, first);
        memset(columns, 0, (size_t)(count * work->words) * sizeof *columns);
        for (int64_t k = 0; floats && rf_is_extreme(work->job->reduction) && k < count; k++) {
            columns[k * RF_EXTREME_WORDS + RF_BEST_VALUE].number = rf_no_extreme().value;
            columns[k * RF_EXTREME_WORDS + RF_BEST_ROW].count = rf_no_extreme().index;
        }
    }
}

/* The first row without an entry in the column, which must exist. The search takes one step for
 * each of the column's entries at most. */
static int64_t first_gap(const rf_matrix *x, int64_t col) {
    int64_t row = 0;
    while (rf_stored_entry(x, row, col) >= 0)
        row++;
    return row;
}

/* From the best of a column's `stored` entries. */
static void write_extreme(const rf_column_block *work, int64_t col, rf_extreme best, double rest,
                          int64_t stored) {
    const rf_reduce_job *job = work->job;
    const bool maximum = rf_seeks_maximum(job->reduction);
    if (stored < job->x.rows && rf_zero_may_win(best, maximum))
        best = rf_choose_extreme(best, (rf_extreme){0, first_gap(&job->x, work->first + col)},
                                 maximum);
    const rf_term chosen = {best.value, best.value != 0 ? rest : 0};
    if (job->values && !rf_store_term(job->values, job->type, work->first + col, chosen))
        rf_atomic_min(work->overflow, work->first + col);
    if (job->indices)
        job->indices[work->first + col] = best.index;
}

static void finish_extreme(const rf_column_block *work, int64_t col) {
    const bool maximum = rf_seeks_maximum(work->job->reduction);
    rf_extreme best = rf_no_extreme();
    int64_t stored = 0;
    for (int w = 0; w < work->threads; w++) {
        best = rf_choose_extreme(best, rf_best_of(rf_column_of(work, w, col)), maximum);
        stored += rf_column_of(work, w, col)[RF_CANDIDATES].count;
    }
    write_extreme(work, col, best, 0, stored);
}

static void finish_integers(const rf_column_block *work, int64_t col) {
    const rf_reduce_job *job = work->job;
    const rf_integer_rule rule = rf_integer_rule_of(job);
    rf_integer_state all = {0};
    int64_t stored = 0;
    for (int w = 0; w < work->threads; w++) {
        rf_integer_merge(&all, rf_integers_of(rf_column_of(work, w, col)), rule.keep);
        stored += rf_column_of(work, w, col)[RF_INTEGERS_SEEN].count;
    }
    if (rule.keep == RF_KEEP_EXTREME)
        write_extreme(work, col, rf_integer_extreme(&all, rule), rf_extreme_remainder(&all, rule),
                      stored);
    else if (!rf_store_integers(&all, work->formula, job->type, job->x.rows, job->ddof, job->values,
                                work->first + col))
        rf_atomic_min(work->overflow, work->first + col);
}

/* How many of a column's elements count, once the first thread has all its NaNs. */
static int64_t count_of(const rf_column_block *work, int64_t col) {
    return work->job->x.rows - rf_column_of(work, 0, col)[RF_NANS].count;
}

/* Merges the threads' sums. False if the result is undecided. */
RF_INLINE bool finish_sums(const rf_column_block *work, int64_t col, bool wide) {
    const rf_reduce_job *job = work->job;
    const int64_t last = work->words - rf_ball_words(wide);
    rf_column_word *all = rf_column_of(work, 0, col);
    rf_ball first = rf_finished_ball(all + RF_BALLS, wide),
            second = rf_finished_ball(all + last, wide);
    for (int w = 1; w < work->threads; w++) {
        const rf_column_word *part = rf_column_of(work, w, col);
        first = rf_ball_add(first, rf_finished_ball(part + RF_BALLS, wide), wide);
        if (last != RF_BALLS)
            second = rf_ball_add(second, rf_finished_ball(part + last, wide), wide);
        all[RF_NANS].count += part[RF_NANS].count;
    }
    const double count = (double)count_of(work, col), ddof = (double)job->ddof;
    const rf_rounded result =
        job->type == (wide ? RF_F64 : RF_F32)
            ? rf_finish(work->formula, wide, first, second, second, count, ddof)
            : rf_finish_as(work->formula, job->type, first, second, count, ddof);
    const bool saw_nan = all[RF_NANS].count > 0 && !job->skip_nan;
    rf_store_result(job->values, job->type, work->first + col, saw_nan ? rf_nan() : result.value);
    return saw_nan || result.settled;
}

static bool finish_weighted(const rf_column_block *work, int64_t col) {
    rf_weighted_sums sums = rf_denominator_of(work->denominators, work->first + col);
    for (int w = 0; w < work->threads; w++)
        sums = rf_merge_weighted(sums, *rf_weighted_sums_of(rf_column_of(work, w, col)));
    const rf_rounded result = rf_round_weighted(work->job->type, sums);
    rf_store_result(work->job->values, work->job->type, work->first + col, result.value);
    return result.settled;
}

static void finish_task(void *argument, int64_t task, int worker) {
    (void)worker;
    const rf_column_block *work = argument;
    const int64_t end = rf_min((task + 1) * TASK_COLUMNS, work->width);
    for (int64_t col = task * TASK_COLUMNS; col < end; col++) {
        work->slot[col] = DECIDED;
        if (work->job->weights)
            work->slot[col] = finish_weighted(work, col) ? DECIDED : UNDECIDED;
        else if (rf_is_integer(work->job->x.type))
            finish_integers(work, col);
        else if (rf_is_extreme(work->job->reduction))
            finish_extreme(work, col);
        else if (!(rf_has_wide_sums(work->job) ? finish_sums(work, col, true)
                                               : finish_sums(work, col, false)))
            work->slot[col] = UNDECIDED;
    }
}

/* ---- Undecided columns ---- */

/* Settles as many undecided columns as there are superaccumulators, and advances `from`. */
static rf_status exact_pass(rf_column_block *work, int64_t *from) {
    const rf_reduce_job *job = work->job;
    int64_t to = *from;
    for (int32_t used = 0; to < work->width && used < work->superacc_count; to++) {
        if (work->slot[to] == DECIDED)
            continue;
        for (int w = 0; w < work->threads; w++) {
            rf_superacc_clear(&work->superaccs[w * work->superacc_count + used].superacc,
                              work->formula);
            work->superaccs[w * work->superacc_count + used].added = 0;
        }
        work->slot[to] = used++;
    }
    RF_TRY(rf_scan_entries(work, *from, to));
    for (int64_t col = *from; col < to; col++) {
        if (work->slot[col] == DECIDED)
            continue;
        rf_column_superacc *all = &work->superaccs[work->slot[col]];
        rf_scratch scratch;
        for (int w = 1; w < work->threads; w++)
            rf_superacc_merge(&all->superacc, &all[w * work->superacc_count].superacc,
                              work->formula);
        if (job->weights)
            rf_add_denominator(work->denominators, work->first + col, &all->superacc);
        rf_store_result(job->values, job->type, work->first + col,
                        rf_superacc_round(&all->superacc, work->formula, job->type,
                                          job->weights ? 0 : count_of(work, col), job->ddof,
                                          &scratch));
        work->context->fallbacks++;
    }
    *from = to;
    return RF_OK;
}

static rf_status settle_exactly(rf_column_block *work) {
    int64_t undecided = 0;
    for (int64_t col = 0; col < work->width; col++)
        undecided += work->slot[col] == UNDECIDED;
    if (!undecided)
        return RF_OK;
    const int64_t each = work->threads * (int64_t)sizeof(rf_column_superacc);
    const int64_t room = rf_budget_room(&work->context->host_memory, SUPERACC_BYTES);
    work->superacc_count = rf_min(undecided, rf_max(1, room / each));
    RF_RELEASED void *memory =
        rf_allocate(work->context, work->superacc_count, (size_t)each, "exact sums");
    work->superaccs = memory;
    for (int64_t from = 0; memory && undecided > 0; undecided -= work->superacc_count)
        RF_TRY(exact_pass(work, &from));
    work->superaccs = NULL;
    return memory ? RF_OK : RF_ERROR_MEMORY;
}

static rf_status settle_block(rf_column_block *work) {
    const int64_t tasks = rf_divide_up(work->width, TASK_COLUMNS);
    RF_TRY(rf_parallel(work->context, work->threads, tasks, clear_task, work));
    RF_TRY(rf_scan_entries(work, 0, work->width));
    RF_TRY(rf_parallel(work->context, work->threads, tasks, finish_task, work));
    return settle_exactly(work);
}

static rf_status reduce_columns(rf_context *context, const rf_reduce_job *job,
                                rf_denominators *denominators) {
    const rf_matrix *x = &job->x;
    /* Half of the memory is kept for superaccumulators, and each thread needs at least one. */
    const int64_t room = rf_budget_room(&context->host_memory, 2 * (int64_t)BLOCK_BYTES) / 2;
    /* A thread only pays if it reads more entries than it has columns to clear and merge. */
    const int64_t useful = rf_min(rf_scan_tasks(x), (x->rows + x->entries) / x->cols);
    const int64_t threads = rf_max(
        1, rf_min(rf_min(context->threads, useful), room / (int64_t)sizeof(rf_column_superacc)));
    const rf_formula formula =
        job->weights ? RF_FORMULA_WEIGHTED_MEAN : rf_reduction_formula(job->reduction);
    const int64_t words = job->weights             ? RF_WEIGHTED_WORDS
                          : rf_is_integer(x->type) ? RF_INTEGER_WORDS
                          : rf_is_extreme(job->reduction)
                              ? RF_EXTREME_WORDS
                              : rf_sum_words(formula, rf_has_wide_sums(job));
    const int64_t each =
        threads * words * (int64_t)sizeof(rf_column_word) + (int64_t)sizeof(int32_t);
    const int64_t widest = rf_min(x->cols, rf_max(1, room / each));
    RF_RELEASED rf_column_word *columns =
        rf_allocate(context, widest, (size_t)each, "the sums of columns");
    if (!columns)
        return RF_ERROR_MEMORY;
    _Atomic int64_t overflow = INT64_MAX;
    rf_column_block work = {context,
                            job,
                            formula,
                            (int)threads,
                            .columns = columns,
                            .words = words,
                            .slot = (int32_t *)(columns + threads * widest * words),
                            .denominators = denominators,
                            .overflow = &overflow};
    rf_progress_begin(context, rf_divide_up(x->cols, widest) * rf_scan_tasks(x));
    for (; work.first < x->cols; work.first += widest) {
        work.width = rf_min(widest, x->cols - work.first);
        RF_TRY(settle_block(&work));
    }
    return overflow == INT64_MAX ? RF_OK : rf_overflowed(overflow);
}

rf_status rf_reduce_sparse_columns(rf_context *context, const rf_reduce_job *job) {
    if (!job->weights)
        return reduce_columns(context, job, NULL);
    rf_denominators denominators;
    rf_open_denominators(context, job, &denominators);
    const rf_status status = reduce_columns(context, job, &denominators);
    rf_close_denominators(&denominators);
    return status;
}
