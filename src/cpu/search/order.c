#include "cpu/search/order.h"

#include "cpu/search/engine.h"

/* ---- Selecting ---- */

/* Lomuto's scheme around the last key, with no branch to mispredict. Gives where that key ends. */
static int64_t partition(uint64_t *keys, rf_range range) {
    const uint64_t pivot = keys[range.end - 1];
    int64_t place = range.first;
    for (int64_t k = range.first; k < range.end; k++) {
        const uint64_t key = keys[k];
        keys[k] = keys[place];
        keys[place] = key;
        place += key <= pivot;
    }
    return place - 1;
}

/* The place of the median of three keys. */
static int64_t find_pivot(const uint64_t *keys, rf_range range, uint64_t *random) {
    int64_t at[3];
    for (int n = 0; n < 3; n++)
        at[n] = rf_random_place(range, random);
    const bool rising = keys[at[0]] < keys[at[1]];
    const int middle = rising == (keys[at[1]] < keys[at[2]]);
    return at[middle + 2 * (!middle & (rising == (keys[at[0]] < keys[at[2]])))];
}

void rf_select_key(uint64_t *keys, int64_t count, int64_t rank) {
    uint64_t random = RF_FIRST_RANDOM;
    for (rf_range range = {0, count}; rf_length(range) > 1;) {
        const int64_t chosen = find_pivot(keys, range, &random);
        const uint64_t pivot = keys[chosen];
        keys[chosen] = keys[range.end - 1];
        keys[range.end - 1] = pivot;
        const int64_t place = partition(keys, range);
        range.first = place <= rank ? place + 1 : range.first;
        range.end = place >= rank ? place : range.end;
    }
}

/* ---- Sorting: by each byte of the floats, from the lowest ---- */

void rf_sort_keys(uint64_t *keys, int64_t count, uint64_t *spare) {
    for (int shift = 32; shift < 64; shift += 8) {
        const uint64_t *from = shift % 16 ? spare : keys;
        uint64_t *to = shift % 16 ? keys : spare;
        int64_t starts[257] = {0};
        for (int64_t k = 0; k < count; k++)
            starts[(from[k] >> shift & 255) + 1]++;
        for (int digit = 0; digit < 256; digit++)
            starts[digit + 1] += starts[digit];
        for (int64_t k = 0; k < count; k++)
            to[starts[from[k] >> shift & 255]++] = from[k];
    }
}

/* ---- The order of a k-d tree ---- */

typedef struct cells {
    rf_context *context;
    rf_matrix x;
    int64_t leaf;
} cells;

RF_INLINE double element(const rf_matrix *x, rf_type type, uint64_t key, int64_t col) {
    return rf_load(x->data, type, rf_key_row(key) * x->row_stride + col * x->col_stride);
}

/* Gives each row its element in the column where a sample of them is widest. The sample's least is
 * subtracted first, so that floats tell rows apart far from the origin. */
RF_INLINE void set_keys(const cells *all, uint64_t *keys, int64_t count, rf_type type) {
    enum { SAMPLES = 16 };
    const rf_matrix x = all->x;
    const int64_t step = rf_divide_up(count, count > 1024 ? 4 * SAMPLES : SAMPLES);
    int64_t widest = 0;
    double width = -1, start = 0;
    for (int64_t col = 0; col < x.cols; col++) {
        double low = rf_infinity(), high = -low;
        for (int64_t k = 0; k < count; k += step) {
            const double value = element(&x, type, keys[k], col);
            low = value < low ? value : low;
            high = value > high ? value : high;
        }
        if (high - low > width) {
            width = high - low;
            widest = col;
            start = low;
        }
    }
    const double scale = width > 0x1p-1000 ? 1 / width : 1;
    for (int64_t k = 0; k < count && !rf_interrupted_at(all->context, k); k++)
        keys[k] = rf_key_of((float)((element(&x, type, keys[k], widest) - start) * scale),
                            rf_key_row(keys[k]));
}

static void split(const cells *all, uint64_t *keys, int64_t count) {
    enum { POLLED = 4096 };
    while (count > all->leaf && !(count > POLLED && rf_interrupted(all->context))) {
        if (all->x.type == RF_F32)
            set_keys(all, keys, count, RF_F32);
        else
            set_keys(all, keys, count, all->x.type);
        const int64_t half = all->leaf
                             << (63 - rf_leading_zeros((uint64_t)((count - 1) / all->leaf)));
        rf_select_key(keys, count, half);
        split(all, keys, half);
        keys += half;
        count -= half;
    }
}

int64_t rf_order_spatially(rf_context *context, const rf_matrix *x, rf_range rows, int64_t leaf,
                           uint64_t *keys) {
    const cells all = {context, rf_some_rows(x, rows.first, rf_length(rows)), leaf};
    int64_t count = 0;
    for (int64_t r = 0; r < rf_length(rows) && !rf_interrupted_at(context, r); r++) {
        bool finite = true;
        for (int64_t col = 0; col < x->cols; col++)
            finite &= rf_is_finite(element(&all.x, x->type, (uint64_t)r, col));
        keys[count] = (uint64_t)r;
        count += finite;
    }
    split(&all, keys, count);
    return count;
}
