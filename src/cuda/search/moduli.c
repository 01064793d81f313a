#include "cuda/search/moduli.h"

/* Each is the largest number up to 256 that has no factor in common with those before it. */
static const uint32_t MODULI[RF_MOST_MODULI] = {256, 255, 253, 251, 247, 241, 239,
                                                233, 229, 227, 223, 217, 211, 199,
                                                197, 193, 191, 181, 179, 173, 167};

enum {
    FEWEST_MODULI = 3, /* the longest rows would leave fewer no grid */
    WORD_BYTES = 4,
    DIGIT_BITS = 16
};

/* Refining this share of the pairs takes as long as one more modulus. */
#define OPEN_SHARE 5e-4

/* One row in 64 has an element deeper than all in the sample, and each further bit halves that.
 * With this many, the pairs that have a rounded row are about that share. */
enum { SPARE_BITS = 6 };

/* ---- How many ---- */

/* A scaled row is shorter than 1, and rounding moves it by at most sqrt(cols) / 2 steps of the
 * grid. The product of the moduli must be more than twice the square of that length, and 2.01 times
 * it leaves room for the error of decoding. */
static int bits_for(int count, int64_t cols) {
    double product = 1;
    for (int m = 0; m < count; m++)
        product *= MODULI[m];
    return ilogb(sqrt(product / 2.01) - sqrt((double)cols) / 2);
}

/* How many steps of the grid the last place of a result near 1 is worth. */
static double steps_in_a_place(rf_type type, int bits) {
    return rf_power_of_two(bits - (type == RF_F64 ? 53 : 24));
}

/* An estimate, for rows with this share of their elements `rounded`. Each moves by a quarter of a
 * step, and both rows bring their error. Unrelated rows have a product of about 1 / sqrt(cols), and
 * with the smaller ones among them the share is ten times the error over a last place of that. */
static bool few_stay_open(rf_type type, int bits, double cols, double rounded, double peak) {
    const double error = 2 * (cols * rounded / 4) * peak;
    return 10 * error * sqrt(cols) / steps_in_a_place(type, bits) <= OPEN_SHARE;
}

int rf_most_moduli(rf_type type) {
    return type == RF_F64 ? RF_MOST_MODULI : RF_MOST_F32_MODULI;
}

/* Elements are about 1 / sqrt(cols). Only those are rounded whose last place is below the grid. */
int rf_usual_moduli(rf_type type, int64_t cols) {
    const double width = (double)rf_max(cols, 1), typical = 1 / sqrt(width);
    int count = FEWEST_MODULI;
    for (; count < rf_most_moduli(type); count++) {
        const int bits = bits_for(count, cols);
        const double rounded = 1 / (2 * typical * steps_in_a_place(type, bits));
        if (few_stay_open(type, bits, width, rounded, fmin(4 * typical, 1)))
            break;
    }
    return count;
}

static double deeper_than(const rf_depths *sample, int bits) {
    double elements = 0;
    for (int depth = bits + 1; depth < RF_DEPTHS; depth++)
        elements += sample->elements[depth];
    return elements;
}

/* Rows that are mostly zeros have many products of 0, which only rows that are not rounded settle.
 */
int rf_sampled_moduli(rf_type type, int64_t cols, const rf_depths *sample) {
    const int64_t width = rf_min(rf_max(cols, 1), (int64_t)RF_SAMPLED_SLABS * RF_SLAB_COLS);
    const double elements = (double)(width * RF_SAMPLED_ROWS);
    const double peak = ldexp(sample->peaks, -RF_PEAK_BITS) / RF_SAMPLED_ROWS;
    const bool mostly_zero = deeper_than(sample, 0) < elements / 4;
    int count = FEWEST_MODULI;
    for (; count < rf_most_moduli(type); count++) {
        const int bits = bits_for(count, cols);
        const double rounded = (deeper_than(sample, bits) + 1) / elements;
        if (deeper_than(sample, bits - SPARE_BITS) == 0 ||
            (!mostly_zero && few_stay_open(type, bits, (double)cols, rounded, peak)))
            break;
    }
    return count;
}

