/* From the command line to the exit status. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "run.h"

const cli_engine cli_single_process = {.create = rf_create,
                                       .destroy = rf_destroy,
                                       .paired = rf_paired,
                                       .reduce = rf_reduce,
                                       .matches = rf_matches,
                                       .groups = rf_groups,
                                       .nearest = rf_nearest,
                                       .kmeans = rf_kmeans};

/* Flushes what printf wrote. A closed pipe is RF_CANCELLED. */
static rf_status flush(void) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return RF_OK;
    return rf_fail(errno == EPIPE ? RF_CANCELLED : RF_ERROR_DATA,
                   "cannot write to standard output: %s", strerror(errno));
}

static rf_status perform(cli_run *run) {
    const cli_request *request = run->request;
    RF_TRY(run->engine->create(&request->config, &run->context));
    RF_TRY(cli_load_inputs(run));
    if (!cli_is_checking(run))
        RF_TRY(cli_vet_input_options(run, RF_BINARY_FILE));
    RF_TRY(cli_progress_start(run->context));
    RF_TRY(request->command->perform(run));
    if (!run->output)
        return flush();
    rf_output *output = cli_writing(run);
    run->output = NULL;
    return rf_output_finish(output);
}

static rf_status describe(const cli_request *request) {
    if (request->given[FLAG_HELP])
        cli_print_help(request->command);
    else
        printf("rowfold %s\n", rf_version());
    return flush();
}

/* Whether the work goes through the engine. Any other is for one process alone. */
static bool can_be_shared(const cli_request *request) {
    const char *const *given = request->given;
    return !given[FLAG_HELP] && !given[FLAG_VERSION] && !given[FLAG_CHECK] &&
           (request->command->family & (CLI_REDUCTIONS | CLI_KMEANS) ||
            request->form == RF_FORM_MATCHES || request->form == RF_FORM_GROUPS ||
            request->form == RF_FORM_NEIGHBOURS);
}

static rf_status read_request(int argc, char **argv, cli_request *request) {
    RF_TRY(cli_split_arguments(argc, argv, request));
    if (request->given[FLAG_HELP] || request->given[FLAG_VERSION])
        return RF_OK;
    RF_TRY(cli_vet_combination(request));
    return cli_read_values(request);
}

static int report_failure(const cli_request *request, rf_status status) {
    cli_say(CLI_ERROR, "%s", rf_message());
    if (status != RF_ERROR_ARGUMENT)
        return CLI_EXIT_FAILED;
    cli_say(CLI_NOTE, "see 'rowfold %s%s--help'", request->command ? request->command->name : "",
            request->command ? " " : "");
    return CLI_EXIT_USAGE;
}

int cli_main(int argc, char **argv, const cli_engine *engine) {
    cli_request request = {0};
    cli_run run = {.request = &request};
    cli_handle_signals();
    rf_status status = read_request(argc, argv, &request);
    cli_set_verbosity(engine->assists             ? CLI_SILENT
                      : request.given[FLAG_QUIET] ? CLI_WARNING
                                                  : CLI_NOTE);
    const bool shared = status == RF_OK && can_be_shared(&request);
    run.engine = shared ? engine : &cli_single_process;
    if (status == RF_OK && (shared || !engine->assists)) {
        const bool describing = request.given[FLAG_HELP] || request.given[FLAG_VERSION];
        status = describing ? describe(&request) : perform(&run);
    }
    cli_progress_stop();

    /* Only a closed pipe cancels: the reader has all that it wants. */
    const bool failed = status != RF_OK && status != RF_CANCELLED;
    const int exit_status = failed ? report_failure(&request, status) : run.exit_status;
    cli_free_run(&run);
    return exit_status;
}
