/* rf_check, and the short forms of it. */
#include "check/checker.h"

static bool is_on_device(const rf_matrix *x) {
    return x && x->space == RF_DEVICE;
}

static rf_status run(rf_checker *checker, const rf_claim *claim, rf_diagnosis *diagnosis) {
    const rf_operation_kind kind = checker->operation->kind;
    if (kind == RF_OP_NEAREST || kind == RF_OP_MATCHES)
        return (kind == RF_OP_NEAREST ? rf_check_neighbours : rf_check_matches)(checker, claim,
                                                                                diagnosis);
    checker->has_indices = claim->indices;
    RF_TRY(rf_validate_matrix(claim->indices ? claim->indices : claim->values, "found",
                              &checker->found));
    return rf_check_entries(checker, true, diagnosis);
}

rf_status rf_check(rf_context *context, const rf_operation *operation, const rf_claim *claim,
                   const rf_check_options *options, rf_diagnosis *diagnosis) {
    RF_HOST_CALL(host_call, context);
    RF_TRY(rf_require(operation, "operation"));
    RF_TRY(rf_require(claim, "claim"));
    RF_TRY(rf_require(diagnosis, "diagnosis"));
    options = options ? options : &(const rf_check_options){0};
    RF_TRY(rf_require_zero(operation->reserved, sizeof operation->reserved, "the operation"));
    RF_TRY(rf_require_zero(claim->reserved, sizeof claim->reserved, "the claim"));
    RF_TRY(rf_require_zero(options->reserved, sizeof options->reserved, "options"));
    if ((unsigned)operation->kind > RF_OP_CONVERT)
        return rf_fail(RF_ERROR_ARGUMENT, "%d is not an operation", (int)operation->kind);
    *diagnosis = (rf_diagnosis){
        .report = {.worst.entry = -1, .first.entry = -1}, .recall = rf_nan(), .cause = ""};
    rf_checker checker = {host_call, context, operation, .options = options};

    const bool on_device = is_on_device(operation->a) || is_on_device(claim->values) ||
                           is_on_device(claim->indices) ||
                           (operation->a_array && operation->a_array->space == RF_DEVICE);
    rf_call call;
    if (on_device)
        RF_TRY(rf_call_begin(&call, context, RF_DEVICE, 0));
    const rf_status status = run(&checker, claim, diagnosis);
    rf_end_checker(&checker);
    return on_device ? rf_call_end(&call, status) : status;
}

static rf_status report_on(rf_context *context, rf_operation operation, rf_claim claim,
                           rf_report *report) {
    rf_diagnosis diagnosis;
    RF_TRY(rf_require(report, "report"));
    RF_TRY(rf_check(context, &operation, &claim, NULL, &diagnosis));
    *report = diagnosis.report;
    return RF_OK;
}

rf_status rf_check_reduce(rf_context *context, rf_reduction reduction, const rf_matrix *x,
                          const rf_reduce_options *options, const rf_matrix *found,
                          rf_report *report) {
    return report_on(context, (rf_operation){RF_OP_REDUCE, reduction, .a = x, .reduce = options},
                     (rf_claim){.values = found}, report);
}

rf_status rf_check_indices(rf_context *context, rf_reduction reduction, const rf_matrix *x,
                           const rf_reduce_options *options, const int64_t *found, int64_t count,
                           rf_space space, rf_report *report) {
    rf_matrix indices = rf_dense(found, RF_I64, 1, count);
    indices.space = space;
    return report_on(context, (rf_operation){RF_OP_REDUCE, reduction, .a = x, .reduce = options},
                     (rf_claim){.indices = &indices}, report);
}

rf_status rf_check_paired(rf_context *context, rf_metric metric, const rf_matrix *a,
                          const rf_matrix *b, const rf_matrix *found, rf_report *report) {
    return report_on(context, (rf_operation){RF_OP_PAIRED, .metric = metric, .a = a, .b = b},
                     (rf_claim){.values = found}, report);
}

rf_status rf_check_pairs(rf_context *context, rf_metric metric, const rf_matrix *a,
                         const rf_matrix *b, const rf_pairs_options *options,
                         const rf_matrix *found, rf_report *report) {
    return report_on(
        context, (rf_operation){RF_OP_PAIRS, .metric = metric, .a = a, .b = b, .pairs = options},
        (rf_claim){.values = found}, report);
}

rf_status rf_check_fill(rf_context *context, rf_type type, int64_t rows, int64_t cols, double start,
                        double step, double row_step, const rf_matrix *found, rf_report *report) {
    const rf_operation fill = {RF_OP_FILL,     .type = type, .rows = rows,        .cols = cols,
                               .start = start, .step = step, .row_step = row_step};
    return report_on(context, fill, (rf_claim){.values = found}, report);
}

rf_status rf_check_convert(rf_context *context, const rf_matrix *x,
                           const rf_convert_options *options, const rf_matrix *found,
                           rf_report *report) {
    return report_on(context, (rf_operation){RF_OP_CONVERT, .a = x, .convert = options},
                     (rf_claim){.values = found}, report);
}
