/* Adding single elements to a table: those of narrow rows, of columns that are runs in memory, of
 * CSR, and those that vectors do not take. */
#include "cpu/keyed/keyed.h"
#include "cpu/stage.h"
#include "keyed/extremes.h"
#include "keyed/sums.h"

RF_INLINE void offer(uint64_t *cell, int64_t plane, uint64_t rank, uint64_t earliness) {
    uint64_t *best = cell + RF_RANK * plane, *earliest = cell + RF_EARLINESS * plane;
    if (rank >= *best && (rank > *best || earliness > *earliest)) {
        *best = rank;
        *earliest = earliness;
    }
}

/* `x` and `weight` are as they were loaded. */
RF_INLINE void add_any(const rf_keyed_job *job, const rf_keyed_table *table, int64_t cell,
                       rf_visit visit, int64_t place, double x, double weight) {
    if (!rf_is_extreme(job->reduction)) {
        rf_add_visited(rf_cell_of(table->words + cell, table->plane), job, job->formula, visit,
                       rf_term_of(x, job->x.matrix.type),
                       rf_is_weighted(job) ? rf_term_of(weight, job->weights.matrix.type)
                                           : (rf_term){1, 0});
        return;
    }
    uint64_t *words = (uint64_t *)table->words + cell;
    if (visit != RF_EVERY_ELEMENT)
        words[RF_STORED * table->plane]++;
    if (!job->skip_nan || !rf_is_nan(x))
        offer(words, table->plane, rf_rank_of(job, x), rf_earliness_of(place, x));
}

/* Adds x[k] to cell places[k] * pitch. `eager` and `counted` are constants. */
RF_INLINE void add_simply_as(bool eager, bool counted, rf_cell first, int64_t pitch, int count,
                             const int64_t *places, const double *x) {
    enum { AHEAD = 24 };
    for (int k = 0; k < count; k++) {
        if (first.pitch > RF_CACHED_CELLS && k + AHEAD < count) {
            const double *later = first.words + places[k + AHEAD] * pitch;
            __builtin_prefetch(later, 1);
            __builtin_prefetch(later + (eager ? RF_LOW : RF_HIGH) * first.pitch, 1);
            __builtin_prefetch(later + (counted ? RF_COUNT : RF_HIGH) * first.pitch, 1);
        }
        const rf_cell cell = {first.words + places[k] * pitch, first.pitch, false, eager};
        rf_cascade_add_element(cell, x[k]);
        if (counted)
            rf_add_to_divisor(cell, RF_FORMULA_MEAN, 1);
    }
}

static void add_simply(const rf_keyed_job *job, bool counted, rf_cell first, int64_t pitch,
                       int count, const int64_t *places, const double *x) {
    const bool eager = job->x.matrix.type == RF_F64;
    if (eager && counted)
        add_simply_as(true, true, first, pitch, count, places, x);
    else if (eager)
        add_simply_as(true, false, first, pitch, count, places, x);
    else if (counted)
        add_simply_as(false, true, first, pitch, count, places, x);
    else
        add_simply_as(false, false, first, pitch, count, places, x);
}

/* Whether a weighted mean takes every element, and doubles hold them and their weights. */
static bool is_simply_weighted(const rf_keyed_job *job) {
    return rf_is_weighted(job) && !job->skip_nan && !rf_is_long_integer(job->x.matrix.type) &&
           !rf_is_long_integer(job->weights.matrix.type);
}

static void add_weighted(bool exact_products, rf_cell first, int64_t pitch,
                         const rf_members *members, const double *x, const double *weights) {
    for (int k = 0; k < members->count; k++) {
        const rf_cell cell = rf_cell_of(first.words + members->group[k] * pitch, first.pitch);
        rf_add_element(cell, RF_FORMULA_WEIGHTED_MEAN, exact_products, x[k], weights[k]);
        rf_add_to_divisor(cell, RF_FORMULA_WEIGHTED_MEAN, weights[k]);
    }
}

void rf_add_columns(const rf_keyed_job *restrict job, const rf_keyed_table *table,
                    const rf_members *members, bool census) {
    double x[RF_MEMBER_BATCH], weights[RF_MEMBER_BATCH];
    for (int64_t c = 0, column = table->first_column; c < table->columns; c++, column++) {
        if (census)
            memset(x, 0, sizeof x);
        else if (job->transposed)
            for (int k = 0; k < members->count; k++)
                x[k] = rf_load_element(&job->x, column, members->place[k]);
        else
            rf_stage_listed(&job->x, members->place, column, members->count, x);
        if (rf_is_weighted(job))
            rf_stage_listed(&job->weights, members->place, column, members->count, weights);
        if (!census && rf_is_simple(job))
            add_simply(job, job->reduction == RF_MEAN, rf_cell_of(table->words + c, table->plane),
                       table->pitch, members->count, members->group, x);
        else if (!census && is_simply_weighted(job))
            add_weighted(rf_has_exact_products(job), rf_cell_of(table->words + c, table->plane),
                         table->pitch, members, x, weights);
        else
            for (int k = 0; k < members->count; k++) /* NOLINTNEXTLINE(*CallAndMessage): staged */
                add_any(job, table, members->group[k] * table->pitch + c,
                        census ? RF_CENSUS : RF_EVERY_ELEMENT, members->place[k], x[k],
                        rf_is_weighted(job) ? weights[k] : 1);
    }
}

