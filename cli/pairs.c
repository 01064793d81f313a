/* pairs and nearest. */
#include <stdio.h>
#include <unistd.h>

#include "core/cgroup.h"
#include "run.h"

enum {
    /* A matrix of A with itself costs half as much in one piece, by symmetry. That is worth up to
     * this much memory, and at most one part in so many of the machine's, */
    SYMMETRIC_BYTES = 1 << 30,
    SYMMETRIC_SHARE = 8,
    /* unless rows are so short that writing an entry costs more than computing it. */
    SYMMETRIC_COLUMNS = 64,
    GROUP_LINES = 4096
};

/* The two matrices as the library takes them: `b` is NULL for A with itself. */
typedef struct operand_pair {
    const rf_matrix *a, *b;
} operand_pair;

static operand_pair operands_of(const cli_run *run) {
    return (operand_pair){&run->a.matrix, run->request->file_count == 2 ? &run->b.matrix : NULL};
}

/* Several windows share one prepared base. */
static rf_status prepare_for(cli_run *run, const cli_window *window, operand_pair *pair) {
    const rf_matrix **base = pair->b ? &pair->b : &pair->a;
    if (window->most >= window->total || (*base)->rows == 0 || run->engine->loaded)
        return RF_OK;
    const rf_status status = rf_prepare(run->context, run->metric, *base, &run->base);
    if (run->base)
        *base = rf_base_matrix(run->base);
    return status == RF_ERROR_MEMORY ? RF_OK : status;
}

/* The base only saves time, so a call that it leaves too little memory is repeated without it. */
static bool gives_up_base(cli_run *run, rf_status status, operand_pair *pair) {
    if (status != RF_ERROR_MEMORY || !run->base)
        return false;
    rf_base_destroy(run->base);
    run->base = NULL;
    *pair = operands_of(run);
    return true;
}

static void describe_shape(const rf_matrix *x, char *text, size_t room) {
    snprintf(text, room, "%" PRId64 " x %" PRId64 "%s", x->rows, x->cols,
             x->storage == RF_DENSE ? "" : " (sparse)");
}

static rf_status say_what_ran(cli_run *run) {
    rf_statistics statistics;
    RF_TRY(rf_get_statistics(run->context, &statistics));
    char left[64], right[64] = "itself";
    describe_shape(&run->a.matrix, left, sizeof left);
    if (run->request->file_count == 2)
        describe_shape(&run->b.matrix, right, sizeof right);
    const bool named = run->request->given[FLAG_VERBOSE] && *statistics.engine;
    cli_say(CLI_NOTE, "%s of %s with %s, in %s, on %s%s%s", rf_metric_name(run->metric), left,
            right, run->type == RF_F64 ? "f64" : "f32", statistics.device,
            named ? ", by the engine " : "", named ? statistics.engine : "");
    return RF_OK;
}

static bool has_own_ids(const cli_operand *operand) {
    const int64_t *ids = operand->input.base.ids;
    for (int64_t row = 0; ids && row < operand->matrix.rows; row++)
        if (ids[row] != row)
            return true;
    return false;
}

static rf_status check(cli_run *run, rf_operation_kind kind, const rf_pairs_options *options,
                       int64_t rows, int64_t cols) {
    const operand_pair pair = operands_of(run);
    if (kind != RF_OP_PAIRS && (has_own_ids(&run->a) || has_own_ids(&run->b)))
        return rf_fail(RF_ERROR_DATA,
                       "--check takes the positions of rows, and this base has other "
                       "ids; give the file that convert makes of it");
    RF_TRY(cli_check(run,
                     (rf_operation){kind, .metric = run->metric, .a = pair.a, .b = pair.b,
                                    .pairs = options, .k = run->request->k},
                     rows, cols));
    return say_what_ran(run);
}

/* ---- The matrix ---- */

static bool gains_in_one_piece(const cli_run *run, int64_t row_bytes) {
    const rf_matrix *a = &run->a.matrix;
    const int64_t share = (int64_t)(rf_usable_memory() / SYMMETRIC_SHARE);
    const int64_t room = cli_window_bytes(run, rf_min(share, SYMMETRIC_BYTES));
    return run->request->file_count == 1 && a->cols >= SYMMETRIC_COLUMNS && a->rows > 0 &&
           a->rows <= room / row_bytes;
}

static rf_status stream_matrix(cli_run *run) {
    const int64_t rows = run->a.matrix.rows, cols = cli_right_operand(run)->matrix.rows;
    const int64_t row_bytes = cols * rf_type_size(run->type);
    cli_window window = cli_windows(run, rows, row_bytes);
    void *values = NULL;
    if (gains_in_one_piece(run, row_bytes) &&
        (values = cli_allocate(run, rows, row_bytes, "the matrix")))
        window.most = rows;
    if (!values && !(values = cli_allocate(run, window.most, row_bytes, "rows of the matrix")))
        return RF_ERROR_MEMORY;
    RF_TRY(cli_open_output(run, rows, cols));

    operand_pair pair = operands_of(run);
    RF_TRY(prepare_for(run, &window, &pair));
    rf_pairs_options options = run->pairing;
    while (cli_next_window(&window)) {
        options.first_row = window.first;
        options.row_count = window.count;
        rf_status status;
        do
            status = rf_pairs(run->context, run->metric, pair.a, pair.b, &options, values);
        while (gives_up_base(run, status, &pair));
        RF_TRY(status);
        RF_TRY(rf_write_values(cli_writing(run), values, window.count * cols));
    }
    return say_what_ran(run);
}

