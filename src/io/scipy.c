/* SciPy's sparse matrices: CSR, CSC, BSR, COO and DIA, each turned into a list of entries. */
#include "io/scipy.h"

#include "io/sparse.h"

const char *const rf_scipy_names[RF_SCIPY_MEMBERS] = {
    "format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets"};

typedef struct unpacking {
    const rf_member *members;
    const rf_array *data;
    rf_type type;
    rf_entries entries;
    rf_losses losses;
} unpacking;

/* Element k along the last axis, on `line` of the first. Wild values become INT64_MIN. */
static int64_t integer_at(const rf_array *array, int64_t line, int64_t k) {
    const char *element =
        array->data + line * array->stride[0] + k * array->stride[array->axes - 1];
    if (array->scalar.kind == 'i' && array->scalar.size == 4 && !array->scalar.big_endian) {
        int32_t usual;
        memcpy(&usual, element, sizeof usual);
        return usual;
    }
    const long double value = rf_scalar_value(array->scalar, element);
    return fabsl(value) < 0x1p62L ? (int64_t)value : INT64_MIN;
}

/* Finds a member that must hold `count` integers on `axes` axes. */
static rf_status need(const unpacking *job, int member, int axes, int64_t count,
                      const rf_array **array) {
    *array = &job->members[member].array;
    const char kind = (*array)->scalar.kind;
    if ((kind != 'i' && kind != 'u') || (*array)->axes != axes || (*array)->count != count)
        return rf_refuse("the sparse matrix's array \"%s\" should hold %" PRId64 " integers",
                         rf_scipy_names[member], count);
    return RF_OK;
}

static rf_status add_entry(unpacking *job, int64_t row, int64_t col, int64_t offset) {
    rf_entries *entries = &job->entries;
    if (row < 0 || row >= entries->rows || col < 0 || col >= entries->cols)
        return rf_refuse("the entry at row %" PRId64 ", column %" PRId64
                         " lies outside the %" PRId64 " x %" PRId64 " matrix",
                         row, col, entries->rows, entries->cols);
    const long double exact = rf_scalar_value(job->data->scalar, job->data->data + offset);
    rf_number number = {(double)exact, entries->whole, false};
    if (number.value != exact && isfinite(exact)) {
        number.value = job->type == RF_F64 ? (double)exact : (double)(float)exact;
        number.rounded = true;
    }
    rf_events *loss = rf_loss_of(&job->losses, number, job->type);
    if (loss)
        rf_record(loss, row, col, (rf_span){0});
    rf_set_entry(entries, entries->count++, row, col, number.value);
    return RF_OK;
}

static rf_status add_block(unpacking *job, int64_t k, int64_t row, int64_t col) {
    const rf_array *data = job->data;
    if (data->axes == 1)
        return add_entry(job, row, col, k * data->stride[0]);
    if (col < 0 || col >= job->entries.cols / data->shape[2])
        return rf_refuse("block %" PRId64 " lies outside the matrix", k);
    for (int64_t r = 0; r < data->shape[1]; r++)
        for (int64_t c = 0; c < data->shape[2]; c++)
            RF_TRY(add_entry(job, row * data->shape[1] + r, col * data->shape[2] + c,
                             k * data->stride[0] + r * data->stride[1] + c * data->stride[2]));
    return RF_OK;
}

/* CSR, CSC and BSR: `lines` rows, columns or rows of blocks. */
static rf_status unpack_compressed(unpacking *job, int64_t lines, bool by_columns) {
    const rf_array *indices, *starts;
    const int64_t stored = job->data->shape[0];
    RF_TRY(need(job, RF_SCIPY_INDICES, 1, stored, &indices));
    RF_TRY(need(job, RF_SCIPY_INDPTR, 1, lines + 1, &starts));
    for (int64_t line = -1, k = 0; line < lines; line++) {
        const int64_t end = integer_at(starts, 0, line + 1);
        if (end < k || end > (line < 0 ? 0 : stored))
            return rf_refuse("\"indptr\" should rise from 0 to at most %" PRId64
                             ", but its element %" PRId64 " is %" PRId64,
                             stored, line + 1, end);
        for (; k < end; k++) {
            const int64_t index = integer_at(indices, 0, k);
            RF_TRY(add_block(job, k, by_columns ? index : line, by_columns ? line : index));
        }
    }
    return RF_OK;
}

