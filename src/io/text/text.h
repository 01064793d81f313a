/* Delimited text. The first lines (sample.c) show the layout (layout.c, header.c, columns.c); then
 * every line is held to it (rows.c), so a wrong guess ends in an error and not in wrong numbers.
 * Last come the rows that parse well but may be no data (numeric_header.c, totals.c). */
#ifndef RF_IO_TEXT_TEXT_H
#define RF_IO_TEXT_TEXT_H

#include "io/read.h"

/* ---- Cells ----------------------------------------------------------------------------------- */

/* The delimiter that stands for any run of spaces and tabs. */
enum { RF_BLANKS = ' ' };

/* Walks a record: a line, or more if a quoted cell holds line ends. */
typedef struct rf_cursor {
    const char *at, *end;
    char delimiter;
    bool finished; /* then `at` is the record's LF, or `end` */
} rf_cursor;

RF_INLINE rf_cursor rf_cursor_on(rf_span text, char delimiter) {
    return (rf_cursor){text.start, text.end, delimiter, false};
}

/* Gives the next cell, trimmed but with its quotes. False after the last. */
bool rf_next_cell(rf_cursor *cursor, rf_span *cell);

rf_span rf_unquote(rf_span cell);

/* A record's cell without its quotes; empty if there is none. */
rf_span rf_cell_at(rf_span record, char delimiter, int64_t column);

/* Whether the line at `at` holds nothing but blanks, delimiters and empty cells. */
bool rf_is_blank_line(const char *at, const char *end, char delimiter);

/* Whether it is one that Markdown or a database draws in a table: |---|---| or ---+---. */
bool rf_is_rule(const char *at, const char *end);

/* Whether the line at `at` starts with #, % or //, or is a code fence or a table's rule. */
bool rf_has_comment_mark(const char *at, const char *end);

/* What follows that mark. */
const char *rf_skip_comment_mark(const char *at, const char *end);

typedef enum rf_cell_type {
    RF_EMPTY,
    RF_MISSING, /* NA, #N/A and the like */
    RF_NUMBER,
    RF_QUANTITY, /* a number with something around it: $5, 12 kg, (3.5) */
    RF_WORD,
    RF_CELL_TYPES
} rf_cell_type;

/* Reads a cell as a number with the decimal `mark`. *separator becomes the first byte of what
 * stands between its thousands, or 0. */
bool rf_cell_number(rf_span cell, char mark, rf_number *number, char *separator);

/* With a `mark` of 0, either makes a number. */
rf_cell_type rf_type_of_cell(rf_span cell, char mark);

/* Both are for a cell without its quotes that is no number. */
bool rf_is_dash(rf_span cell);
bool rf_is_quantity(rf_span cell);

/* Whether a cell has one point or comma between digits, as 2.5 and x=2.5 have and no date has. */
bool rf_has_fraction(rf_span cell);

/* ---- The sample ------------------------------------------------------------------------------ */

enum { RF_SAMPLE_LINES = 400 };

typedef struct rf_line {
    rf_span text; /* up to the next line */
    int64_t number;
    int64_t cells, filled; /* `filled` leaves out the empty cells at the end */
    int64_t types[RF_CELL_TYPES];
    int64_t fractions; /* numbers that have one */
    rf_cell_type first;
} rf_line;

/* Describes the record that `rest` starts with. */
rf_line rf_describe_line(rf_span rest, int64_t number, char delimiter);

RF_INLINE bool rf_fits(const rf_line *line, int64_t width) {
    return line->filled <= width && line->cells >= width;
}

/* Whether no blank line or comment parts a line of the sample from the next. */
RF_INLINE bool rf_adjoins_next(const rf_line *line) {
    return line[0].text.end == line[1].text.start;
}

/* The first lines that are neither blank nor comments, split by one delimiter. */
typedef struct rf_sample {
    char delimiter;
    int count;
    int64_t cells; /* in the lines that hold the most numbers */
    rf_line line[RF_SAMPLE_LINES];
} rf_sample;

/* ---- The layout ------------------------------------------------------------------------------ */

/* How many of a column's cells in the sample are of each type. */
typedef struct rf_column {
    int16_t numbers, quantities, words;
    int16_t fractions; /* among any of those */
} rf_column;

