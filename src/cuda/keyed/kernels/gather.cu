/* Results from a table, or from sorted keys.
 *
 * With the keys sorted, a thread adds a column or a few of a group's members, and its neighbours
 * the next columns. A group of up to RF_GATHER_RUN members is added by the threads that round it. A
 * larger one is first added run by run into a table, which balances skewed keys. */
#include "cuda/keyed/kernels/partial.cuh"
#include "keyed/extremes.h"

/* A thread's columns of the table's window, and its sums of them. The columns are as far apart as
 * there are threads in a row, so that neighbouring threads read neighbouring elements. */
template <bool SIMPLE> struct KeyedColumns {
    static constexpr int COUNT = SIMPLE ? RF_SIMPLE_COLUMNS : 1, BATCH = 4;
    int64_t row, first, pitch;
    KeyedPartial<SIMPLE> partial[COUNT];

    __device__ explicit KeyedColumns(const rf_keyed_table &table)
        : pitch((table.columns + COUNT - 1) / COUNT) {
        const KeyedQuotient split = rf_divide(rf_grid_thread(), pitch);
        row = split.whole;
        first = split.rest;
    }

    __device__ __forceinline__ int64_t column(int j) const {
        return first + j * pitch;
    }

    /* Adds entries `from` up to `end` of the index. The window is then all the columns. */
    __device__ __forceinline__ void add_members(const rf_keyed_arguments &args, int64_t from,
                                                int64_t end) {
        const rf_keyed_job &job = args.job;
        const uint64_t place_mask = ((uint64_t)1 << args.index.place_bits) - 1;
        int64_t start[COUNT];
#pragma unroll
        for (int j = 0; j < COUNT; j++)
            start[j] = rf_col_offset(&job.x, rf_min(column(j), job.width - 1));
        const uint64_t *entries = args.index.entries + from;
        for (int left = (int)(end - from); left > 0; left -= BATCH, entries += BATCH) {
            const auto inside = [=](int k) { return k / COUNT < left; };
            int64_t place[BATCH];
#pragma unroll
            for (int k = 0; k < BATCH; k++)
                place[k] = k < left ? (int64_t)(entries[k] & place_mask) : 0;
            double x[BATCH * COUNT], weight[BATCH * COUNT] = {};
            const rf_matrix &matrix = job.x.matrix, &weights = job.weights.matrix;
            rf_load_batch(
                matrix.data, matrix.type, inside,
                [&](int k) { return start[k % COUNT] + place[k / COUNT] * matrix.row_stride; }, x);
            if (!SIMPLE && rf_is_weighted(&job)) {
                const int64_t offset = rf_col_offset(&job.weights, first);
                rf_load_batch(
                    weights.data, weights.type, inside,
                    [&](int k) { return offset + place[k / COUNT] * weights.row_stride; }, weight);
            }
#pragma unroll
            for (int k = 0; k < BATCH * COUNT; k++)
                if (inside(k))
                    partial[k % COUNT].add(job, RF_EVERY_ELEMENT, x[k], weight[k]);
        }
    }
};

/* No two large groups start in one run. So the table needs a row for each group or for each run. */
RF_INLINE double *cells_of_large(const rf_keyed_arguments &args, int64_t group, int64_t start) {
    const int64_t row = args.table.groups == args.job.groups ? group : start / RF_GATHER_RUN;
    return args.table.words + row * args.table.pitch;
}

/* A large group cannot lie strictly within a run, so it has the run's first or last entry. */
template <bool SIMPLE> RF_INLINE void add_large_groups(const rf_keyed_arguments &args) {
    const rf_key_index &index = args.index;
    KeyedColumns<SIMPLE> own(args.table);
    int64_t first = own.row * RF_GATHER_RUN;
    const int64_t end = rf_min(first + RF_GATHER_RUN, index.starts[args.job.groups]);
    for (int64_t entry = first; first < end; entry = end - 1) {
        const int64_t group = (int64_t)(index.entries[entry] >> index.place_bits);
        const int64_t start = index.starts[group], stop = index.starts[group + 1];
        if (stop - start > RF_GATHER_RUN) {
            own.add_members(args, rf_max(first, start), rf_min(end, stop));
#pragma unroll
            for (int j = 0; j < own.COUNT; j++) {
                if (own.column(j) < args.table.columns)
                    own.partial[j].share(args.job,
                                         cells_of_large(args, group, start) + own.column(j),
                                         args.table.plane);
                own.partial[j] = {};
            }
        }
        first = stop;
    }
}

RF_KEYED_KERNELS(rf_add_large_groups, RF_GATHER_THREADS, 8, 5, add_large_groups)

/* `words` is the cell that holds the sums, or NULL if `partial` does. */
template <bool SIMPLE>
RF_INLINE rf_outcome finish_sums(const rf_keyed_arguments &args, KeyedPartial<SIMPLE> &partial,
                                 const double *words, int64_t row, int64_t place) {
    const rf_formula formula = partial.formula(args.job);
    if (words)
#pragma unroll
        for (int word = 0; word < RF_MOST_WORDS; word++)
            partial.words[word] = word < rf_sum_words(formula) ? words[word * args.table.plane] : 0;
    if (!SIMPLE && args.census.words)
        rf_add_census(partial.cell(), rf_cell_of(args.census.words + row, args.census.plane),
                      &args.job);
    return rf_store_cell(partial.cell(), &args.job, formula, place) ? RF_STORED_RESULT
                                                                    : RF_UNSETTLED;
}

/* With an index, there is a row of threads for every group, whatever the table's rows. */
template <bool SIMPLE> RF_INLINE void finish(const rf_keyed_arguments &args) {
    const rf_keyed_job &job = args.job;
    const rf_keyed_table &table = args.table;
    KeyedColumns<SIMPLE> own(table);
    const int64_t row = own.row, group = table.first_group + row;
    const bool real = row < (args.index.entries ? job.groups : table.groups) &&
                      (SIMPLE || !rf_is_sparse(&job.x.matrix) || !rf_faulted(args.status));
    const double *cells = table.words + row * table.pitch;
    if (real && args.index.entries) {
        const int64_t start = args.index.starts[row], stop = args.index.starts[row + 1];
        cells = stop - start > RF_GATHER_RUN ? cells_of_large(args, row, start) : nullptr;
        if (!cells)
            own.add_members(args, start, stop);
    }
#pragma unroll
    for (int j = 0; j < own.COUNT; j++) {
        const int64_t c = own.column(j), column = table.first_column + c;
        const int64_t place = rf_result_place(&job, group, column);
        rf_outcome outcome = RF_STORED_RESULT;
        if (real && c < table.columns)
            outcome =
                !SIMPLE && rf_is_extreme(job.reduction)
                    ? rf_finish_extreme(&job, &table, row * table.pitch + c, &args.census, group,
                                        column)
                    : finish_sums(args, own.partial[j], cells ? cells + c : nullptr, row, place);
        rf_record_outcome(args, outcome, place);
    }
}

RF_KEYED_KERNELS(rf_finish_groups, RF_GATHER_THREADS, 8, 5, finish)
