/* What the readers of all formats share. */
#ifndef RF_IO_READ_H
#define RF_IO_READ_H

#include "core/matrix.h"
#include "core/pool.h"
#include "io/message.h"
#include "io/source.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the file formats are written for little-endian hosts"
#endif

/* A fuzzer's build shrinks some sizes, so that its short inputs reach them. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define RF_FUZZING 1
#else
#define RF_FUZZING 0
#endif

/* What an rf_input's matrix points into. */
struct rf_input_buffers {
    rf_bytes values, offsets, columns, ids;
    struct rf_deferred *deferred; /* in the place of `values`, if they are converted in parts */
};

void rf_free_input_buffers(struct rf_input_buffers *buffers);

typedef struct rf_reading {
    const char *name;   /* for messages */
    const char *member; /* the NAME of FILE:NAME, or NULL */
    rf_read_options options;
    bool integers; /* every cell of delimited text must be one, and is read as RF_I64 */
    bool keys;     /* the result is input->names, as rf_read_keys gives them */
    rf_source source;
    rf_bytes blocks; /* an rf_text_block for each RF_TEXT_BLOCK bytes of a text */
    rf_pool *pool;
    rf_sentence notes; /* what was skipped or guessed, said in one line at the end */
    rf_input *input;
} rf_reading;

#define rf_note(reading, ...) rf_add_clause(&(reading)->notes, "; ", __VA_ARGS__)
#define rf_warn(reading, ...)                                                                      \
    rf_notify((reading)->options.listener, RF_WARNING, (reading)->name, rf_format(__VA_ARGS__))

/* Reads the open source into the zeroed input. `path` matters only by its ending. */
rf_status rf_read_source(rf_reading *reading, const char *path);

/* Closes the source. Sends the notes to the listener or, after a failure, puts the file's name
 * before the message. */
rf_status rf_end_reading(rf_reading *reading, rf_status status);

/* One for each format: it sets reading->input. A sparse result has options.transpose applied
 * already; a dense one is transposed afterwards. A reader that applies an option for columns by
 * itself clears it, and likewise `keys`. */
rf_status rf_read_npy(rf_reading *reading);
rf_status rf_read_npz(rf_reading *reading);
rf_status rf_read_safetensors(rf_reading *reading);
rf_status rf_read_raw(rf_reading *reading);
rf_status rf_read_vecs(rf_reading *reading, const char *type);
rf_status rf_read_mtx(rf_reading *reading, rf_span text);
rf_status rf_read_delimited(rf_reading *reading, rf_span text);
rf_status rf_read_fbin(rf_reading *reading, const char *type);
rf_status rf_read_word2vec(rf_reading *reading);
rf_status rf_read_svmlight(rf_reading *reading, rf_span text);

/* `format` is "Parquet", "Arrow", "HDF5" or "JSON Lines". */
rf_status rf_read_with_helper(rf_reading *reading, const char *format);

enum { RF_FORMAT_SAMPLE = 4096 }; /* so many bytes tell a format */

bool rf_starts_as_safetensors(const rf_source *source);
bool rf_starts_as_word2vec(const rf_source *source, bool named_so);
bool rf_starts_as_svmlight(rf_span text);

rf_status rf_check_text_options(const rf_read_options *options);
rf_status rf_check_encoding(const char *name);

/* ---- Choosing columns ------------------------------------------------------------------------ */

typedef struct rf_column_range {
    int64_t first, last;
} rf_column_range;

/* Reads N, N-M or N- as some of `width` columns. `flag` and `header`, if any, are for messages. */
rf_status rf_parse_columns(const char *flag, rf_span item, int64_t width, rf_span header,
                           rf_column_range *range);

/* Applies --columns, --id and the asides to what a format other than delimited text has given. */
rf_status rf_select_columns(rf_reading *reading);

/* ---- Values that change on the way in -------------------------------------------------------- */

/* How often something happened, and where first: at a line and column of text, both from 1, or at
 * a row and column of an array. */
typedef struct rf_events {
    int64_t count, line, column;
    rf_span text;
} rf_events;

static inline void rf_record(rf_events *events, int64_t line, int64_t column, rf_span text) {
    if (events->count++ == 0)
        *events = (rf_events){1, line, column, text};
}

static inline void rf_merge_events(rf_events *into, const rf_events *later) {
    const int64_t count = into->count + later->count;
    if (into->count == 0)
        *into = *later;
    into->count = count;
}

typedef struct rf_losses {
    rf_events changed, overflowed;
} rf_losses;

/* Where to record the loss in holding `number` as `type`; NULL if there is none to speak of. */
RF_INLINE rf_events *rf_loss_of(rf_losses *losses, rf_number number, rf_type type) {
    const double held = rf_round_to(type, number.value);
    if (!number.rounded && (held == number.value || rf_is_nan(held)))
        return NULL;
    if (!rf_is_finite(held))
        return &losses->overflowed;
    return number.whole || (number.rounded && type == RF_F64) ? &losses->changed : NULL;
}

void rf_merge_losses(rf_losses *into, const rf_losses *later);

/* Overflow is an error. So is any other change, unless --dtype asked for it: that gets a warning.
 */
rf_status rf_settle_losses(const rf_reading *reading, const rf_losses *losses, rf_type type);

