/* The engine for metrics that count bits. Rows are packed 32 bits to a word, and a pair takes an
 * AND and a population count for each word.
 *
 * A piece of b holds the same word of many rows side by side, so a query meets a whole vector of
 * them at once and no lanes need adding up. Counts gather in bytes, and are widened before those
 * could overflow.
 *
 * The `equal` engine counts the integers that differ in the same way, from rows as they are stored.
 * Of n elements, n - e differ if e are equal. That is a + b - 2 c for a = b = n / 2 and c = e / 2.
 */
#include "cpu/search/bytes.h"
#include "cpu/search/counts.h"

enum {
    WORD_BITS = 32,
    PANEL_VECTORS = 4,
    PANEL_ROWS = PANEL_VECTORS * RF_FLOAT_LANES,
    PIECE_BYTES = 128 << 10 /* a piece of b stays in the second-level cache */
};

typedef struct bit_rows {
    float *counts;   /* NaN for padding, and for a row that is not finite */
    uint32_t *words; /* a: [row][word]. b: [panel][word][row] */
} bit_rows;

/* The bytes of an element that is compared whole, or 0 if bits are counted. */
RF_INLINE int size_compared(const rf_problem *problem) {
    return rf_counts_bits(problem->metric) ? 0 : problem->integer_size;
}

/* The bytes of an element that is copied as it is, or 0 if it becomes one bit. */
RF_INLINE int size_copied(const rf_problem *problem) {
    return rf_traits(problem->metric).packed ? 1 : size_compared(problem);
}

static int64_t words_of(const rf_problem *problem) {
    return rf_divide_up(problem->cols * rf_max(8 * (int64_t)size_copied(problem), 1), WORD_BITS);
}

/* Half the elements of a row that is compared whole. Its padding counts, and is always equal. */
RF_INLINE float half_length(int size, int64_t words) {
    return (float)(words * (int64_t)sizeof(uint32_t)) / (float)(2 * size);
}

static bit_rows lay_out(rf_arena *arena, const rf_cpu_plan *plan, rf_side side, rf_range rows) {
    const int64_t count = rf_round_up(rf_length(rows), side == RF_SIDE_A ? 1 : PANEL_ROWS);
    bit_rows piece;
    piece.counts = rf_place(arena, count, sizeof(float));
    piece.words = rf_place(arena, count * words_of(&plan->chosen.problem), sizeof(uint32_t));
    return piece;
}

__attribute__((nonnull)) static bit_rows piece_in(void *memory, const rf_cpu_plan *plan,
                                                  rf_side side, rf_range rows) {
    return lay_out(&(rf_arena){memory, 0}, plan, side, rows);
}

/* ---- Packing ---- */

/* Each of these sets a row's bits in zeroed words, and tells whether the row is finite. */
static bool read_entries(const rf_matrix *x, int64_t row, bool packed, uint32_t *words) {
    bool finite = true;
    for (rf_row_cursor at = rf_walk_row(x, row, 0, x->cols); at.at < at.end;) {
        const int64_t bit = rf_next_column(&at) * (packed ? 8 : 1);
        const double element = rf_take_next(&at);
        finite &= rf_is_finite(element);
        words[bit / WORD_BITS] |= rf_element_bits(packed, element) << bit % WORD_BITS;
    }
    return finite;
}

static bool read_nonzeros(const rf_matrix *x, int64_t row, uint32_t *words) {
    enum { WORD_LANES = WORD_BITS / RF_LANES };
    rf_lane span[RF_SPAN_LANES];
    rf_lane_mask finite = ~(rf_lane_mask){0};
    for (int64_t col = 0; col < x->cols; col += RF_SPAN) {
        const int64_t count = rf_min(RF_SPAN, x->cols - col), lanes = rf_lanes_for(count);
        rf_fetch(x, row, col, count, span);
        for (int64_t first = 0; first < lanes; first += WORD_LANES) {
            uint32_t word = 0;
            for (int64_t v = first; v < rf_min(first + WORD_LANES, lanes); v++) {
                word |= rf_mask_bits(span[v] != 0.0) << (v - first) * RF_LANES;
                finite &= rf_abs(span[v]) < rf_infinity();
            }
            *words++ = word;
        }
    }
    return !rf_any(~finite);
}

