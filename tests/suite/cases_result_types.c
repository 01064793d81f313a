/* Results of the type that the caller chose: rounded once, with every tie of the 16-bit types, and
 * RF_I64 at its limits. */
#include "exact/result.h"
#include "suite.h"

static const rf_type HALVES[] = {RF_F16, RF_BF16};

/* Halfway from the float of a rank to the next, which for the last is where infinity begins. */
static double tie_above(rf_type type, uint64_t rank) {
    const double value = rf_float_of_rank(type, rank);
    const bool last = rank + 1 == rf_format_of(type).infinity_rank;
    return value + fabs(rf_float_of_rank(type, last ? rank - 1 : rank + 1) - value) / 2;
}

static uint16_t stored(rf_type type, double x) {
    uint16_t room[4];
    rf_store_result(room, type, 0, rf_round_lane_to(type, x));
    return room[0];
}

CASE(bounds_every_tie_of_16_bits) {
    for (int t = 0; t < COUNT_OF(HALVES); t++) {
        const rf_type type = HALVES[t];
        const uint64_t infinity = rf_format_of(type).infinity_rank;
        for (uint64_t rank = 0; rank < infinity; rank++)
            for (uint64_t sign = 0; sign <= 0x8000; sign += 0x8000) {
                const double way = sign ? -1 : 1, tie = way * tie_above(type, rank);
                CHECK(stored(type, way * rf_float_of_rank(type, rank)) == (sign | rank));
                CHECK(stored(type, nextafter(tie, 0)) == (sign | rank));
                CHECK(stored(type, tie) == (sign | (rank + rank % 2)));
                CHECK(stored(type, nextafter(tie, 2 * tie)) == (sign | (rank + 1)));
            }
        for (int exponent = 128; exponent <= 1024; exponent++)
            CHECK(stored(type, ldexp(1.5, exponent)) == infinity &&
                  stored(type, ldexp(-1, -exponent - 7)) == 0x8000);
        CHECK(stored(type, -rf_nan()) == (type == RF_F16 ? 0x7e00 : 0x7fc0));
    }
}

/* Each row is a tie, and a term so small that rounding to the elements' type first would lose it.
 */
CASE(results_beside_ties_round_once) {
    static const int64_t WIDTHS[] = {2, 20};
    for (int round = 0; round < 8; round++) {
        const rf_type result = HALVES[round % 2], type = round / 2 % 2 ? RF_F64 : RF_F32;
        const int64_t cols = WIDTHS[round / 4], step = scaled(1, 97) * (cols > 2 ? 7 : 1);
        const int64_t last = (int64_t)rf_format_of(result).infinity_rank - 1,
                      rows = last / step + 1;
        double *values = allocate(rows * cols, sizeof *values);
        for (int64_t row = 0; row < rows; row++) {
            const double tie = tie_above(result, (uint64_t)(row ? last - (row - 1) * step : 0)) *
                               (one_in(2) ? 1 : -1);
            values[row * cols] = tie;
            values[row * cols + cols - 1] =
                ldexp(tie * (double)random_between(-1, 1), type == RF_F64 ? -70 : -26);
        }
        for (layout how = PACKED; how < LAYOUTS; how += 2) {
            sample x = sample_of(values, type, rows, cols, how);
            static const rf_reduction REDUCTIONS[] = {RF_SUM, RF_MEAN, RF_NORM, RF_STD, RF_MAX};
            for (int r = 0; r < COUNT_OF(REDUCTIONS); r++)
                agree(&(problem){REDUCE, &x, .reduction = REDUCTIONS[r],
                                 .reduce = {RF_ROWS, .type = result}});
            free_sample(&x);
        }
        free(values);
    }
}

