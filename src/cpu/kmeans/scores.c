/* Labels rows by f32 scores, a vector's worth of rows at a time. While scores are summed, the lanes
 * hold centres, so any rows can go together. Transposes then give each lane a row of its own.
 * Short rows would not repay those, and have a lane each from the start. */
#include "cpu/search/kernels.h"

#include "cpu/kmeans/kernels.h"

enum {
    GROUP = RF_FLOAT_LANES,
    /* With two vectors of centres, or twice as many rows with one, the sums fill 8 registers. */
    TILE_ROWS = 4,
    SHORT_COLS = 16,
    TILE_CENTRES = 4,      /* for short rows; it divides a panel */
    LISTED = 256,          /* rows whose bounds are tested at a time */
    MOST_HELD = 2 * LISTED /* doubtful rows that are scored together */
};

typedef struct workspace {
    const rf_labelling *work;
    int64_t padded; /* columns */
    float *rows, *scores;
    rf_lane *wide;
    rf_lane squares[GROUP]; /* floats, whose sum is a row's */
} workspace;

#define EACH_ROW RF_UNROLL for (int r = 0; r < GROUP; r++)

/* ---- Scores ---- */

RF_INLINE rf_floats load_floats(const float *first) {
    return (rf_floats)rf_load_vector(first);
}

RF_INLINE rf_floats centred_floats(const float *row, const float *origin, int64_t count, float *out,
                                   rf_floats squares) {
    const rf_floats x = count == GROUP
                            ? load_floats(row)
                            : (rf_floats)rf_load_bytes(row, count * (int64_t)sizeof(float));
    const rf_floats z = *(rf_floats *)out = x - load_floats(origin);
    return rf_multiply_add_floats(z, z, squares);
}

RF_INLINE void load_dense_row(workspace *space, int64_t i, int r) {
    const rf_matrix *x = &space->work->x;
    const rf_packed_centres *centres = &space->work->centres;
    const int64_t cols = x->cols;
    float *out = space->rows + r * space->padded;
    rf_floats squares = {0};
    if (x->type == RF_F32 && x->col_stride == 1) {
        const float *row = (const float *)x->data + i * x->row_stride;
        int64_t k = 0;
        for (; k + GROUP <= cols; k += GROUP)
            squares = centred_floats(row + k, centres->narrow_origin + k, GROUP, out + k, squares);
        if (k < cols)
            squares =
                centred_floats(row + k, centres->narrow_origin + k, cols - k, out + k, squares);
        space->squares[r] = (rf_lane)squares;
        return;
    }
    const bool in_place = x->type == RF_F64 && x->col_stride == 1;
    const double *row =
        in_place ? (const double *)x->data + i * x->row_stride : (const double *)space->wide;
    if (!in_place)
        rf_fetch(x, i, 0, cols, space->wide);
    for (int64_t k = 0; k < cols; k += GROUP) {
        rf_lane_floats halves[2] = {0};
        RF_UNROLL
        for (int64_t h = 0, at = k; h < 2; h++, at += RF_LANES)
            if (at < cols)
                halves[h] = rf_to_floats((at + RF_LANES <= cols
                                              ? rf_load_vector(row + at)
                                              : rf_load_lane_part(row, RF_F64, at, cols - at)) -
                                         rf_load_vector(centres->origin + at));
        const rf_floats z = *(rf_floats *)(out + k) = (rf_floats)rf_join(halves[0], halves[1]);
        squares = rf_multiply_add_floats(z, z, squares);
    }
    space->squares[r] = (rf_lane)squares;
}

