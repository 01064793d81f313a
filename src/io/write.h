/* What the writers of all formats share. */
#ifndef RF_IO_WRITE_H
#define RF_IO_WRITE_H

#include "core/matrix.h"
#include "core/pool.h"
#include "io/bytes.h"
#include "io/file.h"
#include "io/helper.h"
#include "io/message.h"
#include "io/values.h"

enum { RF_MOST_COLUMNS = 4, RF_NAME_COLUMNS = 2 };

/* Some lines of a table. */
typedef struct rf_lines {
    const int64_t *const *indices;
    const void *values;
    int64_t count;
} rf_lines;

/* A format. It holds arrays if it has `values`, and tables if it has `lines`. Any may be NULL. */
typedef struct rf_writer {
    bool has_names;                        /* it writes a table's row names */
    rf_status (*load)(void);               /* fails if its library is missing */
    rf_status (*begin)(rf_output *output); /* it calls rf_need_room, if the result is large */
    rf_status (*values)(rf_output *output, const void *values, int64_t count);
    rf_status (*lines)(rf_output *output, const rf_lines *lines);
    /* Without these two, their data comes as values and as lines. */
    rf_status (*sparse)(rf_output *output, const rf_matrix *matrix);
    rf_status (*neighbours)(rf_output *output, int64_t count, int64_t width, const int64_t *indices,
                            const void *values);
    rf_status (*end)(rf_output *output);
} rf_writer;

extern const rf_writer rf_csv_writer, rf_tsv_writer, rf_npy_writer, rf_npz_writer, rf_mtx_writer,
    rf_ivecs_writer, rf_fvecs_writer, rf_png_writer, rf_parquet_writer, rf_safetensors_writer;

/* The columns of a table. Those of indices come first. */
typedef struct rf_columns {
    int indices;
    bool has_values;
    const char *name[RF_MOST_COLUMNS];
} rf_columns;

const rf_columns *rf_columns_of(rf_form form);

struct rf_output {
    const char *name; /* for messages */
    rf_write_options options;
    const rf_writer *writer;
    rf_columns columns;
    int64_t written; /* values or lines, before the current call */
    rf_pool *pool;
    rf_bytes text;                                    /* for rf_write_printed */
    rf_bytes kept[RF_MOST_COLUMNS + RF_NAME_COLUMNS]; /* what a format must hold until the end */
    const rf_matrix *sparse; /* a result that came as CSR, during that call */
    rf_helper helper;
    rf_file file;
};

static inline bool rf_is_array(rf_form form) {
    return form <= RF_FORM_KEYED;
}

/* What a column of a table shows for a row. -1 stays. */
static inline int64_t rf_id_for(const rf_output *output, int column, int64_t row) {
    const int64_t *ids = column < RF_NAME_COLUMNS ? output->options.ids[column] : NULL;
    return ids && row >= 0 ? ids[row] : row;
}

/* The names for column 0 (i) or 1 (j, or group) of a table, or NULL. */
const rf_names *rf_names_for(const rf_output *output, int column);

/* RF_FORM_KEYED: the name of column `column`, or with -1 that of the keys. `room` may hold it. */
const char *rf_keyed_label(const rf_output *output, int64_t column, char room[RF_NUMBER_ROOM]);

/* The least numbers that are to come: an array's values, or the cells of a table's lines. */
double rf_least_numbers(const rf_output *output);

/* Fails unless the file has room for `size` bytes, and scratch files for the `kept` ones. */
rf_status rf_need_room(const rf_output *output, double size, double kept);

/* Prints items `first` up to `end`, and returns the end of the text. */
typedef char *(*rf_print_fn)(const void *subject, int64_t first, int64_t end, char *text);

/* Prints `count` items, each of at most `item_size` bytes, on all threads; writes them in order. */
rf_status rf_write_printed(rf_output *output, int64_t count, int64_t item_size, rf_print_fn print,
                           const void *subject);

/* An rf_writer's `values` and `lines` that save the array, or each column, in `kept`. */
rf_status rf_keep_values(rf_output *output, const void *values, int64_t count);
rf_status rf_keep_lines(rf_output *output, const rf_lines *lines);

enum { RF_NPY_HEADER_SIZE = 128 };

/* NumPy has no bf16, so that is written as the f32 that holds it. */
static inline rf_type rf_npy_stored(rf_type type) {
    return type == RF_BF16 ? RF_F32 : type;
}

static inline const char *rf_npy_type(rf_type type) {
    return type == RF_I64 ? "<i8" : type == RF_F64 ? "<f8" : type == RF_F16 ? "<f2" : "<f4";
}

/* Copies `count` values, `stride` apart, in the type that NumPy's files hold them in. */
void rf_npy_copy(void *to, const void *values, rf_type type, int64_t stride, int64_t count);

void rf_npy_header(char header[RF_NPY_HEADER_SIZE], const char *type, int axes, int64_t rows,
                   int64_t cols);

#endif
