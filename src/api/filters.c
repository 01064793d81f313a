#include "api/filters.h"

typedef struct named_array {
    const char *name;
    const void *data;
    int64_t count, size;
} named_array;

/* Checks each array that is set, and that it lies apart from `output`. */
rf_status rf_validate_apart_from_filters(rf_extent output, const rf_pairs_job *job) {
    const rf_filters *filters = &job->filters;
    const named_array arrays[] = {
        {"allow", filters->allow, job->b.rows, sizeof *filters->allow},
        {"within.a", filters->within.a, job->a.rows, sizeof(int64_t)},
        {"within.b", filters->within.b, job->b.rows, sizeof(int64_t)},
        {"across.a", filters->across.a, job->a.rows, sizeof(int64_t)},
        {"across.b", filters->across.b, job->b.rows, sizeof(int64_t)},
        {"cutoffs", filters->cutoffs, job->a.rows, sizeof *filters->cutoffs}};
    for (const named_array *x = arrays; x < arrays + sizeof arrays / sizeof *arrays; x++) {
        rf_extent extent;
        RF_TRY(rf_validate_array(x->data, x->name, 1, x->data ? x->count : 0, 0, x->size, &extent));
        RF_TRY(rf_validate_apart(output, extent, x->name));
    }
    return RF_OK;
}

/* Leaves both sides set, or neither. A matrix with no rows needs no keys, and makes no pairs. */
static rf_status validate_keys(const rf_pairs_job *job, const char *name, rf_key_pair *keys) {
    if (job->self && keys->b && keys->b != keys->a)
        return rf_fail(RF_ERROR_ARGUMENT, "%s has keys for b, but the call has no b", name);
    if (job->self)
        keys->b = keys->a;
    if (!keys->a == !keys->b)
        return RF_OK;
    if ((keys->a ? job->b.rows : job->a.rows) > 0)
        return rf_fail(RF_ERROR_ARGUMENT, "%s needs keys for both a and b, but has none for %s",
                       name, keys->a ? "b" : "a");
    *keys = (rf_key_pair){0};
    return RF_OK;
}

rf_status rf_validate_filters(const rf_filters *filters, rf_pairs_job *job) {
    if (!filters)
        return RF_OK;
    RF_TRY(rf_require_zero(filters->reserved, sizeof filters->reserved, "filters"));
    job->filters = *filters;
    RF_TRY(validate_keys(job, "within", &job->filters.within));
    RF_TRY(validate_keys(job, "across", &job->filters.across));
    if (filters->cutoffs && job->has_cutoff)
        return rf_fail(RF_ERROR_ARGUMENT,
                       "there is a cut-off for all rows and one for each: give only one kind");
    if (filters->cutoffs) {
        job->has_cutoff = true;
        job->cutoff = rf_farthest_value(job->metric);
    }
    return rf_validate_apart_from_filters((rf_extent){0}, job);
}
