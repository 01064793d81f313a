/* Reducing the columns of a CSR matrix, in time that follows its entries.
 *
 * Columns are taken in blocks that fit the working memory. Threads share the rows, and each adds
 * the block's entries to its own balls. Every rounding error is found exactly and goes into the
 * radius, so that needs no count or mass, and is 0 if nothing was rounded. Columns that this leaves
 * undecided are added exactly in further passes, many at a time. */
#include "cpu/fold/fold.h"

#include "exact/finish.h"
#include "plan/bisect.h"

enum {
    BLOCK_BYTES = 1 << 24,  /* of all threads' columns together */
    TALLY_BYTES = 1 << 23,  /* of all threads' tallies together */
    TASK_WEIGHT = 1 << 16,  /* rows and entries */
    TASK_COLUMNS = 1 << 12, /* that are cleared or finished at one go */
    LEAD_ENTRIES = 24,      /* how far ahead a column is prefetched */
    DECIDED = -1,
    UNDECIDED = -2
};

/* The square of a smaller element may lose bits to underflow. */
#define LEAST_SAFE_ROOT 0x1p-480

/* A column is as few words as its reduction needs, so that more of them stay in the cache. */
typedef union word {
    double number;
    int64_t count;
} word;

/* Its words, for a sum: how many entries were NaN, and then one ball or two. */
enum { NANS, BALLS };

/* For an extreme. */
enum { BEST_VALUE, BEST_ROW, CANDIDATES, EXTREME_WORDS };

RF_INLINE int64_t ball_words(bool wide) {
    return wide ? 3 : 2;
}

RF_INLINE int64_t sum_words(rf_formula formula, bool wide) {
    return BALLS + rf_tally_sums(formula) * ball_words(wide);
}

RF_INLINE rf_ball load_ball(const word *words, bool wide) {
    return rf_ball_of(words[0].number, wide ? words[2].number : 0, words[1].number);
}

RF_INLINE void store_ball(word *words, rf_ball ball, bool wide) {
    words[0].number = ball.hi;
    words[1].number = ball.radius;
    if (wide)
        words[2].number = ball.lo;
}

typedef struct counted_tally {
    rf_tally tally;
    int64_t added;
} counted_tally;

typedef struct block {
    rf_context *context;
    const rf_reduce_job *job;
    rf_formula formula;
    int threads;
    int64_t first, width; /* its columns */
    int64_t from, to;     /* the columns that the current pass reads */
    word *columns;        /* `width` for each thread, of `words` each */
    int64_t words;
    int32_t *slot;          /* for each column: DECIDED, UNDECIDED, or its tally */
    counted_tally *tallies; /* `tally_count` for each thread, during the exact passes */
    int64_t tally_count;
} block;

RF_INLINE word *column_of(const block *work, int worker, int64_t col) {
    return work->columns + (worker * work->width + col) * work->words;
}

/* ---- Passes over the entries ---- */

/* Adds a term that is far below the high word. A narrow ball has only its radius for that. */
RF_INLINE void add_low(rf_ball *sum, double term, bool wide) {
    const rf_ball low = wide ? rf_two_sum(sum->lo, term) : rf_ball_of(0, term, 0);
    sum->lo = low.hi;
    sum->radius = (sum->radius + fabs(low.lo)) * RF_OUTWARD;
}

RF_INLINE void add_term(word *words, double x, bool squared, bool wide) {
    rf_ball sum = load_ball(words, wide);
    const rf_ball high = rf_two_sum(sum.hi, squared ? x * x : x);
    sum.hi = high.hi;
    add_low(&sum, high.lo, wide);
    if (squared && wide) {
        sum.radius += fabs(x) < LEAST_SAFE_ROOT && x != 0 ? RF_UNDERFLOW : 0;
        add_low(&sum, rf_two_product(x, x).lo, wide);
    }
    store_ball(words, sum, wide);
}

RF_INLINE void add_entry(rf_formula formula, bool wide, word *column, double x) {
    if (rf_is_nan(x)) {
        column[NANS].count++;
        return;
    }
    add_term(column + BALLS, x, formula == RF_FORMULA_NORM, wide);
    if (formula == RF_FORMULA_VAR)
        add_term(column + BALLS + ball_words(wide), x, true, wide);
}

RF_INLINE rf_extreme best_of(const word *column) {
    return (rf_extreme){column[BEST_VALUE].number, column[BEST_ROW].count};
}

RF_INLINE void compare_entry(const rf_reduce_job *job, word *column, int64_t row, double x) {
    column[CANDIDATES].count++;
    if (job->skip_nan && rf_is_nan(x))
        return;
    const rf_extreme best =
        rf_choose_extreme(best_of(column), (rf_extreme){x, row}, rf_seeks_maximum(job->reduction));
    column[BEST_VALUE].number = best.value;
    column[BEST_ROW].count = best.index;
}

