#include "api/validate.h"

#include "api/base.h"
#include "metrics/metrics.h"

/* Sizes in elements and in bytes stay below this, so that sums of two cannot overflow. */
static const int64_t SIZE_LIMIT = (int64_t)1 << 62;

static bool product_fits(int64_t a, int64_t b, int64_t *product) {
    return !__builtin_mul_overflow(a, b, product) && -SIZE_LIMIT < *product &&
           *product < SIZE_LIMIT;
}

rf_status rf_require_zero(const uint64_t *reserved, size_t bytes, const char *name) {
    for (size_t k = 0; k < bytes / sizeof *reserved; k++)
        if (reserved[k])
            return rf_fail(
                RF_ERROR_ARGUMENT,
                "the reserved part of %s is not zero: it is uninitialised, or meant for a "
                "later release of rowfold",
                name);
    return RF_OK;
}

const char *rf_metric_name(rf_metric metric) {
#define NAME(value, name, ...) [value] = #name,
    static const char *const names[RF_MOST_METRICS] = {RF_METRIC_TABLE(NAME, NAME, )};
    return (unsigned)metric < RF_MOST_METRICS ? names[metric] : NULL;
}

rf_status rf_validate_metric(rf_metric metric) {
    if (!rf_metric_name(metric))
        return rf_fail(RF_ERROR_ARGUMENT, "%d is not a metric", (int)metric);
    return RF_OK;
}

rf_status rf_validate_elements(rf_metric metric, const rf_matrix *x, const char *name) {
    if (rf_traits(metric).packed && rf_type_size(x->type) != 1)
        return rf_fail(RF_ERROR_ARGUMENT,
                       "%s takes rows of u8 or i8, with eight elements in each byte, but %s has "
                       "elements of %" PRId64 " bytes",
                       rf_metric_name(metric), name, rf_type_size(x->type));
    return RF_OK;
}

/* The addresses that a strided array spans. False if they overflow. */
static bool find_extent(const void *data, int64_t rows, int64_t cols, int64_t row_stride,
                        int64_t col_stride, int64_t size, rf_extent *extent) {
    int64_t down, across;
    if (!product_fits(rows - 1, row_stride, &down) || !product_fits(down, size, &down) ||
        !product_fits(cols - 1, col_stride, &across) || !product_fits(across, size, &across))
        return false;
    const uintptr_t below = (uintptr_t)(-rf_min(down, 0) - rf_min(across, 0));
    const uintptr_t above = (uintptr_t)(rf_max(down, 0) + rf_max(across, 0)) + (uintptr_t)size;
    *extent = (rf_extent){(uintptr_t)data - below, (uintptr_t)data + above};
    return extent->begin < extent->end;
}

static rf_status validate_strided(const void *data, const char *name, int64_t rows, int64_t cols,
                                  int64_t row_stride, int64_t col_stride, int64_t size,
                                  rf_extent *extent) {
    *extent = (rf_extent){0, 0};
    if (rows == 0 || cols == 0)
        return RF_OK;
    RF_TRY(rf_require(data, name));
    if (!find_extent(data, rows, cols, row_stride, col_stride, size, extent))
        return rf_fail(RF_ERROR_ARGUMENT,
                       "the size of %s, %" PRId64 " x %" PRId64 " with its strides, overflows",
                       name, rows, cols);
    if ((uintptr_t)data & (uintptr_t)(size - 1))
        return rf_fail(RF_ERROR_ARGUMENT, "%s is not aligned to its %" PRId64 "-byte elements",
                       name, size);
    return RF_OK;
}

rf_status rf_validate_array(const void *data, const char *name, int64_t rows, int64_t cols,
                            int64_t stride, int64_t size, rf_extent *extent) {
    return validate_strided(data, name, rows, cols, stride, 1, size, extent);
}

/* A matrix's elements, and for CSR its offsets and columns. */
typedef struct parts {
    rf_extent data, offsets, columns;
} parts;

