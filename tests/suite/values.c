/* Kinds of data, each of which breaks plain floating-point code, or a bound, in its own way. */
#include "suite.h"

static const char *const NAMES[DATA_KINDS] = {
    "normal",       "far from the origin", "wide exponents", "subnormal",   "near overflow",
    "tiny",         "huge squares",        "integer ties",   "counts",      "pixels",
    "f32 values",   "few distinct rows",   "crowded",        "mostly zero", "disjoint",
    "orthogonal",   "row scales",          "outliers",       "cancelling",  "beside a tie",
    "signed zeros", "not finite"};

const char *kind_name(data_kind kind) {
    return NAMES[kind];
}

/* A type's bits of precision, and the exponents of its least subnormal and of overflow. */
typedef struct range {
    int precision, least, most;
} range;

static const range RANGES[] = {[RF_F32] = {24, -149, 128},
                               [RF_F64] = {53, -1074, 1024},
                               [RF_F16] = {11, -24, 16},
                               [RF_BF16] = {8, -133, 128}};

static double at_scale(int64_t least, int64_t most) {
    return ldexp(random_normal(), (int)random_between(least, most));
}

/* The same for every matrix, so that two matrices of a kind resemble each other. */
static double pattern(int64_t row, int64_t col) {
    return (double)(((uint64_t)(row * 7919 + col + 1) * 0x9e3779b97f4a7c15U) >> 11) * 0x1p-52 - 1;
}

/* `row` is random for each row, for the kinds whose rows have a character of their own. */
static double element(data_kind kind, range type, int64_t row, int64_t col, int64_t cols) {
    static const double SPECIAL[] = {NAN, -NAN, INFINITY, -INFINITY, -0.0};
    const int spread = (int)rf_min(type.most / 4, 60);
    switch (kind) {
    case FAR_FROM_ORIGIN:
        return random_normal() + ldexp(1, type.precision - 8);
    case WIDE_EXPONENTS:
        return at_scale(type.least, type.most - 3);
    case SUBNORMAL:
        return ldexp((double)random_between(-999, 999), type.least);
    case NEAR_OVERFLOW:
        return ldexp(1.98 * random_unit() - 0.99, type.most);
    case TINY: /* products are about to underflow */
        return ldexp(random_normal(), type.least / 2 + (int)row % (2 * type.precision) - 4);
    case HUGE_SQUARES:
        return ldexp(random_normal(), type.most / 2 - (int)(row % 8));
    case INTEGER_TIES:
        return (double)random_between(0, ((int64_t)4 << type.precision) / cols + 2);
    case COUNTS:
        return one_in(8) ? (double)random_between(1, 6) : 0;
    case PIXELS:
        return (double)random_between(0, 255);
    case F32_VALUES:
        return (double)(float)random_normal();
    case FEW_DISTINCT_ROWS:
        return pattern(row % 3, col);
    case CROWDED:
        return pattern(0, col) + ldexp(random_normal(), -type.precision / 2);
    case MOSTLY_ZERO:
        return one_in(25) ? random_normal() : 0;
    case DISJOINT:
        return col % 16 == row % 16 ? random_normal() : 0;
    case ORTHOGONAL: /* rows of a Hadamard matrix, scaled */
        return (__builtin_parityll((uint64_t)(row & col)) ? 1 : -1) * pattern(row, 0);
    case ROW_SCALES:
        return ldexp(random_normal(), (int)row % (2 * spread) - spread);
    case OUTLIERS:
        return ldexp(random_normal(), one_in(4 * cols) || row % 64 == 0 ? spread / 2 + 2 : 0);
    case CANCELLING:
        return at_scale(-spread, spread);
    case BESIDE_A_TIE:
        return 0;
    case SIGNED_ZEROS:
        return one_in(2) ? 0.0 : -0.0;
    case NOT_FINITE:
        return one_in(row % 7 == 0 ? 2 : 3 * cols) ? RANDOM_OF(SPECIAL) : random_normal();
    default:
        return random_normal();
    }
}

static void shuffle(double *row, int64_t cols) {
    for (int64_t col = cols - 1; col > 0; col--) {
        const int64_t other = random_between(0, col);
        const double held = row[col];
        row[col] = row[other];
        row[other] = held;
    }
}

/* The values of f64, on a random scale, cut to whole numbers within the type. */
static double *make_integers(data_kind kind, rf_type type, int64_t rows, int64_t cols) {
    static const int SCALES[] = {0, 3, 12, 17, 30, 52, 62};
    const bool is_signed = rf_type_kind(type) == RF_SIGNED;
    const int bits = 8 * (int)rf_type_size(type), scale = RANDOM_OF(SCALES) * bits / 64;
    const double beyond = ldexp(1, bits - is_signed);
    const double least = is_signed ? -beyond : 0, most = trunc(nextafter(beyond, 0));
    double *values = make_values(kind, RF_F64, rows, cols);
    for (double *x = values; x < values + rows * cols; x++)
        *x = fmax(least, fmin(trunc(ldexp(is_signed ? *x : fabs(*x), scale)), most)) + 0.0;
    return values;
}

double *make_values(data_kind kind, rf_type type, int64_t rows, int64_t cols) {
    if (rf_is_integer(type))
        return make_integers(kind, type, rows, cols);
    double *values = allocate(rows * cols, sizeof *values);
    const range limits = RANGES[type];
    for (double *row = values; row < values + rows * cols; row += cols) {
        const int64_t character = random_between(0, 1 << 20), half = (cols - 1) / 2;
        for (int64_t col = 0; col < cols; col++)
            row[col] = element(kind, limits, character, col, cols);
        for (int64_t col = 0; kind == CANCELLING && col < half; col++)
            row[half + col] = -row[col];
        if (kind == BESIDE_A_TIE && cols >= 3) {
            row[0] = 1 + ldexp((double)random_between(0, 3), 1 - limits.precision);
            row[1] = ldexp(1, -limits.precision);
            row[2] = ldexp((double)random_between(-1, 1), -4 * limits.precision);
        }
        if (kind == CANCELLING || kind == BESIDE_A_TIE)
            shuffle(row, cols);
    }
    return values;
}
