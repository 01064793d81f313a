/* The reductions. */
#include "run.h"

/* A reduction, or the part of one that gives some of its results. */
typedef struct reduction_part {
    rf_matrix x;
    rf_reduce_options options;
    int64_t count;
} reduction_part;

/* ---- Windows of results ---- */

static bool can_be_cut(const reduction_part *whole) {
    const rf_matrix *x = &whole->x;
    if (whole->options.over == RF_SEGMENTS || whole->options.weights)
        return whole->options.over == RF_SEGMENTS;
    return whole->options.over == RF_BLOCKS ? rf_is_flat(x) : !rf_is_sparse(x);
}

static reduction_part part_in_window(const reduction_part *whole, const cli_window *window) {
    const int64_t first = window->first, count = window->count;
    reduction_part part = *whole;
    part.count = count;
    if (count == whole->count)
        return part;
    if (part.options.over == RF_SEGMENTS) {
        part.options.offsets += first;
        part.options.segments = count;
    } else if (part.options.over == RF_BLOCKS) {
        const int64_t size = part.x.rows * part.x.cols, block = part.options.block;
        const int64_t end = first + count == whole->count ? size : (first + count) * block;
        part.x = rf_dense(rf_element_address(&part.x, 0, first * block), part.x.type, 1,
                          end - first * block);
    } else {
        const rf_matrix lines = part.options.over == RF_ROWS ? part.x : rf_transposed(&part.x);
        part.x = rf_some_rows(&lines, first, count);
        part.options.over = RF_ROWS;
    }
    return part;
}

static rf_status write_results(cli_run *run, const void *values, const int64_t *indices,
                               int64_t count) {
    if (!run->output)
        return RF_OK;
    if (!indices)
        return rf_write_values(cli_writing(run), values, count);
    if (run->request->form == RF_FORM_EXTREMES)
        return rf_write_lines(cli_writing(run), &indices, values, count);
    const int64_t index = indices[0], cols = run->a.matrix.cols;
    const int64_t row = index < 0 ? -1 : index / cols, col = index < 0 ? -1 : index % cols;
    return rf_write_lines(cli_writing(run), (const int64_t *const[]){&index, &row, &col}, values,
                          1);
}

static rf_status stream_results(cli_run *run, const reduction_part *whole) {
    const cli_command *command = run->request->command;
    const int64_t size = rf_type_size(run->type);
    const int64_t index_size = command->family == CLI_PLACE ? sizeof(int64_t) : 0;
    cli_window window = cli_windows(run, whole->count, can_be_cut(whole) ? size + index_size : 0);
    RF_TRY(cli_open_sized_output(
        run, (rf_write_options){.rows = whole->count, .cols = 1, .least_lines = whole->count}));
    void *values = cli_allocate(run, window.most, size, "the results");
    int64_t *indices =
        index_size ? cli_allocate(run, window.most, index_size, "the indices") : NULL;
    if (!values || (index_size && !indices))
        return RF_ERROR_MEMORY;
    while (cli_next_window(&window)) {
        const reduction_part part = part_in_window(whole, &window);
        RF_TRY(run->engine->reduce(run->context, command->reduction, &part.x, &part.options, values,
                                   indices));
        RF_TRY(write_results(run, values, indices, part.count));
    }
    return RF_OK;
}

static rf_status check_results(cli_run *run, const reduction_part *whole, int64_t count) {
    const rf_operation operation = {RF_OP_REDUCE, run->request->command->reduction, .a = &whole->x,
                                    .reduce = &whole->options};
    return cli_check(run, operation, count, 1);
}

/* argmin and argmax give each key's rows. */
static rf_status reduce_by_key(cli_run *run, reduction_part whole) {
    const cli_command *command = run->request->command;
    const bool chooses = command->family == CLI_PLACE;
    rf_keys keys;
    RF_TRY(cli_load_keys(run, &keys));
    whole.options.keys = &keys;
    const int64_t count = rf_reduce_count(&whole.x, &whole.options);
    if (count < 0)
        return RF_ERROR_DATA;
    if (cli_is_checking(run))
        return check_results(run, &whole, count);
    run->type = chooses ? RF_I64 : run->type;
    RF_TRY(cli_open_output(run, keys.groups, whole.x.cols));
    void *results = cli_allocate(run, count, rf_type_size(run->type), "the results");
    if (!results)
        return RF_ERROR_MEMORY;
    RF_TRY(run->engine->reduce(run->context, command->reduction, &whole.x, &whole.options,
                               chooses ? NULL : results, chooses ? results : NULL));
    if (run->output && !rf_output_has_names(run->output))
        cli_say(CLI_NOTE, "the rows are those of the keys in order of first appearance; .csv, .tsv "
                          "and .npz hold the keys too");
    return run->output ? rf_write_values(cli_writing(run), results, count) : RF_OK;
}

rf_status cli_reduce(cli_run *run) {
    RF_TRY(cli_require_integers(run));
    reduction_part whole = {.x = run->a.matrix, .options = run->request->reducing};
    RF_TRY(cli_load_offsets(run, &whole.options));
    cli_weights weights;
    if (run->request->given[FLAG_WEIGHTS]) {
        RF_TRY(cli_load_weights(run, &weights));
        whole.options.weights = &weights.view;
    }
    if (run->request->given[FLAG_BY])
        return reduce_by_key(run, whole);
    whole.count = rf_reduce_count(&whole.x, &whole.options);
    if (whole.count < 0)
        return RF_ERROR_DATA;
    if (run->request->given[FLAG_MASK])
        return cli_mask(run, &whole.options, whole.count);
    return cli_is_checking(run) ? check_results(run, &whole, whole.count)
                                : stream_results(run, &whole);
}
