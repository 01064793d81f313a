/* The command as a function, so that rowfold-mpi can run the same code on many processes. */
#ifndef RF_CLI_CLI_H
#define RF_CLI_CLI_H

#include <stdbool.h>

#include "io/io.h"

enum {
    CLI_EXIT_DONE = 0,
    CLI_EXIT_FAILED = 1,
    CLI_EXIT_USAGE = 2,
    CLI_EXIT_WRONG = 3,
    CLI_EXIT_INCONCLUSIVE = 4
};

/* The calls whose work processes can share, with the contracts of the rf_ functions of the same
 * names. Processes that get the same arguments and files make the same sequence of these calls. */
typedef struct cli_engine {
    rf_status (*create)(const rf_config *config, rf_context **context);
    void (*destroy)(rf_context *context);
    rf_status (*paired)(rf_context *context, rf_metric metric, const rf_matrix *a,
                        const rf_matrix *b, void *values);
    rf_status (*reduce)(rf_context *context, rf_reduction reduction, const rf_matrix *x,
                        const rf_reduce_options *options, void *values, int64_t *indices);
    rf_status (*matches)(rf_context *context, rf_metric metric, const rf_matrix *a,
                         const rf_matrix *b, const rf_pairs_options *options, rf_match_fn receive,
                         void *user);
    rf_status (*groups)(rf_context *context, rf_metric metric, const rf_matrix *a,
                        const rf_pairs_options *options, int64_t *groups);
    rf_status (*nearest)(rf_context *context, rf_metric metric, const rf_matrix *a,
                         const rf_matrix *b, int64_t k, const rf_pairs_options *options,
                         int64_t *indices, void *values);
    rf_status (*kmeans)(rf_context *context, const rf_matrix *x, int64_t k,
                        const rf_kmeans_options *options, rf_clusters *clusters);

    /* If not NULL, the engine reads only parts of the inputs, and prepares its own bases. It is
     * given each input, which is read `in_parts` and lasts until `destroy`. */
    void (*loaded)(rf_input *input);

    /* Another process writes the result and the messages. This one makes the calls above and
     * ignores their outputs; it skips all other work, prints nothing, and leaves a failure in
     * rf_message(). */
    bool assists;
} cli_engine;

/* The library itself. */
extern const cli_engine cli_single_process;

/* Runs one command line and returns its exit status. */
int cli_main(int argc, char **argv, const cli_engine *engine);

#endif