/* Points at a row's words, which need not be aligned: in place if it is whole words
 * already. Clears `finite` if it is not. */
RF_INLINE const void *read_row(const rf_cpu_plan *plan, const rf_matrix *x, int64_t row,
                               int64_t length, uint32_t *buffer, bool *finite) {
    const int64_t size = size_copied(&plan->chosen.problem), bytes = x->cols * size;
    const bool copied = size && !rf_is_sparse(x);
    if (copied && x->col_stride == 1 && bytes % (int64_t)sizeof *buffer == 0)
        return (const char *)x->data + row * x->row_stride * size;
    memset(buffer, 0, (size_t)length * sizeof *buffer);
    if (copied && x->col_stride == 1)
        memcpy(buffer, rf_element_address(x, row, 0), (size_t)bytes);
    else if (copied)
        rf_append_row(rf_walk_row(x, row, 0, x->cols), buffer, 0, NULL, RF_DENSE, 0);
    else
        *finite = rf_is_sparse(x) ? read_entries(x, row, plan->traits.packed, buffer)
                                  : read_nonzeros(x, row, buffer);
    return buffer;
}

static void pack_queries(const rf_cpu_plan *plan, rf_range rows, bit_rows piece, uint32_t *buffer) {
    const int64_t length = words_of(&plan->chosen.problem);
    const int size = size_compared(&plan->chosen.problem);
    for (int64_t r = 0; r < rf_length(rows); r++) {
        bool finite = true;
        uint32_t *words = piece.words + r * length;
        memcpy(words, read_row(plan, &plan->a, rows.first + r, length, buffer, &finite),
               (size_t)length * sizeof *words);
        int count = 0;
        for (int64_t w = 0; w < length; w++)
            count += rf_bits_set(words[w]);
        piece.counts[r] = size     ? half_length(size, length)
                          : finite ? (float)count
                                   : (float)rf_nan();
    }
}

/* Transposes a vector's worth of rows into their panel. The last row stands in for the padding. */
RF_INLINE void pack_vector(const rf_cpu_plan *plan, rf_range rows, int64_t length, rf_quads *panel,
                           float *counts, uint32_t *buffers) {
    const char *group[RF_FLOAT_LANES];
    unsigned absent = 0;
    RF_UNROLL
    for (int r = 0; r < RF_FLOAT_LANES; r++) {
        bool counted = true;
        group[r] = read_row(plan, &plan->b, rf_min(rows.first + r, rows.end - 1), length,
                            buffers + r * length, &counted);
        absent |= (unsigned)(!counted || r >= rf_length(rows)) << r;
    }
    rf_quads total = {0};
    for (int64_t w = 0; w < length; w += RF_FLOAT_LANES) {
        const int64_t left = rf_min(length - w, RF_FLOAT_LANES), size = sizeof *buffers;
        rf_lane square[RF_FLOAT_LANES];
        RF_UNROLL
        for (int r = 0; r < RF_FLOAT_LANES; r++)
            square[r] = left == RF_FLOAT_LANES ? rf_load_vector(group[r] + w * size)
                                               : rf_load_bytes(group[r] + w * size, left * size);
        rf_transpose_square(RF_F32, square);
        rf_quads bytes = {0};
        RF_UNROLL
        for (int k = 0; k < RF_FLOAT_LANES; k++)
            if (k < left)
                bytes = rf_add_bytes(
                    bytes, rf_count_in_bytes(panel[(w + k) * PANEL_VECTORS] = (rf_quads)square[k]));
        total += rf_add_up_bytes(bytes);
    }
    const int compared = size_compared(&plan->chosen.problem);
    *(rf_floats *)counts = compared ? rf_splat_floats(half_length(compared, length))
                                    : __builtin_convertvector(total, rf_floats);
    for (; absent; absent &= absent - 1)
        counts[__builtin_ctz(absent)] = (float)rf_nan();
}

