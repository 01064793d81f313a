/* A table of partial results for a window of groups and columns, and the marks that an output holds
 * where the table could not settle a result. Both C and CUDA compile this. */
#ifndef RF_KEYED_TABLE_H
#define RF_KEYED_TABLE_H

#include "exact/cascade.h"
#include "keyed/job.h"

/* Each word of a cell is in a plane of its own, since most additions touch only the first. */
typedef struct rf_keyed_table {
    int64_t first_group, groups, first_column, columns;
    int64_t pitch; /* cells from one group to the next */
    int64_t plane; /* from one word of a cell to the next */
    double *words; /* they start as zero bytes */
} rf_keyed_table;

/* The words of a cell after those of its first sum; or else those of an extreme, which are
 * integers. */
enum { RF_COUNT = RF_CASCADE_WORDS, RF_SECOND_SUM, RF_MOST_WORDS = RF_SECOND_SUM + RF_NON_FINITE };
enum { RF_RANK, RF_EARLINESS, RF_STORED, RF_EXTREME_WORDS };

RF_INLINE int rf_sum_words(rf_formula formula) {
    return rf_superacc_sums(formula) > 1 ? RF_MOST_WORDS
                                         : RF_CASCADE_WORDS + (formula == RF_FORMULA_MEAN);
}

RF_INLINE int rf_cell_words(const rf_keyed_job *job) {
    return rf_is_extreme(job->reduction) ? RF_EXTREME_WORDS : rf_sum_words(job->formula);
}

/* How a pass comes to the elements. Of CSR it visits only the entries. The zeros around them count
 * through a census: a table of one column, to which every place adds a zero. */
typedef enum rf_visit { RF_EVERY_ELEMENT, RF_ENTRIES, RF_CENSUS } rf_visit;

/* Weights that differ between columns leave the census nothing to share. */
RF_INLINE rf_visit rf_visit_of(const rf_keyed_job *job) {
    const bool by_place =
        job->width == 1 || (rf_is_plain(&job->weights) && job->weights.matrix.col_stride == 0);
    return rf_is_sparse(&job->x.matrix) && (!rf_is_weighted(job) || by_place) ? RF_ENTRIES
                                                                              : RF_EVERY_ELEMENT;
}

RF_INLINE bool rf_needs_census(const rf_keyed_job *job) {
    return rf_visit_of(job) == RF_ENTRIES && rf_cell_words(job) != RF_CASCADE_WORDS;
}

/* Whether the places of a column are closer together in memory than the columns of a place. */
RF_INLINE bool rf_columns_are_runs(const rf_keyed_job *job) {
    const rf_matrix *x = &job->x.matrix;
    return !rf_is_sparse(x) && x->rows > 1 &&
           rf_max(x->row_stride, -x->row_stride) < rf_max(x->col_stride, -x->col_stride);
}

/* ---- Marks: a NaN that no result is, or the least integer. No index is that, and a sum that is
 * gets computed twice. The value of an integers' extreme is never marked. ---- */

RF_INLINE void rf_mark_unsettled(const rf_keyed_job *job, int64_t place) {
    if (job->indices || job->type == RF_I64)
        (job->indices ? job->indices : (int64_t *)job->values)[place] = INT64_MIN;
    else if (job->type == RF_F64)
        ((uint64_t *)job->values)[place] = UINT64_MAX;
    else if (job->type == RF_F32)
        ((uint32_t *)job->values)[place] = UINT32_MAX;
    else
        ((uint16_t *)job->values)[place] = UINT16_MAX;
}

RF_INLINE bool rf_is_marked(const rf_keyed_job *job, int64_t place) {
    if (job->indices)
        return job->indices[place] == INT64_MIN;
    if (job->type == RF_I64)
        return job->reduction == RF_SUM && ((const int64_t *)job->values)[place] == INT64_MIN;
    const rf_type bits = job->type == RF_F64 ? RF_I64 : job->type == RF_F32 ? RF_I32 : RF_I16;
    return rf_load_word(job->values, bits, place) == UINT64_MAX;
}

/* What became of a result. */
typedef enum rf_outcome { RF_STORED_RESULT, RF_UNSETTLED, RF_OVERFLOWED } rf_outcome;

#endif
