/* Small calls made from C, on a 2 x 4 matrix of floats, to show what Python adds to them. */
#include "rowfold.h"

/* In the order of CALLS in areas/python.py. */
enum call { SUM, PAIRED, PAIRS, MATCHES, NEAREST };

static int ignore(void *user, int64_t count, const int64_t *i, const int64_t *j,
                  const void *values) {
    (void)user, (void)count, (void)i, (void)j, (void)values;
    return 0;
}

static rf_status call_once(rf_context *context, enum call call, const rf_matrix *x) {
    float values[4];
    int64_t indices[2];
    switch (call) {
    case SUM:
        return rf_reduce(context, RF_SUM, x, &(rf_reduce_options){.over = RF_ROWS}, values, NULL);
    case PAIRED:
        return rf_paired(context, RF_SQEUCLIDEAN, x, x, values);
    case PAIRS:
        return rf_pairs(context, RF_COSINE, x, x, NULL, values);
    case MATCHES:
        return rf_matches(context, RF_COSINE, x, x, &(rf_pairs_options){.has_cutoff = 1}, ignore,
                          NULL);
    default:
        return rf_nearest(context, RF_COSINE, x, x, 1, NULL, indices, values);
    }
}

rf_status repeat_call(enum call call, const float *data, int repeats) {
    const rf_matrix x = rf_dense(data, RF_F32, 2, 4);
    rf_context *context = NULL;
    rf_status status = rf_create(NULL, &context);
    for (int done = 0; status == RF_OK && done < repeats; done++)
        status = call_once(context, call, &x);
    rf_destroy(context);
    return status;
}
