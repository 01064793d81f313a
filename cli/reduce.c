/* The reductions. */
#include "run.h"

/* A reduction, or the part of one that gives some of its results. */
typedef struct reduction_part {
    rf_matrix x;
    rf_reduce_options options;
    int64_t count;
} reduction_part;

static rf_status load_offsets(cli_run *run, rf_reduce_options *options) {
    const char *path = run->request->given[FLAG_OFFSETS], *name = rf_input_name(path);
    const rf_read_options reading = {.threads = run->request->config.threads,
                                     .listener = cli_listener};
    const int64_t size = run->a.matrix.rows * run->a.matrix.cols;
    int64_t count;
    RF_TRY(rf_read_integers(path, &reading, &run->offsets, &count, NULL));
    if (count == 0)
        return rf_fail(RF_ERROR_DATA, "%s holds no offsets; n segments need n + 1", name);
    for (int64_t s = 0; s < count; s++) {
        const int64_t offset = run->offsets[s];
        if (offset < 0 || offset > size)
            return rf_fail(RF_ERROR_DATA,
                           "%s: offset %" PRId64 " is %" PRId64 ", outside 0..%" PRId64
                           ", the size of %s",
                           name, s, offset, size, run->a.name);
        if (s > 0 && offset < run->offsets[s - 1])
            return rf_fail(RF_ERROR_DATA,
                           "%s: offsets must not decrease, but offset %" PRId64 " is %" PRId64
                           " after %" PRId64,
                           name, s, offset, run->offsets[s - 1]);
    }
    options->offsets = run->offsets;
    options->segments = count - 1;
    return cli_progress_start(run->context);
}

/* ---- Windows of results ---- */

static bool can_be_cut(const reduction_part *whole) {
    const rf_matrix *x = &whole->x;
    if (whole->options.over == RF_SEGMENTS)
        return true;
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

static rf_status check_results(cli_run *run, const reduction_part *whole) {
    const cli_command *command = run->request->command;
    rf_report report;
    if (command->family == CLI_PLACE) {
        int64_t count;
        RF_TRY(cli_read_found_indices(run, whole->count, &count));
        RF_TRY(rf_check_indices(run->context, command->reduction, &whole->x, &whole->options,
                                run->found_indices, count, RF_HOST, &report));
    } else {
        RF_TRY(cli_read_found(run, whole->count));
        RF_TRY(rf_check_reduce(run->context, command->reduction, &whole->x, &whole->options,
                               &run->found.matrix, &report));
    }
    return cli_print_report(run, &report, 0);
}

rf_status cli_reduce(cli_run *run) {
    reduction_part whole = {.x = run->a.matrix, .options = run->request->reducing};
    if (whole.options.over == RF_SEGMENTS)
        RF_TRY(load_offsets(run, &whole.options));
    whole.count = rf_reduce_count(&whole.x, &whole.options);
    if (whole.count < 0)
        return RF_ERROR_DATA;
    if (run->request->given[FLAG_MASK])
        return cli_mask(run, &whole.options, whole.count);
    return cli_is_checking(run) ? check_results(run, &whole) : stream_results(run, &whole);
}
