/* One pass over the entries of a CSR matrix, which scatters them to their columns.
 *
 * Error-free transformations give every rounding error, and what a sum cannot keep goes into its
 * radius. So the bound needs no count or mass, and is 0 if nothing was rounded. */
#include "cpu/reduce/sparse_columns.h"

enum { LEAD_ENTRIES = 24 }; /* how far ahead a column is prefetched */

/* The square of a smaller element may lose bits to underflow. */
#define LEAST_SAFE_ROOT 0x1p-480

/* Adds a term that is far below the high word. A narrow ball has only its radius for that. */
RF_INLINE void add_low(rf_ball *sum, double term, bool wide) {
    const rf_ball low = wide ? rf_two_sum(sum->lo, term) : rf_ball_of(0, term, 0);
    sum->lo = low.hi;
    sum->radius += fabs(low.lo); /* see rf_finished_ball */
}

RF_INLINE void add_term(rf_column_word *words, double x, bool squared, bool wide) {
    rf_ball sum = rf_load_ball(words, wide);
    const rf_ball high = rf_two_sum(sum.hi, squared ? x * x : x);
    sum.hi = high.hi;
    add_low(&sum, high.lo, wide);
    if (squared && wide) {
        sum.radius += fabs(x) < LEAST_SAFE_ROOT && x != 0 ? RF_UNDERFLOW : 0;
        add_low(&sum, rf_two_product(x, x).lo, wide);
    }
    rf_store_ball(words, sum, wide);
}

RF_INLINE void add_entry(rf_formula formula, bool wide, rf_column_word *column, double x) {
    if (rf_is_nan(x)) {
        column[RF_NANS].count++;
        return;
    }
    add_term(column + RF_BALLS, x, formula == RF_FORMULA_NORM, wide);
    if (formula == RF_FORMULA_VAR)
        add_term(column + RF_BALLS + rf_ball_words(wide), x, true, wide);
}

RF_INLINE void compare_entry(const rf_reduce_job *job, rf_column_word *column, int64_t row,
                             double x) {
    column[RF_CANDIDATES].count++;
    if (job->skip_nan && rf_is_nan(x))
        return;
    const rf_extreme best = rf_choose_extreme(rf_best_of(column), (rf_extreme){x, row},
                                              rf_seeks_maximum(job->reduction));
    column[RF_BEST_VALUE].number = best.value;
    column[RF_BEST_ROW].count = best.index;
}

/* That of an undecided column, with room for one more element. */
RF_INLINE rf_superacc *superacc_for(const rf_column_block *work, int worker, int64_t col) {
    rf_column_superacc *into = &work->superaccs[worker * work->superacc_count + work->slot[col]];
    if (++into->added % RF_CARRY_INTERVAL == 0)
        rf_superacc_carry(&into->superacc, work->formula);
    return &into->superacc;
}

/* An undecided column has no NaN that counts. */
RF_INLINE void accumulate_entry(const rf_column_block *work, int worker, int64_t col, double x) {
    if (work->slot[col] >= 0 && !rf_is_nan(x))
        rf_superacc_add(superacc_for(work, worker, col), work->formula, x);
}

/* A task takes the rows that begin in its share of the rows and entries. */
static int64_t first_row_of(const rf_matrix *x, int64_t task) {
    return RF_FIRST_WHERE(row, 0, x->rows, row + rf_row_start(x, row) >= task * RF_SCAN_WEIGHT);
}

/* It may lie outside the block: any address will do. */
RF_INLINE void prefetch_column(const rf_column_word *columns, int64_t words, int64_t col) {
    __builtin_prefetch((const void *)((uintptr_t)columns +
                                      (uintptr_t)col * (uintptr_t)words * sizeof(rf_column_word) +
                                      sizeof(rf_column_word)));
}

typedef enum pass { ADD_ELEMENTS, ADD_SQUARES, ADD_BOTH, COMPARE, SUPERACC, INTEGERS, WEIGH } pass;

/* Entries `entry` up to `end` of a row. `x` has the type and the storage as constants, if they are
 * the usual ones. */