/* `rows` rows from `top` on, by the panel of centres from `first` on. */
RF_INLINE void score_tile(const workspace *space, int top, int rows, int64_t first, int vectors) {
    const rf_packed_centres *centres = &space->work->centres;
    const int64_t cols = space->work->x.cols, padded = space->padded;
    const rf_floats *w = (const rf_floats *)(centres->elements + first * cols);
    const float *z = space->rows + top * padded;
    rf_floats sums[2 * TILE_ROWS];
    RF_UNROLL
    for (int n = 0; n < rows * vectors; n++)
        sums[n] = load_floats(centres->keys + first + (int64_t)(n % vectors) * GROUP);
    for (int64_t k = 0; k < cols; k++, w += vectors) {
        RF_UNROLL
        for (int n = 0; n < rows * vectors; n++)
            sums[n] = rf_multiply_add_floats(rf_splat_floats(z[n / vectors * padded + k]),
                                             w[n % vectors], sums[n]);
    }
    RF_UNROLL
    for (int n = 0; n < rows * vectors; n++)
        ((rf_floats *)(space->scores + (top + n / vectors) * centres->width + first))[n % vectors] =
            sums[n];
}

RF_INLINE void score_dense_rows(workspace *space, const int64_t *rows) {
    enum { NARROW_ROWS = GROUP < 2 * TILE_ROWS ? GROUP : 2 * TILE_ROWS };
    const rf_packed_centres *centres = &space->work->centres;
    for (int r = 0; r < GROUP; r++)
        load_dense_row(space, rows[r], r);
    for (int top = 0; centres->panel == GROUP && top < GROUP; top += NARROW_ROWS)
        score_tile(space, top, NARROW_ROWS, 0, 1);
    for (int64_t first = 0; centres->panel > GROUP && first < centres->width;
         first += centres->panel)
        for (int top = 0; top < GROUP; top += TILE_ROWS)
            score_tile(space, top, TILE_ROWS, first, 2);
}

/* There is one panel, so an entry reads one run of memory. */
static void score_sparse_row(workspace *space, int64_t i, int r) {
    const rf_matrix *x = &space->work->x;
    const rf_packed_centres *centres = &space->work->centres;
    const int64_t vectors = centres->width / GROUP, end = rf_row_start(x, i + 1);
    rf_floats *restrict scores = (rf_floats *)space->scores + r * vectors;
    float squares = 0;
    for (int64_t v = 0; v < vectors; v++)
        scores[v] = load_floats(centres->keys + v * GROUP);
    for (int64_t entry = rf_row_start(x, i); entry < end; entry++) {
        const float z = (float)rf_load(x->data, x->type, entry);
        const rf_floats *w =
            (const rf_floats *)centres->elements + rf_entry_column(x, entry) * vectors;
        squares += z * z;
        for (int64_t v = 0; v < vectors; v++)
            scores[v] = rf_multiply_add_floats(rf_splat_floats(z), w[v], scores[v]);
    }
    space->squares[r] = (rf_lane)(rf_floats){squares};
}

/* ---- The two least ---- */

typedef struct two_least {
    rf_floats least, second;
    rf_float_mask centre; /* of the least */
} two_least;

RF_INLINE void offer(two_least *found, rf_floats score, rf_float_mask centre) {
    const rf_float_mask better = score < found->least;
    found->centre = (better & centre) | (~better & found->centre);
    found->second = rf_smaller_floats(rf_larger_floats(score, found->least), found->second);
    found->least = rf_smaller_floats(score, found->least);
}

/* A row's own, lane by lane. Its second stays no farther than the largest distance in range. */
RF_INLINE two_least least_in_lanes(const rf_floats *scores, int64_t vectors) {
    two_least found = {scores[0], rf_splat_floats(4 * RF_LARGEST_CENTRE_SQUARES),
                       rf_float_lane_numbers()};
    rf_float_mask centres = found.centre;
    for (int64_t v = 1; v < vectors; v++)
        offer(&found, scores[v], centres += GROUP);
    return found;
}

