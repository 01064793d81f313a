/* The digits are converted by std::from_chars and std::to_chars, for which C has no equal. What is
 * here only chooses among their formats, and respells what they do not take. */
#include "io/number.h"

#include <algorithm>
#include <cfloat>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace {

/* Every integer below this is a double. */
constexpr uint64_t exact_limit = uint64_t{1} << DBL_MANT_DIG;

char lower(char letter) {
    return static_cast<char>(letter | 0x20);
}

bool is_sign(char c) {
    return (c == '-') | (c == '+');
}

/* Signs cannot be predicted, so they are taken off and put on again without a branch. */
double with_sign(double size, bool negative) {
    uint64_t bits;
    std::memcpy(&bits, &size, sizeof bits);
    bits |= uint64_t{negative} << 63;
    std::memcpy(&size, &bits, sizeof size);
    return size;
}

/* Whether what was read after a sign had no second sign, and is neither NaN nor perhaps rounded. */
bool is_usual(double size) {
    return size < exact_limit && !std::signbit(size);
}

const char *skip_digits(const char *at, const char *end) {
    while (at < end && rf_is_digit(*at))
        at++;
    return at;
}

/* Whether a whole number is just what its digits say. */
bool equals_digits(double size, std::string_view digits) {
    char text[DBL_MAX_10_EXP + 2];
    const char *end = std::to_chars(text, std::end(text), size, std::chars_format::fixed, 0).ptr;
    digits.remove_prefix(digits.find_first_not_of('0'));
    return digits == std::string_view(text, static_cast<size_t>(end - text));
}

/* from_chars gives no value beyond the range of doubles, so that is left to strtod. The command
 * never leaves the "C" locale. */
const char *convert(const char *text, const char *end, rf_number *number) {
    const bool hexadecimal = end - text > 2 && text[0] == '0' && lower(text[1]) == 'x';
    const auto [stop, error] =
        hexadecimal ? std::from_chars(text + 2, end, number->value, std::chars_format::hex)
                    : std::from_chars(text, end, number->value);
    if (error == std::errc::invalid_argument)
        return nullptr;
    /* Its exponent is required, so that an address or a colour such as 0x1f stays text. */
    if (hexadecimal &&
        (text[2] == '-' || std::none_of(text, stop, [](char c) { return lower(c) == 'p'; })))
        return nullptr;
    if (error == std::errc::result_out_of_range) {
        char *copy = strndup(text, static_cast<size_t>(stop - text));
        if (!copy)
            return nullptr;
        number->value = std::strtod(copy, nullptr);
        number->rounded = std::isinf(number->value);
        std::free(copy);
    }
    return stop;
}

/* Fortran's D counts only before a sign, so that a name such as 1D5 stays text. */
bool is_fortran_exponent(const char *at, const char *end) {
    return end - at > 2 && lower(at[0]) == 'd' && is_sign(at[1]) && rf_is_digit(at[2]);
}

/* Converts a copy that has a point for the decimal `mark`, and an e for a D. */
const char *convert_respelled(const char *text, const char *end, char mark, rf_number *number) {
    char copy[2048]; /* more than the exact digits of any double */
    const char *const point = skip_digits(text, end), *stop = point;
    /* "1," is a number and a comma. */
    if (stop < end && *stop == mark && (mark == '.' || skip_digits(stop + 1, end) > stop + 1))
        stop = skip_digits(stop + 1, end);
    const char *const letter = stop;
    if (is_fortran_exponent(stop, end) || (end - stop > 1 && lower(*stop) == 'e'))
        stop = skip_digits(stop + 1 + is_sign(stop[1]), end);
    if (stop - text > std::end(copy) - copy)
        return nullptr;
    char *const copy_end = std::copy(text, stop, copy);
    if (point < letter)
        copy[point - text] = '.';
    if (letter < stop)
        copy[letter - text] = 'e';
    stop = convert(copy, copy_end, number);
    return stop ? text + (stop - copy) : nullptr;
}

[[gnu::noinline]] const char *scan_unsigned(const char *text, const char *end, char mark,
                                            rf_number *number) {
    if (text == end || is_sign(*text))
        return nullptr;
    const char *const digits_end = skip_digits(text, end);
    const bool decimal = digits_end == end || *digits_end < 'A' || lower(*digits_end) == 'e' ||
                         lower(*digits_end) == 'd';
    const char *stop = mark != '.' && decimal ? nullptr : convert(text, end, number);
    if (decimal && (stop ? is_fortran_exponent(stop, end) : mark != '.'))
        stop = convert_respelled(text, end, mark, number);
    number->whole = stop == digits_end;
    if (number->whole && number->value >= exact_limit && !number->rounded)
        number->rounded = !equals_digits(number->value, {text, static_cast<size_t>(stop - text)});
    return stop;
}

