/* Telling a number with something around it, which is data that cannot be read, from a name. */
#include "io/text/text.h"

/* In bytes: "US$", "kr.", "kWh". */
enum { LONGEST_AFFIX = 4 };

static bool is_mark(const char *at, rf_span cell) {
    return (*at == '.' || *at == ',') && at > cell.start && rf_is_digit(at[-1]) &&
           at + 1 < cell.end && rf_is_digit(at[1]);
}

bool rf_has_fraction(rf_span cell) {
    int points = 0, commas = 0;
    for (const char *at = cell.start; at < cell.end; at++)
        if (is_mark(at, cell))
            ++*(*at == '.' ? &points : &commas);
    return points == 1 || commas == 1;
}

/* The length of the currency sign at `at`, or 0. A byte that is not UTF-8 may be one, too. */
static int currency_length(const char *at, const char *end) {
    const unsigned char *byte = (const unsigned char *)at;
    const int length = rf_character_length(at, end);
    if (length == 0 || *at == '$')
        return 1;
    const bool latin = length == 2 && byte[0] == 0xc2 && byte[1] >= 0xa2 && byte[1] <= 0xa5;
    const bool from_20a0 = length == 3 && byte[0] == 0xe2 && byte[1] == 0x82 && byte[2] >= 0xa0;
    return latin || from_20a0 ? length : 0;
}

/* Three capitals, as in ISO 4217, or a currency's usual short name. */
static bool is_currency_word(rf_span word) {
    static const char *const words[] = {"kr", "Fr", "Rs", "Rp", "zł", "Kč"};
    bool found = word.end - word.start == 3;
    for (const char *at = word.start; at < word.end; at++)
        found &= *at >= 'A' && *at <= 'Z';
    word.end -= word.end[-1] == '.';
    for (size_t w = 0; w < sizeof words / sizeof *words; w++)
        found |= rf_spells(word, words[w]);
    return found;
}

/* Whether what stands before a number leaves it one. "Run 5" and "x[0]" are names. */
static bool is_number_prefix(rf_span prefix, bool fraction) {
    const rf_span word = rf_trim_span(prefix);
    const int64_t length = word.end - word.start;
    int currencies = 0, letters = 0;
    for (const char *at = word.start; at < word.end;) {
        const int size = currency_length(at, word.end);
        currencies += size > 0;
        letters += !size && !strchr("([{<>~=+-. ", *at);
        at += size ? size : rf_character_length(at, word.end);
    }
    if (currencies == 1 ? letters < LONGEST_AFFIX : currencies + letters == 0)
        return true;
    const bool apart = word.end < prefix.end;
    if (is_currency_word(word))
        return apart || fraction;
    return fraction && ((apart && length <= LONGEST_AFFIX) || strchr("=([", word.end[-1]));
}

/* Whether what follows a number is a unit, or another number. */
static bool is_number_suffix(rf_span suffix, bool fraction) {
    const rf_span unit = rf_trim_span(suffix);
    const bool apart = unit.start > suffix.start;
    rf_number number;
    if (unit.start == unit.end || (apart && rf_scan_number(unit.start, unit.end, '.', &number)))
        return true;
    /* A blank between thousands, in some other encoding. */
    if (unit.end - unit.start > 1 && !rf_character_length(unit.start, unit.end) &&
        rf_is_digit(unit.start[1]))
        return true;
    for (const char *at = unit.start; at < unit.end; at++)
        if (rf_is_digit(*at) || (*at == ' ' && unit.end - unit.start > LONGEST_AFFIX))
            return false;
    return unit.end - unit.start <= LONGEST_AFFIX || fraction ||
           (apart && *unit.start >= 'a' && *unit.start <= 'z');
}

bool rf_is_quantity(rf_span cell) {
    const char *start = cell.start;
    while (start < cell.end && !rf_is_digit(*start))
        start++;
    const char *end = start;
    while (end < cell.end && (rf_is_digit(*end) || *end == '.' || *end == ',' || *end == '\''))
        end++;
    rf_number number;
    const char *scanned = rf_scan_number(start, cell.end, '.', &number);
    end = scanned && scanned > end ? scanned : end; /* past an exponent */
    if (start == cell.end || (start == cell.start && end == cell.end))
        return false;
    const bool fraction = rf_has_fraction((rf_span){start, end});
    return is_number_prefix((rf_span){cell.start, start}, fraction) &&
           is_number_suffix((rf_span){end, cell.end}, fraction);
}
