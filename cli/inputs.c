/* From file names to matrices that are ready to use. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "run.h"

const cli_operand *cli_right_operand(const cli_run *run) {
    return run->request->file_count == 2 ? &run->b : &run->a;
}

const rf_names *cli_row_names(const cli_operand *operand) {
    return operand->labels.count ? &operand->labels : &operand->input.names;
}

static rf_status load_labels(cli_operand *operand, const char *path,
                             const rf_read_options *options) {
    RF_TRY(rf_read_names(path, options, &operand->labels));
    const int64_t count = operand->labels.count, rows = operand->matrix.rows;
    if (count == rows)
        return RF_OK;
    return rf_fail(RF_ERROR_SHAPE, "%s has %" PRId64 " name%s, but %s has %" PRId64 " row%s%s",
                   rf_input_name(path), count, rf_plural(count), operand->name, rows,
                   rf_plural(rows),
                   count == operand->matrix.cols ? "; they fit its columns, which -T exchanges "
                                                   "with its rows"
                                                 : "");
}

/* An option that takes a file or a column may have been meant for a file. */
static rf_status explain_missing_column(rf_status status, const rf_read_options *options) {
    for (int n = 0; n <= RF_MOST_ASIDES; n++) {
        const rf_aside one =
            n < RF_MOST_ASIDES ? options->asides[n] : (rf_aside){"--by", options->key, false};
        char words[32];
        if (one.column && snprintf(words, sizeof words, "%s: no column", one.flag) &&
            strstr(rf_message(), words))
            return rf_fail(status, "%s. %s", rf_message(),
                           rf_input_exists(one.column)
                               ? "For the file of that name, put ./ before it"
                               : "Nor is there such a file");
    }
    return status;
}

static bool is_base(const cli_operand *operand) {
    return operand->input.format == RF_SAVED_BASE;
}

static bool took_no_id(const cli_operand *operand) {
    return operand->input.lacks_id || is_base(operand);
}

static rf_status load_operand(cli_run *run, cli_operand *operand, const char *path,
                              const char *labels) {
    rf_read_options options = run->request->reading;
    options.listener = cli_listener;
    options.in_parts = run->engine->loaded && !run->request->given[FLAG_TFIDF] &&
                       run->request->result_type != RF_I64;
    options.shows_no_names = run->request->form < RF_FORM_MATCHES &&
                             run->request->command->family != CLI_PREPARE &&
                             !run->request->given[FLAG_ROWS];
    /* Of two inputs, one is enough for --id. */
    options.may_lack_id =
        run->request->file_count == 2 && (operand == &run->a || !took_no_id(&run->a));
    operand->name = rf_input_name(path);
    cli_set_columns_aside(run->request, operand == &run->b, &options);
    const rf_status status = rf_read_matrix(path, &options, &operand->input);
    if (status != RF_OK)
        return explain_missing_column(status, &options);
    operand->matrix = operand->input.matrix;
    if (options.in_parts)
        run->engine->loaded(&operand->input);
    return labels ? load_labels(operand, labels, &options) : RF_OK;
}

/* A comparison takes the metric of any saved base. `prepare` may give it another. */
static rf_status choose_metric(cli_run *run) {
    const cli_request *request = run->request;
    bool chosen = request->given[FLAG_METRIC];
    run->metric = request->metric;
    for (const cli_operand *x = &run->a; x; x = x == &run->a ? &run->b : NULL) {
        if (is_base(x) && chosen && x->input.base.metric != run->metric &&
            request->command->family & CLI_COMPARISONS)
            return cli_misuse("%s was prepared for %s, not %s", x->name,
                              rf_metric_name(x->input.base.metric), rf_metric_name(run->metric));
        if (is_base(x) && !chosen)
            run->metric = x->input.base.metric;
        chosen |= is_base(x);
    }
    return RF_OK;
}

rf_status cli_vet_input_options(const cli_run *run, rf_input_format checked) {
    const cli_request *request = run->request;
    const char *const *given = request->given;
    const unsigned inputs = 1U << run->a.input.format | 1U << run->b.input.format;
    const unsigned files = inputs | 1U << checked;
    const unsigned binary = 1U << RF_BINARY_FILE | 1U << RF_RAW_FILE | 1U << RF_SAVED_BASE;
    const bool delimited = files & 1U << RF_DELIMITED_TEXT;
    if (cli_text_flag(request) && !delimited)
        return cli_misuse("%s is for delimited text, and no input is", cli_text_flag(request));
    if (given[FLAG_ENCODING] && !(files & ~binary) && !given[FLAG_LABELS] &&
        !given[FLAG_LABELS_B] && !cli_has_file_of_keys(request))
        return cli_misuse("--encoding is for text, and no input is");
    static const cli_flag NOT_FOR_BASES[] = {FLAG_TRANSPOSE, FLAG_COLUMNS, FLAG_ID};
    const bool only_bases = is_base(&run->a) && (!run->b.name || is_base(&run->b));
    for (size_t k = 0; only_bases && k < CLI_COUNT(NOT_FOR_BASES); k++)
        if (given[NOT_FOR_BASES[k]])
            return cli_misuse("%s does not apply to a saved base, such as %s",
                              cli_options[NOT_FOR_BASES[k]].name, run->a.name);
    if (run->a.input.lacks_id && is_base(&run->b))
        return cli_misuse("--id: the columns of %s have no names, and %s is a saved base",
                          run->a.name, run->b.name);
    if (given[FLAG_RAW] && !(inputs & 1U << RF_RAW_FILE))
        return cli_misuse("--raw is for plain binary, and %s has its own type and shape",
                          run->a.name);
    return RF_OK;
}

