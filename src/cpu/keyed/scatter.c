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

/* The commonest case, with all that is asked of the job taken out of the loop. */
RF_INLINE void add_plainly(rf_formula formula, rf_cell column, int64_t pitch, bool eager,
                           const rf_members *members, const double *x) {
    for (int k = 0; k < members->count; k++) {
        const rf_cell cell = {column.words + members->group[k] * pitch, column.pitch, false, eager};
        rf_add_element(cell, formula, false, x[k], 1);
        rf_add_to_divisor(cell, formula, 1);
    }
}

RF_INLINE void add_sums(rf_formula formula, const rf_keyed_job *job, const rf_keyed_table *table,
                        int64_t c, const rf_members *members, const double *x) {
    const rf_cell column = rf_cell_of(table->words + c, table->plane);
    if (job->x.matrix.type == RF_F64)
        add_plainly(formula, column, table->pitch, true, members, x);
    else
        add_plainly(formula, column, table->pitch, false, members, x);
}

void rf_add_columns(const rf_keyed_job *restrict job, const rf_keyed_table *table,
                    const rf_members *members, bool census) {
    const bool plain = !census && !job->skip_nan && !rf_is_long_integer(job->x.matrix.type);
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
        if (plain && job->reduction == RF_SUM)
            add_sums(RF_FORMULA_SUM, job, table, c, members, x);
        else if (plain && job->formula == RF_FORMULA_MEAN)
            add_sums(RF_FORMULA_MEAN, job, table, c, members, x);
        else
            for (int k = 0; k < members->count; k++)
                add_any(job, table, members->group[k] * table->pitch + c,
                        census ? RF_CENSUS : RF_EVERY_ELEMENT, members->place[k], x[k],
                        rf_is_weighted(job) ? weights[k] : 1);
    }
}

static double weight_of_place(const rf_keyed_job *job, int64_t place) {
    return rf_is_weighted(job) ? rf_load_element(&job->weights, place, 0) : 1;
}

void rf_add_entries(const rf_keyed_job *job, const rf_keyed_table *table,
                    const rf_members *members) {
    const rf_matrix *x = &job->x.matrix;
    for (int k = 0; k < members->count; k++) {
        const int64_t place = members->place[k], first = table->first_column;
        const int64_t cells = members->group[k] * table->pitch - first;
        const double weight = weight_of_place(job, place);
        const rf_row_cursor row = rf_walk_row(x, place, first, first + table->columns);
        for (int64_t entry = row.at; entry < row.end; entry++)
            add_any(job, table, cells + rf_entry_column(x, entry), RF_ENTRIES, place,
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