static rf_status validate_parts(const rf_matrix *x, const char *name, parts *found) {
    *found = (parts){0};
    const int64_t size = rf_type_size(x->type), index_size = rf_index_size(x->storage);
    if (!rf_is_sparse(x))
        return validate_strided(x->data, name, x->rows, x->cols, x->row_stride, x->col_stride, size,
                                &found->data);
    if (x->entries < 0)
        return rf_fail(RF_ERROR_ARGUMENT, "%s has %" PRId64 " entries", name, x->entries);
    RF_TRY(rf_validate_array(x->data, name, 1, x->entries, 0, size, &found->data));
    RF_TRY(rf_validate_array(x->row_offsets, "row_offsets", 1, x->rows + 1, 0, index_size,
                             &found->offsets));
    return rf_validate_array(x->col_indices, "col_indices", 1, x->entries, 0, index_size,
                             &found->columns);
}

rf_status rf_validate_shape(const rf_matrix *x, const char *name) {
    if (!rf_is_known_type(x->type))
        return rf_fail(RF_ERROR_ARGUMENT, "%s has the unknown type %d", name, (int)x->type);
    if ((unsigned)x->space > RF_DEVICE || (unsigned)x->storage > RF_CSR64)
        return rf_fail(RF_ERROR_ARGUMENT, "%s has an unknown space or storage", name);
    if (x->rows < 0 || x->cols < 0)
        return rf_fail(RF_ERROR_ARGUMENT, "%s has the negative shape %" PRId64 " x %" PRId64, name,
                       x->rows, x->cols);
    int64_t size;
    if (rf_max(x->rows, x->cols) >= SIZE_LIMIT || !product_fits(x->rows, x->cols, &size))
        return rf_fail(RF_ERROR_ARGUMENT, "the size of %s, %" PRId64 " x %" PRId64 ", overflows",
                       name, x->rows, x->cols);
    return RF_OK;
}

rf_status rf_validate_view(const rf_matrix *x, const char *name, rf_matrix *view) {
    RF_TRY(rf_require(x, name));
    RF_TRY(rf_require_zero(x->reserved, sizeof x->reserved, name));
    RF_TRY(rf_validate_shape(x, name));
    const int64_t size = x->rows * x->cols;
    *view = *x;
    if (x->cols <= 1 || size == 0)
        view->col_stride = 1;
    if (x->rows <= 1 || size == 0)
        view->row_stride = x->cols;
    parts found;
    return validate_parts(view, name, &found);
}

static rf_status validate_csr_row(const rf_matrix *x, const char *name, int64_t row) {
    const int64_t start = rf_row_start(x, row), end = rf_row_start(x, row + 1);
    if (end < start || end > x->entries)
        return rf_fail(RF_ERROR_DATA,
                       "%s is a broken CSR: row %" PRId64 " has the offsets %" PRId64 " to %" PRId64
                       ", of %" PRId64 " entries",
                       name, row, start, end, x->entries);
    int64_t previous = -1;
    for (int64_t entry = start; entry < end; entry++) {
        const int64_t col = rf_entry_column(x, entry);
        if (col < 0 || col >= x->cols)
            return rf_fail(RF_ERROR_DATA,
                           "%s is a broken CSR: row %" PRId64 " has column %" PRId64
                           ", but there are %" PRId64 " columns",
                           name, row, col, x->cols);
        if (col <= previous)
            return rf_fail(RF_ERROR_DATA,
                           "%s is a broken CSR: row %" PRId64 " has column %" PRId64
                           " after %" PRId64 "; sort each row and merge repeats",
                           name, row, col, previous);
        previous = col;
    }
    return RF_OK;
}

/* Counts descents: entries from `begin` up to `end` whose column is not above the one before. */
RF_INLINE int32_t count_descents(const void *columns, rf_storage storage, int64_t begin,
                                 int64_t end) {
    int32_t descents = 0;
    for (int64_t k = begin; k < end; k++)
        descents += rf_index_at(columns, storage, k) <= rf_index_at(columns, storage, k - 1);
    return descents;
}

/* What validate_csr_row asks of every row, at the speed of memory: a descent occurs only where a
 * row begins, and each row's first and last are in range. */
