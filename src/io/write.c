/* Choosing an output format, and handing it the result piece by piece. */
#include "io/write.h"

#include <stdlib.h>
#include <sys/stat.h>

/* ---- Formats --------------------------------------------------------------------------------- */

enum {
    ARRAYS = 1 << RF_FORM_SCALAR | 1 << RF_FORM_VECTOR | 1 << RF_FORM_MATRIX | 1 << RF_FORM_KEYED,
    PAIRS = 1 << RF_FORM_MATCHES | 1 << RF_FORM_NEIGHBOURS,
    TABLES = PAIRS | 1 << RF_FORM_PEAK | 1 << RF_FORM_EXTREMES | 1 << RF_FORM_CLUSTERS |
             1 << RF_FORM_GROUPS
};

static const struct {
    const char *ending;
    int forms;
    const rf_writer *writer;
} formats[] = {{".csv", ARRAYS | TABLES, &rf_csv_writer},
               {".tsv", ARRAYS | TABLES, &rf_tsv_writer},
               {".npy", ARRAYS, &rf_npy_writer},
               {".npz", TABLES | 1 << RF_FORM_KEYED, &rf_npz_writer},
               {".parquet", TABLES | 1 << RF_FORM_KEYED, &rf_parquet_writer},
               {".safetensors", ARRAYS, &rf_safetensors_writer},
               {".mtx", ARRAYS | PAIRS, &rf_mtx_writer},
               {".ivecs", 1 << RF_FORM_NEIGHBOURS, &rf_ivecs_writer},
               {".fvecs", ARRAYS | 1 << RF_FORM_NEIGHBOURS, &rf_fvecs_writer},
               {".png", 1 << RF_FORM_MATRIX | 1 << RF_FORM_KEYED, &rf_png_writer}};

static const struct {
    const char *description;
    rf_columns columns;
} forms[] = {[RF_FORM_SCALAR] = {"a single number", {0}},
             [RF_FORM_VECTOR] = {"a 1-D array", {0}},
             [RF_FORM_MATRIX] = {"a 2-D array", {0}},
             [RF_FORM_KEYED] = {"a row for each key", {0}},
             [RF_FORM_PEAK] = {"a table", {3, true, {"index", "row", "column", "value"}}},
             [RF_FORM_EXTREMES] = {"a table", {1, true, {"index", "value"}}},
             [RF_FORM_MATCHES] = {"a table", {2, true, {"i", "j", "value"}}},
             [RF_FORM_NEIGHBOURS] = {"a table", {2, true, {"i", "j", "value"}}},
             [RF_FORM_CLUSTERS] = {"a table", {2, true, {"i", "label", "value"}}},
             [RF_FORM_GROUPS] = {"a table", {2, false, {"i", "group"}}}};

const rf_columns *rf_columns_of(rf_form form) {
    return &forms[form].columns;
}

static bool is_standard_output(const char *path) {
    return !path || strcmp(path, "-") == 0;
}

static rf_status choose_writer(const char *path, rf_form form, const rf_writer **writer) {
    const bool plain =
        is_standard_output(path) || !strcmp(path, "/dev/null") || !strcmp(path, "/dev/stdout");
    rf_sentence endings = {0};
    *writer = plain ? &rf_csv_writer : NULL;
    for (size_t f = 0; f < sizeof formats / sizeof *formats && !*writer; f++) {
        if (!(formats[f].forms >> form & 1))
            continue;
        rf_add_clause(&endings, ", ", "%s", formats[f].ending);
        *writer = rf_ends_in(path, formats[f].ending) ? formats[f].writer : NULL;
    }
    if (!*writer)
        return rf_fail(RF_ERROR_ARGUMENT,
                       "%s: this result is %s; the endings that can hold it are %s", path,
                       forms[form].description, endings.text);
    return (*writer)->load ? (*writer)->load() : RF_OK;
}

