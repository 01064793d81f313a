/* Reading rows. Types, strides and storage end here: the kernels see vectors of doubles. */
#include "cpu/search/kernels.h"

RF_INLINE void fetch_run(const void *first, rf_type type, int64_t count, rf_lane *out) {
    int64_t k = 0;
#pragma GCC unroll 4
    for (; k + RF_LANES <= count; k += RF_LANES)
        *out++ = rf_load_lane(first, type, k);
    if (k < count)
        *out = rf_load_lane_part(first, type, k, count - k);
}

RF_INLINE void fetch_dense(const void *first, rf_type type, int64_t stride, int64_t count,
                           rf_lane *out) {
    if (stride == 1) {
        fetch_run(first, type, count, out);
        return;
    }
    out[rf_lanes_for(count) - 1] = rf_splat(0);
    for (int64_t k = 0; k < count; k++)
        ((double *)out)[k] = rf_load(first, type, k * stride);
}

static void fetch_sparse(const rf_matrix *x, int64_t row, int64_t col, int64_t count,
                         rf_lane *out) {
    memset(out, 0, (size_t)rf_lanes_for(count) * sizeof *out);
    const int64_t end = rf_row_start(x, row + 1);
    for (int64_t entry = rf_find_entry(x, row, col); entry < end; entry++) {
        const int64_t k = rf_entry_column(x, entry) - col;
        if (k >= count)
            break;
        ((double *)out)[k] = rf_load(x->data, x->type, entry);
    }
}

void rf_fetch(const rf_matrix *x, int64_t row, int64_t col, int64_t count, rf_lane *out) {
    if (rf_is_sparse(x)) {
        fetch_sparse(x, row, col, count, out);
        return;
    }
    const void *first = rf_element_address(x, row, col);
    const rf_type type = x->type;
#define FETCH(id, Stored, kind, result, load)                                                      \
    if (type == (id))                                                                              \
        fetch_dense(first, id, x->col_stride, count, out);
    if (rf_is_integer(type)) {
        RF_INTEGER_TYPES(FETCH)
    } else {
        RF_FLOATING_TYPES(FETCH)
    }
#undef FETCH
}

RF_INLINE void fetch_floats(const void *first, rf_type type, int64_t stride, int64_t count,
                            float *restrict out) {
    int64_t k = 0;
    if (type == RF_F64) {
        for (; stride == 1 && k + RF_LANES <= count; k += RF_LANES)
            rf_store_lane(out, RF_F32, k, rf_load_lane(first, type, k));
        for (; k < count; k++)
            out[k] = (float)rf_load(first, type, k * stride);
        return;
    }
    if (rf_is_integer(type)) {
        for (; stride == 1 && k < count; k++)
            out[k] = (float)(int32_t)rf_load_word(first, type, k);
    }
    for (; stride == 1 && k + RF_FLOAT_LANES <= count; k += RF_FLOAT_LANES) {
        const rf_lane floats = rf_load_floats(first, type, k);
        memcpy(out + k, &floats, sizeof floats);
    }
    if (stride == 1 && k < count) {
        const int64_t size = rf_type_size(type);
        const rf_lane bytes = rf_load_bytes((const char *)first + k * size, (count - k) * size);
        const rf_lane floats = rf_load_floats(&bytes, type, 0);
        memcpy(out + k, &floats, sizeof floats);
    }
    for (; stride != 1 && k < count; k++)
        out[k] = (float)rf_load(first, type, k * stride);
}

void rf_fetch_floats(const rf_matrix *x, int64_t row, int64_t col, int64_t count, float *out) {
#define FETCH(id, Stored, kind, result, load)                                                      \
    if ((rf_floats_hold(id) || (id) == RF_F64) && x->type == (id))                                 \
        fetch_floats(rf_element_address(x, row, col), id, x->col_stride, count, out);
    RF_ELEMENT_TYPES(FETCH)
#undef FETCH
}

