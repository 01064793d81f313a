/* Files in and out, for the command. docs/formats.md describes the formats.
 *
 * Calls return a status and leave the cause, with the file's name, in rf_message(). Only
 * RF_ERROR_ARGUMENT means wrong usage. Nothing is printed: notes and warnings go to a callback. */
#ifndef RF_IO_IO_H
#define RF_IO_IO_H

#include <stdbool.h>
#include <stdint.h>

#include "io/number.h"
#include "rowfold.h"

/* A note says what was skipped or guessed; a warning, what must be seen even under --quiet. */
typedef enum rf_severity { RF_NOTE, RF_WARNING } rf_severity;

typedef struct rf_listener {
    /* Gets one line, without its end, on the calling thread. May be NULL. */
    void (*message)(void *user, rf_severity kind, const char *line);
    void *user;
    /* Told, on the calling thread, how far the reading of a file has come. May be NULL. */
    void (*advance)(void *user, double fraction);
} rf_listener;

/* The ending of a noun that `count` counts. */
static inline const char *rf_plural(int64_t count) {
    return count == 1 ? "" : "s";
}

/* The optional libraries that can be used, in words, such as "zlib libpng". */
const char *rf_io_libraries(void);

/* ---- Row names ------------------------------------------------------------------------------- */

/* All zero is the empty list. */
typedef struct rf_names {
    int64_t count;
    char **name;
    const char *fault; /* NULL if all are UTF-8; else the message for whoever would write them */
} rf_names;

void rf_names_free(rf_names *names);

/* ---- Metrics' names -------------------------------------------------------------------------- */

/* rf_metric_name, but for a metric on packed bits the name of the one that it applies to them. */
const char *rf_plain_metric_name(rf_metric metric);
bool rf_is_packed_metric(rf_metric metric);
bool rf_find_metric(const char *plain_name, bool packed, rf_metric *metric);

/* ---- Saved bases ----------------------------------------------------------------------------- */

/* What a base's file holds beside its rows. */
typedef struct rf_saved_base {
    rf_metric metric;
    const int64_t *ids;
    int64_t next_id;
} rf_saved_base;

/* Whether `path` may hold a base, and this build can write one. Touches no file. */
rf_status rf_check_base_output(const char *path);

/* The rows are on the host, and row-major without gaps if they are dense. */
rf_status rf_write_base(const char *path, const rf_matrix *rows, const rf_saved_base *base,
                        int threads);

/* ---- Reading --------------------------------------------------------------------------------- */

typedef enum rf_choice { RF_GUESS = 0, RF_YES, RF_NO } rf_choice;

/* A column that is no part of the matrix, and is read as text. */
typedef struct rf_aside {
    const char *flag, *column; /* NULL for none */
    bool if_labelled;          /* it is only left out, and only if a header has its name */
} rf_aside;

enum { RF_MOST_ASIDES = 4 };

/* Zero means the default. The strings are the user's own words; rf_check_read_options vets them. */
typedef struct rf_read_options {
    rf_type type;   /* --dtype */
    bool transpose; /* -T; a text file's header then gives the row names */
    int threads;    /* default: every core */
    bool in_parts;  /* only the views given to rf_input_need will be read */

    const char *raw; /* --raw: "f32", "u8" and so on */
    bool has_shape;  /* without a shape, a raw file is one row */
    int64_t rows, cols;

    const char *delimiter; /* --delimiter: one character, "tab", "\t" or "space" (runs of blanks) */
    const char *decimal;   /* --decimal: "." or "," ("point" or "comma") */
    const char *columns;   /* --columns: header names, indices from 0 and ranges: "price,2,5-9" */
    const char *id;        /* --id: the column of row names, by its name or index */
    const char *key;       /* --by: likewise. It gives the row names, and that of `id` is skipped */
    const char *encoding;  /* --encoding: as iconv calls it. A byte order mark wins over it */
    rf_aside asides[RF_MOST_ASIDES];
    rf_choice header, row_names;
    rf_choice totals, comments; /* whether to keep the rows that could be such */
    bool keep_empty_rows;
    bool may_lack_id;    /* a format whose columns have no names ignores a name in `id` */
    bool names_columns;  /* keep a text file's header */
    bool shows_no_names; /* row names that no option asks for may be left out */
    bool may_round;   /* a number that no double equals is no error: it is to be rounded anyway */
    int64_t expected; /* so many elements show that a first line of numbers is no header */

    rf_listener listener;
} rf_read_options;

