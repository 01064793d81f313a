/* Labels rows by f32 scores, a vector's worth of rows at a time. While scores are summed, the lanes
 * hold centres, so any rows can go together. Transposes then give each lane a row of its own. */
#include "cpu/search/kernels.h"

#include "cpu/kmeans/kernels.h"

enum {
    GROUP = RF_FLOAT_LANES,
    /* With two vectors of centres, or twice as many rows with one, the sums fill 8 registers. */
    TILE_ROWS = 4,
    LISTED = 256 /* rows whose bounds are tested before any is scored */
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

/* `rows` has GROUP rows, of which `count` are wanted. Gives how many of those are not decided. */
static int64_t label_group(workspace *space, const int64_t *rows, int64_t count) {
    const rf_labelling *work = space->work;
    if (rf_is_sparse(&work->x))
        for (int r = 0; r < GROUP; r++)
            score_sparse_row(space, rows[r], r);
    else
        score_dense_rows(space, rows);
    const two_least found = least_of_rows(space);
    rf_floats squares = {0};
    rf_transpose_square(RF_F32, space->squares);
    EACH_ROW squares += (rf_floats)space->squares[r];
    int64_t undecided = 0;
    for (int r = 0; r < count; r++) {
        const rf_row_bounds bounds = work->bounds[rows[r]] =
            rf_bounds_from_scores(found.least[r], found.second[r], squares[r],
                                  work->centres.squares[found.centre[r]], work->centres.slack);
        work->labels[rows[r]] = rf_keeps_label(bounds) ? found.centre[r] : -1;
        undecided += !rf_keeps_label(bounds);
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
    int64_t rows[LISTED + 2 * GROUP] = {0}, held = 0, undecided = 0;
    for (; first < end; first += LISTED) {
        held += list_doubtful(work, first, rf_min(first + LISTED, end), rows + held);
        int64_t done = 0;
        for (; done + GROUP <= held; done += GROUP) {
            for (int64_t n = done + GROUP; n < rf_min(done + 2 * (int64_t)GROUP, held); n++)
                rf_fetch_ahead(&work->x, rows[n], 0, rf_min(work->x.cols, LISTED));
            undecided += label_group(&space, rows + done, GROUP);
        }
        held -= done;
        memmove(rows, rows + done, (size_t)held * sizeof *rows);
    }
    for (int64_t n = held; held && n < GROUP; n++)
        rows[n] = rows[0];
    return undecided + (held ? label_group(&space, rows, held) : 0);
}

const rf_kmeans_kernels RF_ISA(rf_kmeans) = {.lanes = GROUP,
                                             .label = label,
                                             .move_rows = RF_ISA(rf_move_rows),
                                             .round_centre = RF_ISA(rf_round_centre)};