/* Why a first row of numbers could be a header. */
typedef enum rf_doubt {
    RF_NO_DOUBT,
    RF_COUNTING, /* 0, 1, 2 and so on */
    RF_RISING,   /* rising whole numbers over fractions */
    RF_LABELS    /* years, quoted numbers, a rule below, or a cell that heads row names */
} rf_doubt;

typedef struct rf_text_layout {
    const rf_read_options *options;
    char delimiter, mark; /* as given, or 0; the delimiter is then found */
    bool guessed_delimiter;
    bool names;                     /* the first column is names, and no data */
    int64_t name_column;            /* the one that gives the row names, or -1 */
    int64_t asides[RF_MOST_ASIDES]; /* their columns, or -1 */
    int64_t width;                  /* cells in a row, its name included */

    rf_span header;      /* empty if there is none */
    bool short_header;   /* it has no cell above the names */
    int64_t own_numbers; /* in a table that rowfold wrote, the columns before the names; else 0 */
    rf_span body;
    int64_t body_line;
    int64_t blank_lines, comments; /* outside the body */
    const rf_line *first_row;      /* in the sample */
    bool headless;                 /* no header was found, and no flag says that there is none */
    rf_doubt doubt;
    int64_t promised_rows; /* by word2vec's first line; else -1 */

    rf_bytes columns; /* an rf_column for each */
    rf_bytes places;  /* an int64_t for each column: its place in a row of the result, or -1 */
    int64_t kept;
} rf_text_layout;

RF_INLINE const rf_column *rf_column_at(const rf_text_layout *layout, int64_t column) {
    return (const rf_column *)layout->columns.data + column;
}

RF_INLINE bool rf_is_text_column(const rf_text_layout *layout, int64_t column) {
    const rf_column *counts = rf_column_at(layout, column);
    return counts->words + counts->quantities > counts->numbers;
}

RF_INLINE int64_t rf_place_of_column(const rf_text_layout *layout, int64_t column) {
    return ((const int64_t *)layout->places.data)[column];
}

/* Samples layout->body with the layout's delimiter, or with the one that explains it best. */
void rf_take_sample(const rf_text_layout *layout, rf_sample *sample);

/* Refuses, or notes, two columns that could as well be one with a comma in each number. */
rf_status rf_check_commas(rf_reading *reading, const rf_text_layout *layout,
                          const rf_sample *sample, int first_row);

/* Takes a layout whose body is the whole text, and finds the rest of it. */
rf_status rf_find_layout(rf_reading *reading, rf_text_layout *layout, rf_sample *sample);

typedef struct rf_text_search {
    rf_reading *reading;
    rf_text_layout *layout;
    rf_sample *sample;
    int anchor;          /* the first line that is surely a row, or a header of numbers */
    int first;           /* the first line of the body */
    bool doubtful_names; /* the first column may as well be numbers */
} rf_text_search;

/* ---- header.c, labels.c and numeric_header.c ------------------------------------------------- */

/* Sets s->first, and *titles to the number of lines above any header. */
rf_status rf_find_header(rf_text_search *s, int *titles);

/* Whether a header's cell says that its column numbers the rows. `surely` leaves out the words that
 * do so only above the first column. */
bool rf_is_id_label(rf_span label, bool surely);

/* If rowfold writes this header, how many of its columns hold numbers; else 0. */
int64_t rf_count_own_numbers(rf_span header, char delimiter);

/* The header's cell above a column, without its quotes. */
rf_span rf_label_at(const rf_text_layout *layout, int64_t column);

/* The same in brackets after a space; or nothing. */
rf_sentence rf_column_label(const rf_text_layout *layout, int64_t column);

/* The header's cells above the columns that are kept. */
rf_status rf_header_names(const rf_reading *reading, const rf_text_layout *layout, rf_names *names);

/* Why line s->first could be a header, and not a row. */
rf_doubt rf_doubt_first_row(const rf_text_search *s);

/* Whether that line is an empty cell, then 0, 1, 2 or years, as above a column of row names. */
bool rf_is_series_after_corner(const rf_text_search *s);

/* Whether it is key, 0, 1, 2 above named rows, as in a result by key whose columns had no names. */
bool rf_is_header_of_keys(const rf_text_search *s);

