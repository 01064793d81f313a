/* Parquet, Arrow, HDF5 and JSON Lines, which the helper reads. It chooses the columns, and sends
 * the matrix in pieces or says where in the file it lies. */
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "io/array.h"
#include "io/helper.h"

/* The content of RF_TAG_PIECE. All count bytes. */
typedef struct matrix_piece {
    int64_t place, size;
    int64_t total;  /* of the matrix, or 0 if that is not known yet */
    int64_t offset; /* where the file holds the piece, or -1 */
    /* Unless 0, where that process holds it. It waits for an answer, which is empty if the piece
     * could not be copied from there. Then, and by default, the piece follows on the socket. */
    int64_t address, process;
} matrix_piece;

/* The content of RF_TAG_MATRIX. `kind` and `size` are as in rf_scalar; strides count bytes. */
typedef struct matrix_layout {
    int64_t offset; /* where the file holds the matrix; if -1, it came in pieces */
    int64_t kind, size, big_endian, rows, cols, row_stride, col_stride;
} matrix_layout;

typedef struct helped_reading {
    rf_reading *reading;
    rf_helper helper;
    int file;
    rf_bytes values;
    int64_t received;
} helped_reading;

static void end_helped_reading(helped_reading *job) {
    rf_helper_stop(&job->helper);
    rf_close_descriptor(&job->file);
    rf_bytes_free(&job->values);
}

static rf_status list_settings(const rf_reading *reading, const char *format, rf_bytes *list) {
    const rf_read_options *options = &reading->options;
    const rf_sentence threads =
        rf_format("%d", options->threads > 0 ? options->threads : rf_core_count());
    const char *const settings[][2] = {{"read", format},
                                       {"member", reading->member},
                                       {"threads", threads.text},
                                       {"--columns", options->columns},
                                       {"--id", options->id},
                                       {"--by", options->key},
                                       {"--dtype", !options->type            ? NULL
                                                   : options->type == RF_F32 ? "f32"
                                                                             : "f64"},
                                       {"may round", options->may_round ? "" : NULL},
                                       {"transpose", options->transpose ? "" : NULL},
                                       {"names columns", options->names_columns ? "" : NULL},
                                       {"shows no names", options->shows_no_names ? "" : NULL},
                                       {"keys", reading->keys ? "" : NULL}};
    for (size_t s = 0; s < sizeof settings / sizeof *settings; s++)
        RF_TRY(rf_add_setting(list, settings[s][0], settings[s][1]));
    for (int n = 0; n < RF_MOST_ASIDES; n++) {
        const rf_aside aside = options->asides[n];
        RF_TRY(rf_add_setting(list, rf_format("aside %d", n).text, aside.column));
        RF_TRY(rf_add_setting(list, rf_format("flag %d", n).text,
                              rf_is_needed(aside) ? aside.flag : NULL));
    }
    return RF_OK;
}

static void drop_option(rf_reading *reading, const char *name) {
    rf_read_options *options = &reading->options;
    const char **const strings[] = {&options->columns, &options->id, &options->key};
    static const char *const names[] = {"--columns", "--id", "--by"};
    for (size_t s = 0; s < sizeof names / sizeof *names; s++)
        if (strcmp(name, names[s]) == 0)
            *strings[s] = NULL;
    for (int n = 0; n < RF_MOST_ASIDES; n++)
        if (strcmp(name, rf_format("aside %d", n).text) == 0)
            options->asides[n].column = NULL;
    reading->keys &= strcmp(name, "keys") != 0;
}

static rf_status take_names(const rf_reading *reading, const rf_bytes *list, rf_names *names) {
    RF_LOCAL_BYTES spans = {0};
    const char *end = list->data + list->size;
    int64_t count = 0;
    for (const char *at = list->data; at < end; at += strlen(at) + 1)
        count++;
    RF_TRY(rf_bytes_allocate(&spans, count, sizeof(rf_span)));
    rf_span *span = (rf_span *)spans.data;
    for (const char *at = list->data; at < end; at = span++->end + 1)
        *span = rf_span_of(at);
    return rf_make_names(reading, (const rf_span *)spans.data, count, false, names);
}

enum { COPY_BYTES = 2 << 20 };

typedef struct copying {
    const helped_reading *job;
    const matrix_piece *piece;
    atomic_bool failed;
} copying;

static void copy_part(void *argument, int64_t part, int worker) {
    (void)worker;
    copying *work = argument;
    const matrix_piece *piece = work->piece;
    const int64_t end = rf_min((part + 1) * COPY_BYTES, piece->size);
    for (int64_t at = part * COPY_BYTES, count; at < end && !work->failed; at += count) {
        const struct iovec to = {work->job->values.data + piece->place + at, (size_t)(end - at)};
        const struct iovec from = {(void *)(uintptr_t)(piece->address + at), to.iov_len};
        count = piece->offset >= 0
                    ? preadv(work->job->file, &to, 1, piece->offset + at)
                    : process_vm_readv(work->job->helper.process, &to, 1, &from, 1, 0);
        if (count <= 0)
            work->failed = true;
    }
}