/* Every row's, each in a lane. */
RF_INLINE two_least least_of_rows(const workspace *space) {
    const int64_t vectors = space->work->centres.width / GROUP;
    rf_lane least[GROUP], second[GROUP], centre[GROUP];
    for (int r = 0; r < GROUP; r++) {
        const two_least own =
            least_in_lanes((const rf_floats *)space->scores + r * vectors, vectors);
        least[r] = (rf_lane)own.least;
        second[r] = (rf_lane)own.second;
        centre[r] = (rf_lane)own.centre;
    }
    rf_transpose_square(RF_F32, least);
    if (vectors > 1) {
        rf_transpose_square(RF_F32, second);
        rf_transpose_square(RF_F32, centre);
    }
    two_least found = {rf_splat_floats((float)rf_infinity()), (rf_floats)second[0], {0}};
    EACH_ROW {
        offer(&found, (rf_floats)least[r],
              vectors > 1 ? (rf_float_mask)centre[r] : r + (rf_float_mask){0});
        found.second = rf_smaller_floats((rf_floats)second[r], found.second);
    }
    return found;
}

static two_least score_rows(workspace *space, const int64_t *rows, rf_floats *squares) {
    if (rf_is_sparse(&space->work->x))
        for (int r = 0; r < GROUP; r++)
            score_sparse_row(space, rows[r], r);
    else
        score_dense_rows(space, rows);
    rf_transpose_square(RF_F32, space->squares);
    EACH_ROW *squares += (rf_floats)space->squares[r];
    return least_of_rows(space);
}

/* ---- Short rows ---- */

RF_INLINE bool has_short_rows(const rf_matrix *x) {
    return !rf_is_sparse(x) && x->cols <= SHORT_COLS && (x->type == RF_F32 || x->type == RF_F64);
}

/* A column of the rows that begin at `starts`, less the origin. */
RF_INLINE rf_floats centred_column(rf_type type, const rf_labelling *work, const int64_t *starts,
                                   int64_t col) {
    const int64_t offset = col * work->x.col_stride;
    if (type == RF_F32) {
        rf_floats column = {0};
        EACH_ROW column[r] = ((const float *)work->x.data + offset)[starts[r]];
        return column - work->centres.narrow_origin[col];
    }
    rf_lane low = {0}, high = {0};
    RF_UNROLL
    for (int r = 0; r < RF_LANES; r++) {
        low[r] = ((const double *)work->x.data + offset)[starts[r]];
        high[r] = ((const double *)work->x.data + offset)[starts[RF_LANES + r]];
    }
    const double origin = work->centres.origin[col];
    return (rf_floats)rf_join(rf_to_floats(low - origin), rf_to_floats(high - origin));
}

#define EACH_CENTRE RF_UNROLL for (int n = 0; n < TILE_CENTRES; n++)

RF_INLINE two_least score_short_rows(rf_type type, const rf_labelling *work, const int64_t *rows,
                                     rf_floats *squares) {
    const rf_packed_centres *centres = &work->centres;
    const int64_t cols = work->x.cols, panel = centres->panel;
    int64_t starts[GROUP];
    rf_floats z[SHORT_COLS];
    EACH_ROW starts[r] = rows[r] * work->x.row_stride;
    for (int64_t col = 0; col < cols; col++) {
        z[col] = centred_column(type, work, starts, col);
        *squares = rf_multiply_add_floats(z[col], z[col], *squares);
    }
    two_least found = {
        rf_splat_floats((float)rf_infinity()), rf_splat_floats(4 * RF_LARGEST_CENTRE_SQUARES), {0}};
    rf_float_mask centre = {0};
    for (int64_t first = 0; first < centres->count; first += panel)
        for (int64_t j = first; j < rf_min(first + panel, centres->count); j += TILE_CENTRES) {
            const float *w = centres->elements + first * cols + j - first;
            rf_floats sums[TILE_CENTRES];
            EACH_CENTRE sums[n] = rf_splat_floats(centres->keys[j + n]);
            for (int64_t col = 0; col < cols; col++, w += panel)
                EACH_CENTRE sums[n] =
                    rf_multiply_add_floats(z[col], rf_splat_floats(w[n]), sums[n]);
            EACH_CENTRE offer(&found, sums[n], centre + n);
            centre += TILE_CENTRES;
        }
    return found;
}

/* ---- Labels ---- */

/* What is known of the listed rows. Each stage takes them all, so that none waits for the last. */
typedef struct scored_rows {
    float least[MOST_HELD], second[MOST_HELD], squares[MOST_HELD], centre_squares[MOST_HELD];
    int32_t centre[MOST_HELD];
} scored_rows;