/* Whether it is 0, 1, 2 and so on, with a cell fewer than the rows. */
bool rf_is_series_over_names(const rf_text_search *s);

/* With all rows read into the input, refuses a first one that could still be a header. */
rf_status rf_vet_first_row(const rf_reading *reading, const rf_text_layout *layout,
                           const rf_sample *sample);

/* ---- columns.c ------------------------------------------------------------------------------- */

/* Sets `places`, `kept`, `name_column` and `asides`. `row` is one to quote from, if a column holds
 * text. */
rf_status rf_choose_columns(rf_text_search *s, const rf_line *row);

/* ---- word_vectors.c -------------------------------------------------------------------------- */

/* If the first line gives word2vec's numbers of rows and columns, lays the text out by it. */
bool rf_take_word2vec_line(rf_text_search *s);

/* Between blanks, how many cells the name takes if a line has too many; 0 if it is no such row. */
int64_t rf_count_name_cells(const rf_text_layout *layout, rf_span text);

/* ---- comments.c: lines among named rows that could be rows, or else only text ---------------- */

/* Whether a line that starts like a comment is a row. RF_GUESS means that it could be either. */
rf_choice rf_is_marked_row(const rf_text_layout *layout, rf_span text);

/* Takes a padded line of text off the start of the body, and a footer off its end. */
rf_status rf_trim_body(rf_text_search *s);

/* For a line that has no values, and could have another `role` than a row's. */
rf_status rf_refuse_bare_line(const rf_line *line, const char *role);

/* ---- The rows -------------------------------------------------------------------------------- */

typedef enum rf_row_fault {
    RF_NO_FAULT,
    RF_RAGGED,
    RF_NOT_A_NUMBER,
    RF_NOT_AN_INTEGER,
    RF_LONG_NAME,
    RF_MARKED_ROW, /* it could be a comment */
    RF_QUOTED_ROW  /* a quote that opens a cell would swallow it */
} rf_row_fault;

/* What a pass over some rows found. */
typedef struct rf_findings {
    int64_t rows, blank_lines, comments;
    const char *first_row, *last_row; /* where they start */
    rf_losses losses;
    rf_events missing;
    rf_events empty_rows;   /* skipped below the first row */
    rf_events grouped;      /* numbers with thousands separators */
    rf_events two_way;      /* those whose separator is the other decimal mark */
    rf_events marked_names; /* rows that look like comments */
    rf_events broken_cells; /* with a line end in them */
    rf_row_fault fault;
    rf_events fault_place; /* for a ragged row, the column is its number of cells */
} rf_findings;

/* One way to read the rows. `values` and `names` (of rf_span) have chunks->room rows; if they are
 * empty, nothing is stored. */
typedef struct rf_pass {
    const rf_text_layout *layout;
    const rf_chunks *chunks;
    char mark;
    rf_type type;
    rf_bytes *values, *names;
} rf_pass;

rf_status rf_parse_rows(rf_reading *reading, const rf_pass *pass, rf_findings *findings);

/* An rf_record_fn, for a layout. */
const char *rf_next_record(const void *layout, const char *at, const char *end);

/* Refuses a first or last row of totals in the input or, under --totals, keeps or drops it. *names
 * has one for each row, and moves with the first. */
rf_status rf_settle_totals(rf_reading *reading, const rf_pass *pass, const rf_findings *found,
                           const rf_span **names);

/* ---- Messages -------------------------------------------------------------------------------- */

rf_excerpt rf_quote_line(const rf_line *line);

/* A refusal that starts with the number and the text of a line. */
#define rf_refuse_line(line, ...) rf_refuse_text((line)->number, rf_quote_line(line), __VA_ARGS__)

/* The line, column, label and text of a cell. */
rf_sentence rf_place_of(const rf_text_layout *layout, const rf_events *event);

/* Why a cell that is nearly a number cannot be read, to follow its place. */
const char *rf_explain_quantity(rf_span cell);

rf_status rf_refuse_fault(const rf_text_layout *layout, const rf_findings *found);
void rf_report_findings(rf_reading *reading, const rf_text_layout *layout,
                        const rf_findings *found);

#endif
