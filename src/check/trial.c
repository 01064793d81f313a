#include "check/trial.h"

enum { WINDOW_BYTES = 256 << 20 };

rf_status rf_trial_begin(rf_trial *trial, rf_context *context, const rf_matrix *found,
                         rf_report *report) {
    RF_TRY(rf_require(report, "report"));
    RF_TRY(rf_host_call_begin(&trial->host_call, context));
    trial->report = report;
    rf_status status = rf_fetch_matrix(&trial->host_call, found, "found", &trial->found);
    if (status == RF_OK)
        status = rf_is_all_zero(context, &trial->found, &trial->all_zero);
    return status == RF_OK ? RF_OK : rf_host_call_end(&trial->host_call, status);
}

int64_t rf_trial_window(const rf_trial *trial, rf_type type, int64_t rows, int64_t cols) {
    const int64_t room = rf_budget_room(&trial->host_call.context->host_memory, WINDOW_BYTES);
    return cols ? rf_min(rows, rf_max(room / rf_type_size(type) / cols, 1)) : rows;
}

rf_status rf_trial_run(rf_trial *trial, rf_inquiry inquiry, int64_t rows, int64_t cols,
                       rf_compute_fn compute, const void *argument) {
    rf_host_call *host_call = &trial->host_call;
    const rf_matrix *found = &trial->found;
    int64_t entries;
    if (__builtin_mul_overflow(rows, cols, &entries))
        return rf_fail(RF_ERROR_ARGUMENT, "the size of the result overflows");
    const bool comparable =
        rf_report_begin(trial->report, entries, found->rows * found->cols, trial->all_zero);
    const int64_t window = rf_trial_window(trial, inquiry.type, rows, cols);
    void *values = rf_host_call_allocate(host_call, window * cols, rf_type_size(inquiry.type),
                                         "the right result");
    if (!values)
        return RF_ERROR_MEMORY;
    if (!comparable || entries == 0)
        return compute(host_call->context, argument, 0, rf_min(rows, 1), values);

    inquiry.found = found;
    for (int64_t first = 0; first < rows; first += window) {
        const int64_t count = rf_min(window, rows - first);
        const rf_matrix right = rf_dense(values, inquiry.type, count, cols);
        rf_host_call_stage(host_call, 2 * first, count, 2 * rows);
        RF_TRY(compute(host_call->context, argument, first, count, values));
        rf_host_call_stage(host_call, 2 * first + count, count, 2 * rows);
        RF_TRY(rf_judge_values(host_call->context, &inquiry, &right, first * cols, trial->report));
    }
    return RF_OK;
}