/* ---- Matches and groups ---- */

/* A failed write cancels the search, which would overwrite its message. */
typedef struct match_writer {
    cli_run *run;
    rf_status status;
    char message[1024];
} match_writer;

static int write_matches(void *user, int64_t count, const int64_t *i, const int64_t *j,
                         const void *values) {
    match_writer *writer = user;
    if (!writer->run->output)
        return 0;
    writer->status =
        rf_write_lines(cli_writing(writer->run), (const int64_t *const[]){i, j}, values, count);
    if (writer->status != RF_OK)
        snprintf(writer->message, sizeof writer->message, "%s", rf_message());
    return writer->status != RF_OK;
}

static rf_status stream_matches(cli_run *run) {
    const operand_pair pair = operands_of(run);
    match_writer writer = {.run = run};
    RF_TRY(cli_open_output(run, pair.a->rows, cli_right_operand(run)->matrix.rows));
    const rf_status status = run->engine->matches(run->context, run->metric, pair.a, pair.b,
                                                  &run->pairing, write_matches, &writer);
    if (writer.status != RF_OK)
        return rf_fail(writer.status, "%s", writer.message);
    return status == RF_OK ? say_what_ran(run) : status;
}

static rf_status list_groups(cli_run *run) {
    const int64_t rows = run->a.matrix.rows;
    int64_t *groups = cli_allocate(run, rows, sizeof(int64_t), "the groups");
    if (!groups)
        return RF_ERROR_MEMORY;
    RF_TRY(cli_open_output(run, rows, rows));
    RF_TRY(run->engine->groups(run->context, run->metric, &run->a.matrix, &run->pairing, groups));
    RF_TRY(say_what_ran(run));
    for (int64_t row = 0; run->output && row < rows;) {
        int64_t i[GROUP_LINES], group[GROUP_LINES], count = 0;
        for (; row < rows && count < GROUP_LINES; row++) {
            i[count] = row;
            group[count] = groups[row];
            count += groups[row] >= 0;
        }
        RF_TRY(rf_write_lines(cli_writing(run), (const int64_t *const[]){i, group}, NULL, count));
    }
    return RF_OK;
}

rf_status cli_pairs(cli_run *run) {
    RF_TRY(cli_load_filters(run));
    RF_TRY(cli_warn_of_non_finite_rows(run));
    const rf_form form = run->request->form;
    if (cli_is_checking(run))
        return form == RF_FORM_MATCHES ? check(run, RF_OP_MATCHES, &run->pairing, 0, 0)
                                       : check(run, RF_OP_PAIRS, &run->pairing, run->a.matrix.rows,
                                               cli_right_operand(run)->matrix.rows);
    return form == RF_FORM_MATRIX   ? stream_matrix(run)
           : form == RF_FORM_GROUPS ? list_groups(run)
                                    : stream_matches(run);
}

/* ---- Neighbours ---- */

/* How many lines there will be, if that is known; else 0. */
static int64_t sure_neighbours(const cli_run *run, int64_t queries) {
    const cli_request *request = run->request;
    const int64_t others = cli_right_operand(run)->matrix.rows - (request->file_count == 1);
    int64_t lines;
    if (run->pairing.has_cutoff || run->pairing.filters || run->non_finite || others < 0)
        return 0;
    return __builtin_mul_overflow(queries, rf_min(request->k, others), &lines) ? INT64_MAX : lines;
}

rf_status cli_nearest(cli_run *run) {
    const cli_request *request = run->request;
    const int64_t base_rows = cli_right_operand(run)->matrix.rows;
    int64_t *listed = NULL, queries = run->a.matrix.rows;
    RF_TRY(cli_load_filters(run));
    if (request->given[FLAG_ROWS])
        RF_TRY(cli_select_rows(run, &listed, &queries));
    RF_TRY(cli_warn_of_non_finite_rows(run));
    rf_pairs_options options = run->pairing;
    options.rows = listed;
    options.row_count = queries;
    if (cli_is_checking(run))
        return check(run, RF_OP_NEAREST, &options, queries, request->k);

    /* No query has more neighbours than the base has rows, whatever K. */
    const int64_t width = rf_min(request->k, rf_max(base_rows, 1));
    const int64_t value_bytes = width * rf_type_size(run->type);
    const int64_t index_bytes = width * (int64_t)sizeof(int64_t);
    cli_window window = cli_windows(run, queries, value_bytes + index_bytes);
    void *values = cli_allocate(run, window.most, value_bytes, "the neighbours");
    int64_t *indices = cli_allocate(run, window.most, index_bytes, "the neighbours");
    if (!values || !indices)
        return RF_ERROR_MEMORY;
    RF_TRY(
        cli_open_sized_output(run, (rf_write_options){.rows = run->a.matrix.rows,
                                                      .cols = base_rows,
                                                      .least_lines = sure_neighbours(run, queries),
                                                      .queries = queries}));

    operand_pair pair = operands_of(run);
    RF_TRY(prepare_for(run, &window, &pair));
    while (cli_next_window(&window)) {
        options.rows = listed ? listed + window.first : NULL;
        options.first_row = listed ? 0 : window.first;
        options.row_count = window.count;
        rf_status status;
        do
            status = run->engine->nearest(run->context, run->metric, pair.a, pair.b, width,
                                          &options, indices, values);
        while (gives_up_base(run, status, &pair));
        RF_TRY(status);
        if (run->output)
            RF_TRY(rf_write_neighbours(cli_writing(run), options.rows, window.first, window.count,
                                       width, indices, values));
    }
    return say_what_ran(run);
}
