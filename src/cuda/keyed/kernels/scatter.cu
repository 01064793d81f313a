/* Adding every element to its cell of a table, by atomics. A thread keeps its sum in registers for
 * as long as the cell stays the same, which serves sorted keys. The first cells are in shared
 * memory until the block ends, which serves few keys, and keys that are numbered by frequency. */
#include "cuda/keyed/kernels/partial.cuh"
#include "keyed/extremes.h"

/* Calls take(cell, place, x, weight) for this thread's share of the table's elements, as loaded. */
template <bool SIMPLE, typename Take>
RF_INLINE void visit_elements(const rf_keyed_arguments &args, Take take) {
    constexpr int RUN = RF_SCATTER_RUN;
    const rf_keyed_job &job = args.job;
    const rf_keyed_table &table = args.table;
    const rf_matrix &matrix = job.x.matrix;
    const int64_t runs = rf_divide_up(job.length, RUN);
    const bool down = rf_columns_are_runs(&job);
    for (int64_t item = rf_grid_thread(); item < runs * table.columns; item += rf_grid_threads()) {
        const KeyedQuotient split = rf_divide(item, down ? runs : table.columns);
        const int64_t first = RUN * (down ? split.rest : split.whole);
        const int64_t c = down ? split.whole : split.rest, column = table.first_column + c;
        const auto inside = [&](int k) { return first + k < job.length; };
        const auto load = [&](const rf_unfolding &from, double(&to)[RUN]) {
            const int64_t start = rf_col_offset(&from, column), stride = from.matrix.row_stride;
            rf_load_batch(
                from.matrix.data, from.matrix.type, inside,
                [&](int k) { return start + (first + k) * stride; }, to);
        };
        int64_t key[RUN];
        double x[RUN] = {}, weight[RUN] = {};
        if (SIMPLE || !rf_is_sparse(&matrix))
            load(job.x, x);
        if (!SIMPLE && rf_is_weighted(&job))
            load(job.weights, weight);
        rf_load_keys(
            job.keys, job.key_type, job.length, job.groups, args.status,
            [&](int k) { return first + k; }, key);
#pragma unroll(SIMPLE ? RUN : 1)
        for (int k = 0; k < RUN; k++) {
            const int64_t group = key[k] - table.first_group, place = first + k;
            if (!rf_names_group(group, table.groups))
                continue;
            if (!SIMPLE && rf_is_sparse(&matrix) && args.visit != RF_CENSUS)
                x[k] = rf_load_element(&job.x, job.transposed ? column : place,
                                       job.transposed ? place : column);
            take(group * table.pitch + c, place, x[k], weight[k]);
        }
    }
}

template <typename Take> RF_INLINE void visit_entries(const rf_keyed_arguments &args, Take take) {
    const rf_keyed_job &job = args.job;
    const rf_keyed_table &table = args.table;
    const rf_matrix &x = job.x.matrix;
    for (int64_t entry = rf_grid_thread(); entry < x.entries; entry += rf_grid_threads()) {
        const int64_t row = rf_row_of_entry(&x, entry, 0, x.rows - 1),
                      col = rf_entry_column(&x, entry);
        const int64_t place = job.transposed ? col : row;
        const int64_t group = rf_key_at(&job, place) - table.first_group;
        const int64_t c = (job.transposed ? row : col) - table.first_column;
        if (rf_names_group(group, table.groups) && rf_names_group(c, table.columns))
            take(group * table.pitch + c, place, rf_load(x.data, rf_loaded_as(x.type), entry),
                 rf_is_weighted(&job) ? rf_load_element(&job.weights, place, 0) : 1);
    }
}

template <bool SIMPLE, typename Take>
RF_INLINE void visit(const rf_keyed_arguments &args, Take take) {
    if (!SIMPLE && rf_is_sparse(&args.job.x.matrix) && rf_faulted(args.status))
        return;
    if (!SIMPLE && args.visit == RF_ENTRIES)
        visit_entries(args, take);
    else
        visit_elements<SIMPLE>(args, take);
}

template <typename Word> RF_INLINE Word *cleared_shared(int count) {
    Word *words = rf_dynamic_shared<Word>();
    for (int k = (int)threadIdx.x; k < count; k += (int)blockDim.x)
        words[k] = 0;
    __syncthreads();
    return words;
}

template <bool SIMPLE> RF_INLINE void scatter_sums(const rf_keyed_arguments &args) {
    using Partial = KeyedPartial<SIMPLE>;
    const rf_keyed_job &job = args.job;
    const int copies = args.copies, pitch = args.shared_cells * copies;
    double *shared = cleared_shared<double>(pitch * rf_sum_words(job.formula));
    double *own_copy = shared + threadIdx.x % copies;
    Partial partial;
    int64_t current = -1;
    const auto flush = [&] {
        if (current >= args.shared_cells)
            partial.share(job, args.table.words + current, args.table.plane);
        else if (current >= 0)
            partial.share(job, own_copy + current * copies, pitch);
    };
    visit<SIMPLE>(args, [&](int64_t cell, int64_t, double x, double weight) {
        if (cell != current) {
            flush();
            partial = Partial();
            current = cell;
        }
        partial.add(job, args.visit, x, weight);
    });
    flush();
    __syncthreads();
    for (int cell = (int)threadIdx.x; cell < args.shared_cells; cell += (int)blockDim.x) {
        Partial all;
        for (int copy = 0; copy < copies; copy++)
            rf_merge_cells(all.cell(), rf_cell_of(shared + cell * copies + copy, pitch),
                           Partial::formula(job));
        all.share(job, args.table.words + cell, args.table.plane);
    }
}

RF_KEYED_KERNELS(rf_scatter_sums, RF_SCATTER_THREADS, 2, 1, scatter_sums)

/* The first pass raises each cell's rank. The second, among the elements that have that rank,
 * raises its earliness. Few elements raise anything, and a read shows that for less than an atomic
 * costs. */
RF_KERNEL(rf_scatter_extremes, RF_SCATTER_THREADS, 2, rf_keyed_arguments) {
    using Word = unsigned long long;
    const rf_keyed_job &job = args.job;
    Word *shared = cleared_shared<Word>(args.shared_cells);
    const auto plane = [&](int word) { return (Word *)args.table.words + word * args.table.plane; };
    Word *raised = plane(args.placing ? RF_EARLINESS : RF_RANK);
    const auto raise = [](Word *word, Word to) {
        if (to > *(volatile Word *)word)
            atomicMax(word, to);
    };
    visit<false>(args, [&](int64_t cell, int64_t place, double x, double) {
        if (!args.placing && args.visit != RF_EVERY_ELEMENT)
            atomicAdd(plane(RF_STORED) + cell, 1ULL);
        const Word rank = rf_rank_of(&job, x);
        if ((job.skip_nan && rf_is_nan(x)) || (args.placing && rank != plane(RF_RANK)[cell]))
            return;
        raise(cell < args.shared_cells ? shared + cell : raised + cell,
              args.placing ? rf_earliness_of(args.first_place + place, x) : rank);
    });
    __syncthreads();
    for (int cell = (int)threadIdx.x; cell < args.shared_cells; cell += (int)blockDim.x)
        raise(raised + cell, shared[cell]);
}

/* Only the keys of entries are read above, so CSR without a census needs this. */
RF_KERNEL(rf_check_keys_on_device, RF_KEYED_THREADS, 4, rf_keyed_arguments) {
    int64_t key[1];
    rf_load_keys(
        args.job.keys, args.job.key_type, args.job.length, args.job.groups, args.status,
        [](int) { return rf_grid_thread(); }, key);
}