rf_status rf_check_read_options(const rf_read_options *options);

/* One name a line. Of the options, only the encoding and the listener count. */
rf_status rf_read_names(const char *path, const rf_read_options *options, rf_names *names);

/* A key for each line of a text, or for each element of a binary vector, as text. The same options
 * count. */
rf_status rf_read_keys(const char *path, const rf_read_options *options, rf_names *keys);

/* The sorts of file that some options are for. */
typedef enum rf_input_format {
    RF_BINARY_FILE = 0,
    RF_RAW_FILE,
    RF_MATRIX_MARKET,
    RF_DELIMITED_TEXT,
    RF_SAVED_BASE, /* it is neither transposed, nor are its columns chosen */
    RF_OTHER_TEXT, /* JSON Lines, and binary word2vec for its words */
    RF_SVMLIGHT_FROM_0,
    RF_SVMLIGHT_FROM_1
} rf_input_format;

static inline bool rf_is_svmlight(rf_input_format format) {
    return format == RF_SVMLIGHT_FROM_0 || format == RF_SVMLIGHT_FROM_1;
}

typedef struct rf_input {
    /* On the host. Dense, with any positive strides and often a view of the mapped file, or CSR.
     * Without options.type it may have any element type, but RF_I64 or RF_U64 only if an integer in
     * it is no double. */
    rf_matrix matrix;
    rf_names names; /* one for each row, or none */
    /* With `names_columns` and a header: one for each column, and one for that of the row names. */
    rf_names column_names, corner;
    rf_names asides[RF_MOST_ASIDES];
    bool decimal_commas;
    bool lacks_id; /* `may_lack_id` took effect */
    rf_input_format format;
    rf_saved_base base; /* zeroed for any other format */
    struct rf_input_buffers *buffers;
} rf_input;

/* What messages call an input. */
const char *rf_input_name(const char *path);

/* Whether a path that rf_read_matrix would take names a file that is there. */
bool rf_input_exists(const char *path);

/* Whether such a path reads standard input. */
bool rf_is_standard_input(const char *path);

/* `path` is FILE or FILE:NAME, and FILE may be "-" for standard input. A failure leaves nothing to
 * free. */
rf_status rf_read_matrix(const char *path, const rf_read_options *options, rf_input *input);

/* An svmlight file does not state its columns. If both inputs are such, and were read with these
 * options, this gives them the same first index and width. */
rf_status rf_align_svmlight(rf_input *a, rf_input *b, const rf_read_options *options);

/* A zeroed input is allowed. */
void rf_input_free(rf_input *input);

/* With `in_parts`, a binary array takes memory only where it is used. The first makes a view of the
 * matrix readable. The second gives back the memory behind all but one view: the rest must be asked
 * for again. A view of something else counts as empty. */
void rf_input_need(rf_input *input, const rf_matrix *part);
void rf_input_evict(rf_input *input, const rf_matrix *kept);

/* Reads the elements of a file of any format, in row-major order, as exact 64-bit integers. Other
 * numbers are an error. options.type is ignored. The caller frees *values. `format` may be NULL. */
rf_status rf_read_integers(const char *path, const rf_read_options *options, int64_t **values,
                           int64_t *count, rf_input_format *format);

/* ---- Writing --------------------------------------------------------------------------------- */

