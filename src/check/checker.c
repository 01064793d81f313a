#include "check/checker.h"

enum { WINDOW_BYTES = 256 << 20 };

rf_status rf_checker_begin(rf_checker *checker, rf_context *context, const rf_matrix *found,
                           rf_report *report) {
    RF_TRY(rf_require(report, "report"));
    RF_TRY(rf_host_call_begin(&checker->host_call, context));
    checker->report = report;
    rf_status status = rf_fetch_matrix(&checker->host_call, found, "found", &checker->found);
    if (status == RF_OK)
        status = rf_is_all_zero(context, &checker->found, &checker->all_zero);
    return status == RF_OK ? RF_OK : rf_host_call_end(&checker->host_call, status);
}

int64_t rf_checker_window(const rf_checker *checker, rf_type type, int64_t rows, int64_t cols) {
    const int64_t room = rf_budget_room(&checker->host_call.context->host_memory, WINDOW_BYTES);
    return cols ? rf_min(rows, rf_max(room / rf_type_size(type) / cols, 1)) : rows;
}

rf_status rf_checker_run(rf_checker *checker, rf_check_spec spec, int64_t rows, int64_t cols,
                         rf_compute_fn compute, const void *argument) {
    rf_host_call *host_call = &checker->host_call;
    const rf_matrix *found = &checker->found;
    int64_t entries;
    if (__builtin_mul_overflow(rows, cols, &entries))
        return rf_fail(RF_ERROR_ARGUMENT, "the size of the result overflows");
    const bool comparable =
        rf_report_begin(checker->report, entries, found->rows * found->cols, checker->all_zero);
    const int64_t window = rf_checker_window(checker, spec.type, rows, cols);
    void *values = rf_host_call_allocate(host_call, window * cols, rf_type_size(spec.type),
                                         "the right result");
    if (!values)
        return RF_ERROR_MEMORY;
    if (!comparable || entries == 0)
        return compute(host_call->context, argument, 0, rf_min(rows, 1), values);

    spec.found = found;
    for (int64_t first = 0; first < rows; first += window) {
        const int64_t count = rf_min(window, rows - first);
        const rf_matrix right = rf_dense(values, spec.type, count, cols);
        rf_host_call_stage(host_call, 2 * first, count, 2 * rows);
        RF_TRY(compute(host_call->context, argument, first, count, values));
        rf_host_call_stage(host_call, 2 * first + count, count, 2 * rows);
        RF_TRY(rf_judge_values(host_call->context, &spec, &right, first * cols, checker->report));
    }
    return RF_OK;
}
