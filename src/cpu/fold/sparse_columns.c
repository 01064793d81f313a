/* Reducing the columns of a CSR matrix, in time that follows its entries.
 *
 * Columns are taken in blocks that fit the working memory. Threads share the rows, and each adds
 * the block's entries to its own double-double sums, one cache line a column; pair.h bounds them.
 * Columns that this leaves undecided are added exactly in further passes, many at a time. */
#include "cpu/fold/fold.h"

#include "exact/pair.h"

enum {
    BLOCK_BYTES = 1 << 24,  /* of all threads' columns together */
    TALLY_BYTES = 1 << 23,  /* of all threads' tallies together */
    TASK_WEIGHT = 1 << 16,  /* rows and entries */
    TASK_COLUMNS = 1 << 12, /* that are cleared or finished at one go */
    DEEPEST_SUM = 1L << 30, /* within what rf_dot_radius allows */
    LEAD_ENTRIES = 24,      /* how far ahead a column is prefetched */
    COARSEST_GRAIN = 1023,
    DECIDED = -1,
    UNDECIDED = -2
};

typedef union column {
    struct {
        double total[2], squares[2]; /* high and low words */
        double mass;
        int64_t grain; /* every element is a multiple of 2 to this power */
        int64_t stored, skipped;
    };
    struct {
        rf_extreme best;
        int64_t candidates;
    };
} column;

typedef struct block {
    rf_context *context;
    const rf_reduce_job *job;
    rf_formula formula;
    int threads;
    int64_t first, width; /* its columns */
    int64_t from, to;     /* the columns that the current pass reads */
    column *columns;      /* `width` for each thread */
    int32_t *slot;        /* for each column: DECIDED, UNDECIDED, or its tally */
    rf_tally *tallies;    /* `tally_count` for each thread, during the exact passes */
    int64_t tally_count;
} block;

/* ---- Passes over the entries ---- */

RF_INLINE void add_to(double *words, rf_ball term) {
    rf_ball sum = rf_ball_of(words[0], words[1], 0);
    rf_dot_merge(&sum, term);
    words[0] = sum.hi;
    words[1] = sum.lo;
}

RF_INLINE void add_entry(const block *work, column *into, double x) {
    const rf_formula formula = work->formula;
    if (formula != RF_FORMULA_NORM)
        add_to(into->total, rf_exactly(x));
    if (formula >= RF_FORMULA_VAR)
        add_to(into->squares, work->job->type == RF_F64 ? rf_two_product(x, x) : rf_exactly(x * x));
    into->mass += fabs(x);
    const rf_unpacked parts = rf_unpack(x);
    if (parts.mantissa)
        into->grain = rf_min(parts.exponent + __builtin_ctzll(parts.mantissa), into->grain);
    into->stored++;
}

RF_INLINE void visit(const block *work, int worker, int64_t row, int64_t col, double x) {
    const rf_reduce_job *job = work->job;
    column *own = &work->columns[worker * work->width + col];
    const bool skip = job->skip_nan && rf_is_nan(x);
    if (rf_is_extreme(job->reduction)) {
        own->candidates++;
        if (!skip)
            own->best = rf_choose_extreme(own->best, (rf_extreme){x, row},
                                          rf_seeks_maximum(job->reduction));
    } else if (!work->tallies) {
        if (skip)
            own->skipped++;
        else
            add_entry(work, own, x);
    } else if (!skip && work->slot[col] >= 0) {
        rf_tally *tally = &work->tallies[worker * work->tally_count + work->slot[col]];
        rf_tally_add(tally, work->formula, x);
        if (++own->stored % RF_CARRY_INTERVAL == 0)
            rf_tally_carry(tally, work->formula);
    }
}

