/* Sums by key of wide rows, with a column in each lane, and the rounding of any table of sums. */
#include "cpu/simd/simd.h"

#include "cpu/keyed/keyed.h"
#include "cpu/stage.h"
#include "keyed/sums.h"

enum { LINE_BYTES = 64, PREFETCH_BYTES = 2048 };

/* Members are far apart, so the processor would not fetch the next ones by itself. */
RF_INLINE void prefetch_row(const rf_matrix *x, int64_t row, int64_t col, int64_t bytes) {
    const char *first = rf_element_address(x, row, col);
    for (int64_t at = 0; at < bytes; at += LINE_BYTES)
        __builtin_prefetch(first + at);
}

RF_INLINE void add_rows_as(rf_formula formula, const rf_keyed_job *job, const rf_keyed_table *table,
                           const rf_members *members) {
    const bool weighted = formula == RF_FORMULA_WEIGHTED_MEAN, skip_nan = job->skip_nan;
    const bool exact_products = rf_has_exact_products(job);
    const rf_matrix *x = &job->x.matrix;
    const int64_t columns = table->columns, plane = table->plane;
    const bool runs = !rf_is_sparse(x) && rf_is_plain(&job->x) && x->col_stride == 1;
    const int64_t bytes = runs ? rf_min(columns * rf_type_size(x->type), PREFETCH_BYTES) : 0;
    const int64_t ahead = PREFETCH_BYTES / rf_max(bytes, LINE_BYTES) + 1;
    double elements[RF_WIDEST_WINDOW + RF_LANES], weights[RF_WIDEST_WINDOW + RF_LANES];
    rf_store_lane(elements, RF_F64, columns, rf_splat(0));
    rf_store_lane(weights, RF_F64, columns, rf_splat(0));
    for (int k = 0; k < members->count; k++) {
        if (runs && k + ahead < members->count)
            prefetch_row(x, members->place[k + ahead], table->first_column, bytes);
        rf_stage_row(&job->x, members->place[k], table->first_column, columns, elements);
        if (weighted)
            rf_stage_row(&job->weights, members->place[k], table->first_column, columns, weights);
        double *cells = table->words + members->group[k] * table->pitch;
        for (int64_t c = 0; c < columns; c += RF_LANES) {
            rf_lane element = rf_load_lane(elements, RF_F64, c);
            rf_lane weight = weighted ? rf_load_lane(weights, RF_F64, c) : rf_splat(1);
            if (skip_nan) {
                weight = rf_only_if(element == element, weight);
                element = rf_only_if(element == element, element);
            }
            const rf_cell cell = rf_cell_of(cells + c, plane);
            rf_add_element(cell, formula, exact_products, element, weight);
            rf_add_to_divisor(cell, formula, weight);
        }
    }
}

static void add_rows(const rf_keyed_job *job, const rf_keyed_table *table,
                     const rf_members *members) {
    if (job->formula == RF_FORMULA_SUM)
        add_rows_as(RF_FORMULA_SUM, job, table, members);
    else if (job->formula == RF_FORMULA_MEAN)
        add_rows_as(RF_FORMULA_MEAN, job, table, members);
    else
        add_rows_as(job->formula, job, table, members);
}

static void round_cells(const rf_keyed_job *job, const rf_keyed_table *table, int64_t first,
                        int64_t count, double *values, int64_t *settled) {
    for (int64_t k = 0; k < count; k += RF_LANES) {
        const rf_rounded result = rf_finish_cell(rf_cell_of(table->words + first + k, table->plane),
                                                 job->formula, job->type, job->ddof);
        rf_store_lane(values, RF_F64, k, result.value);
        memcpy(settled + k, &result.settled, sizeof result.settled);
    }
}

const rf_keyed_kernels RF_ISA(rf_keyed) = {add_rows, round_cells};