/* Whether a double is surely the integer that its file holds. */
RF_INLINE bool rf_is_safe_integer(double x) {
    return fabs(x) < 0x1p53 && x == (double)(int64_t)x;
}

/* ---- Text ------------------------------------------------------------------------------------ */

enum { RF_LINE_LIMIT = 128 << 20, RF_CELL_LIMIT = 1 << 20 };

RF_INLINE rf_type rf_type_of_text(const rf_reading *reading) {
    return reading->options.type ? reading->options.type : RF_F64;
}

/* The bits of `text`, whose nearest double is `value`, as an RF_I64 or RF_U64. False if it is no
 * such integer. Past 2^53 it must be written as digits alone. */
bool rf_exact_integer(rf_span text, double value, rf_type type, uint64_t *bits);

enum { RF_TEXT_BLOCK = RF_FUZZING ? 32 : 256 << 10 };

/* What is noted while a block is in the cache, so that cutting chunks need not read it again. */
typedef struct rf_text_block {
    int64_t line_feeds;
    bool has_quote;
} rf_text_block;

/* Gathers the source as text whose lines end in LF or CR LF. It is converted to UTF-8 if a byte
 * order mark or --encoding names another encoding, and otherwise left as it is. */
rf_status rf_decode_text(rf_reading *reading, rf_span *text);

/* Gathers the source, and converts it to UTF-8 from the encoding `name`. */
rf_status rf_convert_encoding(rf_source *source, const char *name);

/* The LF that ends the line at `at`, or `end`. */
RF_INLINE const char *rf_line_end(const char *at, const char *end) {
    const char *feed = memchr(at, '\n', (size_t)(end - at));
    return feed ? feed : end;
}

RF_INLINE const char *rf_next_line(const char *at, const char *end) {
    const char *feed = rf_line_end(at, end);
    return feed + (feed < end);
}

/* The start of the line that ends just before `at`, in a text that begins at `top`. */
RF_INLINE const char *rf_line_before(const char *at, const char *top) {
    const char *feed = at > top ? memrchr(top, '\n', (size_t)(at - 1 - top)) : NULL;
    return feed ? feed + 1 : top;
}

RF_INLINE bool rf_is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\r';
}

RF_INLINE const char *rf_skip_blanks(const char *at, const char *end) {
    while (at < end && rf_is_blank(*at))
        at++;
    return at;
}

/* Without blanks and no-break spaces at either end. */
rf_span rf_trim_span(rf_span span);

/* The line at `at`, trimmed. */
RF_INLINE rf_span rf_line_at(const char *at, const char *end) {
    return rf_trim_span((rf_span){at, rf_line_end(at, end)});
}

int64_t rf_count_line_feeds(rf_span text);

/* Makes names of `count` spans, which lie in the source unless they are sure to be UTF-8. With
 * `unquote`, a span in quotes is read as a CSV cell. */
rf_status rf_make_names(const rf_reading *reading, const rf_span *spans, int64_t count,
                        bool unquote, rf_names *names);

/* A name for each line of the text. */
rf_status rf_name_lines(rf_reading *reading, rf_span text, bool unquote, rf_names *names);

/* Sets the input's names to the elements of its matrix, which must be a vector. */
rf_status rf_name_elements(rf_reading *reading);

/* The option that gives the row names, and what the user calls it. */
static inline const char *rf_name_column(const rf_read_options *options) {
    return options->key ? options->key : options->id;
}

static inline const char *rf_name_flag(const rf_read_options *options) {
    return options->key ? "--by" : "--id";
}

static inline bool rf_is_needed(rf_aside aside) {
    return aside.column && !aside.if_labelled;
}

/* Whether the options say what some column is. */
static inline bool rf_singles_out_columns(const rf_read_options *options) {
    bool any = options->columns || rf_name_column(options);
    for (int n = 0; n < RF_MOST_ASIDES; n++)
        any |= rf_is_needed(options->asides[n]);
    return any;
}

/* Whole lines, for one thread to parse. */
typedef struct rf_chunk {
    rf_span text;
    int64_t line;        /* the number of the first */
    int64_t first, room; /* its part of the result: enough for as many items as it can hold */
} rf_chunk;

/* Finds where the record at `at` is followed by the next, if it has quotes that may hold LFs. */
typedef const char *(*rf_record_fn)(const void *format, const char *at, const char *end);

typedef struct rf_chunks {
    rf_bytes list; /* of rf_chunk */
    int64_t count, room;
} rf_chunks;

RF_INLINE const rf_chunk *rf_chunk_at(const rf_chunks *chunks, int64_t index) {
    return (const rf_chunk *)chunks->list.data + index;
}

/* Cuts `text`, which starts on `line` and has at most one item a line, each of `least_size` bytes
 * or more. `next_record` may be NULL. The caller frees chunks->list. */
rf_status rf_cut_chunks(const rf_reading *reading, rf_span text, int64_t line, int64_t least_size,
                        rf_record_fn next_record, const void *format, rf_chunks *chunks);

/* For a task to call as it starts on a chunk. */
void rf_tell_progress(const rf_reading *reading, const rf_chunks *chunks, int64_t chunk,
                      int worker);

/* Moves the `count` items that a chunk gave down to item `to`, closing the gap before them. */
void rf_close_gap(const rf_chunk *chunk, int64_t count, int64_t to, rf_bytes *items, int64_t size);

#endif
