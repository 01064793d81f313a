/* Splitting a line into cells, and telling what a cell holds. */
#include "io/text/text.h"

/* The length of the first of `starts` that is found at `at`, or 0. The list ends in NULL. */
static size_t match_any(const char *at, const char *end, const char *const *starts) {
    for (; *starts; starts++)
        if (at < end && *at == **starts && rf_starts_with((rf_span){at, end}, *starts))
            return strlen(*starts);
    return 0;
}

static const char *const spreadsheet_errors[] = {"#N/A",  "#NA",    "#DIV/0!", "#VALUE!", "#NUM!",
                                                 "#REF!", "#NAME?", "#NULL!",  NULL};

bool rf_is_dash(rf_span cell) {
    return rf_spells(cell, "-") || rf_spells(cell, "\xe2\x80\x93") /* en */ ||
           rf_spells(cell, "\xe2\x80\x94") /* em */;
}

static bool is_missing(rf_span cell) {
    static const char *const words[] = {"NA", "N/A", "<NA>", "null", "None", "\\N"};
    for (size_t w = 0; w < sizeof words / sizeof *words; w++)
        if (rf_spells(cell, words[w]))
            return true;
    return match_any(cell.start, cell.end, spreadsheet_errors) == (size_t)(cell.end - cell.start);
}

/* ---- Splitting ------------------------------------------------------------------------------- */

static bool is_hash(const char *at, const char *end) {
    if (at == end || *at != '#')
        return false;
    const char *after = at + match_any(at, end, spreadsheet_errors);
    return after == at || (after < end && *after >= 'A' && *after <= 'Z');
}

bool rf_is_rule(const char *at, const char *end) {
    const char *start = at;
    bool joint = false;
    for (; at < end && *at != '\n'; at++) {
        joint |= *at == '|' || *at == '+';
        if (*at != '-' && *at != '|' && *at != '+' && *at != ':' && !rf_is_blank(*at))
            return false;
    }
    return joint && memmem(start, (size_t)(at - start), "---", 3);
}

bool rf_has_comment_mark(const char *at, const char *end) {
    static const char *const marks[] = {"%", "//", "```", NULL};
    at = rf_skip_blanks(at, end);
    return is_hash(at, end) || match_any(at, end, marks) || rf_is_rule(at, end);
}

const char *rf_skip_comment_mark(const char *at, const char *end) {
    at = rf_skip_blanks(at, end);
    while (at < end && (*at == '#' || *at == '%' || *at == '/'))
        at++;
    return at;
}

bool rf_is_blank_line(const char *at, const char *end, char delimiter) {
    const char *start = at;
    while (at < end && *at != '\n') {
        if (rf_is_blank(*at) || *at == delimiter)
            at++;
        else if (rf_starts_with((rf_span){at, end}, "\"\""))
            at += 2;
        else
            return false;
    }
    /* A lone "" is how a missing value is written in a file of one column. */
    const size_t length = (size_t)(at - start);
    return !memchr(start, '"', length) || memchr(start, delimiter, length);
}

static const char *skip_padding(const rf_cursor *cursor, const char *at) {
    while (at < cursor->end && rf_is_blank(*at) &&
           (*at != cursor->delimiter || cursor->delimiter == RF_BLANKS))
        at++;
    return at;
}

static bool ends_cell(const rf_cursor *cursor, const char *at) {
    return at == cursor->end || *at == '\n' || *at == cursor->delimiter ||
           (cursor->delimiter == RF_BLANKS && rf_is_blank(*at));
}

/* The end of the quoted cell at `at`. NULL if the quote is just a character, as GloVe's word is. */
static const char *end_of_quoted(const rf_cursor *cursor, const char *at) {
    const char *limit = at + rf_min(cursor->end - at, RF_CELL_LIMIT);
    for (at++; at < limit && (*at != '\n' || cursor->delimiter != RF_BLANKS); at++) {
        if (*at != '"')
            continue;
        if (++at == cursor->end || *at != '"')
            return ends_cell(cursor, at) || ends_cell(cursor, skip_padding(cursor, at)) ? at : NULL;
    }
    return NULL;
}

/* Whether `hash` starts a comment at the end of a row: a # that follows a number and a blank. */
static bool starts_comment(const rf_cursor *cursor, const char *start, const char *hash) {
    if (hash == start || !rf_is_blank(hash[-1]) || !is_hash(hash, cursor->end))
        return false;
    rf_number number;
    char separator;
    const rf_span before = rf_trim_span((rf_span){start, hash});
    return rf_cell_number(before, '.', &number, &separator) ||
           rf_cell_number(before, ',', &number, &separator);
}