/* `rows` is padded to whole groups. */
static void score_listed(workspace *space, const int64_t *rows, int64_t count, scored_rows *out) {
    const rf_labelling *work = space->work;
    const bool short_rows = has_short_rows(&work->x);
    for (int64_t first = 0; first < count; first += GROUP) {
        for (int64_t n = first + GROUP; !short_rows && n < rf_min(first + GROUP + GROUP, count);
             n++)
            rf_fetch_ahead(&work->x, rows[n], 0, rf_min(work->x.cols, LISTED));
        rf_floats squares = {0};
        const two_least found =
            short_rows ? RF_AS(work->x.type, score_short_rows, work, rows + first, &squares)
                       : score_rows(space, rows + first, &squares);
        memcpy(out->least + first, &found.least, sizeof found.least);
        memcpy(out->second + first, &found.second, sizeof found.second);
        memcpy(out->centre + first, &found.centre, sizeof found.centre);
        memcpy(out->squares + first, &squares, sizeof squares);
    }
    for (int64_t n = 0; n < count; n++)
        out->centre_squares[n] = work->centres.squares[out->centre[n]];
}

/* Gives how many rows are not decided. */
static int64_t label_listed(workspace *space, const int64_t *rows, int64_t count) {
    const rf_labelling *work = space->work;
    const float slack = work->centres.slack;
    scored_rows all;
    rf_row_bounds bounds[MOST_HELD];
    int32_t undecided = 0;
    score_listed(space, rows, count, &all);
    for (int64_t n = 0; n < count; n++) { /* the compiler vectorises this */
        bounds[n] = rf_bounds_from_scores(all.least[n], all.second[n], all.squares[n],
                                          all.centre_squares[n], slack);
        const int32_t open = !rf_keeps_label(bounds[n]);
        all.centre[n] |= -open;
        undecided += open;
    }
    for (int64_t n = 0; n < count; n++) {
        work->bounds[rows[n]] = bounds[n];
        work->labels[rows[n]] = all.centre[n];
    }
    return undecided;
}

/* ---- Rows ---- */

/* Moves the bounds of some rows, and lists those that may have another label now. Bounds that did
 * not decide a row never will, so it does not matter which centre they were for. */
static int64_t list_doubtful(const rf_labelling *work, int64_t first, int64_t end, int64_t *rows) {
    const float *moves = work->centres.moves, *others_moves = work->centres.others_moves;
    int64_t count = 0;
    for (int64_t i = first; i < end; i++) {
        rows[count] = i;
        if (work->bounded) {
            const int64_t label = work->labels[i];
            work->bounds[i] = rf_moved_bounds(work->bounds[i], moves[label], others_moves[label]);
        }
        count += !work->bounded || !rf_keeps_label(work->bounds[i]);
    }
    return count;
}

static int64_t label(const rf_labelling *work, int64_t first, int64_t end, float *scratch) {
    workspace space = {.work = work, .rows = scratch};
    space.padded = rf_is_sparse(&work->x) ? 0 : rf_round_up(work->x.cols, RF_LABEL_PADDING);
    space.scores = scratch + GROUP * space.padded;
    space.wide = (rf_lane *)(space.scores + GROUP * work->centres.width);
    int64_t rows[MOST_HELD], undecided = 0;
    while (first < end) {
        int64_t held = 0;
        for (; first < end && held <= MOST_HELD - LISTED; first += LISTED)
            held += list_doubtful(work, first, rf_min(first + LISTED, end), rows + held);
        for (int64_t n = held; n % GROUP; n++)
            rows[n] = rows[0];
        undecided += label_listed(&space, rows, held);
    }
    return undecided;
}

const rf_kmeans_kernels RF_ISA(rf_kmeans) = {.lanes = GROUP,
                                             .label = label,
                                             .move_rows = RF_ISA(rf_move_rows),
                                             .round_centre = RF_ISA(rf_round_centre)};
