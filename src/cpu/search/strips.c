#include "cpu/search/strips.h"

#include "cpu/search/sums.h"

#define EACH_LANE RF_UNROLL for (int64_t r = 0; r < RF_FLOAT_LANES; r++)
#define EACH_VECTOR RF_UNROLL for (int v = 0; v < RF_GROUP_VECTORS; v++)
#define EACH_ROW RF_UNROLL for (int r = 0; r < RF_STRIP; r++)

typedef uint32_t words __attribute__((vector_size(RF_VECTOR_BYTES)));

/* ---- Reading rows, one in each lane ---- */

/* Fills every RF_GROUP_VECTORS-th vector of the panel, up to a whole square, and gives the sums of
 * squares. The last of `rows` stands in for any beyond them. */
RF_INLINE rf_floats transpose_rows(const rf_matrix *x, rf_range rows, float *buffers,
                                   rf_floats *panel) {
    const int64_t cols = x->cols;
    const bool in_place = x->type == RF_F32 && x->col_stride == 1;
    const bool together = !in_place && rf_rows_adjoin(x) && rf_length(rows) >= RF_FLOAT_LANES;
    const char *from[RF_FLOAT_LANES];
    if (together)
        rf_convert_rows(x, rows.first, RF_FLOAT_LANES, RF_F32, (char *)buffers, from);
    for (int64_t r = 0; r < RF_FLOAT_LANES && !together; r++) {
        const int64_t i = rf_min(rows.first + r, rows.end - 1);
        float *buffer = buffers + r * rf_round_up(cols, RF_FLOAT_LANES);
        from[r] = (const char *)(in_place ? (const float *)x->data + i * x->row_stride : buffer);
        if (!in_place)
            rf_fetch_floats(x, i, 0, cols, buffer);
    }
    rf_floats squares = {0};
    for (int64_t k = 0, size = sizeof(float); k < cols; k += RF_FLOAT_LANES) {
        rf_lane square[RF_FLOAT_LANES];
        if (k + RF_FLOAT_LANES <= cols)
            EACH_LANE square[r] = rf_load_vector(from[r] + k * size);
        else
            EACH_LANE square[r] = rf_load_bytes(from[r] + k * size, (cols - k) * size);
        rf_transpose_square(RF_F32, square);
        rf_floats part = {0};
        EACH_LANE {
            const rf_floats column = panel[(k + r) * RF_GROUP_VECTORS] = (rf_floats)square[r];
            part = rf_multiply_add_floats(column, column, part);
        }
        squares += part;
    }
    return squares;
}

/* Turns those columns into words of two, and gives the units. Adding 1.5 * 2^23 rounds to an
 * integer, and leaves that in the low bits. */
RF_INLINE rf_floats quantise(rf_floats *panel, int64_t cols, rf_floats squares) {
    const rf_floats norms =
        (rf_floats)rf_join(rf_to_floats(rf_sqrt(rf_widen(rf_half_of(squares, 0)))),
                           rf_to_floats(rf_sqrt(rf_widen(rf_half_of(squares, 1)))));
    const rf_floats scales = RF_QUANTISED_NORM / norms, shift = rf_splat_floats(0x1.8p23F);
    for (int64_t k = 0; k < cols; k += 2) {
        const rf_floats *two = panel + k * RF_GROUP_VECTORS;
        const words low = (words)rf_multiply_add_floats(two[0], scales, shift);
        const words high = (words)rf_multiply_add_floats(two[RF_GROUP_VECTORS], scales, shift);
        panel[k / 2 * RF_GROUP_VECTORS] = (rf_floats)((low & 0xffff) | high << 16);
    }
    return 1 / scales;
}

typedef struct summary {
    rf_floats keys, units;
} summary;

/* Fills vector v of the panel with words. */
static void read_rows(const rf_cpu_plan *plan, const rf_matrix *x, rf_range rows,
                      const rf_strips *b, const rf_group_bounds *group, int v, summary *found) {
    const rf_floats squares = transpose_rows(x, rows, group->buffers, group->panel + v);
    found->keys = rf_float_keys(plan->traits, squares, b->slack);
    found->units = b->format == RF_QUANTISED_WORDS ? quantise(group->panel + v, x->cols, squares)
                                                   : rf_splat_floats(1);
}

bool rf_pack_strips(const rf_cpu_plan *plan, rf_range rows, rf_strips *b, rf_group_bounds *group) {
    const int64_t length = rf_words_in_row(b->format, plan->b.cols);
    b->greatest_key = 0;
    for (int64_t s = 0; s < b->count; s++) {
        int32_t *strip = b->words + s * RF_STRIP * length;
        for (int64_t top = 0; top < RF_STRIP; top += RF_FLOAT_LANES) {
            const int64_t first = s * RF_STRIP + top;
            const int64_t height = rf_min(RF_STRIP - top, RF_FLOAT_LANES);
            summary found;
            read_rows(plan, &plan->b, (rf_range){rows.first + first, rows.end}, b, group, 0,
                      &found);
            for (int64_t k = 0; k < length; k++)
                memcpy(strip + k * RF_STRIP + top, group->panel + k * RF_GROUP_VECTORS,
                       (size_t)height * sizeof *strip);
            for (int64_t r = 0; r < height; r++) {
                const float key = found.keys[r];
                if (rf_is_nan((double)key))
                    return false;
                b->greatest_key = fabsf(key) > b->greatest_key ? fabsf(key) : b->greatest_key;
                b->keys[first + r] = first + r < rf_length(rows) ? key : (float)rf_nan();
                b->units[first + r] = found.units[r];
            }
        }
    }
    return true;
}