/* An undecided column has no NaN that counts. */
RF_INLINE void tally_entry(const block *work, int worker, int64_t col, double x) {
    if (work->slot[col] < 0 || rf_is_nan(x))
        return;
    counted_tally *into = &work->tallies[worker * work->tally_count + work->slot[col]];
    rf_tally_add(&into->tally, work->formula, x);
    if (++into->added % RF_CARRY_INTERVAL == 0)
        rf_tally_carry(&into->tally, work->formula);
}

/* How many rows and entries come before a row. */
static int64_t weight_before(const void *x, int64_t row) {
    return row + rf_row_start(x, row);
}

/* It may lie outside the block: any address will do. */
RF_INLINE void prefetch_column(const word *columns, int64_t words, int64_t col) {
    __builtin_prefetch((const void *)((uintptr_t)columns +
                                      (uintptr_t)col * (uintptr_t)words * sizeof(word) +
                                      sizeof(word)));
}

typedef enum pass { ADD_ELEMENTS, ADD_SQUARES, ADD_BOTH, COMPARE, TALLY } pass;

/* Entries `entry` up to `end` of a row. `x` has the type and the storage as constants, if they are
 * the usual ones. */
RF_INLINE void scan_entries(pass what, bool wide, const block *work, int worker, rf_matrix x,
                            int64_t row, int64_t entry, int64_t end) {
    static const rf_formula SUMS[] = {RF_FORMULA_SUM, RF_FORMULA_NORM, RF_FORMULA_VAR};
    const int64_t words = what < COMPARE ? sum_words(SUMS[what], wide) : EXTREME_WORDS;
    const int64_t lead = rf_min(LEAD_ENTRIES, x.entries - end);
    word *columns = column_of(work, worker, 0);
    for (; entry < end; entry++) {
        const int64_t col = rf_entry_column(&x, entry) - work->first;
        const double value = rf_load(x.data, x.type, entry);
        if (what != TALLY)
            prefetch_column(columns, words, rf_entry_column(&x, entry + lead) - work->first);
        if (what == TALLY)
            tally_entry(work, worker, col, value);
        else if (what == COMPARE)
            compare_entry(work->job, columns + col * words, row, value);
        else
            add_entry(SUMS[what], wide, columns + col * words, value);
    }
}

RF_INLINE void scan_rows(pass what, bool wide, const block *shared, int64_t task, int worker) {
    const block work = *shared;
    const rf_matrix *x = &work.job->x;
    rf_matrix usual = *x;
    usual.type = wide ? RF_F64 : RF_F32;
    usual.storage = RF_CSR32;
    const int64_t end_row = rf_lower_bound(weight_before, x, x->rows, (task + 1) * TASK_WEIGHT);
    for (int64_t row = rf_lower_bound(weight_before, x, x->rows, task * TASK_WEIGHT); row < end_row;
         row++) {
        const int64_t begin = work.from ? rf_find_entry(x, row, work.from) : rf_row_start(x, row);
        const int64_t end =
            work.to < x->cols ? rf_find_entry(x, row, work.to) : rf_row_start(x, row + 1);
        if (what != TALLY && x->type == usual.type && x->storage == usual.storage)
            scan_entries(what, wide, &work, worker, usual, row, begin, end);
        else
            scan_entries(what, wide, &work, worker, *x, row, begin, end);
    }
}

RF_INLINE void scan_first(bool wide, const block *work, int64_t task, int worker) {
    if (rf_is_extreme(work->job->reduction))
        scan_rows(COMPARE, wide, work, task, worker);
    else if (work->formula <= RF_FORMULA_MEAN)
        scan_rows(ADD_ELEMENTS, wide, work, task, worker);
    else if (work->formula == RF_FORMULA_NORM)
        scan_rows(ADD_SQUARES, wide, work, task, worker);
    else
        scan_rows(ADD_BOTH, wide, work, task, worker);
}