bool rf_next_cell(rf_cursor *cursor, rf_span *cell) {
    if (cursor->finished)
        return false;
    const char *start = skip_padding(cursor, cursor->at), *end = cursor->end;
    const char *stop = start < end && *start == '"' ? end_of_quoted(cursor, start) : NULL;
    if (!stop)
        for (stop = start; !ends_cell(cursor, stop);) {
            if (*stop == '#' && stop - start < RF_NUMBER_ROOM &&
                starts_comment(cursor, start, stop))
                break;
            stop++;
        }
    *cell = rf_trim_span((rf_span){start, stop});
    const char *next = skip_padding(cursor, stop);
    if (next < end && *next == '#' && starts_comment(cursor, start, next))
        next = rf_line_end(next, end);
    cursor->finished = next == end || *next == '\n';
    cursor->at = next + (!cursor->finished && cursor->delimiter != RF_BLANKS);
    return true;
}

rf_span rf_unquote(rf_span cell) {
    const bool quoted = cell.end - cell.start >= 2 && *cell.start == '"' && cell.end[-1] == '"';
    return quoted ? rf_trim_span((rf_span){cell.start + 1, cell.end - 1}) : cell;
}

rf_span rf_cell_at(rf_span record, char delimiter, int64_t column) {
    rf_cursor cursor = rf_cursor_on(record, delimiter);
    rf_span cell;
    for (int64_t c = 0; record.start && c <= column && rf_next_cell(&cursor, &cell); c++)
        if (c == column)
            return rf_unquote(cell);
    return (rf_span){record.start, record.start};
}

/* ---- Numbers --------------------------------------------------------------------------------- */

/* Copies the digits before the decimal mark. Thousands separators are taken only where they are all
 * alike, and split 1 to 3 digits, the first not 0, from groups of exactly 3. */
static char *copy_whole_part(rf_span *rest, char mark, char *out, char *separator) {
    const char *const separators[] = {mark == '.' ? "," : ".",
                                      " ",
                                      "'",
                                      "\xc2\xa0",     /* no-break space */
                                      "\xe2\x80\xaf", /* narrow no-break space */
                                      "\xe2\x80\x89", /* thin space */
                                      "\xe2\x80\x99", /* apostrophe */
                                      NULL};
    const char *first = rest->start, *at = rf_skip_digits(first, rest->end), *model = at;
    out = mempcpy(out, first, (size_t)(at - first));
    const size_t size =
        at > first && at - first <= 3 && *first != '0' ? match_any(at, rest->end, separators) : 0;
    while (size && (size_t)(rest->end - at) > size && memcmp(at, model, size) == 0 &&
           rf_skip_digits(at + size, rest->end) - (at + size) == 3) {
        out = mempcpy(out, at + size, 3);
        at += size + 3;
        *separator = *model;
    }
    rest->start = at;
    return out;
}

bool rf_cell_number(rf_span cell, char mark, rf_number *number, char *separator) {
    static const char *const signs[] = {"+", "-", "\xe2\x88\x92" /* minus sign */, NULL};
    cell = rf_unquote(cell);
    *separator = 0;
    if (rf_scan_number(cell.start, cell.end, mark, number) == cell.end)
        return true;
    char plain[2 * RF_NUMBER_ROOM], *end = plain;
    if (cell.end - cell.start >= (int64_t)sizeof plain)
        return false;
    const size_t sign = match_any(cell.start, cell.end, signs);
    if (sign)
        *end++ = *cell.start == '+' ? '+' : '-';
    cell.start += sign;
    end = copy_whole_part(&cell, mark, end, separator);
    end = mempcpy(end, cell.start, (size_t)(cell.end - cell.start));
    return rf_scan_number(plain, end, mark, number) == end;
}

rf_cell_type rf_type_of_cell(rf_span cell, char mark) {
    rf_number number;
    char separator;
    const rf_span bare = rf_unquote(cell);
    if (bare.start == bare.end)
        return RF_EMPTY;
    if ((mark != ',' && rf_cell_number(cell, '.', &number, &separator)) ||
        (mark != '.' && rf_cell_number(cell, ',', &number, &separator)))
        return RF_NUMBER;
    if (is_missing(bare) || rf_is_dash(bare))
        return RF_MISSING;
    return rf_is_quantity(bare) ? RF_QUANTITY : RF_WORD;
}
