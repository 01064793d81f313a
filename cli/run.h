/* One run of a command: what it holds, and the steps that the commands share. */
#ifndef RF_CLI_RUN_H
#define RF_CLI_RUN_H

#include <inttypes.h>

#include "cli.h"
#include "console.h"
#include "core/matrix.h"
#include "request.h"

typedef struct cli_operand {
    const char *name; /* for messages */
    rf_input input;
    rf_names labels;
    rf_matrix matrix; /* the input's, after any weighting */
} cli_operand;

enum { CLI_MOST_KEY_FILES = 5 }; /* --allow, and two each for --within and --across */

/* Whatever a command leaves here is freed when it returns, so it may return at any failure. */
typedef struct cli_run {
    const cli_request *request;
    const cli_engine *engine;
    rf_context *context;

    cli_operand a, b;
    rf_type type; /* of the result */
    rf_metric metric;
    rf_pairs_options pairing; /* the request's, with the filters */
    rf_filters filters;
    int64_t *offsets;
    rf_input second_input; /* of --weights, --init or --cutoffs */
    rf_names key_lines[CLI_MOST_KEY_FILES];
    int key_files;
    rf_names distinct_keys; /* they point into those, or into the input's names */
    rf_input found;         /* --check */
    int64_t *found_indices;
    void *window_offsets; /* of CSR, for cli_rows_in_window */
    rf_base *base;
    struct cli_block *blocks;

    rf_output *output; /* NULL in a process that assists */
    rf_output *centres;
    int exit_status; /* if nothing fails: what --check says */
    bool non_finite; /* cli_warn_of_non_finite_rows found some */
} cli_run;

/* ---- run.c ---- */

/* Memory that lasts to the end of the run. NULL means RF_ERROR_MEMORY, with the message set. */
void *cli_allocate(cli_run *run, int64_t count, int64_t size, const char *purpose);

/* Frees all that the run holds, and discards an unfinished output. */
void cli_free_run(cli_run *run);

/* ---- inputs.c ---- */

/* Reads the matrices and their names, checks that they fit each other, and applies --tfidf. */
rf_status cli_load_inputs(cli_run *run);

/* Refuses an input option that none of the files has a use for. `checked` is the format of the file
 * of --check, if there is one. */
rf_status cli_vet_input_options(const cli_run *run, rf_input_format checked);

/* The second matrix if there is one, else the first. */
const cli_operand *cli_right_operand(const cli_run *run);

const rf_names *cli_row_names(const cli_operand *operand);

/* Warns of the rows that no metric can compare. */
rf_status cli_warn_of_non_finite_rows(cli_run *run);

/* ---- operands.c: what reductions and prefix sums take beside the matrix ---- */

/* Sets the options' offsets, if they are for segments. */
rf_status cli_load_offsets(cli_run *run, rf_reduce_options *options);

/* Reads run->second_input: a matrix input, but for the options that describe the first file. */
rf_status cli_load_second_input(cli_run *run, const char *path);

/* `view` points at the two arrays. */
typedef struct cli_weights {
    rf_array view;
    int64_t shape[2], strides[2];
} cli_weights;

rf_status cli_load_weights(cli_run *run, cli_weights *weights);

/* For an i64 result: text is read as floats, so whole numbers become integers again. */
rf_status cli_require_integers(cli_run *run);

/* ---- keys.c and lookalikes.c ---- */

/* Reads a file with a key for each row of an operand. They last to the end of the run. */
rf_status cli_read_keys(cli_run *run, const char *path, const cli_operand *operand, rf_names *keys);

/* Numbers keys in order of first appearance, and lists the distinct ones. */
rf_status cli_number_keys(cli_run *run, const rf_names *keys, const int64_t **numbers,
                          rf_names *distinct);

/* Both for --by. It sets run->distinct_keys. */
rf_status cli_load_keys(cli_run *run, rf_keys *keys);

/* Warns if two of the distinct keys differ only in case, accents, a closing stop or a number's
 * form. */
rf_status cli_warn_of_lookalikes(cli_run *run, const rf_names *keys);

/* ---- filters.c ---- */

/* Tells the reader of the first input, or of the second, which columns hold filters. */
void cli_set_columns_aside(const cli_request *request, bool of_b, rf_read_options *options);

/* Sets run->pairing. */
rf_status cli_load_filters(cli_run *run);

/* ---- rows.c ---- */

/* The rows of the first matrix that --rows lists, in its order. */
rf_status cli_select_rows(cli_run *run, int64_t **rows, int64_t *count);

/* ---- output.c: results leave in windows of rows, so that none has to fit in memory ---- */

/* `sizes` gives the shape and what is sure to come; the rest is filled in. */
rf_status cli_open_sized_output(cli_run *run, rf_write_options sizes);

/* The same for a dense array, or a table whose length is not known. */
static inline rf_status cli_open_output(cli_run *run, int64_t rows, int64_t cols) {
    return cli_open_sized_output(run, (rf_write_options){.rows = rows, .cols = cols});
}

/* The output, about to be written to. */
rf_output *cli_writing(cli_run *run);

/* `bytes`, or less under --memory. */
int64_t cli_window_bytes(const cli_run *run, int64_t bytes);

typedef struct cli_window {
    int64_t total, most;
    int64_t first, count;
} cli_window;

/* Windows of at least one row over `total` rows, placed before the first. */
cli_window cli_windows(const cli_run *run, int64_t total, int64_t row_bytes);

/* Moves the window on. False after the last. */
bool cli_advance(cli_window *window);

/* The same, and the progress bar with it. */
bool cli_next_window(cli_window *window);

/* The rows of the first matrix that a window holds, until the next call. */
rf_status cli_rows_in_window(cli_run *run, const cli_window *window, rf_matrix *part);

/* ---- convert.c ---- */

/* Writes `x` as the whole result or, under --check, compares with it. */
rf_status cli_deliver_matrix(cli_run *run, const rf_matrix *x);

/* ---- check.c ---- */

static inline bool cli_is_checking(const cli_run *run) {
    return run->request->given[FLAG_CHECK] != NULL;
}

/* Checks the file of --check against the operation, whose result is rows x cols or a list, and
 * prints the report. */
rf_status cli_check(cli_run *run, rf_operation operation, int64_t rows, int64_t cols);

/* ---- The commands ---- */

rf_status cli_reduce(cli_run *run);
rf_status cli_mask(cli_run *run, const rf_reduce_options *options, int64_t count);
rf_status cli_cumsum(cli_run *run);
rf_status cli_matmul(cli_run *run);
rf_status cli_kmeans(cli_run *run);
rf_status cli_paired(cli_run *run);
rf_status cli_pairs(cli_run *run);
rf_status cli_nearest(cli_run *run);
rf_status cli_prepare(cli_run *run);
rf_status cli_fill(cli_run *run);
rf_status cli_convert(cli_run *run);
rf_status cli_info(cli_run *run);

#endif