#define EACH_LANE RF_UNROLL for (int r = 0; r < RF_LANES; r++)

RF_INLINE void gather_columns(const void *data, rf_type type, const int64_t starts[RF_LANES],
                              int64_t cols, int64_t stride, rf_lane *out) {
    int64_t k = 0;
    for (; stride == 1 && k + RF_LANES <= cols; k += RF_LANES) {
        rf_lane square[RF_LANES];
        EACH_LANE square[r] = rf_load_lane(data, type, starts[r] + k);
        rf_transpose_square(RF_F64, square);
        EACH_LANE *out++ = square[r];
    }
    for (; k < cols; k++) {
        rf_lane column = rf_splat(0);
        EACH_LANE column[r] = rf_load(data, type, starts[r] + k * stride);
        *out++ = column;
    }
}

RF_INLINE void fetch_columns(const rf_matrix *x, rf_type type, rf_range rows, rf_lane *out) {
    const int64_t cols = x->cols, stride = x->col_stride, down = x->row_stride;
    const void *data = x->data;
    for (; rf_length(rows) > 0; rows.first += RF_LANES, out += cols) {
        int64_t starts[RF_LANES];
        EACH_LANE starts[r] = rf_min(rows.first + r, rows.end - 1) * down;
        gather_columns(data, type, starts, cols, stride, out);
    }
}

void rf_fetch_columns(const rf_matrix *x, rf_range rows, rf_lane *out) {
#define FETCH(id, Stored, kind, result, load)                                                      \
    if (x->type == (id))                                                                           \
        fetch_columns(x, id, rows, out);
    RF_ELEMENT_TYPES(FETCH)
#undef FETCH
}

void rf_gather_columns(const rf_matrix *x, const int64_t rows[RF_LANES], rf_lane *out) {
    int64_t starts[RF_LANES];
    EACH_LANE starts[r] = rows[r] * x->row_stride;
#define GATHER(id, Stored, kind, result, load)                                                     \
    if (x->type == (id))                                                                           \
        gather_columns(x->data, id, starts, x->cols, x->col_stride, out);
    RF_ELEMENT_TYPES(GATHER)
#undef GATHER
}

rf_lane rf_grains(const rf_matrix *x, rf_range rows) {
    enum { COLUMNS = 64 };
    rf_lane columns[COLUMNS], least = rf_splat(rf_infinity());
    rf_matrix part = *x;
    rows.end = rf_min(rows.first + RF_LANES, rows.end);
    for (int64_t col = 0; col < x->cols; col += COLUMNS) {
        part.data = rf_element_address(x, 0, col);
        part.cols = rf_min(COLUMNS, x->cols - col);
        rf_fetch_columns(&part, rows, columns);
        least = rf_smaller(rf_least_grains(columns, part.cols), least);
    }
    return least;
}

int64_t rf_nonzeros(const rf_matrix *x, int64_t row, int64_t *columns, void *values, rf_type type) {
    enum { WORD_LANES = 64 / RF_LANES };
    rf_lane span[RF_SPAN_LANES];
    int64_t found = 0;
    for (int64_t col = 0; col < x->cols; col += RF_SPAN) {
        const int64_t count = rf_min(RF_SPAN, x->cols - col), lanes = rf_lanes_for(count);
        rf_fetch(x, row, col, count, span);
        for (int64_t first = 0; first < lanes; first += WORD_LANES) {
            uint64_t bits = 0;
            for (int64_t v = first; v < rf_min(first + WORD_LANES, lanes); v++)
                bits |= (uint64_t)rf_mask_bits(span[v] != 0.0) << (v - first) * RF_LANES;
            if (!columns)
                found += __builtin_popcountll(bits);
            for (; columns && bits; bits &= bits - 1, found++) {
                const int64_t k = first * RF_LANES + __builtin_ctzll(bits);
                columns[found] = col + k;
                rf_store(values, type, found, ((const double *)span)[k]);
            }
        }
    }
    return found;
}