typedef enum rf_form {
    RF_FORM_SCALAR,     /* shape () */
    RF_FORM_VECTOR,     /* shape (rows) */
    RF_FORM_MATRIX,     /* shape (rows, cols) */
    RF_FORM_KEYED,      /* likewise; formats of tables have a header, and each row's key first */
    RF_FORM_PEAK,       /* table index,row,column,value */
    RF_FORM_EXTREMES,   /* table index,value */
    RF_FORM_MATCHES,    /* table i,j,value */
    RF_FORM_NEIGHBOURS, /* table i,j,value, or rows x k in .ivecs and .fvecs */
    RF_FORM_CLUSTERS,   /* table i,label,value */
    RF_FORM_GROUPS      /* table i,group */
} rf_form;

typedef struct rf_write_options {
    rf_form form;
    rf_type type; /* of the values: a floating type, or RF_I64 */
    /* An array's shape. For matches and neighbours, one past the highest i and j. */
    int64_t rows, cols;
    int64_t k; /* neighbours: the K that was asked for */
    /* What is sure to come, so that a result that cannot fit is refused at once. */
    int64_t least_lines; /* of a table */
    int64_t queries;     /* neighbours */
    bool sparse;         /* an array that comes as CSR */
    bool marks;          /* a picture of a check's map, which comes as RF_U8 */
    /* Names for the columns i and j of a table. Borrowed; NULL or empty for none. */
    const rf_names *i_names, *j_names;
    /* What those two columns show for each row, if not its position. Borrowed. */
    const int64_t *ids[2];
    /* RF_FORM_KEYED: the keys are `i_names`, and these head the columns. Borrowed; empty for none.
     */
    const rf_names *column_names, *key_name;
    bool verbatim_names; /* CSV and TSV do not guard them against spreadsheets */
    int threads;         /* default: every core */
    rf_listener listener;
} rf_write_options;

typedef struct rf_output rf_output;

/* Whether the ending of `path` can hold the form, and this build can write it. Touches no file. */
rf_status rf_check_output(const char *path, rf_form form);

/* Whether that format has a place for names. */
bool rf_output_has_names(const rf_output *output);

/* Whether writing `output` would replace the file that the input path `input` reads. */
bool rf_is_same_file(const char *input, const char *output);

/* Whether two outputs, of which either may be NULL for standard output, would be one. */
bool rf_is_same_output(const char *first, const char *second);

/* NULL or "-" is CSV on standard output. A file gets its name only in rf_output_finish, so `path`
 * may be one of the inputs, and a failed or killed run leaves an older file as it was. */
rf_status rf_output_open(const char *path, const rf_write_options *options, rf_output **output);

/* Arrays: the next `count` values, in row-major order. */
rf_status rf_write_values(rf_output *output, const void *values, int64_t count);

/* RF_FORM_MATRIX: the next rows, from a dense host view; or all of it, from CSR, which stays sparse
 * in a .mtx file. */
rf_status rf_write_matrix(rf_output *output, const rf_matrix *matrix);

/* Tables but neighbours: the next `count` lines. `indices` has one array for each column before
 * `value`, and `values` is NULL for groups. */
rf_status rf_write_lines(rf_output *output, const int64_t *const *indices, const void *values,
                         int64_t count);

/* Neighbours: the next `count` queries, as rf_nearest gives them, each `width` <= k wide. The
 * queries are rows[0 .. count - 1] or, if `rows` is NULL, the rows from `first_row` on. */
rf_status rf_write_neighbours(rf_output *output, const int64_t *rows, int64_t first_row,
                              int64_t count, int64_t width, const int64_t *indices,
                              const void *values);

/* Both free the output. A write to a closed pipe, with SIGPIPE ignored, gives RF_CANCELLED. */
rf_status rf_output_finish(rf_output *output);
void rf_output_abandon(rf_output *output); /* NULL is allowed */

/* Removes the unfinished files, of which there can be two. For signal handlers. */
void rf_output_remove_unfinished(void);

/* ---- Reports of checks ----------------------------------------------------------------------- */

/* Whether this build can write JSON. */
rf_status rf_check_json_output(void);

/* As JSON, on standard output. */
rf_status rf_print_diagnosis(const rf_diagnosis *diagnosis);

#endif