static void scan_task(void *argument, int64_t task, int worker) {
    const block *work = argument;
    if (work->tallies) {
        scan_rows(TALLY, false, work, task, worker);
        return;
    }
    if (work->job->type == RF_F64)
        scan_first(true, work, task, worker);
    else
        scan_first(false, work, task, worker);
    rf_progress_add(work->context, 1);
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
    const int64_t first = task * TASK_COLUMNS, count = rf_min(TASK_COLUMNS, work->width - first);
    for (int w = 0; w < work->threads; w++) {
        word *columns = column_of(work, w, first);
        memset(columns, 0, (size_t)(count * work->words) * sizeof *columns);
        for (int64_t k = 0; rf_is_extreme(work->job->reduction) && k < count; k++) {
            columns[k * EXTREME_WORDS + BEST_VALUE].number = rf_no_extreme().value;
            columns[k * EXTREME_WORDS + BEST_ROW].count = rf_no_extreme().index;
        }
    }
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
        best = rf_choose_extreme(best, best_of(column_of(work, w, col)), maximum);
        stored += column_of(work, w, col)[CANDIDATES].count;
    }
    if (stored < job->x.rows && rf_zero_may_win(best, maximum))
        best = rf_choose_extreme(best, (rf_extreme){0, first_gap(&job->x, work->first + col)},
                                 maximum);
    rf_store_extreme(best, job->type, job->values, job->indices, work->first + col);
}

/* How many of a column's elements count, once the first thread has all its NaNs. */
static int64_t count_of(const block *work, int64_t col) {
    return work->job->x.rows - column_of(work, 0, col)[NANS].count;
}

/* Merges the threads' sums. False if the result is undecided. */
RF_INLINE bool finish_sums(const block *work, int64_t col, bool wide) {
    const rf_reduce_job *job = work->job;
    const int64_t last = work->words - ball_words(wide);
    word *all = column_of(work, 0, col);
    rf_ball first = load_ball(all + BALLS, wide), second = load_ball(all + last, wide);
    for (int w = 1; w < work->threads; w++) {
        const word *part = column_of(work, w, col);
        first = rf_ball_add(first, load_ball(part + BALLS, wide), wide);
        if (last != BALLS)
            second = rf_ball_add(second, load_ball(part + last, wide), wide);
        all[NANS].count += part[NANS].count;
    }
    const rf_rounded result = rf_finish(work->formula, wide, first, second, second,
                                        (double)count_of(work, col), (double)job->ddof);
    const bool saw_nan = all[NANS].count > 0 && !job->skip_nan;
    rf_store(job->values, job->type, work->first + col, saw_nan ? rf_nan() : result.value);
    return saw_nan || result.settled;
}

static void finish_task(void *argument, int64_t task, int worker) {
    (void)worker;
    const block *work = argument;
    const int64_t end = rf_min((task + 1) * TASK_COLUMNS, work->width);
    for (int64_t col = task * TASK_COLUMNS; col < end; col++) {
        work->slot[col] = DECIDED;
        if (rf_is_extreme(work->job->reduction))
            finish_extreme(work, col);
        else if (!(work->job->type == RF_F64 ? finish_sums(work, col, true)
                                             : finish_sums(work, col, false)))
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
        for (int w = 0; w < work->threads; w++) {
            rf_tally_clear(&work->tallies[w * work->tally_count + used].tally, work->formula);
            work->tallies[w * work->tally_count + used].added = 0;
        }
        work->slot[to] = used++;
    }
    RF_TRY(scan(work, *from, to));
    for (int64_t col = *from; col < to; col++) {
        if (work->slot[col] == DECIDED)
            continue;
        counted_tally *all = &work->tallies[work->slot[col]];
        rf_scratch scratch;
        for (int w = 1; w < work->threads; w++)
            rf_tally_merge(&all->tally, &all[w * work->tally_count].tally, work->formula);
        rf_store(job->values, job->type, work->first + col,
                 rf_tally_round(&all->tally, work->formula, job->type, count_of(work, col),
                                job->ddof, &scratch));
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
    const int64_t each = work->threads * (int64_t)sizeof(counted_tally);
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
        rf_max(1, rf_min(rf_min(context->threads, useful), room / (int64_t)sizeof(counted_tally)));
    const rf_formula formula = rf_reduction_formula(job->reduction);
    const int64_t words =
        rf_is_extreme(job->reduction) ? EXTREME_WORDS : sum_words(formula, job->type == RF_F64);
    const int64_t each = threads * words * (int64_t)sizeof(word) + (int64_t)sizeof(int32_t);
    const int64_t widest = rf_min(x->cols, rf_max(1, room / each));
    block work = {.context = context,
                  .job = job,
                  .formula = formula,
                  .words = words,
                  .threads = (int)threads,
                  .columns = rf_allocate(context, widest, (size_t)each, "the sums of columns")};
    if (!work.columns)
        return RF_ERROR_MEMORY;
    work.slot = (int32_t *)(work.columns + threads * widest * words);
    rf_progress_begin(context, rf_divide_up(x->cols, widest) * scan_tasks(x));
    rf_status status = RF_OK;
    for (; status == RF_OK && work.first < x->cols; work.first += widest) {
        work.width = rf_min(widest, x->cols - work.first);
        status = settle_block(&work);
    }
    rf_release(context, work.columns);
    return status;
}
