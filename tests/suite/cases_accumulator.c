/* The public accumulator: any split gives the same bits, and its saved form lasts. */
#include "suite.h"

static rf_accumulator *new_accumulator(void) {
    rf_accumulator *sum;
    if (rf_accumulator_create(&sum) != RF_OK)
        give_up(rf_message());
    return sum;
}

static double rounded(const rf_accumulator *sum) {
    double value = 0;
    CHECK(rf_accumulator_round(sum, RF_F64, &value) == RF_OK);
    return value;
}

/* Adds a piece on a random target, and brings it into `total` by way of its saved form. */
static void add_piece(rf_accumulator *total, const double *x, const double *y, int64_t length) {
    const target *where = &targets[random_between(0, target_count - 1)];
    sample left = sample_of(x, RF_F64, 1, length, PACKED),
           right = sample_of(y ? y : x, RF_F64, 1, length, SPREAD);
    placed a = place_sample(where->space, &left), b = place_sample(where->space, &right);
    rf_accumulator *piece = new_accumulator(), *loaded = new_accumulator();
    unsigned char saved[RF_ACCUMULATOR_BYTES];
    CHECK((y ? rf_accumulator_add_products(where->context, piece, &a.view, &b.view)
             : rf_accumulator_add(where->context, piece, &a.view)) == RF_OK);
    CHECK(rf_accumulator_save(piece, saved, sizeof saved) == RF_OK);
    CHECK(rf_accumulator_load(loaded, saved, sizeof saved) == RF_OK);
    CHECK(rf_accumulator_merge(total, loaded) == RF_OK);
    rf_accumulator_destroy(piece);
    rf_accumulator_destroy(loaded);
    unplace_sample(&a);
    unplace_sample(&b);
    free_sample(&left);
    free_sample(&right);
}

CASE(accumulator_splits) {
    const int64_t length = scaled(3001, 101);
    for (int round = 0; round < 2 * DATA_KINDS; round++) {
        const bool products = round % 2;
        double *x = make_values((data_kind)(round / 2), RF_F64, 2, length), *y = x + length,
               want = 0;
        const rf_matrix a = rf_dense(x, RF_F64, 1, length), b = rf_dense(y, RF_F64, 1, length);
        CHECK((products ? rf_paired(reference.context, RF_DOT, &a, &b, &want)
                        : rf_reduce(reference.context, RF_SUM, &a, NULL, &want, NULL)) == RF_OK);
        rf_accumulator *total = new_accumulator();
        for (int64_t end = length, start; end > 0; end = start) {
            start = rf_max(0, end - random_between(0, length / 2));
            add_piece(total, x + start, products ? y + start : NULL, end - start);
        }
        CHECK(rf_bits(rounded(total)) == rf_bits(want));
        rf_accumulator_destroy(total);
        free(x);
    }
}

/* Version 1 of the saved form, written out: -1.5 is -(2^2176 + 2^2175) units. */
static void write_minus_one_and_a_half(unsigned char *bytes) {
    memset(bytes, 0, RF_ACCUMULATOR_BYTES);
    memcpy(bytes, (unsigned char[]){'R', 'F', 'A', 'C', 1}, 5);
    memset(bytes + 284, 0xff, 272);
    bytes[283] = 0x80;
    bytes[284] = 0xfe;
    memcpy(bytes + 556, (unsigned char[]){0xb1, 0xd7, 0x83, 0x77}, 4);
}

CASE(accumulator_saved_form) {
    unsigned char stored[RF_ACCUMULATOR_BYTES], saved[RF_ACCUMULATOR_BYTES];
    write_minus_one_and_a_half(stored);
    rf_accumulator *sum = new_accumulator();
    add_piece(sum, (double[]){0.5, -2}, NULL, 2);
    CHECK(rf_accumulator_save(sum, saved, sizeof saved) == RF_OK &&
          memcmp(saved, stored, sizeof saved) == 0);
    CHECK(rf_accumulator_merge(sum, sum) == RF_OK && rounded(sum) == -3);
    CHECK(rf_accumulator_load(sum, stored, sizeof stored) == RF_OK && rounded(sum) == -1.5);

    CHECK(rf_accumulator_save(sum, saved, sizeof saved - 1) == RF_ERROR_ARGUMENT);
    CHECK(rf_accumulator_load(sum, stored, sizeof stored - 1) == RF_ERROR_DATA);
    for (size_t k = 0; k < sizeof stored; k++) {
        stored[k] ^= 2;
        CHECK(rf_accumulator_load(sum, stored, sizeof stored) == RF_ERROR_DATA);
        CHECK(k != 4 || strstr(rf_message(), "version 3"));
        stored[k] ^= 2;
    }
    CHECK(rounded(sum) == -1.5);

    int doublings = 0;
    while (rf_accumulator_merge(sum, sum) == RF_OK)
        doublings++;
    CHECK(doublings == 2143 && rounded(sum) == -rf_infinity());
    rf_accumulator_destroy(sum);
}