/* The folder and the name are compared apart, since the files need not exist yet. */
bool rf_is_same_output(const char *first, const char *second) {
    if (is_standard_output(first) || is_standard_output(second))
        return is_standard_output(first) && is_standard_output(second);
    const char *const paths[] = {first, second}, *names[2];
    char folders[2][PATH_MAX];
    for (int k = 0; k < 2; k++) {
        const char *slash = strrchr(paths[k], '/');
        names[k] = slash ? slash + 1 : paths[k];
        (void)snprintf(folders[k], PATH_MAX, "%.*s.", (int)(names[k] - paths[k]), paths[k]);
    }
    struct stat one, other;
    return rf_is_same_file(first, second) ||
           (strcmp(names[0], names[1]) == 0 && stat(folders[0], &one) == 0 &&
            stat(folders[1], &other) == 0 && one.st_dev == other.st_dev &&
            one.st_ino == other.st_ino && strcmp(first, "/dev/null") != 0);
}

rf_status rf_check_output(const char *path, rf_form form) {
    const rf_writer *writer;
    return choose_writer(path, form, &writer);
}

/* ---- Opening and closing --------------------------------------------------------------------- */

static rf_status named(const rf_output *output, rf_status status) {
    return status ? rf_fail(status, "%s: %s", output->name, rf_message()) : RF_OK;
}

bool rf_output_has_names(const rf_output *output) {
    return output->writer->has_names;
}

static rf_status check_names(const rf_output *output) {
    const rf_write_options *result = &output->options;
    const bool keyed = result->form == RF_FORM_KEYED;
    enum { LISTS = 3 };
    const rf_names *const lists[LISTS] = {keyed ? result->i_names : rf_names_for(output, 0),
                                          keyed ? result->column_names : rf_names_for(output, 1),
                                          keyed ? result->key_name : NULL};
    for (int k = 0; k < LISTS && output->writer->has_names; k++)
        if (lists[k] && lists[k]->fault)
            return rf_refuse("%s", lists[k]->fault);
    return RF_OK;
}

rf_status rf_output_open(const char *path, const rf_write_options *options, rf_output **output) {
    const rf_writer *writer;
    *output = NULL;
    RF_TRY(choose_writer(path, options->form, &writer));
    const bool standard = is_standard_output(path) || strcmp(path, "/dev/stdout") == 0;
    const char *name = standard ? "standard output" : path;
    const size_t name_size = strlen(name) + 1;
    rf_output *out = calloc(1, sizeof *out + name_size);
    if (!out)
        return rf_fail(RF_ERROR_MEMORY, "%s: no memory", name);
    out->name = memcpy(out + 1, name, name_size);
    out->options = *options;
    if (options->form == RF_FORM_SCALAR)
        out->options.rows = 1;
    if (options->form < RF_FORM_MATRIX)
        out->options.cols = 1;
    out->writer = writer;
    out->columns = forms[options->form].columns;
    out->options.threads = options->threads > 0 ? options->threads : rf_core_count();
    out->pool = rf_pool_create(out->options.threads);
    rf_status status = out->pool ? rf_file_open(&out->file, standard ? NULL : path)
                                 : rf_fail(RF_ERROR_MEMORY, "no memory");
    status = status ? named(out, status) : check_names(out);
    if (!status && writer->begin)
        status = named(out, writer->begin(out));
    if (status)
        rf_output_abandon(out);
    else
        *output = out;
    return status;
}

void rf_output_abandon(rf_output *output) {
    if (!output)
        return;
    rf_helper_stop(&output->helper);
    rf_file_close(&output->file);
    rf_pool_destroy(output->pool);
    rf_bytes_free(&output->text);
    for (int c = 0; c < RF_MOST_COLUMNS + RF_NAME_COLUMNS; c++)
        rf_bytes_free(&output->kept[c]);
    free(output);
}

