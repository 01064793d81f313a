#include "host_calls.h"

static rf_status convert(rf_context *context, const rf_matrix *x, host_call_results *got) {
    const rf_convert_options weighted = {.type = RF_F32, .dense = 1, .weights = got->weights};
    rf_status status = rf_tfidf_weights(context, x, got->weights);
    if (status == RF_OK)
        status = rf_convert(context, x, &weighted, got->converted, NULL);
    return status ? status : rf_transpose(context, x, got->turned, got->offsets, got->indices);
}

/* What they check is wrong, so that the bounds are worked out. */
static rf_status check(rf_context *context, const rf_matrix *x, host_call_results *got) {
    const rf_matrix line = rf_dense(got->converted, RF_F32, 1, HOST_CALL_COLS);
    const rf_matrix band = rf_dense(got->converted, RF_F32, 2, HOST_CALL_ROWS);
    const rf_reduce_options columns = {.over = RF_COLUMNS};
    const rf_pairs_options two_rows = {.row_count = 2, .has_cutoff = 1, .cutoff = 0.1};
    const rf_status status = rf_check_reduce(context, RF_STD, x, &columns, &line, &got->reports[0]);
    return status ? status
                  : rf_check_pairs(context, RF_COSINE, x, NULL, &two_rows, &band, &got->reports[1]);
}

static rf_status accumulate(rf_context *context, const rf_matrix *x, host_call_results *got) {
    rf_accumulator *sum;
    rf_status status = rf_accumulator_create(&sum);
    for (int k = 0; k < COUNT_OF(got->sums) && status == RF_OK; k++) {
        status = rf_accumulator_add(context, sum, x);
        if (status == RF_OK)
            status = rf_accumulator_round(sum, RF_F32, &got->sums[k]);
    }
    rf_accumulator_destroy(sum);
    return status;
}

static rf_status run(const host_calls *all, host_call_results *got) {
    rf_context *context;
    memset(got, 0, sizeof *got);
    rf_status status = rf_create(&all->config, &context);
    if (status == RF_OK)
        status = convert(context, &all->x.view, got);
    if (status == RF_OK)
        status = check(context, &all->in_space.view, got);
    if (status == RF_OK)
        status = accumulate(context, &all->in_space.view, got);
    rf_destroy(context);
    return status;
}

host_calls make_host_calls(const target *where) {
    double values[HOST_CALL_SIZE];
    for (int k = 0; k < HOST_CALL_SIZE; k++) /* subnormal in f32 */
        values[k] = k % 4 ? random_normal() * 0x1p-135 : 0;
    host_calls all = {.config = where->config,
                      .x = sample_of(values, RF_F64, HOST_CALL_ROWS, HOST_CALL_COLS, CSR64)};
    all.in_space = place_sample(where->space, &all.x);
    CHECK(run(&all, &all.want) == RF_OK && all.want.reports[0].first.bound > 0);
    return all;
}

void free_host_calls(host_calls *all) {
    unplace_sample(&all->in_space);
    free_sample(&all->x);
}

rf_status run_host_calls(const host_calls *all) {
    host_call_results got;
    const rf_status status = run(all, &got);
    CHECK(status != RF_OK || memcmp((const void *)&got, (const void *)&all->want, sizeof got) == 0);
    return status;
}