RF_INLINE bool has_sound_rows(const rf_matrix *x, rf_storage storage) {
    enum { STRETCH = 1 << 14 }; /* entries that are still cached when their rows' ends are read */
    const void *columns = x->col_indices;
    int64_t counted = 1, descents = 0;
    for (int64_t row = 0, start = 0, end; row < x->rows; row++, start = end) {
        end = rf_index_at(x->row_offsets, storage, row + 1);
        if (end < start || end > x->entries)
            return false;
        if (end == start)
            continue;
        for (; counted < end; counted += STRETCH)
            descents +=
                count_descents(columns, storage, counted, rf_min(counted + STRETCH, x->entries));
        const int64_t first = rf_index_at(columns, storage, start);
        if (first < 0 || rf_index_at(columns, storage, end - 1) >= x->cols)
            return false;
        descents -= start > 0 && first <= rf_index_at(columns, storage, start - 1);
    }
    return descents == 0;
}

rf_status rf_validate_matrix(const rf_matrix *x, const char *name, rf_matrix *view) {
    RF_TRY(rf_validate_view(x, name, view));
    if (!rf_is_sparse(x) || x->space == RF_DEVICE || rf_base_of(x))
        return RF_OK;
    const int64_t first = rf_row_start(x, 0), last = rf_row_start(x, x->rows);
    if (first != 0 || last != x->entries)
        return rf_fail(RF_ERROR_DATA,
                       "%s is a broken CSR: its offsets run from %" PRId64 " to %" PRId64
                       ", not from 0 to %" PRId64,
                       name, first, last, x->entries);
    if (x->storage == RF_CSR32 ? has_sound_rows(x, RF_CSR32) : has_sound_rows(x, RF_CSR64))
        return RF_OK;
    for (int64_t row = 0; row < x->rows; row++)
        RF_TRY(validate_csr_row(x, name, row));
    return RF_OK;
}

rf_status rf_validate_comparable(const rf_matrix *a, const rf_matrix *b) {
    if (a->space != b->space)
        return rf_fail(RF_ERROR_ARGUMENT, "one matrix is on the host and the other on a GPU");
    if (a->cols != b->cols)
        return rf_fail(RF_ERROR_SHAPE,
                       "the rows differ in length: the shapes are %" PRId64 " x %" PRId64
                       " and %" PRId64 " x %" PRId64,
                       a->rows, a->cols, b->rows, b->cols);
    return RF_OK;
}

rf_status rf_validate_apart(rf_extent output, rf_extent other, const char *name) {
    if (output.begin < other.end && other.begin < output.end)
        return rf_fail(RF_ERROR_ARGUMENT, "an output overlaps %s", name);
    return RF_OK;
}

rf_status rf_validate_apart_from(rf_extent output, const rf_matrix *x, const char *name) {
    parts found;
    RF_TRY(validate_parts(x, name, &found));
    RF_TRY(rf_validate_apart(output, found.data, name));
    RF_TRY(rf_validate_apart(output, found.offsets, name));
    return rf_validate_apart(output, found.columns, name);
}

rf_status rf_find_segments(const rf_matrix *x, const rf_reduce_options *options,
                           rf_segments *segments) {
    RF_TRY(rf_require_zero(options->reserved, sizeof options->reserved, "options"));
    const int64_t total = x->rows * x->cols;
    switch (options->over) {
    case RF_WHOLE:
        *segments = (rf_segments){1, total, total, NULL};
        return RF_OK;
    case RF_ROWS:
        *segments = (rf_segments){x->rows, x->cols, total, NULL};
        return RF_OK;
    case RF_COLUMNS:
        *segments = (rf_segments){x->cols, x->rows, total, NULL};
        return RF_OK;
    case RF_BLOCKS:
        if (options->block < 1)
            return rf_fail(RF_ERROR_ARGUMENT, "a block of %" PRId64 " elements is not possible",
                           options->block);
        *segments = (rf_segments){rf_divide_up(total, options->block),
                                  rf_min(options->block, total), total, NULL};
        return RF_OK;
    case RF_SEGMENTS:
        if (options->segments < 0 || options->segments == INT64_MAX)
            return rf_fail(RF_ERROR_ARGUMENT, "%" PRId64 " segments are not possible",
                           options->segments);
        *segments = (rf_segments){options->segments, 0, total, options->offsets};
        return RF_OK;
    }
    return rf_fail(RF_ERROR_ARGUMENT, "%d is not something to reduce over", (int)options->over);
}

rf_status rf_require_plain_reduction(const rf_reduce_options *options, const char *what) {
    if (options->type || options->keys || options->weights || options->exclusive)
        return rf_fail(RF_ERROR_ARGUMENT, "%s takes no result type, keys or weights", what);
    return RF_OK;
}