/* Below 1e-4, and for whole numbers, which come here from 1e15 on, there is an exponent. */
template <typename Float> char *print_shortest(char *text, Float value, bool whole) {
    const bool fixed = !whole && std::fabs(value) >= static_cast<Float>(1e-4);
    return std::to_chars(text, text + RF_NUMBER_ROOM, value,
                         fixed ? std::chars_format::fixed : std::chars_format::scientific)
        .ptr;
}

} // namespace

const char *rf_scan_number(const char *text, const char *end, char mark, rf_number *number) {
    *number = {};
    if (text == end)
        return nullptr;
    const bool negative = *text == '-';
    text += is_sign(*text);
    /* Most numbers need only this. */
    if (mark == '.') {
        const auto [stop, error] = std::from_chars(text, end, number->value);
        if (error == std::errc() && stop < end && *stop < 'A' && is_usual(number->value)) {
            number->whole = skip_digits(text, stop) == stop;
            number->value = with_sign(number->value, negative);
            return stop;
        }
    }
    const char *stop = scan_unsigned(text, end, mark, number);
    number->value =
        std::isnan(number->value) ? static_cast<double>(NAN) : with_sign(number->value, negative);
    return stop;
}

int64_t rf_scan_numbers(const char **text, const char *end, char delimiter, int64_t most,
                        double *values) {
    const char *at = *text;
    int64_t count = 0;
    /* Integers are read faster as such, until there is another number. */
    for (; count < most && at < end; count++) {
        const bool negative = *at == '-';
        uint32_t size;
        const auto [stop, error] = std::from_chars(at + negative, end, size);
        if (error != std::errc() || stop == end || *stop != delimiter)
            break;
        values[count] = with_sign(size, negative);
        at = stop + 1;
    }
    for (; count < most && at < end; count++) {
        const bool negative = *at == '-';
        double size;
        const auto [stop, error] = std::from_chars(at + negative, end, size);
        if (error != std::errc() || stop == end || *stop != delimiter || !is_usual(size))
            break;
        values[count] = with_sign(size, negative);
        at = stop + 1;
    }
    *text = at;
    return count;
}

const char *rf_scan_integer(const char *text, const char *end, bool is_signed, uint64_t *bits) {
    const bool negative = text < end && *text == '-';
    uint64_t size = 0;
    const auto [stop, error] = std::from_chars(text + (text < end && is_sign(*text)), end, size);
    const uint64_t most = is_signed ? uint64_t{INT64_MAX} + negative : negative ? 0 : UINT64_MAX;
    *bits = negative ? 0 - size : size;
    return error == std::errc() && size <= most ? stop : nullptr;
}

const char *rf_scan_count(const char *text, const char *end, int64_t *count) {
    uint64_t size = 0;
    const auto [stop, error] = std::from_chars(text, end, size);
    *count = static_cast<int64_t>(size);
    return error == std::errc() && size <= INT64_MAX ? stop : nullptr;
}

bool rf_parse_number(const char *text, double *value) {
    rf_number number;
    const char *end = text + std::strlen(text);
    if (rf_scan_number(text, end, '.', &number) != end)
        return false;
    *value = number.value;
    return true;
}

char *rf_print_integer(char *text, int64_t value) {
    return std::to_chars(text, text + RF_NUMBER_ROOM, value).ptr;
}

char *rf_print_number(char *text, double value, rf_type type) {
    /* Whole numbers below this are written in full. */
    constexpr double full_limit = 1e15;
    /* The shortest digits of this f32, 7.038531e-26, are the only ones that give another f32 when
     * they are read by way of f64, as most readers do. It gets one digit more. */
    constexpr float twice_rounded = 7.0385307e-26F;

    if (std::isnan(value))
        return std::copy_n("nan", 3, text);
    *text = '-';
    text += std::signbit(value);
    const double size = std::fabs(value);
    const bool whole = size >= exact_limit || size == static_cast<double>(int64_t(size));
    if (whole && size < full_limit)
        return rf_print_integer(text, int64_t(size));
    if (type == RF_F64)
        return print_shortest(text, size, whole);
    if (size == static_cast<double>(twice_rounded))
        return std::to_chars(text, text + RF_NUMBER_ROOM, size, std::chars_format::scientific, 7)
            .ptr;
    return print_shortest(text, static_cast<float>(size), whole);
}

int rf_format_number(double value, rf_type type, char text[RF_NUMBER_ROOM]) {
    char *end = rf_print_number(text, type == RF_F64 ? value : static_cast<float>(value), type);
    *end = '\0';
    return static_cast<int>(end - text);
}