/* Many sums and means of 16-bit numbers are ties in their own type. */
CASE(results_of_16_bits_stay_fast) {
    static const int64_t WIDTHS[] = {2, 8, 64};
    for (int round = 0; round < COUNT_OF(HALVES) * COUNT_OF(WIDTHS); round++) {
        const rf_type type = HALVES[round % 2];
        const int64_t width = WIDTHS[round / 2];
        sample x = make_sample(PIXELS, type, scaled(20000, 2000) / width, width,
                               one_in(2) ? PACKED : COLUMN_MAJOR);
        for (rf_reduction reduction = RF_SUM; reduction <= RF_MEAN; reduction++)
            agree_without_fallback(
                &(problem){REDUCE, &x, .reduction = reduction, .reduce = {RF_ROWS, .type = type}});
        free_sample(&x);
    }
}

/* The words of a row, among as many zeros as make it `cols` long. */
static sample row_of_words(const uint64_t words[3], rf_type type, int64_t cols, layout how) {
    double *marks = allocate(cols, sizeof *marks);
    const int64_t places[] = {0, cols / 2, cols - 1};
    for (int k = 0; k < 3; k++)
        marks[places[k]] = k + 1;
    sample x = sample_of(marks, type, 1, cols, how);
    uint64_t *data = (uint64_t *)x.data.bytes;
    for (size_t k = 0; k < x.data.size / sizeof *data; k++)
        data[k] = data[k] >= 1 && data[k] <= 3 ? words[data[k] - 1] : data[k];
    free(marks);
    return x;
}

CASE(results_of_i64_are_exact_or_refused) {
    const uint64_t most = INT64_MAX, least = most + 1, minus_one = UINT64_MAX;
    const struct {
        rf_type type;
        rf_reduction reduction;
        uint64_t words[3], result;
        bool fits;
    } CASES[] = {{RF_I64, RF_SUM, {most, most, least + 1}, most, true},
                 {RF_I64, RF_SUM, {most, 2, minus_one}, 0, false},
                 {RF_I64, RF_SUM, {least, minus_one, 1}, least, true},
                 {RF_I64, RF_SUM, {least, minus_one, 0}, 0, false},
                 {RF_U64, RF_SUM, {minus_one, 1, 5}, 0, false},
                 {RF_I64, RF_MAX, {most - 1, most, least}, most, true},
                 {RF_I64, RF_MIN, {least + 1, least, most}, least, true},
                 {RF_I64, RF_MIN, {least + 2, least + 1, most}, least + 1, true},
                 {RF_U64, RF_MAX, {most - 1, most, 0}, most, true},
                 {RF_U64, RF_MAX, {most, least, 0}, 0, false}};
    for (int c = 0; c < COUNT_OF(CASES); c++)
        for (layout how = PACKED; how < LAYOUTS; how++) {
            sample x = row_of_words(CASES[c].words, CASES[c].type, one_in(2) ? 3 : 20000, how);
            const problem task = {REDUCE, &x, .reduction = CASES[c].reduction,
                                  .reduce.type = RF_I64};
            answer want = solve(&reference, &task);
            CHECK(want.status == (CASES[c].fits ? RF_OK : RF_ERROR_OVERFLOW));
            CHECK(!CASES[c].fits || memcmp(want.values, &CASES[c].result, sizeof(int64_t)) == 0);
            agree(&task);
            if (on_gpu() && CASES[c].fits)
                agree_with_cpu(96 << 10, task);
            free_answer(&want);
            free_sample(&x);
        }
}

/* 2^60 + 2^36 is a tie of f32, and one more is still that tie as a double. */
CASE(results_of_long_integers_round_once) {
    const uint64_t words[] = {((uint64_t)1 << 60) + ((uint64_t)1 << 36) + 1, 0, 0};
    for (layout how = PACKED; how < LAYOUTS; how++) {
        sample x = row_of_words(words, RF_I64, 3, how);
        for (int round = 0; round < 4; round++) {
            const problem task = {REDUCE, &x, .reduction = round % 2 ? RF_MAX : RF_SUM,
                                  .reduce = {round < 2 ? RF_WHOLE : RF_COLUMNS, .type = RF_F32}};
            answer want = solve(&reference, &task);
            CHECK(rf_load(want.values, RF_F32, 0) == 0x1p60 + 0x1p37);
            agree(&task);
            free_answer(&want);
        }
        free_sample(&x);
    }
}