static rf_status finish(rf_output *output) {
    const rf_write_options *result = &output->options;
    if (rf_is_array(result->form) && output->written != result->rows * result->cols)
        return rf_fail(RF_ERROR_SHAPE, "%" PRId64 " values came for %" PRId64 " x %" PRId64,
                       output->written, result->rows, result->cols);
    if (output->writer->end)
        RF_TRY(output->writer->end(output));
    return rf_file_commit(&output->file);
}

rf_status rf_output_finish(rf_output *output) {
    const rf_status status = named(output, finish(output));
    rf_output_abandon(output);
    return status;
}

/* ---- Pieces ---------------------------------------------------------------------------------- */

enum { BATCH = 1 << 18 }; /* items that are gathered for a writer at a time */

rf_status rf_write_values(rf_output *output, const void *values, int64_t count) {
    const rf_status status = count ? output->writer->values(output, values, count) : RF_OK;
    output->written += count;
    return named(output, status);
}

rf_status rf_write_lines(rf_output *output, const int64_t *const *indices, const void *values,
                         int64_t count) {
    const rf_lines lines = {indices, values, count};
    const rf_status status = count ? output->writer->lines(output, &lines) : RF_OK;
    output->written += count;
    return named(output, status);
}

/* Copies `count` elements, from `first` on in row-major order. */
static void gather(const rf_matrix *x, int64_t first, int64_t count, rf_type type, void *out) {
    if (rf_is_sparse(x))
        memset(out, 0, (size_t)(count * rf_type_size(type)));
    for (int64_t done = 0, row = first / x->cols, col = first % x->cols; done < count; row++) {
        const int64_t end = rf_min(x->cols, col + count - done), shift = done - col;
        if (rf_is_sparse(x))
            for (int64_t k = rf_find_entry(x, row, col);
                 k < rf_row_start(x, row + 1) && rf_entry_column(x, k) < end; k++)
                rf_store(out, type, shift + rf_entry_column(x, k), rf_load(x->data, x->type, k));
        else
            for (int64_t c = col; c < end; c++)
                rf_store(out, type, shift + c,
                         rf_load(x->data, x->type, row * x->row_stride + c * x->col_stride));
        done += end - col;
        col = 0;
    }
}

rf_status rf_write_matrix(rf_output *output, const rf_matrix *matrix) {
    const int64_t size = matrix->rows * matrix->cols;
    if (rf_is_sparse(matrix) && output->writer->sparse) {
        output->written = size;
        return named(output, output->writer->sparse(output, matrix));
    }
    /* Gathering also gives every NaN the same bits, which text does not show. */
    if (output->writer->values == rf_csv_writer.values && rf_is_flat(matrix) &&
        matrix->type == output->options.type)
        return rf_write_values(output, matrix->data, size);
    RF_LOCAL_BYTES batch = {0};
    RF_TRY(named(output, rf_bytes_allocate(&batch, rf_min(size, BATCH), sizeof(double))));
    for (int64_t first = 0; first < size; first += BATCH) {
        const int64_t count = rf_min(BATCH, size - first);
        gather(matrix, first, count, output->options.type, batch.data);
        RF_TRY(rf_write_values(output, batch.data, count));
    }
    return RF_OK;
}

rf_status rf_write_neighbours(rf_output *output, const int64_t *rows, int64_t first_row,
                              int64_t count, int64_t width, const int64_t *indices,
                              const void *values) {
    if (output->writer->neighbours)
        return named(output, output->writer->neighbours(output, count, width, indices, values));
    const rf_type type = output->options.type;
    const int64_t size = count * width, room = rf_min(size, BATCH);
    RF_LOCAL_BYTES batch = {0};
    RF_TRY(named(output, rf_bytes_allocate(&batch, 3 * room, sizeof(int64_t))));
    int64_t *i = (int64_t *)batch.data, *j = i + room;
    void *kept = j + room;
    for (int64_t k = 0; k < size;) {
        int64_t lines = 0;
        for (; k < size && lines < room; k++) {
            i[lines] = rows ? rows[k / width] : first_row + k / width;
            j[lines] = indices[k];
            rf_store(kept, type, lines, rf_load(values, type, k));
            lines += indices[k] >= 0;
        }
        RF_TRY(rf_write_lines(output, (const int64_t *[]){i, j}, kept, lines));
    }
    return RF_OK;
}