static double weight_of_place(const rf_keyed_job *job, int64_t place) {
    return rf_is_weighted(job) ? rf_load_element(&job->weights, place, 0) : 1;
}

/* `cells` is that of column `first`. */
static void add_row_simply(const rf_keyed_job *job, rf_cell cells, int64_t first,
                           rf_row_cursor row) {
    int64_t columns[RF_MEMBER_BATCH];
    double values[RF_MEMBER_BATCH];
    for (int count; row.at < row.end; row.at += count) {
        count = (int)rf_min(row.end - row.at, RF_MEMBER_BATCH);
        rf_stage_run(row.x, row.at, 1, count, values);
        for (int k = 0; k < count; k++)
            columns[k] = rf_entry_column(row.x, row.at + k) - first;
        add_simply(job, false, cells, 1, count, columns, values);
    }
}

/* Members are far apart, so the processor would not fetch the next ones by itself. */
RF_INLINE void prefetch_entries(const rf_matrix *x, const rf_members *members, int k) {
    enum { AHEAD = 4, LINES = 4, LINE_BYTES = 64 };
    const int64_t index_size = rf_index_size(x->storage);
    if (k + 2 * AHEAD >= members->count)
        return;
    __builtin_prefetch((const char *)x->row_offsets + members->place[k + 2 * AHEAD] * index_size);
    const int64_t entry = rf_row_start(x, members->place[k + AHEAD]);
    for (int64_t line = 0; line < LINES; line++) {
        __builtin_prefetch((const char *)x->data + entry * rf_type_size(x->type) +
                           line * LINE_BYTES);
        __builtin_prefetch((const char *)x->col_indices + entry * index_size + line * LINE_BYTES);
    }
}

void rf_add_entries(const rf_keyed_job *job, const rf_keyed_table *table,
                    const rf_members *members) {
    const rf_matrix *x = &job->x.matrix;
    for (int k = 0; k < members->count; k++) {
        prefetch_entries(x, members, k);
        const int64_t place = members->place[k], first = table->first_column;
        const int64_t cells = members->group[k] * table->pitch;
        const rf_row_cursor row = rf_walk_row(x, place, first, first + table->columns);
        if (rf_is_simple(job)) {
            add_row_simply(job, rf_cell_of(table->words + cells, table->plane), first, row);
            continue;
        }
        const double weight = weight_of_place(job, place);
        for (int64_t entry = row.at; entry < row.end; entry++)
            add_any(job, table, cells + rf_entry_column(x, entry) - first, RF_ENTRIES, place,
                    rf_load(x->data, rf_loaded_as(x->type), entry), weight);
    }
}

void rf_add_transposed_entries(const rf_keyed_job *job, const rf_keyed_table *table) {
    const rf_matrix *x = &job->x.matrix;
    for (int64_t c = 0; c < table->columns; c++) {
        const rf_row_cursor row = rf_walk_row(x, table->first_column + c, 0, x->cols);
        for (int64_t entry = row.at; entry < row.end; entry++) {
            const int64_t place = rf_entry_column(x, entry);
            const int64_t group = rf_key_at(job, place) - table->first_group;
            if (rf_names_group(group, table->groups))
                add_any(job, table, group * table->pitch + c, RF_ENTRIES, place,
                        rf_load(x->data, rf_loaded_as(x->type), entry),
                        weight_of_place(job, place));
        }
    }
}

void rf_merge_tables(const rf_keyed_job *job, const rf_keyed_table *into,
                     const rf_keyed_table *from, int64_t first, int64_t end) {
    const int64_t plane = into->plane;
    for (int64_t cell = first; cell < end; cell++) {
        if (!rf_is_extreme(job->reduction)) {
            rf_merge_cells(rf_cell_of(into->words + cell, plane),
                           rf_cell_of(from->words + cell, plane), job->formula);
            continue;
        }
        uint64_t *words = (uint64_t *)into->words + cell;
        const uint64_t *other = (const uint64_t *)from->words + cell;
        offer(words, plane, other[RF_RANK * plane], other[RF_EARLINESS * plane]);
        words[RF_STORED * plane] += other[RF_STORED * plane];
    }
}