/* Why the two matrices do not fit, or NULL. */
static const char *misfit(cli_family family, const rf_matrix *a, const rf_matrix *b) {
    if (family == CLI_MATMUL)
        return a->cols == b->rows ? NULL
               : a->cols == b->cols
                   ? "matmul needs a row of B for each column of A; to multiply rows by "
                     "rows, use pairs --metric dot"
                   : "matmul needs a row of B for each column of A";
    if (a->cols != b->cols)
        return a->rows == b->rows
                   ? "their numbers of columns differ (-T exchanges rows and columns)"
                   : "their numbers of columns differ";
    const bool rows_fit =
        family != CLI_PAIRED || a->rows == b->rows || a->rows == 1 || b->rows == 1;
    return rows_fit ? NULL : "paired needs as many rows in each, or one in either";
}

static rf_status align_operands(cli_run *run) {
    rf_read_options options = run->request->reading;
    options.listener = cli_listener;
    RF_TRY(rf_align_svmlight(&run->a.input, &run->b.input, &options));
    run->a.matrix = run->a.input.matrix;
    run->b.matrix = run->b.input.matrix;
    return RF_OK;
}

static rf_status check_shapes(const cli_run *run) {
    const rf_matrix *a = &run->a.matrix, *b = &run->b.matrix;
    const char *cause = misfit(run->request->command->family, a, b);
    if (!cause)
        return RF_OK;
    return rf_fail(RF_ERROR_SHAPE,
                   "the shapes do not match: %s is %" PRId64 " x %" PRId64 " and %s is %" PRId64
                   " x %" PRId64 "; %s",
                   run->a.name, a->rows, a->cols, run->b.name, b->rows, b->cols, cause);
}

/* The weights come from the right operand as it was read. */
static rf_status apply_tfidf(cli_run *run, cli_operand *operand) {
    rf_matrix *x = &operand->matrix;
    const rf_convert_options options = {.type = rf_result_type(x, NULL),
                                        .tfidf = &cli_right_operand(run)->input.matrix};
    const bool sparse = x->storage != RF_DENSE;
    void *weighted = cli_allocate(run, sparse ? x->entries : x->rows * x->cols,
                                  rf_type_size(options.type), "the weighted matrix");
    if (!weighted)
        return RF_ERROR_MEMORY;
    int64_t overflow;
    RF_TRY(rf_convert(run->context, x, &options, weighted, &overflow));
    if (overflow >= 0)
        return rf_fail(RF_ERROR_DATA,
                       "%s: --tfidf would make the finite number at row %" PRId64
                       ", column %" PRId64 " infinite%s",
                       operand->name, overflow / x->cols, overflow % x->cols,
                       options.type == RF_F32 ? "; --dtype f64 holds it" : "");
    *x = sparse ? rf_csr(weighted, options.type, x->rows, x->cols, x->storage, x->row_offsets,
                         x->col_indices, x->entries)
                : rf_dense(weighted, options.type, x->rows, x->cols);
    return RF_OK;
}

rf_status cli_load_inputs(cli_run *run) {
    const cli_request *request = run->request;
    if (request->file_count == 0) {
        run->type = request->reading.type ? request->reading.type : RF_F64;
        return RF_OK;
    }
    RF_TRY(load_operand(run, &run->a, request->files[0], request->given[FLAG_LABELS]));
    const char *second = request->file_count == 2 ? request->files[1] : request->given[FLAG_ADD];
    if (second) {
        RF_TRY(load_operand(run, &run->b, second, request->given[FLAG_LABELS_B]));
        if (request->command->family != CLI_MATMUL)
            RF_TRY(align_operands(run));
        RF_TRY(check_shapes(run));
    }
    RF_TRY(choose_metric(run));
    run->type = request->result_type
                    ? request->result_type
                    : rf_result_type(&run->a.matrix, &cli_right_operand(run)->matrix);
    if (!request->given[FLAG_TFIDF])
        return RF_OK;
    RF_TRY(apply_tfidf(run, &run->a));
    return request->file_count == 2 ? apply_tfidf(run, &run->b) : RF_OK;
}

/* A row's distance from itself is NaN if it holds NaN or infinity, and 0 otherwise. */
static rf_status warn_of_operand(cli_run *run, const cli_operand *operand) {
    const rf_matrix *x = &operand->matrix;
    const rf_type type = rf_result_type(x, NULL);
    void *distances = cli_allocate(run, x->rows, rf_type_size(type), "a mark for each row");
    if (!distances)
        return RF_ERROR_MEMORY;
    RF_TRY(run->engine->paired(run->context, RF_SQEUCLIDEAN, x, x, distances));
    if (run->engine->assists)
        return RF_OK;
    int64_t count = 0, first = 0;
    for (int64_t row = 0; row < x->rows; row++)
        if (isnan(rf_load(distances, type, row)) && count++ == 0)
            first = row;
    run->non_finite |= count > 0;
    if (count)
        cli_say(CLI_WARNING,
                "%s: %" PRId64 " %s NaN or infinity (%s %" PRId64 "); every comparison with %s "
                "is NaN, and matches nothing",
                operand->name, count, count == 1 ? "row holds" : "rows hold",
                count == 1 ? "row" : "the first is row", first, count == 1 ? "it" : "them");
    return RF_OK;
}

rf_status cli_warn_of_non_finite_rows(cli_run *run) {
    RF_TRY(warn_of_operand(run, &run->a));
    return run->request->file_count == 2 ? warn_of_operand(run, &run->b) : RF_OK;
}
