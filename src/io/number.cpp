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

#include "exact/portable.h"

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
    return rf_from_bits(rf_bits(size) | uint64_t{negative} << 63);
}

/* Whether what was read after a sign had no second sign, and is neither NaN nor perhaps rounded. */
bool is_usual(double size) {
    return rf_bits(size) < rf_bits(exact_limit);
}

/* These give null unless a character follows the number. */
template <typename Size> const char *scan_usual(const char *text, const char *end, double *value) {
    const bool negative = text < end && *text == '-';
    Size size;
    const auto [stop, error] = std::from_chars(text + negative, end, size);
    if (error != std::errc() || stop == end || !is_usual(size))
        return nullptr;
    *value = with_sign(size, negative);
    return stop;
}

template <typename Size> struct plain_scanner {
    const char *operator()(const char *text, const char *end, double *value) const {
        return scan_usual<Size>(text, end, value);
    }
};

/* Scans a copy of some of the text, in which points and commas have changed places. */
class comma_scanner {
    char copy[512] = {};
    const char *start = nullptr;
    ptrdiff_t size = 0;

  public:
    const char *operator()(const char *text, const char *end, double *value) {
        if (text == end)
            return nullptr;
        if (!start || text - start + RF_PRINTED_SIZE > size) {
            /* A short run may follow, so the copies grow. */
            size = std::min({end - text, 2 * (size + RF_PRINTED_SIZE), std::end(copy) - copy});
            start = text;
            std::transform(text, text + size, copy, [](char c) {
                return c == ',' ? '.' : c == '.' ? ',' : c;
            });
        }
        const char *const stop = scan_usual<double>(copy + (text - start), copy + size, value);
        return stop && stop[-1] != '.' ? start + (stop - copy) : nullptr;
    }
};

const char *scan_index(const char *text, const char *end, int64_t highest, int64_t *index) {
    uint64_t size = 0;
    const auto [stop, error] = std::from_chars(text, end, size);
    *index = static_cast<int64_t>(size);
    return stop < end && size - 1 < static_cast<uint64_t>(highest) ? stop : nullptr;
}

/* Past the LF or CR LF at `at`, or null. */
const char *pass_line_end(const char *at, const char *end) {
    if (*at == '\n')
        return at + 1;
    return *at == '\r' && at + 1 < end && at[1] == '\n' ? at + 2 : nullptr;
}

/* How far rf_scan_numbers has come. */
struct number_run {
    const char *at, *end;
    char delimiter;
    int64_t width, left; /* numbers in a line, and in the rest of this one */
    double *next, *limit;
};

template <typename Scanner> void scan_run(number_run &state, Scanner &&scan) {
    const char *at = state.at, *const end = state.end;
    double *next = state.next;
    for (; next < state.limit; next++) {
        __builtin_prefetch(at + RF_READ_AHEAD);
        const char *stop = at;
        while (stop < end && *stop == ' ')
            stop++;
        if (!(stop = scan(stop, end, next)))
            break;
        if (state.left > 1) {
            if (*stop++ != state.delimiter)
                break;
            state.left--;
        } else {
            if (!(stop = pass_line_end(stop, end)))
                break;
            state.left = state.width;
        }
        at = stop;
    }
    state.at = at;
    state.next = next;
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
    const char *const point = rf_skip_digits(text, end), *stop = point;
    /* "1," is a number and a comma. */
    if (stop < end && *stop == mark && (mark == '.' || rf_skip_digits(stop + 1, end) > stop + 1))
        stop = rf_skip_digits(stop + 1, end);
    const char *const letter = stop;
    if (is_fortran_exponent(stop, end) || (end - stop > 1 && lower(*stop) == 'e'))
        stop = rf_skip_digits(stop + 1 + is_sign(stop[1]), end);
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
    const char *const digits_end = rf_skip_digits(text, end);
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

/* Below 1e-4, and for whole numbers from 1e15 on, there is an exponent. */
template <typename Float> char *print(char *text, Float value) {
    constexpr double full_limit = 1e15;
    /* The shortest digits of this f32, 7.038531e-26, are the only ones that give another f32 when
     * they are read by way of f64, as most readers do. It gets one digit more. */
    constexpr float twice_rounded = 7.0385307e-26F;

    if (std::isnan(value))
        return std::copy_n("nan", 3, text);
    char *const end = text + RF_NUMBER_ROOM;
    *text = '-';
    text += std::signbit(value);
    const Float size = std::fabs(value);
    const bool whole = size >= exact_limit || size == static_cast<Float>(int64_t(size));
    if (!whole && size >= static_cast<Float>(1e-4))
        return std::to_chars(text, end, size, std::chars_format::fixed).ptr;
    if (whole && static_cast<double>(size) < full_limit)
        return rf_print_integer(text, int64_t(size));
    if (sizeof size == sizeof twice_rounded && size == static_cast<Float>(twice_rounded))
        return std::to_chars(text, end, size, std::chars_format::scientific, 7).ptr;
    return std::to_chars(text, end, size, std::chars_format::scientific).ptr;
}

template <typename Float>
[[gnu::flatten]] char *print_all(char *text, const Float *values, int64_t count, char delimiter) {
    for (int64_t k = 0; k < count; k++) {
        text = print(text, values[k]);
        *text++ = delimiter;
    }
    return text;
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
            number->whole = rf_skip_digits(text, stop) == stop;
            number->value = with_sign(number->value, negative);
            return stop;
        }
    }
    const char *stop = scan_unsigned(text, end, mark, number);
    number->value =
        std::isnan(number->value) ? static_cast<double>(NAN) : with_sign(number->value, negative);
    return stop;
}

[[gnu::flatten]] int64_t rf_scan_numbers(const char **text, const char *end, char mark,
                                         char delimiter, int64_t width, int64_t most,
                                         double *values) {
    number_run state = {*text, end, delimiter, width, width, values, values + most};
    /* Integers are read faster as such, until there is another number. */
    scan_run(state, plain_scanner<uint32_t>());
    if (mark == '.')
        scan_run(state, plain_scanner<double>());
    else
        scan_run(state, comma_scanner());
    *text = state.at;
    return state.next - values;
}

[[gnu::flatten]] int rf_scan_coordinates(const char **text, const char *end, int64_t rows,
                                         int64_t cols, bool has_values,
                                         rf_coordinate entries[RF_COORDINATE_RUN]) {
    const char *line = *text;
    int count = 0;
    for (; count < RF_COORDINATE_RUN; count++) {
        __builtin_prefetch(line + RF_READ_AHEAD);
        rf_coordinate &entry = entries[count];
        const char *at = scan_index(line, end, rows, &entry.row);
        if (!at || *at != ' ' || !(at = scan_index(at + 1, end, cols, &entry.col)))
            break;
        entry.value = 1;
        if (has_values && (*at != ' ' || !(at = scan_usual<double>(at + 1, end, &entry.value))))
            break;
        if (!(at = pass_line_end(at, end)))
            break;
        line = at;
    }
    *text = line;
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
    return type == RF_F64 ? print(text, value) : print(text, static_cast<float>(value));
}

char *rf_print_numbers(char *text, const void *values, rf_type type, int64_t count,
                       char delimiter) {
    return type == RF_F64 ? print_all(text, static_cast<const double *>(values), count, delimiter)
                          : print_all(text, static_cast<const float *>(values), count, delimiter);
}

int rf_format_number(double value, rf_type type, char text[RF_NUMBER_ROOM]) {
    char *end = rf_print_number(text, value, type);
    *end = '\0';
    return static_cast<int>(end - text);
}