RF_INLINE void scan_row(pass what, bool wide, const rf_column_block *work, int worker, rf_matrix x,
                        int64_t row, int64_t entry, int64_t end) {
    static const rf_formula SUMS[] = {RF_FORMULA_SUM, RF_FORMULA_NORM, RF_FORMULA_VAR};
    const int64_t words = what < COMPARE ? rf_sum_words(SUMS[what], wide) : RF_EXTREME_WORDS;
    const int64_t lead = rf_min(LEAD_ENTRIES, x.entries - end);
    rf_column_word *columns = rf_column_of(work, worker, 0);
    for (; entry < end; entry++) {
        const int64_t col = rf_entry_column(&x, entry) - work->first;
        const double value = rf_load(x.data, x.type, entry);
        if (what != SUPERACC)
            prefetch_column(columns, words, rf_entry_column(&x, entry + lead) - work->first);
        if (what == SUPERACC)
            accumulate_entry(work, worker, col, value);
        else if (what == COMPARE)
            compare_entry(work->job, columns + col * words, row, value);
        else
            add_entry(SUMS[what], wide, columns + col * words, value);
    }
}

static void scan_integers(const rf_column_block *work, int worker, int64_t row, int64_t entry,
                          int64_t end) {
    const rf_matrix x = work->job->x;
    const rf_integer_rule rule = rf_integer_rule_of(work->job);
    const int64_t lead = rf_min(LEAD_ENTRIES, x.entries - end), first = work->first;
    rf_column_word *columns = rf_column_of(work, worker, 0);
    for (; entry < end; entry++) {
        rf_column_word *column = columns + (rf_entry_column(&x, entry) - first) * RF_INTEGER_WORDS;
        prefetch_column(columns, RF_INTEGER_WORDS, rf_entry_column(&x, entry + lead) - first);
        column[RF_INTEGERS_SEEN].count++;
        rf_integer_add(rf_integers_of(column), rule, rf_load_word(x.data, x.type, entry), row);
    }
}

/* For either pass of a weighted mean. */
static void weigh_entries(const rf_column_block *work, int worker, int64_t row, int64_t entry,
                          int64_t end) {
    const rf_matrix *x = &work->job->x;
    for (; entry < end; entry++) {
        const int64_t col = rf_entry_column(x, entry), own = col - work->first;
        const rf_weighted_term term = rf_weigh(rf_load_term(x->data, x->type, entry),
                                               rf_weight_at(&work->job->weights->matrix, row, col),
                                               work->job->skip_nan, true);
        if (!work->superaccs)
            rf_add_weighted(rf_weighted_sums_of(rf_column_of(work, worker, own)), term);
        else if (work->slot[own] >= 0)
            (void)rf_superacc_add_weighted(superacc_for(work, worker, own), term);
    }
}

RF_INLINE void scan_rows(pass what, bool wide, const rf_column_block *shared, int64_t task,
                         int worker) {
    const rf_column_block work = *shared;
    const rf_matrix *x = &work.job->x;
    rf_matrix usual = *x;
    usual.type = wide ? RF_F64 : RF_F32;
    usual.storage = RF_CSR32;
    for (int64_t row = first_row_of(x, task), end = first_row_of(x, task + 1); row < end; row++) {
        const rf_row_cursor in = rf_walk_row(x, row, work.from, work.to);
        if (what == WEIGH)
            weigh_entries(&work, worker, row, in.at, in.end);
        else if (what == INTEGERS)
            scan_integers(&work, worker, row, in.at, in.end);
        else if (what != SUPERACC && x->type == usual.type && x->storage == usual.storage)
            scan_row(what, wide, &work, worker, usual, row, in.at, in.end);
        else
            scan_row(what, wide, &work, worker, *x, row, in.at, in.end);
    }
}

RF_INLINE void scan_first(bool wide, const rf_column_block *work, int64_t task, int worker) {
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
    const rf_column_block *work = argument;
    if (work->job->weights)
        scan_rows(WEIGH, true, work, task, worker);
    else if (work->superaccs)
        scan_rows(SUPERACC, false, work, task, worker);
    else if (rf_is_integer(work->job->x.type))
        scan_rows(INTEGERS, true, work, task, worker);
    else if (rf_has_wide_sums(work->job))
        scan_first(true, work, task, worker);
    else
        scan_first(false, work, task, worker);
    rf_progress_add(work->context, !work->superaccs);
}

rf_status rf_scan_entries(rf_column_block *work, int64_t from, int64_t to) {
    work->from = work->first + from;
    work->to = work->first + to;
    return rf_parallel(work->context, work->threads, rf_scan_tasks(&work->job->x), scan_task, work);
}