/* ---- Bounds ---- */

/* It has a member for each format, since gcc spills a loop's vectors if they change their type.
 * The integers wrap for a query that is out of range, whose key is NaN. */
typedef struct tile_sum {
    rf_floats floats;
    words integers;
} tile_sum;

RF_INLINE void add_word(rf_word_format format, tile_sum *sum, rf_floats x, int32_t y) {
    if (format == RF_FLOAT_WORDS) {
        sum->floats =
            rf_multiply_add_floats(rf_splat_floats(rf_from_bits32((uint32_t)y)), x, sum->floats);
        return;
    }
#ifdef RF_ISA_AVX2
    sum->integers += (words)_mm256_madd_epi16((__m256i)x, _mm256_set1_epi32(y));
#endif
}

RF_INLINE void bound_strips(const rf_strips *b, const rf_group_bounds *group, int64_t length,
                            const summary *own, rf_word_format format, rf_metric_traits kind) {
    const bool distance = kind.term != RF_TERM_PRODUCT;
    const rf_floats *const panel = group->panel, *const end = panel + length * RF_GROUP_VECTORS;
    const float *keys = b->keys, *units = b->units;
    const int32_t *y = b->words;
    rf_floats *restrict partial = group->partial, *restrict maxima = group->maxima;
    rf_floats weights[RF_GROUP_VECTORS], margins[RF_GROUP_VECTORS];
    EACH_VECTOR {
        weights[v] = own[v].units * (distance ? 2.0F : 1.0F);
        margins[v] = own[v].keys * (float)b->slack;
    }
    for (int64_t left = b->count; left > 0; left--) {
        tile_sum sums[RF_STRIP][RF_GROUP_VECTORS];
        EACH_ROW EACH_VECTOR {
            sums[r][v] = (tile_sum){0};
            add_word(format, &sums[r][v], panel[v], y[r]);
        }
        y += RF_STRIP;
        for (const rf_floats *x = panel + RF_GROUP_VECTORS; x < end;
             x += RF_GROUP_VECTORS, y += RF_STRIP)
            EACH_ROW EACH_VECTOR add_word(format, &sums[r][v], x[v], y[r]);
        rf_floats most[RF_GROUP_VECTORS];
        EACH_ROW EACH_VECTOR {
            const bool quantised = format == RF_QUANTISED_WORDS;
            const rf_floats key = rf_splat_floats(keys[r]);
            const rf_floats sum =
                quantised ? __builtin_convertvector((rf_float_mask)sums[r][v].integers, rf_floats) *
                                units[r]
                          : sums[r][v].floats;
            const rf_floats dot = quantised ? sum * weights[v] : sum;
            const rf_floats upper = partial[r * RF_GROUP_VECTORS + v] =
                distance ? rf_multiply_add_floats(sum, weights[v], key)
                : kind.last_step == RF_STEP_NORMALISE
                    ? dot * key
                    : rf_multiply_add_floats(margins[v], key, dot);
            most[v] = r ? rf_larger_floats(upper, most[v]) : upper;
        }
        EACH_VECTOR maxima[v] =
            rf_multiply_add_floats(most[v], group->factors[v], group->addends[v]);
        partial += (int64_t)RF_STRIP * RF_GROUP_VECTORS;
        maxima += RF_GROUP_VECTORS;
        keys += RF_STRIP;
        units += RF_STRIP;
    }
}

RF_INLINE void bound_group_as(const rf_strips *b, rf_group_bounds *group, int64_t cols,
                              const summary *own, rf_metric_traits kind) {
    const bool normalises = kind.last_step == RF_STEP_NORMALISE;
    EACH_VECTOR {
        const rf_floats keys = group->keys[v] = own[v].keys;
        group->factors[v] = normalises ? keys : rf_splat_floats(1);
        group->addends[v] = kind.term != RF_TERM_PRODUCT ? keys
                            : normalises                 ? rf_splat_floats((float)b->slack)
                                                         : keys * 0;
    }
    if (rf_fastest_words(cols) == RF_QUANTISED_WORDS && b->format == RF_QUANTISED_WORDS)
        bound_strips(b, group, rf_words_in_row(RF_QUANTISED_WORDS, cols), own, RF_QUANTISED_WORDS,
                     kind);
    else
        bound_strips(b, group, cols, own, RF_FLOAT_WORDS, kind);
}

void rf_bound_group(const rf_cpu_plan *plan, rf_range rows, const rf_strips *b,
                    rf_group_bounds *group) {
    const rf_matrix *a = &plan->a;
    summary own[RF_GROUP_VECTORS];
    EACH_VECTOR read_rows(plan, a, (rf_range){rows.first + (int64_t)v * RF_FLOAT_LANES, rows.end},
                          b, group, v, &own[v]);
    const rf_range next = {rows.first + RF_GROUP,
                           rf_min(rows.first + RF_GROUP + RF_GROUP, rows.end)};
    if (rf_rows_adjoin(a) && rf_length(next) > 0)
        rf_fetch_ahead(a, next.first, 0, rf_length(next) * a->cols);
    for (int64_t i = next.first; i < next.end && !rf_rows_adjoin(a); i++)
        rf_fetch_ahead(a, i, 0, a->cols);
    RF_WITH_SUMS_OF(plan->traits, bound_group_as, b, group, a->cols, own);
}
