/* The arithmetic of the running sums. Each vector of a centre's columns has a cascade. Rows are
 * finite, so it needs no word for elements that are not. */
#include "cpu/search/kernels.h"

#include "cpu/kmeans/kernels.h"
#include "exact/cascade.h"

RF_INLINE rf_ball *sums_of(const rf_running_sums *sums, int64_t table, int64_t centre) {
    return (rf_ball *)(sums->sums + (table * sums->centres.rows + centre) * sums->pitch);
}

RF_INLINE rf_cell cascade_in(rf_ball *words) {
    return (rf_cell){(double *)words, RF_LANES, .eager = true};
}

/* `from` is NULL for a row that was in no sum. */
RF_INLINE void move_vector(rf_ball *from, rf_ball *to, int64_t v, rf_lane x) {
    rf_cascade_add(cascade_in(to + v), x);
    if (from)
        rf_cascade_add(cascade_in(from + v), -x);
}

RF_INLINE void move_in_place(const rf_matrix *x, int64_t i, rf_ball *from, rf_ball *to,
                             rf_type type) {
    const void *row = rf_element_address(x, i, 0);
    const int64_t whole = x->cols / RF_LANES, rest = x->cols % RF_LANES;
    for (int64_t v = 0; v < whole; v++)
        move_vector(from, to, v, rf_load_lane(row, type, v * RF_LANES));
    if (rest)
        move_vector(from, to, whole, rf_load_lane_part(row, type, whole * RF_LANES, rest));
}

static void move_any_row(const rf_matrix *x, int64_t i, rf_ball *from, rf_ball *to) {
    if (rf_is_sparse(x)) {
        for (int64_t entry = rf_row_start(x, i); entry < rf_row_start(x, i + 1); entry++) {
            const int64_t col = rf_entry_column(x, entry);
            move_vector(from, to, col / RF_LANES,
                        rf_only_if(rf_lane_numbers() == col % RF_LANES,
                                   rf_splat(rf_load(x->data, x->type, entry))));
        }
        return;
    }
    rf_lane span[RF_SPAN_LANES];
    for (int64_t col = 0; col < x->cols; col += RF_SPAN) {
        const int64_t count = rf_min(RF_SPAN, x->cols - col);
        rf_fetch(x, i, col, count, span);
        for (int64_t v = 0; v < rf_lanes_for(count); v++)
            move_vector(from, to, col / RF_LANES + v, span[v]);
    }
}

/* The rows that have moved are listed first, so that each can be fetched ahead. */
void RF_ISA(rf_move_rows)(const rf_running_sums *sums, const int64_t *labels, int64_t first,
                          int64_t end, int64_t table) {
    enum { LISTED = 1024, AHEAD = 4, AHEAD_COLS = 128 };
    const rf_matrix *x = &sums->x;
    const bool in_place = !rf_is_sparse(x) && x->col_stride == 1;
    int64_t *counts = sums->counts + table * sums->count_pitch;
    for (int64_t rows[LISTED] = {0}; first < end; first += LISTED) {
        int64_t moved = 0;
        for (int64_t i = first; i < rf_min(first + LISTED, end); i++) {
            rows[moved] = i;
            moved += labels[i] != sums->summed[i];
        }
        for (int64_t n = 0; n < moved; n++) {
            const int64_t i = rows[n], old = sums->summed[i];
            rf_ball *from = old < 0 ? NULL : sums_of(sums, table, old);
            rf_ball *to = sums_of(sums, table, labels[i]);
            rf_fetch_ahead(x, rows[rf_min(n + AHEAD, moved - 1)], 0, rf_min(x->cols, AHEAD_COLS));
            if (in_place && x->type == RF_F32)
                move_in_place(x, i, from, to, RF_F32);
            else if (in_place && x->type == RF_F64)
                move_in_place(x, i, from, to, RF_F64);
            else
                move_any_row(x, i, from, to);
            counts[labels[i]]++;
            if (from)
                counts[old]--;
            sums->summed[i] = (int32_t)labels[i];
        }
    }
}

bool RF_ISA(rf_round_centre)(const rf_running_sums *sums, int64_t centre, int64_t count) {
    const rf_matrix *centres = &sums->centres;
    const rf_lane rows = rf_splat((double)count);
    void *out = (void *)rf_element_address(centres, centre, 0);
    for (int64_t v = 0, col = 0; col < centres->cols; v++, col += RF_LANES) {
        rf_ball words = sums_of(sums, 0, centre)[v];
        for (int64_t table = 1; table < sums->tables; table++)
            rf_cascade_merge(cascade_in(&words), cascade_in(sums_of(sums, table, centre) + v));
        const rf_ball sum = rf_cascade_ball(cascade_in(&words)), narrow = rf_ball_flatten(sum);
        const rf_rounded mean =
            centres->type == RF_F64
                ? rf_finish(RF_FORMULA_MEAN, true, sum, sum, sum, rows, 0)
                : rf_finish(RF_FORMULA_MEAN, false, narrow, narrow, narrow, rows, 0);
        if (rf_any(~mean.settled))
            return false;
        if (col + RF_LANES <= centres->cols)
            rf_store_lane(out, centres->type, col, mean.value);
        for (int64_t k = 0; col + RF_LANES > centres->cols && col + k < centres->cols; k++)
            rf_store(out, centres->type, col + k, mean.value[k]);
    }
    return true;
}
