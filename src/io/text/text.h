/* Delimited text. The first lines (sample.c) show the layout (layout.c, header.c, columns.c); then
 * every line is held to it (rows.c), so a wrong guess ends in an error and not in wrong numbers. */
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

/* Gives the next cell, trimmed but with its quotes. False after the last. */
bool rf_next_cell(rf_cursor *cursor, rf_span *cell);

rf_span rf_unquote(rf_span cell);

/* Whether the line at `at` holds nothing but blanks, delimiters and empty cells. */
bool rf_is_blank_line(const char *at, const char *end, char delimiter);

/* Whether the line at `at` starts with #, % or //, or is a Markdown code fence. */
bool rf_has_comment_mark(const char *at, const char *end);

/* Whether such a line could be a row whose name starts with the mark, as "#1" and "%" do. */
bool rf_could_be_name(const char *at, const char *end, char delimiter);

typedef enum rf_kind {
    RF_EMPTY,
    RF_MISSING, /* NA, #N/A and the like */
    RF_NUMBER,
    RF_QUANTITY, /* nearly a number: $5, 12 kg, (3.5) */
    RF_WORD,
    RF_KINDS
} rf_kind;

/* Reads a cell as a number with the decimal `mark`. *separator becomes the first byte of what
 * stands between its thousands, or 0. */
bool rf_cell_number(rf_span cell, char mark, rf_number *number, char *separator);

/* With a `mark` of 0, either makes a number. */
rf_kind rf_cell_kind(rf_span cell, char mark);

/* ---- The sample ------------------------------------------------------------------------------ */

enum { RF_SAMPLE_LINES = 400 };

typedef struct rf_line {
    rf_span text; /* up to the next line */
    int64_t number;
    int64_t cells, filled; /* `filled` leaves out the empty cells at the end */
    int64_t kinds[RF_KINDS];
    rf_kind first;
} rf_line;

/* The first lines that are neither blank nor comments, split by one delimiter. */
typedef struct rf_sample {
    char delimiter;
    int count;
    int64_t cells; /* in the lines that hold the most numbers */
    rf_line line[RF_SAMPLE_LINES];
} rf_sample;

/* ---- The layout ------------------------------------------------------------------------------ */

typedef struct rf_text_layout {
    char delimiter, mark; /* as given, or 0; the delimiter is then found */
    bool guessed_delimiter;
    bool names;    /* in the first column */
    int64_t width; /* cells in a row, its name included */

    rf_span header;    /* empty if there is none */
    bool short_header; /* it has no cell above the names */
    rf_span body;
    int64_t body_line;
    int64_t blank_lines, comments; /* above the body */
    int64_t first_row_line;        /* if that could be a header after all; else 0 */
    int64_t promised_rows;         /* by word2vec's first line; else -1 */

    rf_bytes is_text; /* a bool for each column */
    rf_bytes places;  /* an int64_t for each column: its place in a row of the result, or -1 */
    int64_t kept;
} rf_text_layout;

RF_INLINE rf_cursor rf_cursor_on(rf_span text, char delimiter) {
    return (rf_cursor){text.start, text.end, delimiter, false};
}

RF_INLINE bool rf_fits(const rf_line *line, int64_t width) {
    return line->filled <= width && line->cells >= width;
}

/* Samples layout->body with the layout's delimiter, or with the one that explains it best. */
void rf_take_sample(const rf_text_layout *layout, rf_choice row_names, rf_sample *sample);

/* Refuses, or notes, two columns that could as well be one with a comma in each number. */
rf_status rf_check_commas(rf_reading *reading, const rf_text_layout *layout,
                          const rf_sample *sample, int first_row);

/* Takes a layout whose body is the whole text, and finds the rest of it. */
rf_status rf_find_layout(rf_reading *reading, rf_text_layout *layout, rf_sample *sample);

typedef struct rf_text_search {
    rf_reading *reading;
    rf_text_layout *layout;
    const rf_sample *sample;
    int anchor; /* the first line that is surely a row, or a header of numbers */
    int first;  /* the first line of the body */
    bool first_is_quantities;
} rf_text_search;

/* Sets s->first, and *titles to the number of lines above any header. */
rf_status rf_find_header(rf_text_search *s, int *titles);

/* Sets `places` and `kept`. `row` is one to quote from, if a column holds text. */
rf_status rf_choose_columns(const rf_reading *reading, rf_text_layout *layout, const rf_line *row);

/* The header's cell above a column, in brackets after a space; or nothing. */
rf_sentence rf_column_label(const rf_text_layout *layout, int64_t column);

/* The header's cells above the columns that are kept. */
rf_status rf_header_names(const rf_text_layout *layout, rf_names *names);

/* ---- The rows -------------------------------------------------------------------------------- */

typedef enum rf_row_fault {
    RF_NO_FAULT,
    RF_RAGGED,
    RF_NOT_A_NUMBER,
    RF_NOT_AN_INTEGER,
    RF_LONG_NAME
} rf_row_fault;

/* What a pass over some rows found. */
typedef struct rf_findings {
    int64_t rows, blank_lines, comments;
    rf_losses losses;
    rf_events missing;
    rf_events grouped;      /* numbers with thousands separators */
    rf_events two_way;      /* those whose separator is the other decimal mark */
    rf_events marked_names; /* rows that look like comments */
    rf_events broken_cells; /* with a line end in them */
    rf_row_fault fault;
    rf_events fault_place; /* for a ragged row, the column is its number of cells */
} rf_findings;

/* Parses the chunks with a decimal mark. `values` and `names` (of rf_span) have chunks->room rows;
 * if they are empty, nothing is stored. */
rf_status rf_parse_rows(rf_reading *reading, const rf_text_layout *layout, const rf_chunks *chunks,
                        char mark, rf_bytes *values, rf_bytes *names, rf_findings *findings);

/* An rf_record_fn, for a layout. */
const char *rf_next_record(const void *layout, const char *at, const char *end);

/* ---- Messages -------------------------------------------------------------------------------- */

rf_excerpt rf_quote_line(const rf_line *line);

/* The line, column, label and text of a cell. */
rf_sentence rf_place_of(const rf_text_layout *layout, const rf_events *event);

rf_status rf_refuse_fault(const rf_text_layout *layout, const rf_findings *found);
void rf_report_findings(rf_reading *reading, const rf_text_layout *layout,
                        const rf_findings *found);

/* A row of totals looks like any other, and would count twice in a sum. */
void rf_warn_of_totals(const rf_reading *reading, rf_span last_name);

#endif
