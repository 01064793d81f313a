/* SciPy's sparse matrices: CSR, CSC, BSR, COO and DIA, each turned into a list of entries. */
#include "io/array.h"
#include "io/sparse.h"

const char *const rf_scipy_names[RF_SCIPY_MEMBERS] = {
    "format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets"};

typedef struct unpacking {
    const rf_member *members;
    const rf_stored_array *data, *shape;
    rf_type type;
    bool verbatim; /* the file's values are the entries', byte for byte, and stay so */
    rf_entries entries;
    rf_losses losses;
} unpacking;

/* Element k along the last axis, on `line` of the first. Values out of range become INT64_MIN. */
static int64_t integer_at(const rf_stored_array *array, int64_t line, int64_t k) {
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
                      const rf_stored_array **array) {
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
    const int64_t k = entries->count++;
    rf_place_entry(entries, k, row, col);
    if (job->verbatim) {
        memcpy(entries->value.data + k * 8, job->data->data + offset, 8);
        return RF_OK;
    }
    const long double exact = rf_scalar_value(job->data->scalar, job->data->data + offset);
    rf_number number = {(double)exact, entries->whole, false};
    if (number.value != exact && isfinite(exact)) {
        number.value = job->type == RF_F64 ? (double)exact : (double)(float)exact;
        number.rounded = true;
    }
    rf_events *loss = rf_is_integer(job->type) ? NULL : rf_loss_of(&job->losses, number, job->type);
    if (loss)
        rf_record(loss, row, col, (rf_span){0});
    if (entries->type == RF_U64)
        ((uint64_t *)entries->value.data)[k] =
            number.rounded ? (uint64_t)exact : (uint64_t)number.value;
    else if (entries->type == RF_I64)
        ((int64_t *)entries->value.data)[k] =
            number.rounded ? (int64_t)exact : (int64_t)number.value;
    else
        rf_store(entries->value.data, entries->type, k, number.value);
    return RF_OK;
}

static rf_status add_block(unpacking *job, int64_t k, int64_t row, int64_t col) {
    const rf_stored_array *data = job->data;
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
    const rf_stored_array *indices, *starts;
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

static rf_status unpack_rows_and_columns(unpacking *job) {
    const rf_stored_array *rows, *cols;
    RF_TRY(need(job, RF_SCIPY_ROW, 1, job->data->count, &rows));
    RF_TRY(need(job, RF_SCIPY_COL, 1, job->data->count, &cols));
    for (int64_t k = 0; k < job->data->count; k++)
        RF_TRY(add_block(job, k, integer_at(rows, 0, k), integer_at(cols, 0, k)));
    return RF_OK;
}

/* "coords" has a line for each axis. They give an entry's place in row-major order. */
static rf_status unpack_coordinates(unpacking *job) {
    const rf_stored_array *coords;
    const int64_t count = job->data->count, axes = job->shape->count;
    RF_TRY(need(job, RF_SCIPY_COORDS, 2, axes * count, &coords));
    if (coords->shape[0] != axes)
        return rf_refuse("\"coords\" should have a row for each axis");
    for (int64_t k = 0; k < count; k++) {
        int64_t place = 0;
        for (int64_t axis = 0; axis < axes; axis++) {
            const int64_t index = integer_at(coords, axis, k);
            const int64_t length = integer_at(job->shape, 0, axis);
            if (index < 0 || index >= length)
                return rf_refuse("entry %" PRId64 " has the index %" PRId64 " on axis %" PRId64
                                 ", whose length is %" PRId64,
                                 k, index, axis, length);
            place = place * length + index;
        }
        RF_TRY(add_block(job, k, place / job->entries.cols, place % job->entries.cols));
    }
    return RF_OK;
}

/* data[d, c] is the element in column c of diagonal offsets[d]; what falls outside is padding. */
static rf_status unpack_diagonals(unpacking *job) {
    const rf_stored_array *offsets, *data = job->data;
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
    const rf_stored_array *format = &job->members[RF_SCIPY_FORMAT].array;
    const int64_t step = format->scalar.kind == 'U' ? 4 : 1;
    if (format->count != 1 || format->scalar.size != 3 * step || job->data->axes != data_axes)
        return false;
    const char *letter = format->data + (format->scalar.big_endian ? step - 1 : 0);
    return letter[0] == name[0] && letter[step] == name[1] && letter[2 * step] == name[2];
}

/* As for a dense array, one axis is a row, and those after the first are flattened. */
static rf_status read_shape(unpacking *job) {
    const int64_t axes = job->members[RF_SCIPY_SHAPE].array.count;
    RF_TRY(need(job, RF_SCIPY_SHAPE, 1, axes >= 1 && axes <= RF_MOST_STORED_AXES ? axes : 2,
                &job->shape));
    job->entries.rows = job->entries.cols = 1;
    for (int64_t axis = 0, size = 1; axis < axes; axis++) {
        const int64_t length = integer_at(job->shape, 0, axis);
        if (length < 0 || __builtin_mul_overflow(size, rf_max(length, 1), &size))
            return rf_refuse("the sparse matrix's shape is negative, or has 2^63 elements or more");
        *(axis == 0 && axes > 1 ? &job->entries.rows : &job->entries.cols) *= length;
    }
    return RF_OK;
}

static rf_status unpack(unpacking *job) {
    rf_entries *entries = &job->entries;
    RF_TRY(read_shape(job));
    RF_TRY(rf_entries_allocate(entries, job->data->count));
    if (has_format(job, "coo", 1) && job->members[RF_SCIPY_COORDS].array.data)
        return unpack_coordinates(job);
    if (job->shape->count > 2)
        return rf_refuse("a sparse array of more than two axes should be coo, with \"coords\"");
    if (has_format(job, "csr", 1))
        return unpack_compressed(job, entries->rows, false);
    if (has_format(job, "csc", 1))
        return unpack_compressed(job, entries->cols, true);
    if (has_format(job, "bsr", 3) && job->data->shape[1] && job->data->shape[2])
        return unpack_compressed(job, entries->rows / job->data->shape[1], false);
    if (has_format(job, "coo", 1))
        return unpack_rows_and_columns(job);
    if (has_format(job, "dia", 2))
        return unpack_diagonals(job);
    return rf_refuse("\"format\" and \"data\" are not those of a csr, csc, bsr, coo or dia matrix; "
                     "to read one array, give FILE.npz:NAME");
}

static rf_type entry_type(rf_scalar scalar) {
    if (scalar.kind == 'f')
        return rf_natural_type(scalar);
    return scalar.kind == 'u' && scalar.size == 8 ? RF_U64 : RF_I64;
}

rf_status rf_read_scipy(rf_reading *reading, const rf_member members[RF_SCIPY_MEMBERS]) {
    unpacking job = {.members = members, .data = &members[RF_SCIPY_DATA].array};
    job.entries.type = entry_type(job.data->scalar);
    job.entries.boolean = job.data->scalar.kind == 'b';
    job.entries.whole = job.data->scalar.kind != 'f';
    job.type = reading->options.type ? reading->options.type : job.entries.type;
    job.verbatim =
        job.data->scalar.size == 8 && !job.data->scalar.big_endian && job.type == job.entries.type;
    rf_status status = unpack(&job);
    if (!status)
        status = rf_settle_losses(reading, &job.losses, job.type);
    if (!status)
        status = rf_adopt_entries(reading, &job.entries);
    rf_entries_free(&job.entries);
    return status;
}