/* ---- For the formats ------------------------------------------------------------------------- */

const rf_names *rf_names_for(const rf_output *output, int column) {
    const rf_write_options *result = &output->options;
    const rf_names *names = column == 0                        ? result->i_names
                            : result->form == RF_FORM_CLUSTERS ? NULL
                                                               : result->j_names;
    return result->form >= RF_FORM_MATCHES && names && names->count ? names : NULL;
}

const char *rf_keyed_label(const rf_output *output, int64_t column, char room[RF_NUMBER_ROOM]) {
    const rf_names *names = column < 0 ? output->options.key_name : output->options.column_names;
    if (names->count)
        return names->name[rf_max(column, 0)];
    *rf_print_integer(room, column) = '\0';
    return column < 0 ? "key" : room;
}

double rf_least_numbers(const rf_output *output) {
    const rf_write_options *result = &output->options;
    if (rf_is_array(result->form))
        return (double)result->rows * (double)result->cols;
    return (double)result->least_lines * (output->columns.indices + output->columns.has_values);
}

rf_status rf_need_room(const rf_output *output, double size, double kept) {
    const double room = rf_file_room(&output->file);
    if (size > room)
        return rf_refuse("the result takes at least %.0f bytes, but the disk has room for %.0f",
                         size, room);
    return rf_bytes_need_room(kept);
}

rf_status rf_keep_values(rf_output *output, const void *values, int64_t count) {
    return rf_bytes_append(&output->kept[0], values,
                           (size_t)(count * rf_type_size(output->options.type)));
}

rf_status rf_keep_lines(rf_output *output, const rf_lines *lines) {
    const int indices = output->columns.indices;
    for (int c = 0; c < indices; c++)
        RF_TRY(rf_bytes_append(&output->kept[c], lines->indices[c],
                               (size_t)lines->count * sizeof(int64_t)));
    if (!output->columns.has_values)
        return RF_OK;
    return rf_bytes_append(&output->kept[indices], lines->values,
                           (size_t)(lines->count * rf_type_size(output->options.type)));
}

enum { TASK_SIZE = 256 << 10, TASKS_PER_THREAD = 4, MOST_TASKS = 64 };

typedef struct printing {
    rf_print_fn print;
    const void *subject;
    int64_t first, end, task_items, task_size;
    char *text, *ends[MOST_TASKS];
} printing;

static void print_task(void *argument, int64_t task, int worker) {
    (void)worker;
    printing *job = argument;
    const int64_t first = job->first + task * job->task_items;
    job->ends[task] = job->print(job->subject, first, rf_min(first + job->task_items, job->end),
                                 job->text + task * job->task_size);
}

rf_status rf_write_printed(rf_output *output, int64_t count, int64_t item_size, rf_print_fn print,
                           const void *subject) {
    printing job = {print, subject, .end = count};
    job.task_items = rf_max(rf_min(TASK_SIZE / item_size, count), 1);
    job.task_size = job.task_items * item_size + RF_NUMBER_ROOM;
    const int64_t most = rf_min((int64_t)output->options.threads * TASKS_PER_THREAD, MOST_TASKS);
    while (job.first < count) {
        const int64_t tasks = rf_min(rf_divide_up(count - job.first, job.task_items), most);
        RF_TRY(rf_bytes_reserve(&output->text, (size_t)(tasks * job.task_size)));
        job.text = output->text.data;
        rf_pool_run_all(output->pool, tasks, print_task, &job);
        for (int64_t task = 0; task < tasks; task++) {
            const char *start = job.text + task * job.task_size;
            RF_TRY(rf_file_write(&output->file, start, (size_t)(job.ends[task] - start)));
        }
        job.first += tasks * job.task_items;
    }
    return RF_OK;
}
