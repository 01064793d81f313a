/* The sparse work that is not a walk over consecutive entries: columns, and paired rows.
 *
 * Columns are reduced a window at a time, by scattering the entries into one cell for each. An
 * extreme takes two passes: the best rank, and then the first row that has it. */
#include "cuda/reduce/kernels/cells.cuh"
#include "cuda/reduce/kernels/states.cuh"
#include "cuda/reduce/kernels/terms.cuh"

/* ---- Columns ---- */

RF_INLINE rf_column_cell *cells_of(const rf_fold_task &task) {
    return (rf_column_cell *)task.work.partials;
}

RF_INLINE void scatter_sums(rf_formula formula, rf_column_cell &cell, double x) {
    if (rf_is_nan(x)) {
        atomicAdd(&cell.sums.nans, 1ULL);
        return;
    }
    if (formula != RF_FORMULA_NORM)
        add_to_cell(cell, 0, rf_exactly(x));
    if (formula >= RF_FORMULA_VAR) {
        rf_ball square = rf_two_product(x, x);
        square.radius = x != 0 && square.hi < RF_SAFE_SIZE ? RF_UNDERFLOW : 0;
        add_to_cell(cell, formula != RF_FORMULA_NORM, square);
    }
}

/* An integer key for atomicMax: the better element has the greater. Only a skipped NaN has 0. */
RF_INLINE unsigned long long rank_of(const rf_fold_task &task, double x) {
    constexpr uint64_t SIGN = (uint64_t)1 << 63;
    if (rf_is_nan(x))
        return task.skip_nan ? 0 : ~0ULL;
    const uint64_t bits = rf_bits((task.maximum ? x : -x) + 0.0); /* -0 becomes +0 */
    return bits & SIGN ? ~bits : bits | SIGN;
}

RF_INLINE void offer(const rf_scatter_arguments &args, rf_column_cell &cell, double x,
                     int64_t row) {
    const unsigned long long rank = rank_of(args.task, x);
    if (!args.locate)
        atomicMax(&cell.best.rank, rank);
    else if (rank == cell.best.rank)
        atomicMax(&cell.best.earliness, ~(unsigned long long)row);
}

/* Sums in a window that has all the columns need not know the rows. */
RF_KERNEL(rf_scatter_entries, RF_PLAIN_THREADS, 8, rf_fold_task) {
    const rf_matrix &x = args.a;
    if (is_unsafe(args))
        return;
    for (int64_t entry = rf_grid_thread(); entry < x.entries; entry += rf_grid_threads())
        scatter_sums(args.formula, cells_of(args)[rf_entry_column(&x, entry)],
                     rf_load(x.data, x.type, entry));
}

RF_COLD void scatter_weighted(const rf_fold_task &task, rf_column_cell &cell, int64_t row,
                              int64_t col, int64_t entry) {
    rf_weighted_sums sums = {};
    rf_add_weighted(&sums, rf_weigh(rf_load_term(task.a.data, task.a.type, entry),
                                    rf_weight_at(&task.b, row, col), task.skip_nan, true));
    add_weighted(cell, sums);
}

RF_KERNEL(rf_scatter_columns, RF_PLAIN_THREADS, 4, rf_scatter_arguments) {
    const rf_fold_task &task = args.task;
    const rf_matrix &x = task.a;
    const int64_t lanes = (int64_t)1 << args.lane_bits, rank = rf_grid_thread() & (lanes - 1);
    if (is_unsafe(task))
        return;
    for (int64_t row = rf_grid_thread() >> args.lane_bits; row < x.rows;
         row += rf_grid_threads() >> args.lane_bits) {
        const int64_t first = entries_before(x, row * x.cols + args.first_col);
        const int64_t end = entries_before(x, row * x.cols + args.first_col + args.cols);
        for (int64_t entry = first + rank; entry < end; entry += lanes) {
            const int64_t col = rf_entry_column(&x, entry);
            const double value = rf_load(x.data, x.type, entry);
            rf_column_cell &cell = cells_of(task)[col - args.first_col];
            if (rf_is_weighted_mean(&task)) {
                scatter_weighted(task, cell, row, col, entry);
                continue;
            }
            if (!task.extreme) {
                scatter_sums(task.formula, cell, value);
                continue;
            }
            /* A column's first implied zero is in row 0, or just below an entry. */
            offer(args, cell, value, row);
            if (row + 1 < x.rows && rf_element(&x, row + 1, col) == 0)
                offer(args, cell, 0, row + 1);
        }
    }
}

RF_INLINE rf_extreme column_extreme(const rf_fold_task &task, const rf_column_cell &cell,
                                    int64_t col) {
    const bool any = task.a.rows > 0;
    const unsigned long long top = any ? rank_of(task, rf_element(&task.a, 0, col)) : 0;
    if (top == 0 && cell.best.rank == 0)
        return rf_no_extreme();
    const int64_t row = top >= cell.best.rank ? 0 : (int64_t)~cell.best.earliness;
    return {rf_element(&task.a, row, col), row};
}