/* ---- Encoding ---- */

/* The residues of a word's place values, if the word counts multiples of 2^shift. */
static uint32_t weights_of(int shift, uint32_t modulus) {
    uint32_t weights = 0, weight = (uint32_t)(((uint64_t)1 << shift) % modulus);
    for (int byte = 0; byte < WORD_BYTES; byte++, weight = (weight << 8) % modulus)
        weights |= weight << 8 * byte;
    return weights;
}

static rf_modulus modulus_of(uint32_t value, bool two_doubles) {
    rf_modulus modulus = {
        .value = value,
        .inverse = nextafterf(1.0F / (float)value, 1),
        .weights = {weights_of(0, value), weights_of(32, value), weights_of(52, value)}};
    uint64_t anchors = rf_bits(RF_LOW_ANCHOR) % value;
    if (two_doubles)
        anchors += (rf_bits(RF_HIGH_ANCHOR) & UINT32_MAX) * (modulus.weights[2] & UINT8_MAX);
    modulus.bias = value - (uint32_t)(anchors % value);
    return modulus;
}

rf_moduli rf_first_moduli(int count, int64_t cols) {
    rf_moduli moduli = {
        .count = count, .bits = bits_for(count, cols), .slabs = (int)rf_slabs_for(cols)};
    for (int m = 0; m < count; m++)
        moduli.of[m] = modulus_of(MODULI[m], moduli.bits > RF_SHORT_BITS);
    return moduli;
}

/* ---- Decoding ---- */

/* The inverse, modulo one of the moduli, of the product of the others. */
static uint32_t numerator_for(int m, int count) {
    const uint32_t modulus = MODULI[m];
    uint32_t others = 1, inverse = 1;
    for (int n = 0; n < count; n++)
        others = n == m ? others : others * MODULI[n] % modulus;
    for (uint32_t multiple = others; multiple != 1; inverse++)
        multiple += multiple + others < modulus ? others : others - modulus;
    return inverse;
}

/* As a share of the span. Each residue is at most 255, and its fraction lacks less than one in the
 * last place. The share itself is at most 1/2: in f64, three roundings of it make less than 2 u; in
 * double-double, two of about 2^-101 and the span's own radius make less than 2^-96. */
static double decoding_error(int count, rf_type type) {
    const int digits = type == RF_F64 ? RF_FRACTION_DIGITS : RF_F32_FRACTION_DIGITS;
    return count * UINT8_MAX * rf_power_of_two(-digits * DIGIT_BITS) +
           (type == RF_F64 ? 0x1p-96 : 2 * RF_UNIT);
}

rf_decode_arguments rf_decoding(const rf_moduli *moduli, const rf_search_params *params) {
    const double grid = rf_power_of_two(-moduli->bits);
    rf_decode_arguments decoding = {
        .params = *params, .count = moduli->count, .grid = grid, .span = rf_exactly(grid * grid)};
    for (int m = 0; m < moduli->count; m++) {
        decoding.span = rf_ball_multiply(decoding.span, rf_exactly(MODULI[m]), true);
        uint32_t rest = numerator_for(m, moduli->count);
        for (int d = 0; d < RF_FRACTION_DIGITS; d++, rest = (rest << DIGIT_BITS) % MODULI[m])
            decoding.fractions[m / 2][d] |= (rest << DIGIT_BITS) / MODULI[m] << m % 2 * DIGIT_BITS;
    }
    decoding.least_error =
        decoding.span.hi * decoding_error(moduli->count, params->sink.job.type) * RF_OUTWARD;
    decoding.finest_error = decoding.span.hi * decoding_error(moduli->count, RF_F64) * RF_OUTWARD;
    return decoding;
}