/* From the file or the helper's memory, on all threads. The system may forbid the latter. */
static bool copy_piece(const helped_reading *job, const matrix_piece *piece) {
    copying work = {job, piece, false};
    rf_pool_run_all(job->reading->pool, rf_divide_up(piece->size, COPY_BYTES), copy_part, &work);
    return !work.failed;
}

static rf_status take_piece(helped_reading *job, const rf_bytes *content) {
    const rf_listener *listener = &job->reading->options.listener;
    matrix_piece piece;
    memcpy(&piece, content->data, sizeof piece);
    RF_TRY(rf_bytes_extend(&job->values, (size_t)rf_max(piece.total, piece.place + piece.size)));
    job->received += piece.size;
    if (listener->advance && piece.total)
        listener->advance(listener->user, fmin((double)job->received / (double)piece.total, 1));
    char *into = job->values.data + piece.place;
    if (piece.offset >= 0)
        return copy_piece(job, &piece)
                   ? RF_OK
                   : rf_refuse("cannot read its %" PRId64 " bytes from byte %" PRId64 " on",
                               piece.size, piece.offset);
    if (piece.address) {
        /* Behind a wrapper, the helper's number may even be one of another namespace. */
        const bool copied = piece.process == job->helper.process && copy_piece(job, &piece);
        RF_TRY(rf_helper_send(&job->helper, RF_TAG_DATA, "+", copied));
        if (copied)
            return RF_OK;
    }
    return rf_helper_receive_bytes(&job->helper, into, (size_t)piece.size);
}

static rf_status take_matrix(helped_reading *job, const rf_bytes *content) {
    matrix_layout at;
    memcpy(&at, content->data, sizeof at);
    const rf_scalar scalar = {(char)at.kind, (int)at.size, at.big_endian};
    rf_stored_array array = rf_array_of_rows(scalar, "", at.rows, at.cols, at.row_stride);
    array.stride[1] = at.col_stride;
    if (array.count > 0 && at.offset >= 0) {
        struct stat file;
        const int64_t end = at.offset + array.count * at.size;
        if (fstat(job->file, &file) != 0 || file.st_size < end)
            return rf_refuse("it is cut short: its numbers end at byte %" PRId64, end);
        if (!rf_bytes_map(&job->values, job->file, (size_t)end))
            return rf_fail(RF_ERROR_MEMORY, "no addresses for its %" PRId64 " bytes", end);
    }
    if (array.count > 0)
        array.data = job->values.data + rf_max(at.offset, 0);
    return rf_adopt_array(job->reading, &array, &job->values);
}

static rf_status take_reply(helped_reading *job) {
    rf_reading *reading = job->reading;
    rf_input *input = reading->input;
    RF_LOCAL_BYTES content = {0};
    for (rf_tag tag;;) {
        RF_TRY(rf_helper_receive(&job->helper, &tag, &content));
        switch (tag) {
        case RF_TAG_DONE:
            return RF_OK;
        case RF_TAG_NOTE:
            rf_note(reading, "%s", content.data);
            break;
        case RF_TAG_WARNING:
            rf_warn(reading, "%s", content.data);
            break;
        case RF_TAG_APPLIED:
            drop_option(reading, content.data);
            break;
        case RF_TAG_PIECE:
            RF_TRY(take_piece(job, &content));
            break;
        case RF_TAG_MATRIX:
            RF_TRY(take_matrix(job, &content));
            break;
        default:
            RF_TRY(take_names(reading, &content,
                              tag == RF_TAG_NAMES          ? &input->names
                              : tag == RF_TAG_COLUMN_NAMES ? &input->column_names
                              : tag == RF_TAG_CORNER       ? &input->corner
                                                           : &input->asides[tag - RF_TAG_ASIDE]));
        }
    }
}

rf_status rf_read_with_helper(rf_reading *reading, const char *format) {
    if (RF_FUZZING) /* none of the parsing is ours */
        return rf_refuse("it is %s", format);
    const rf_sentence purpose = rf_format("%s files", format);
    RF_SCOPED(end_helped_reading) helped_reading job = {reading, .file = -1};
    RF_LOCAL_BYTES settings = {0};
    RF_TRY(rf_source_as_file(&reading->source, &job.file));
    RF_TRY(list_settings(reading, format, &settings));
    RF_TRY(rf_helper_start(&job.helper, purpose.text, &settings, job.file));
    return take_reply(&job);
}
