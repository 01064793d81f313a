/* Results from a table, or from sorted keys.
 *
 * With the keys sorted, a thread adds one column of a group's members, and its neighbours the next
 * columns. A group of up to RF_GATHER_RUN members is added by the threads that round it. A larger
 * one is first added run by run into a table, which balances skewed keys. */
#include "cuda/keyed/kernels/partial.cuh"
#include "keyed/extremes.h"

/* Adds entries `first` up to `end` of the index. */
template <bool SIMPLE>
RF_INLINE void add_members(const rf_keyed_arguments &args, int64_t first, int64_t end,
                           int64_t column, KeyedPartial<SIMPLE> &partial) {
    constexpr int BATCH = SIMPLE ? 8 : 4;
    const rf_keyed_job &job = args.job;
    const uint64_t place_mask = ((uint64_t)1 << args.index.place_bits) - 1;
    const int64_t start = rf_col_offset(&job.x, column);
    const int64_t weight_start = SIMPLE ? 0 : rf_col_offset(&job.weights, column);
    const uint64_t *entries = args.index.entries + first;
    for (int left = (int)(end - first); left > 0; left -= BATCH, entries += BATCH) {
        const auto inside = [=](int k) { return k < left; };
        int64_t place[BATCH];
#pragma unroll
        for (int k = 0; k < BATCH; k++)
            place[k] = inside(k) ? (int64_t)(entries[k] & place_mask) : 0;
        const auto load = [&](const rf_matrix &from, int64_t offset, double(&to)[BATCH]) {
            rf_load_batch(
                from.data, from.type, inside,
                [&](int k) { return offset + place[k] * from.row_stride; }, to);
        };
        double x[BATCH], weight[BATCH] = {};
        load(job.x.matrix, start, x);
        if (!SIMPLE && rf_is_weighted(&job))
            load(job.weights.matrix, weight_start, weight);
#pragma unroll
        for (int k = 0; k < BATCH; k++)
            if (inside(k))
                partial.add(job, RF_EVERY_ELEMENT, x[k], weight[k]);
    }
}

/* No two large groups start in one run. So the table needs a row for each group or for each run. */
RF_INLINE double *cell_of_large(const rf_keyed_arguments &args, int64_t group, int64_t start,
                                int64_t c) {
    const int64_t row = args.table.groups == args.job.groups ? group : start / RF_GATHER_RUN;
    return args.table.words + row * args.table.pitch + c;
}

/* A large group cannot lie strictly within a run, so it has the run's first or last entry. */
template <bool SIMPLE> RF_INLINE void add_large_groups(const rf_keyed_arguments &args) {
    const rf_key_index &index = args.index;
    const auto [run, c] = rf_divide(rf_grid_thread(), args.table.columns);
    int64_t first = run * RF_GATHER_RUN;
    const int64_t end = rf_min(first + RF_GATHER_RUN, index.starts[args.job.groups]);
    for (int64_t entry = first; first < end; entry = end - 1) {
        const int64_t group = (int64_t)(index.entries[entry] >> index.place_bits);
        const int64_t start = index.starts[group], stop = index.starts[group + 1];
        if (stop - start > RF_GATHER_RUN) {
            KeyedPartial<SIMPLE> partial;
            add_members(args, rf_max(first, start), rf_min(end, stop), args.table.first_column + c,
                        partial);
            partial.share(args.job, cell_of_large(args, group, start, c), args.table.plane);
        }
        first = stop;
    }
}

RF_KEYED_KERNELS(rf_add_large_groups, RF_KEYED_THREADS, 4, 2, add_large_groups)

template <bool SIMPLE>
RF_INLINE rf_outcome finish_sums(const rf_keyed_arguments &args, int64_t row, int64_t c,
                                 int64_t place) {
    const rf_keyed_job &job = args.job;
    const rf_keyed_table &table = args.table;
    KeyedPartial<SIMPLE> partial;
    const rf_formula formula = partial.formula(job);
    double *words = table.words + row * table.pitch + c;
    if (args.index.entries) {
        const int64_t start = args.index.starts[row], stop = args.index.starts[row + 1];
        words = stop - start > RF_GATHER_RUN ? cell_of_large(args, row, start, c) : nullptr;
        if (!words)
            add_members(args, start, stop, table.first_column + c, partial);
    }
    if (words)
#pragma unroll
        for (int word = 0; word < RF_MOST_WORDS; word++)
            partial.words[word] = word < rf_sum_words(formula) ? words[word * table.plane] : 0;
    if (!SIMPLE && args.census.words)
        rf_add_census(partial.cell(), rf_cell_of(args.census.words + row, args.census.plane), &job);
    return rf_store_cell(partial.cell(), &job, formula, place) ? RF_STORED_RESULT : RF_UNSETTLED;
}

/* A thread for each result. With an index, those are all the groups, whatever the table's rows. */
template <bool SIMPLE> RF_INLINE void finish(const rf_keyed_arguments &args) {
    const rf_keyed_job &job = args.job;
    const rf_keyed_table &table = args.table;
    const auto [row, c] = rf_divide(rf_grid_thread(), table.columns);
    const int64_t group = table.first_group + row, column = table.first_column + c;
    const int64_t place = rf_result_place(&job, group, column);
    rf_outcome outcome = RF_STORED_RESULT;
    if (row < (args.index.entries ? job.groups : table.groups) &&
        (SIMPLE || !rf_is_sparse(&job.x.matrix) || !rf_faulted(args.status)))
        outcome = !SIMPLE && rf_is_extreme(job.reduction)
                      ? rf_finish_extreme(&job, &table, row * table.pitch + c, &args.census, group,
                                          column)
                      : finish_sums<SIMPLE>(args, row, c, place);
    rf_record_outcome(args, outcome, place);
}

RF_KEYED_KERNELS(rf_finish_groups, RF_KEYED_THREADS, 4, 2, finish)