static void pack(const rf_cpu_plan *plan, rf_side side, rf_range rows, void *memory,
                 void *scratch) {
    const bit_rows piece = piece_in(memory, plan, side, rows);
    const int64_t length = words_of(&plan->chosen.problem), cols = plan->b.cols;
    if (side == RF_SIDE_A) {
        pack_queries(plan, rows, piece, scratch);
        return;
    }
    for (int64_t r = 0; r < rf_round_up(rf_length(rows), PANEL_ROWS); r += RF_FLOAT_LANES) {
        if (rf_interrupted_between(plan->context, r * cols, (r + RF_FLOAT_LANES) * cols))
            return;
        uint32_t *panel = piece.words + (r - r % PANEL_ROWS) * length + r % PANEL_ROWS;
        pack_vector(plan, (rf_range){rows.first + r, rows.end}, length, (rf_quads *)panel,
                    piece.counts + r, scratch);
    }
}

/* ---- Comparing ---- */

#define EACH_VECTOR RF_UNROLL for (int64_t v = 0; v < PANEL_VECTORS; v++)

/* Adds to each byte its bits in common with the query's or, for elements of `size` bytes, 1 if it
 * is part of an equal one. An element of two words counts as the first. */
RF_INLINE rf_quads add_word(rf_quads bytes, const uint32_t *query, const rf_quads *words,
                            int size) {
    const rf_quads x = (int32_t)query[0] + (rf_quads){0}, y = words[0];
    if (size == 0)
        return rf_add_bytes(bytes, rf_count_in_bytes(x & y));
    const rf_quads equal = size == 1   ? (rf_quads)((rf_bytes)x == (rf_bytes)y)
                           : size == 2 ? (rf_quads)((rf_byte_pairs)x == (rf_byte_pairs)y)
                           : size == 4 ? x == y
                                       : (x == y) & (words[PANEL_VECTORS] == (int32_t)query[1]);
    return (rf_quads)((rf_bytes)bytes - (rf_bytes)equal);
}

RF_INLINE void count_common(const uint32_t *query, const rf_quads *panel, int64_t length, int size,
                            rf_quads common[PANEL_VECTORS]) {
    EACH_VECTOR common[v] = (rf_quads){0};
    for (int64_t w = 0; w < length;) {
        rf_quads bytes[PANEL_VECTORS] = {{0}};
        const int64_t end = rf_min(w + UINT8_MAX / (size ? 1 : 8), length);
        do {
            EACH_VECTOR bytes[v] =
                add_word(bytes[v], query + w, panel + w * PANEL_VECTORS + v, size);
            w += size == 8 ? 2 : 1;
        } while (w < end);
        EACH_VECTOR common[v] += rf_add_up_bytes(bytes[v]);
    }
}

static __attribute__((noinline)) void deliver(rf_counted_row *row, int64_t column,
                                              const rf_quads *common) {
    for (int64_t v = 0; v < PANEL_VECTORS; v++)
        rf_deliver_counted(row, column + v * RF_FLOAT_LANES, common[v]);
}

