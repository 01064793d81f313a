/* Parsing and printing against the C library's. `--every-f32` prints all of them, in minutes. */
#include <float.h>

#include "check.h"
#include "exact/portable.h"
#include "io/number.h"

enum { TRIALS = 100000 };

static void check_parse(const char *text) {
    double value;
    CHECK(rf_parse_number(text, &value), "%s", text);
    CHECK(rf_bits(value) == rf_bits(strtod(text, NULL)), "%s gave %a", text, value);

    /* With a decimal comma, and as one of a run. */
    char cell[1024];
    rf_number number;
    const char *end = cell + snprintf(cell, sizeof cell, "%s;", text), *at = cell;
    CHECK(!rf_scan_numbers(&at, end, '.', ';', 2, 1, &number.value) ||
              (at == end && rf_bits(number.value) == rf_bits(value)),
          "%s, in a run", text);
    char *point = strchr(cell, '.');
    if (!point || !rf_is_digit(point[1]) || strchr(cell, 'x'))
        return;
    *point = ',';
    CHECK(rf_scan_number(cell, end, ',', &number) == end - 1 &&
              rf_bits(number.value) == rf_bits(value),
          "%s", cell);
}

static bool reads_back(const char *text, double value, rf_type type) {
    return type == RF_F64 ? strtod(text, NULL) == value
                          : strtof(text, NULL) == value && (float)strtod(text, NULL) == value;
}

static int significant_digits(const char *text) {
    int count = 0, kept = 0;
    for (text += strspn(text, "-0."); *text && *text != 'e'; text++) {
        count += *text != '.';
        kept = *text > '0' ? count : kept;
    }
    return kept;
}

/* It reads back; one digit fewer would not; and of that length it is the nearest that does. */
static void check_print(double value, rf_type type) {
    char text[RF_NUMBER_ROOM], other[RF_NUMBER_ROOM];
    if (!rf_is_finite(value))
        return;
    (void)rf_format_number(value, type, text);
    CHECK(reads_back(text, value, type), "%a gave %s", value, text);
    check_parse(text);
    if (fabs(value) < 1e15 && value == floor(value)) {
        (void)snprintf(other, sizeof other, "%.0f", value);
        CHECK(strcmp(text, other) == 0, "%s, not %s", other, text);
        return;
    }
    const int digits = significant_digits(text);
    (void)snprintf(other, sizeof other, "%.*e", digits - 2, value);
    CHECK(digits == 1 || !reads_back(other, value, type), "%s is shorter than %s", other, text);
    (void)snprintf(other, sizeof other, "%.*e", digits - 1, value);
    CHECK(!reads_back(other, value, type) || strtold(other, NULL) == strtold(text, NULL),
          "%s is nearer than %s", other, text);
}

static void test_spelling(void) {
    static const struct {
        double value;
        rf_type type;
        const char *text;
    } cases[] = {{-0.0, RF_F64, "-0"},
                 {-NAN, RF_F32, "nan"},
                 {-INFINITY, RF_F64, "-inf"},
                 {1.5e-7, RF_F32, "1.5e-07"},
                 {0.0001, RF_F64, "0.0001"},
                 {0.00001, RF_F64, "1e-05"},
                 {999999999999999, RF_F64, "999999999999999"},
                 {1e15, RF_F64, "1e+15"},
                 {1e23, RF_F64, "1e+23"},
                 {123456790528, RF_F32, "123456790528"},
                 {0x1p-1074, RF_F64, "5e-324"},
                 {0x1p-149, RF_F32, "1e-45"},
                 {-DBL_MIN, RF_F64, "-2.2250738585072014e-308"},
                 {7.0385307e-26, RF_F32, "7.0385307e-26"}};
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        char text[RF_NUMBER_ROOM];
        (void)rf_format_number(cases[c].value, cases[c].type, text);
        CHECK(strcmp(text, cases[c].text) == 0, "%s, not %s", cases[c].text, text);
    }
    static const char *const bad[] = {"",   ".",  "-",    "1e",  "1e+", "e5",  "1.2.3", "1,5",
                                      " 1", "1 ", "0x1f", "--1", "in",  "1D5", "1_000"};
    for (size_t b = 0; b < sizeof bad / sizeof *bad; b++) {
        double value;
        CHECK(!rf_parse_number(bad[b], &value), "\"%s\" gave %a", bad[b], value);
    }
    static const char *const good[] = {"-0",      "+.5",     "6.",      "1E400",
                                       "-1e-400", "0e9999",  "0x1.8p1", "1e99999999999",
                                       "-INF",    "Infinity"};
    for (size_t g = 0; g < sizeof good / sizeof *good; g++)
        check_parse(good[g]);
}

static void test_powers_of_two(void) {
    for (int64_t step = -1; step <= 1; step++) {
        for (int e = -1074; e <= 1023; e++)
            check_print(rf_from_bits(rf_bits(ldexp(1, e)) + (uint64_t)step), RF_F64);
        for (int e = -149; e <= 127; e++)
            check_print(rf_from_bits32(rf_bits32(ldexpf(1, e)) + (uint32_t)step), RF_F32);
    }
}

static void test_random_digits(void) {
    char text[64];
    for (int trial = 0; trial < TRIALS; trial++) {
        const int length = 2 + random_below(30);
        for (int k = 0; k < length; k++)
            text[k] = (char)('0' + random_below(10));
        text[random_below(length)] = '.';
        (void)snprintf(text + length, sizeof text - (size_t)length, "e%d",
                       trial % 2 ? random_below(700) - 360 : random_below(40) - 20);
        check_parse(text);
        check_print(strtod(text, NULL), RF_F64);
        check_print(rf_from_bits32((uint32_t)random_bits()), RF_F32);
    }
}

/* Midpoints between doubles: exactly, cut short, and with a 1 far beyond the last digit. */
static void test_midpoints(void) {
    enum { EXACT = 800 };
    char text[EXACT + 16];
    for (int trial = 0; trial < TRIALS / 20; trial++) {
        const double low = trial % 2 ? rf_from_bits(random_bits() % rf_bits(DBL_MAX))
                                     : (double)(random_bits() >> random_below(16));
        const long double middle = ((long double)low + nextafter(low, INFINITY)) / 2;
        (void)snprintf(text, sizeof text, "%.*Le", 15 + random_below(10), middle);
        check_parse(text);
        (void)snprintf(text, sizeof text, "%.*Le", EXACT, middle);
        check_parse(text);
        text[EXACT] = '1';
        check_parse(text);
    }
}

static void test_every_f32(void) {
    for (uint32_t bits = 0; bits < rf_bits32(INFINITY); bits++) {
        char text[RF_NUMBER_ROOM];
        double value;
        (void)rf_format_number(rf_from_bits32(bits), RF_F32, text);
        CHECK(rf_parse_number(text, &value) && rf_bits32((float)value) == bits, "%s", text);
    }
}

int main(int argc, char **argv) {
    test_spelling();
    test_powers_of_two();
    test_random_digits();
    test_midpoints();
    if (argc > 1 && strcmp(argv[1], "--every-f32") == 0)
        test_every_f32();
    return EXIT_SUCCESS;
}