template <typename State>
RF_INLINE void finish_cell(const rf_fold_task &task, const rf_column_cell &cell, int64_t col) {
    typename State::Wide state = {{cell_sum(cell, 0)}, (int64_t)cell.sums.nans, true};
    if constexpr (State::PIVOTS)
        state.sum[1] = cell_sum(cell, 1);
    state.finish(task, col, task.a.rows, task.a.rows);
}

template <typename T>
RF_INLINE void finish_column(const rf_fold_task &task, const rf_column_cell &cell, int64_t col) {
    if (task.formula <= RF_FORMULA_MEAN)
        finish_cell<Total<T>>(task, cell, col);
    else if (task.formula == RF_FORMULA_NORM)
        finish_cell<Squares<T>>(task, cell, col);
    else
        finish_cell<Moments<T>>(task, cell, col);
}

RF_INLINE void finish_weighted(const rf_scatter_arguments &args, const rf_column_cell &cell,
                               int64_t col) {
    const rf_weighted_sums sums =
        rf_merge_weighted(weighted_sums_of(cell), weighted_sums_of(*args.denominator));
    store_or_defer(args.task, col, rf_round_weighted(args.task.result, sums), args.task.a.rows);
}

RF_KERNEL(rf_finish_columns, RF_PLAIN_THREADS, 2, rf_scatter_arguments) {
    const rf_fold_task &task = args.task;
    if (rf_grid_thread() >= args.cols || is_unsafe(task))
        return;
    const rf_column_cell &cell = cells_of(task)[rf_grid_thread()];
    const int64_t col = args.first_col + rf_grid_thread();
    if (task.extreme)
        store_extreme(task, task.type, col, column_extreme(task, cell, col));
    else if (rf_is_weighted_mean(&task))
        finish_weighted(args, cell, col);
    else if (task.type == RF_F64)
        finish_column<double>(task, cell, col);
    else
        finish_column<float>(task, cell, col);
}

/* ---- Paired rows: a warp for each, which looks every entry up in the other operand ---- */

template <typename State> RF_INLINE void add_term(State &state, double x, double y) {
    using T = typename State::Element;
    state.add_carefully({}, (T)x, (T)y, 0);
}

/* Sparse rows against one broadcast dense row. The dense row's sums against zeros are computed
 * once, and each sparse row then replaces the terms where it has entries. Metrics are symmetric. */
template <typename State>
RF_INLINE void meet_one_row(const rf_fold_task &task, const rf_matrix &x, const rf_matrix &one) {
    State against_zeros = State::empty();
    for (int64_t col = rf_lane_index(); col < one.cols; col += RF_WARP)
        add_term(against_zeros, 0, rf_element(&one, 0, col));
    for (int64_t row = rf_grid_thread() / RF_WARP; row < x.rows;
         row += rf_grid_threads() / RF_WARP) {
        State state = against_zeros, replaced = State::empty();
        for (int64_t k = rf_row_start(&x, row) + rf_lane_index(); k < rf_row_start(&x, row + 1);
             k += RF_WARP) {
            const double y = rf_element(&one, 0, rf_entry_column(&x, k));
            add_term(state, rf_load(x.data, x.type, k), y);
            add_term(replaced, 0, y);
        }
#pragma unroll
        for (int i = 0; i < State::SUMS; i++)
            state.sum[i].merge(replaced.sum[i].negated());
        state = merge_lanes(state);
        if (rf_lane_index() == 0)
            state.finish(task, row, x.cols, x.cols);
    }
}

template <typename State> RF_INLINE void walk_lookup(const rf_fold_task &task) {
    if (is_unsafe(task))
        return;
    const bool a_is_sparse = rf_is_sparse(&task.a);
    const rf_matrix &x = a_is_sparse ? task.a : task.b, &other = a_is_sparse ? task.b : task.a;
    if (!rf_is_sparse(&other) && other.row_stride == 0 && x.rows > 1)
        return meet_one_row<State>(task, x, other);
    for (int64_t row = rf_grid_thread() / RF_WARP; row < task.segments.count;
         row += rf_grid_threads() / RF_WARP) {
        const Terms terms = terms_of(task, row);
        State state = State::empty();
        for (int64_t k = rf_lane_index(); k < terms.count; k += RF_WARP) {
            const Term term = indirect_term(task, terms, k);
            add_term(state, term.x, term.y);
        }
        state = merge_lanes(state);
        if (rf_lane_index() == 0)
            state.finish(task, row, terms.length, terms.count);
    }
}

template <typename State> constexpr int BLOCKS = 2;

RF_METRIC_STATES(RF_WALKER_KERNELS, lookup, RF_PLAIN_THREADS, BLOCKS, rf_fold_task)