/* The indices are in "row" and "col", or in the lines of "coords", one for each axis. */
static rf_status unpack_coordinates(unpacking *job, int64_t axes) {
    const rf_array *rows, *cols;
    const int64_t count = job->data->count;
    const bool joint = job->members[RF_SCIPY_COORDS].array.data;
    if (joint) {
        RF_TRY(need(job, RF_SCIPY_COORDS, 2, axes * count, &rows));
        if (rows->shape[0] != axes)
            return rf_refuse("\"coords\" should have a row for each axis");
        cols = rows;
    } else {
        RF_TRY(need(job, RF_SCIPY_ROW, 1, count, &rows));
        RF_TRY(need(job, RF_SCIPY_COL, 1, count, &cols));
    }
    for (int64_t k = 0; k < count; k++)
        RF_TRY(add_block(job, k, axes == 1 ? 0 : integer_at(rows, 0, k),
                         integer_at(cols, joint ? axes - 1 : 0, k)));
    return RF_OK;
}

/* data[d, c] is the element in column c of diagonal offsets[d]; what falls outside is padding. */
static rf_status unpack_diagonals(unpacking *job) {
    const rf_array *offsets, *data = job->data;
    RF_TRY(need(job, RF_SCIPY_OFFSETS, 1, data->shape[0], &offsets));
    for (int64_t d = 0; d < data->shape[0]; d++) {
        const int64_t offset = integer_at(offsets, 0, d);
        if (offset == INT64_MIN)
            continue;
        const int64_t end = rf_min(data->shape[1], job->entries.cols);
        for (int64_t col = rf_max(offset, 0); col < end && col - offset < job->entries.rows; col++)
            RF_TRY(add_entry(job, col - offset, col, d * data->stride[0] + col * data->stride[1]));
    }
    return RF_OK;
}

/* The format's name is three letters, as bytes or as UTF-32. */
static bool has_format(const unpacking *job, const char *name, int data_axes) {
    const rf_array *format = &job->members[RF_SCIPY_FORMAT].array;
    const int64_t step = format->scalar.kind == 'U' ? 4 : 1;
    if (format->count != 1 || format->scalar.size != 3 * step || job->data->axes != data_axes)
        return false;
    const char *letter = format->data + (format->scalar.big_endian ? step - 1 : 0);
    return letter[0] == name[0] && letter[step] == name[1] && letter[2 * step] == name[2];
}

static rf_status unpack(unpacking *job) {
    rf_entries *entries = &job->entries;
    const rf_array *shape;
    const int64_t axes = job->members[RF_SCIPY_SHAPE].array.count == 1 ? 1 : 2;
    int64_t size;
    RF_TRY(need(job, RF_SCIPY_SHAPE, 1, axes, &shape));
    entries->rows = axes == 1 ? 1 : integer_at(shape, 0, 0);
    entries->cols = integer_at(shape, 0, axes - 1);
    if (entries->rows < 0 || entries->cols < 0 ||
        __builtin_mul_overflow(entries->rows, entries->cols, &size))
        return rf_refuse("the sparse matrix's shape is negative, or has 2^63 elements or more");
    RF_TRY(rf_entries_allocate(entries, job->data->count));
    if (has_format(job, "csr", 1))
        return unpack_compressed(job, entries->rows, false);
    if (has_format(job, "csc", 1))
        return unpack_compressed(job, entries->cols, true);
    if (has_format(job, "bsr", 3) && job->data->shape[1] && job->data->shape[2])
        return unpack_compressed(job, entries->rows / job->data->shape[1], false);
    if (has_format(job, "coo", 1))
        return unpack_coordinates(job, axes);
    if (has_format(job, "dia", 2))
        return unpack_diagonals(job);
    return rf_refuse("\"format\" and \"data\" are not those of a csr, csc, bsr, coo or dia matrix; "
                     "to read one array, give FILE.npz:NAME");
}

rf_status rf_read_scipy(rf_reading *reading, const rf_member members[RF_SCIPY_MEMBERS]) {
    unpacking job = {.members = members, .data = &members[RF_SCIPY_DATA].array};
    job.entries.stored = rf_natural_type(job.data->scalar);
    job.entries.whole = job.data->scalar.kind != 'f';
    job.type = reading->options.type ? reading->options.type : job.entries.stored;
    rf_status status = unpack(&job);
    if (!status) {
        rf_warn_of_losses(reading, &job.losses, job.type);
        status = rf_adopt_entries(reading, &job.entries);
    }
    rf_entries_free(&job.entries);
    return status;
}
