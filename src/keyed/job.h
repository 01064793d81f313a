/* A reduction by key after validation, as a back end receives it. Both C and CUDA compile this.
 *
 * The input is `length` places, each with a key, by `width` columns. Each group gets a result for
 * each column. There is at least one result, and the keys have not been read yet. */
#ifndef RF_KEYED_JOB_H
#define RF_KEYED_JOB_H

#include "core/unfolding.h"

typedef struct rf_keyed_job {
    rf_reduction reduction;
    rf_formula formula; /* unless it is an extreme */
    rf_type type;
    /* A row for each place. Only CSR has `transposed` set: it then has a column for each. */
    rf_unfolding x;
    rf_unfolding weights; /* of a weighted mean: dense, with a row for each place */
    bool transposed, skip_nan;
    const void *keys;
    rf_type key_type;
    int64_t length, width, groups, ddof;
    int64_t inner;    /* the columns that follow the groups' axis in the output */
    void *values;     /* may be NULL if `indices` is not */
    int64_t *indices; /* NULL unless argmin or argmax */
} rf_keyed_job;

/* A key as stored, except that unsigned ones beyond int64_t stay out of range. */
RF_INLINE int64_t rf_load_key(const void *keys, rf_type type, int64_t place) {
    const int64_t key = (int64_t)rf_load_word(keys, type, place);
    return type == RF_U64 && key < 0 ? INT64_MAX : key;
}

RF_INLINE int64_t rf_key_at(const rf_keyed_job *job, int64_t place) {
    return rf_load_key(job->keys, job->key_type, place);
}

RF_INLINE bool rf_names_group(int64_t key, int64_t groups) {
    return (uint64_t)key < (uint64_t)groups;
}

RF_INLINE bool rf_is_weighted(const rf_keyed_job *job) {
    return job->formula == RF_FORMULA_WEIGHTED_MEAN;
}

/* Whether it is a sum or a mean with nothing else to ask of it: the commonest case, for which both
 * back ends have shorter loops. */
RF_INLINE bool rf_is_simple(const rf_keyed_job *job) {
    return job->reduction <= RF_MEAN && !rf_is_weighted(job) && !job->skip_nan &&
           !rf_is_long_integer(job->x.matrix.type);
}

RF_INLINE rf_term rf_keyed_term(const rf_keyed_job *job, int64_t place, int64_t column) {
    return job->transposed ? rf_term_at(&job->x, column, place)
                           : rf_term_at(&job->x, place, column);
}

RF_INLINE rf_term rf_keyed_weight(const rf_keyed_job *job, int64_t place, int64_t column) {
    const rf_term none = {0, 0};
    return rf_is_weighted(job) ? rf_term_at(&job->weights, place, column) : none;
}

/* Where the outputs hold a group's result for a column. */
RF_INLINE int64_t rf_result_place(const rf_keyed_job *job, int64_t group, int64_t column) {
    if (job->inner == job->width)
        return group * job->width + column;
    return (column / job->inner * job->groups + group) * job->inner + column % job->inner;
}

#endif
