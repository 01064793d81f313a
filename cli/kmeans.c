/* kmeans. */
#include "run.h"

enum { LINES = 4096 };

static rf_status load_start(cli_run *run, const char *path) {
    RF_TRY(cli_load_second_input(run, path));
    const rf_matrix *start = &run->second_input.matrix;
    if (start->rows == run->request->k && start->cols == run->a.matrix.cols)
        return RF_OK;
    return rf_fail(RF_ERROR_SHAPE,
                   "%s is %" PRId64 " x %" PRId64 "%s, but the centres of %s are %" PRId64
                   " x %" PRId64,
                   rf_input_name(path), start->rows, start->cols,
                   run->request->given[FLAG_TRANSPOSE] ? " after -T" : "", run->a.name,
                   run->request->k, run->a.matrix.cols);
}

/* Both are opened first, so that a long run does not end at a file that cannot be written. */
static rf_status open_outputs(cli_run *run) {
    const cli_request *request = run->request;
    const rf_matrix *x = &run->a.matrix;
    RF_TRY(cli_open_sized_output(
        run, (rf_write_options){.rows = x->rows, .cols = request->k, .least_lines = x->rows}));
    if (!run->output || !request->given[FLAG_CENTRES])
        return RF_OK;
    const rf_write_options centres = {.form = RF_FORM_MATRIX,
                                      .type = run->type,
                                      .rows = request->k,
                                      .cols = x->cols,
                                      .threads = request->config.threads,
                                      .listener = cli_listener};
    return rf_output_open(request->given[FLAG_CENTRES], &centres, &run->centres);
}

static rf_status write_clusters(cli_run *run, const rf_clusters *found) {
    const rf_matrix *x = &run->a.matrix;
    for (int64_t first = 0, rows[LINES]; first < x->rows; first += LINES) {
        const int64_t count = rf_min(x->rows - first, LINES);
        for (int64_t k = 0; k < count; k++)
            rows[k] = first + k;
        RF_TRY(rf_write_lines(cli_writing(run), (const int64_t *[]){rows, found->labels + first},
                              (const char *)found->distances + first * rf_type_size(run->type),
                              count));
    }
    return RF_OK;
}

static rf_status write_centres(cli_run *run, const rf_clusters *found) {
    rf_output *output = run->centres;
    RF_TRY(rf_write_values(output, found->centres, run->request->k * run->a.matrix.cols));
    run->centres = NULL;
    return rf_output_finish(output);
}

static rf_status say_what_ran(cli_run *run, const rf_clusters *found) {
    rf_statistics statistics;
    RF_TRY(rf_get_statistics(run->context, &statistics));
    char inertia[RF_NUMBER_ROOM];
    (void)rf_format_number(found->inertia, run->type, inertia);
    cli_say(CLI_NOTE,
            "%" PRId64 " cluster%s after %" PRId64
            " step%s, with a sum of squared distances of %s, on %s",
            run->request->k, rf_plural(run->request->k), found->steps, rf_plural(found->steps),
            inertia, statistics.device);
    return RF_OK;
}

rf_status cli_kmeans(cli_run *run) {
    const cli_request *request = run->request;
    const rf_matrix *x = &run->a.matrix;
    if (request->k > x->rows)
        return rf_fail(RF_ERROR_SHAPE, "-k is %" PRId64 ", but %s has only %" PRId64 " row%s",
                       request->k, run->a.name, x->rows, rf_plural(x->rows));
    rf_kmeans_options options = request->clustering;
    if (request->given[FLAG_INIT]) {
        RF_TRY(load_start(run, request->given[FLAG_INIT]));
        options.init = &run->second_input.matrix;
    }
    RF_TRY(open_outputs(run));
    const int64_t size = rf_type_size(run->type);
    rf_clusters found = {.centres = cli_allocate(run, request->k * x->cols, size, "the centres"),
                         .labels = cli_allocate(run, x->rows, sizeof(int64_t), "the labels"),
                         .distances = cli_allocate(run, x->rows, size, "the distances")};
    if (!found.centres || !found.labels || !found.distances)
        return RF_ERROR_MEMORY;
    const rf_status status = run->engine->kmeans(run->context, x, request->k, &options, &found);
    if (status == RF_ERROR_DATA)
        return rf_fail(status, "%s: %s", run->a.name, rf_message());
    if (status || !run->output)
        return status;
    /* A reader of the labels may stop early, which ends the run. */
    if (run->centres)
        RF_TRY(write_centres(run, &found));
    RF_TRY(write_clusters(run, &found));
    return say_what_ran(run, &found);
}