/* The first row that has at least this many rows and entries before it. */
static int64_t row_from(const rf_matrix *x, int64_t weight) {
    int64_t low = 0, high = x->rows;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (middle + rf_row_start(x, middle) < weight)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void scan_task(void *argument, int64_t task, int worker) {
    const block work = *(const block *)argument;
    const rf_matrix x = work.job->x;
    const int64_t end_row = row_from(&x, (task + 1) * TASK_WEIGHT);
    for (int64_t row = row_from(&x, task * TASK_WEIGHT); row < end_row; row++) {
        const int64_t end = rf_row_start(&x, row + 1);
        int64_t entry = work.from ? rf_find_entry(&x, row, work.from) : rf_row_start(&x, row);
        for (; entry < end && rf_entry_column(&x, entry) < work.to; entry++) {
            const int64_t soon = rf_entry_column(&x, rf_min(entry + LEAD_ENTRIES, x.entries - 1));
            if (soon >= work.from && soon < work.to)
                __builtin_prefetch(&work.columns[worker * work.width + soon - work.first]);
            visit(&work, worker, row, rf_entry_column(&x, entry) - work.first,
                  rf_load(x.data, x.type, entry));
        }
    }
    if (!work.tallies)
        rf_progress_add(work.context, 1);
}

static int64_t scan_tasks(const rf_matrix *x) {
    return rf_divide_up(x->rows + x->entries, TASK_WEIGHT);
}

static rf_status scan(block *work, int64_t from, int64_t to) {
    work->from = work->first + from;
    work->to = work->first + to;
    return rf_parallel(work->context, work->threads, scan_tasks(&work->job->x), scan_task, work);
}

/* ---- Passes over the columns ---- */

static void clear_task(void *argument, int64_t task, int worker) {
    (void)worker;
    const block *work = argument;
    const column empty = rf_is_extreme(work->job->reduction) ? (column){.best = rf_no_extreme()}
                                                             : (column){.grain = COARSEST_GRAIN};
    const int64_t end = rf_min((task + 1) * TASK_COLUMNS, work->width);
    for (int w = 0; w < work->threads; w++)
        for (int64_t col = task * TASK_COLUMNS; col < end; col++)
            work->columns[w * work->width + col] = empty;
}

/* The first row without an entry in the column. There is one, and each row before it has an entry
 * to pay for its step. */
static int64_t first_gap(const rf_matrix *x, int64_t col) {
    for (int64_t row = 0;; row++) {
        const int64_t entry = rf_find_entry(x, row, col);
        if (entry == rf_row_start(x, row + 1) || rf_entry_column(x, entry) != col)
            return row;
    }
}

static void finish_extreme(const block *work, int64_t col) {
    const rf_reduce_job *job = work->job;
    const bool maximum = rf_seeks_maximum(job->reduction);
    rf_extreme best = rf_no_extreme();
    int64_t stored = 0;
    for (int w = 0; w < work->threads; w++) {
        best = rf_choose_extreme(best, work->columns[w * work->width + col].best, maximum);
        stored += work->columns[w * work->width + col].candidates;
    }
    if (stored < job->x.rows && rf_zero_may_win(best, maximum))
        best = rf_choose_extreme(best, (rf_extreme){0, first_gap(&job->x, work->first + col)},
                                 maximum);
    rf_store_extreme(best, job->type, job->values, job->indices, work->first + col);
}

static rf_ball ball_of(const double *words, double mass, double grain, double depth, bool wide) {
    const rf_ball sum = rf_ball_of(words[0], words[1], rf_dot_radius(mass, grain, depth, true));
    return wide ? sum : rf_ball_flatten(rf_ball_normalise(sum));
}

/* Merges the threads' sums into the first's. False if the result is undecided. */
static bool finish_sums(const block *work, int64_t col) {
    const rf_reduce_job *job = work->job;
    column *all = &work->columns[col];
    for (int w = 1; w < work->threads; w++) {
        const column *part = &work->columns[w * work->width + col];
        add_to(all->total, rf_ball_of(part->total[0], part->total[1], 0));
        add_to(all->squares, rf_ball_of(part->squares[0], part->squares[1], 0));
        all->mass += part->mass;
        all->grain = rf_min(part->grain, all->grain);
        all->stored += part->stored;
        all->skipped += part->skipped;
    }
    const bool wide = job->type == RF_F64;
    const double depth = (double)(all->stored + work->threads);
    const double grain = rf_power_of_two((int)all->grain);
    const rf_ball total = ball_of(all->total, all->mass, grain, depth, wide);
    const rf_ball squares = ball_of(all->squares, all->squares[0], grain * grain, depth, wide);
    const rf_rounded result =
        rf_finish(work->formula, wide, work->formula == RF_FORMULA_NORM ? squares : total, squares,
                  squares, (double)(job->x.rows - all->skipped), (double)job->ddof);
    const bool saw_nan = rf_is_nan(all->mass);
    rf_store(job->values, job->type, work->first + col, saw_nan ? rf_nan() : result.value);
    return saw_nan || (result.settled && all->stored < DEEPEST_SUM);
}

static void finish_task(void *argument, int64_t task, int worker) {
    (void)worker;
    const block *work = argument;
    const int64_t end = rf_min((task + 1) * TASK_COLUMNS, work->width);
    for (int64_t col = task * TASK_COLUMNS; col < end; col++) {
        work->slot[col] = DECIDED;
        if (rf_is_extreme(work->job->reduction))
            finish_extreme(work, col);
        else if (!finish_sums(work, col))
            work->slot[col] = UNDECIDED;
    }
}

/* ---- Undecided columns ---- */

/* Settles the undecided columns from `from` on, as far as the tallies last, and moves past them. */
static rf_status exact_pass(block *work, int64_t *from) {
    const rf_reduce_job *job = work->job;
    int64_t to = *from;
    for (int32_t used = 0; to < work->width && used < work->tally_count; to++) {
        if (work->slot[to] == DECIDED)
            continue;
        for (int w = 0; w < work->threads; w++)
            rf_tally_clear(&work->tallies[w * work->tally_count + used], work->formula);
        work->slot[to] = used++;
    }
    RF_TRY(scan(work, *from, to));
    for (int64_t col = *from; col < to; col++) {
        if (work->slot[col] == DECIDED)
            continue;
        rf_tally *tally = &work->tallies[work->slot[col]];
        rf_scratch scratch;
        for (int w = 1; w < work->threads; w++)
            rf_tally_merge(tally, tally + w * work->tally_count, work->formula);
        rf_store(job->values, job->type, work->first + col,
                 rf_tally_round(tally, work->formula, job->type,
                                job->x.rows - work->columns[col].skipped, job->ddof, &scratch));
        work->context->fallbacks++;
    }
    *from = to;
    return RF_OK;
}

static rf_status settle_exactly(block *work) {
    int64_t undecided = 0;
    for (int64_t col = 0; col < work->width; col++)
        undecided += work->slot[col] == UNDECIDED;
    if (!undecided)
        return RF_OK;
    const int64_t each = work->threads * (int64_t)sizeof(rf_tally);
    const int64_t room = rf_budget_room(&work->context->host_memory, TALLY_BYTES);
    work->tally_count = rf_min(undecided, rf_max(1, room / each));
    work->tallies = rf_allocate(work->context, work->tally_count, (size_t)each, "exact sums");
    rf_status status = work->tallies ? RF_OK : RF_ERROR_MEMORY;
    for (int64_t from = 0; status == RF_OK && undecided > 0; undecided -= work->tally_count)
        status = exact_pass(work, &from);
    rf_release(work->context, work->tallies);
    work->tallies = NULL;
    return status;
}

static rf_status settle_block(block *work) {
    const int64_t tasks = rf_divide_up(work->width, TASK_COLUMNS);
    RF_TRY(rf_parallel(work->context, work->threads, tasks, clear_task, work));
    RF_TRY(scan(work, 0, work->width));
    RF_TRY(rf_parallel(work->context, work->threads, tasks, finish_task, work));
    return settle_exactly(work);
}

rf_status rf_reduce_sparse_columns(rf_context *context, const rf_reduce_job *job) {
    const rf_matrix *x = &job->x;
    /* Half of the memory is kept for tallies, and each thread needs at least one. */
    const int64_t room = rf_budget_room(&context->host_memory, 2 * (int64_t)BLOCK_BYTES) / 2;
    /* A thread has to read more than it clears and merges. */
    const int64_t useful = rf_min(scan_tasks(x), (x->rows + x->entries) / x->cols);
    const int64_t threads =
        rf_max(1, rf_min(rf_min(context->threads, useful), room / (int64_t)sizeof(rf_tally)));
    const int64_t each = threads * (int64_t)sizeof(column) + (int64_t)sizeof(int32_t);
    const int64_t widest = rf_min(x->cols, rf_max(1, room / each));
    block work = {.context = context,
                  .job = job,
                  .formula = rf_reduction_formula(job->reduction),
                  .threads = (int)threads,
                  .columns = rf_allocate(context, widest, (size_t)each, "the sums of columns")};
    if (!work.columns)
        return RF_ERROR_MEMORY;
    work.slot = (int32_t *)(work.columns + threads * widest);
    rf_progress_begin(context, rf_divide_up(x->cols, widest) * scan_tasks(x));
    rf_status status = RF_OK;
    for (; status == RF_OK && work.first < x->cols; work.first += widest) {
        work.width = rf_min(widest, x->cols - work.first);
        status = settle_block(&work);
    }
    rf_release(context, work.columns);
    return status;
}
