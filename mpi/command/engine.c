/* The command's own code, on an engine that shares its calls among the ranks. */
#include "engine.h"

#include "api/groups.h"
#include "calls.h"
#include "cli.h"
#include "console.h"
#include "share.h"

static int count_gpus(void) {
    int count = 0;
    for (rf_gpu_info info; rf_get_gpu_info(count, &info) == RF_OK;)
        count++;
    return count;
}

/* The ranks of a node take its GPUs in turn, and divide the cores that they have in common. */
static rf_status create(const rf_config *wanted, rf_context **context) {
    rf_config config = *wanted;
    if (config.threads == 0)
        config.threads = (int)rf_max(rf_core_count() / communicator.core_sharers, 1);
    const int gpus = config.device != RF_CPU && communicator.rank_on_node > 0 ? count_gpus() : 0;
    if (gpus > 0 && config.ordinal < gpus)
        config.ordinal = (config.ordinal + communicator.rank_on_node) % gpus;
    return rf_create(&config, context);
}

static void destroy(rf_context *context) {
    if (context)
        share_end(context);
    rf_destroy(context);
}

static rf_status shared_groups(rf_context *context, rf_metric metric, const rf_matrix *a,
                               const rf_pairs_options *options, int64_t *groups) {
    return rf_groups_by(shared_matches, context, metric, a, options, groups);
}

int shared_main(int argc, char **argv) {
    const cli_engine engine = {.create = create,
                               .destroy = destroy,
                               .loaded = share_input,
                               .reduce = shared_reduce,
                               .paired = shared_paired,
                               .matches = shared_matches,
                               .groups = shared_groups,
                               .nearest = shared_nearest,
                               .kmeans = shared_kmeans,
                               .assists = communicator.rank > 0};
    const int status = cli_main(argc, argv, communicator.size > 1 ? &engine : &cli_single_process);
    const bool failed = status == CLI_EXIT_FAILED || status == CLI_EXIT_USAGE;
    const bool any_failed = communicator_leave(failed ? RF_ERROR_DATA : RF_OK) != RF_OK;
    if (communicator.rank > 0)
        return CLI_EXIT_DONE;
    if (failed || !any_failed)
        return status;
    cli_say(CLI_ERROR, "%s", rf_message());
    return CLI_EXIT_FAILED;
}