RF_INLINE void compare_as(const rf_cpu_plan *plan, const rf_task *task, int size) {
    const float unit = size ? 0.5F / (float)rf_min(size, sizeof(uint32_t)) : 1;
    const rf_range rows = task->block.rows, cols = task->block.cols;
    const bit_rows a = piece_in(task->a, plan, RF_SIDE_A, rows);
    const bit_rows b = piece_in(task->b, plan, RF_SIDE_B, cols);
    const int64_t length = words_of(&plan->chosen.problem);
    for (int64_t r = 0; r < rf_length(rows) && !plan->sink->full; r++) {
        rf_counted_row row =
            rf_start_counted_row(plan, task, b.counts, rows.first + r, a.counts[r], unit);
        for (int64_t column = row.first_column / PANEL_ROWS * PANEL_ROWS; column < rf_length(cols);
             column += PANEL_ROWS) {
            rf_quads common[PANEL_VECTORS], kept[PANEL_VECTORS];
            count_common(a.words + r * length, (const rf_quads *)(b.words + column * length),
                         length, size, common);
            rf_float_mask hits = {0};
            EACH_VECTOR hits |= rf_counted_hits(&row, column + v * RF_FLOAT_LANES, common[v]);
            if (!plan->every_value && !rf_float_mask_bits(hits))
                continue;
            EACH_VECTOR kept[v] = common[v]; /* so that `common` can stay in registers */
            deliver(&row, column, kept);
        }
    }
}

static void compare_bits(const rf_cpu_plan *plan, const rf_task *task) {
    compare_as(plan, task, 0);
}

static void compare_integers(const rf_cpu_plan *plan, const rf_task *task) {
    RF_UNROLL
    for (int size = 1; size <= 8; size *= 2)
        if (size == plan->chosen.problem.integer_size)
            compare_as(plan, task, size);
}

/* ---- The engines ---- */

static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    const int64_t row_bytes = (words_of(&plan->chosen.problem) + 1) * (int64_t)sizeof(uint32_t);
    return (rf_block_shape){128, rf_round_up(PIECE_BYTES / row_bytes + 1, PANEL_ROWS)};
}

static double pair_cycles(const rf_plan *plan) {
    return (double)((size_compared(&plan->problem) ? 1 : 2) * words_of(&plan->problem) + 3) /
           RF_FLOAT_LANES;
}

static rf_bid bid(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double elements = problem->b_csr         ? 4 * problem->sparsity.a_terms
                            : size_copied(problem) ? 0
                                                   : (double)problem->cols / 2;
    plan->cycles =
        pair_cycles(plan) + rf_packing_share(plan, 8 + (double)words_of(problem) + elements);
    return rf_uses_prepared(plan) ? RF_OVER_ALL : RF_IF_FASTER;
}

static int64_t piece_bytes(const rf_cpu_plan *plan, rf_side side, rf_range rows) {
    rf_arena size = {0};
    lay_out(&size, plan, side, rows);
    return size.bytes;
}

static int64_t scratch_bytes(const rf_cpu_plan *plan) {
    rf_arena size = {0};
    rf_place(&size, RF_FLOAT_LANES * words_of(&plan->chosen.problem), sizeof(uint32_t));
    return size.bytes;
}

const rf_cpu_engine rf_bits_engine = {
    .base = {.name = "bits",
             .goals = RF_ALL_GOALS,
             .selects = true,
             .families = RF_BIT_COUNTS,
             .most_cols = RF_MOST_TESTED_BITS / 8,
             .pair_cycles = pair_cycles,
             .bid = bid},
    .least = {1, PANEL_ROWS},
    .best_shape = best_shape,
    .piece_bytes = piece_bytes,
    .scratch_bytes = scratch_bytes,
    .pack = pack,
    .compare = compare_bits,
};

const rf_cpu_engine rf_equal_engine = {
    .base = {.name = "equal",
             .goals = RF_ALL_GOALS,
             .selects = true,
             .families = RF_OWN_TERMS,
             .counts_only = true,
             .dense_only = true,
             .most_cols = RF_MOST_TESTED_BITS / 8,
             .pair_cycles = pair_cycles,
             .bid = bid},
    .least = {1, PANEL_ROWS},
    .best_shape = best_shape,
    .piece_bytes = piece_bytes,
    .scratch_bytes = scratch_bytes,
    .pack = pack,
    .compare = compare_integers,
};
