/* Parsing the rows, a chunk to a task. A plain number is read where it stands; any other cell goes
 * through the general splitter. */
#include <stdatomic.h>

#include "io/text/text.h"

typedef struct row_parser {
    const rf_reading *reading;
    const rf_text_layout *layout;
    const rf_chunks *chunks;
    char mark;
    rf_type type;
    int64_t run_start, run_length; /* columns that take_run may read */
    void *values;
    rf_span *names;
    rf_findings *findings;     /* one for each chunk */
    _Atomic int64_t last_task; /* chunks after a faulty one need no work */
} row_parser;

/* The state of one task. */
typedef struct walk {
    rf_cursor cursor;
    int64_t line, row;
    int64_t name_cells; /* more than 1 if this row's name holds the blanks that part cells */
    rf_findings found;
} walk;

const char *rf_next_record(const void *layout, const char *at, const char *end) {
    const char *next = rf_next_line(at, end);
    const char delimiter = ((const rf_text_layout *)layout)->delimiter;
    /* No cell runs on if the line's last quote neither starts a cell nor is one of a pair. */
    const char *last = memrchr(at, '"', (size_t)(next - at));
    if (!last ||
        (last > at && last[-1] != delimiter && last[-1] != '"' && !rf_is_blank(last[-1])) ||
        rf_has_comment_mark(at, end))
        return next;
    rf_cursor cursor = rf_cursor_on((rf_span){at, end}, delimiter);
    for (rf_span cell; rf_next_cell(&cursor, &cell);) {
    }
    return rf_next_line(cursor.at, end);
}

static bool fail(walk *w, rf_row_fault fault, int64_t column, rf_span text) {
    w->found.fault = fault;
    w->found.fault_place = (rf_events){1, w->line, column, text};
    return false;
}

/* Reads a number that fills its cell, and moves on. False leaves the cursor as it was. */
RF_INLINE bool take_plain_number(rf_cursor *cursor, char mark, rf_span *cell, rf_number *number) {
    const char *start = cursor->at, *end = cursor->end;
    while (start < end && *start == ' ')
        start++;
    const char *at;
    if (start < end && *start == '"') {
        at = rf_scan_number(start + 1, end, mark, number);
        at = at && at < end && *at == '"' ? at + 1 : NULL;
    } else {
        at = mark == cursor->delimiter ? NULL : rf_scan_number(start, end, mark, number);
    }
    if (!at || end - at < 2)
        return false;
    *cell = (rf_span){start, at};
    at += at[0] == '\r' && at[1] == '\n';
    if (*at == '\n') {
        cursor->finished = true;
    } else if (*at++ != cursor->delimiter) {
        return false;
    } else if (cursor->delimiter == RF_BLANKS) {
        at = rf_skip_blanks(at, end);
        if (at == end || *at == '#')
            return false;
        cursor->finished = *at == '\n';
    }
    cursor->at = at;
    return true;
}

static bool store_integer(const row_parser *job, int64_t index, rf_span cell, double value) {
    uint64_t bits;
    if (!rf_exact_integer(rf_unquote(cell), value, job->type, &bits))
        return false;
    if (job->values)
        ((uint64_t *)job->values)[index] = bits;
    return true;
}

/* Whether the first line of a quoted cell is the rest of a row, if its quote is just a character.
 */
static bool swallows_row(const rf_text_layout *layout, rf_span cell, int64_t column) {
    const rf_span rest = {cell.start + 1, rf_line_end(cell.start, cell.end)};
    const rf_line line = rf_describe_line(rest, 0, layout->delimiter);
    return line.cells > 1 && column + line.cells == layout->width && line.types[RF_NUMBER];
}

static bool take_text(const row_parser *job, walk *w, int64_t column) {
    rf_span cell;
    (void)rf_next_cell(&w->cursor, &cell);
    for (rf_span more; w->name_cells > 1 && rf_next_cell(&w->cursor, &more); w->name_cells--)
        cell.end = more.end;
    if (column == job->layout->name_column) {
        if (cell.end - cell.start > RF_CELL_LIMIT)
            return fail(w, RF_LONG_NAME, column + 1, cell);
        if (job->names)
            job->names[w->row] = cell;
    }
    const int64_t feeds =
        cell.start < cell.end && *cell.start == '"' ? rf_count_line_feeds(cell) : 0;
    if (feeds && swallows_row(job->layout, cell, column))
        return fail(w, RF_QUOTED_ROW, column + 1, rf_line_at(cell.start, cell.end));
    if (feeds)
        rf_record(&w->found.broken_cells, w->line, column + 1, cell);
    w->line += feeds;
    return true;
}

RF_INLINE bool keep_number(const row_parser *job, walk *w, int64_t column, int64_t index,
                           rf_span cell, rf_number number) {
    if (rf_is_integer(job->type))
        return store_integer(job, index, cell, number.value) ||
               fail(w, RF_NOT_AN_INTEGER, column + 1, cell);
    rf_events *loss = rf_loss_of(&w->found.losses, number, job->type);
    if (loss)
        rf_record(loss, w->line, column + 1, cell);
    if (job->values)
        rf_store(job->values, job->type, index, number.value);
    return true;
}

static bool take_other_cell(const row_parser *job, walk *w, int64_t column, int64_t index) {
    char separator;
    rf_span cell;
    rf_number number;
    (void)rf_next_cell(&w->cursor, &cell);
    if (rf_cell_number(cell, job->mark, &number, &separator)) {
        if (separator)
            rf_record(&w->found.grouped, w->line, column + 1, cell);
        if (separator == '.' || separator == ',')
            rf_record(&w->found.two_way, w->line, column + 1, cell);
    } else if (rf_type_of_cell(cell, job->mark) <= RF_MISSING) {
        rf_record(&w->found.missing, w->line, column + 1, cell);
        number = (rf_number){.value = rf_nan()};
    } else {
        return fail(w, RF_NOT_A_NUMBER, column + 1, cell);
    }
    return keep_number(job, w, column, index, cell, number);
}

/* Reads the usual numbers of a row in one call, as far as they go. Returns how many there were. */
RF_INLINE int64_t take_run(const row_parser *job, rf_cursor *cursor, int64_t index) {
    const char *at = cursor->at;
    const int64_t rest = job->layout->width - job->run_start;
    int64_t count = rf_scan_numbers(&at, cursor->end, job->mark, cursor->delimiter, rest,
                                    job->run_length, (double *)job->values + index);
    if (count == rest) {
        cursor->finished = true;
        at--;
    } else if (count && cursor->delimiter == RF_BLANKS && (at == cursor->end || *at <= '#')) {
        /* The row may end here, so its last cell is left to the splitter. */
        const char *blank = memrchr(cursor->at, ' ', (size_t)(at - 1 - cursor->at));
        at = blank ? blank + 1 : cursor->at;
        count--;
    }
    cursor->at = at;
    return count;
}

static bool parse_cells(const row_parser *job, walk *w) {
    const rf_text_layout *layout = job->layout;
    const int64_t *places = (const int64_t *)layout->places.data, width = layout->width;
    const int64_t first = w->row * layout->kept;
    const char *start = w->cursor.at;
    int64_t cells = 0;
    rf_cursor cursor = w->cursor; /* a copy, which can stay in registers */
    for (; cells < width && !cursor.finished; cells++) {
        if (cells == job->run_start && job->run_length)
            cells += take_run(job, &cursor, first + places[cells]);
        if (cursor.finished)
            break;
        const int64_t place = places[cells];
        rf_span cell;
        rf_number number;
        bool taken;
        if (place >= 0 && take_plain_number(&cursor, job->mark, &cell, &number)) {
            taken = keep_number(job, w, cells, first + place, cell, number);
        } else {
            w->cursor = cursor;
            taken = place < 0 ? take_text(job, w, cells)
                              : take_other_cell(job, w, cells, first + place);
            cursor = w->cursor;
        }
        if (!taken)
            return false;
    }
    w->cursor = cursor;
    rf_span cell;
    for (int64_t c = cells + 1; !w->cursor.finished && rf_next_cell(&w->cursor, &cell); c++)
        cells = rf_type_of_cell(cell, job->mark) == RF_EMPTY ? cells : c;
    if (cells != width)
        return fail(w, RF_RAGGED, cells, rf_line_at(start, w->cursor.end));
    return true;
}

static void count_row(walk *w, const char *start) {
    if (w->found.rows++ == 0)
        w->found.first_row = start;
    w->found.last_row = start;
    w->row++;
}

static bool parse_row(const row_parser *job, walk *w) {
    const rf_cursor start = w->cursor;
    if (!parse_cells(job, w)) {
        w->name_cells = rf_count_name_cells(job->layout, (rf_span){start.at, start.end});
        if (!w->name_cells)
            return false;
        w->cursor = start;
        w->found.fault = RF_NO_FAULT;
        if (!parse_cells(job, w))
            return false;
    }
    count_row(w, start.at);
    return true;
}

static bool parse_marked_line(const row_parser *job, walk *w) {
    const rf_span line = {w->cursor.at, rf_line_end(w->cursor.at, w->cursor.end)};
    const rf_choice is_row = rf_is_marked_row(job->layout, line);
    if (is_row == RF_GUESS)
        return fail(w, RF_MARKED_ROW, 1, rf_trim_span(line));
    w->cursor.end = line.end;
    if (is_row == RF_YES) {
        rf_record(&w->found.marked_names, w->line, 1, line);
        return parse_row(job, w);
    }
    w->found.comments++;
    w->cursor.at = line.end;
    return true;
}

/* A spreadsheet saves an empty row as its separators, of which one column has none. */
static bool parse_blank_line(const row_parser *job, walk *w) {
    const rf_text_layout *layout = job->layout;
    const rf_span line = {w->cursor.at, rf_line_end(w->cursor.at, w->cursor.end)};
    const bool empty_row = layout->width == 1 ||
                           (layout->delimiter != RF_BLANKS &&
                            memchr(line.start, layout->delimiter, (size_t)(line.end - line.start)));
    w->cursor.at = line.end;
    if (!empty_row || !layout->options->keep_empty_rows) {
        w->found.blank_lines++;
        if (empty_row && line.start > layout->first_row->text.start)
            rf_record(&w->found.empty_rows, w->line, 1, line);
        return true;
    }
    const rf_span nothing = {line.start, line.start};
    for (int64_t c = 0; c < layout->kept; c++)
        if (!keep_number(job, w, c, w->row * layout->kept + c, nothing,
                         (rf_number){.value = rf_nan()}))
            return false;
    if (job->names)
        job->names[w->row] = nothing;
    count_row(w, line.start);
    return true;
}

/* Where every column is kept, reads the usual rows from `start` on in one call. Returns the start
 * of the first other. */
static const char *take_rows(const row_parser *job, walk *w, const rf_chunk *chunk,
                             const char *start) {
    const int64_t width = job->layout->width, room = chunk->first + chunk->room - w->row;
    const char *at = start;
    const int64_t rows =
        rf_scan_numbers(&at, chunk->text.end, job->mark, job->layout->delimiter, width,
                        room * width, (double *)job->values + w->row * width) /
        width;
    if (rows == 0)
        return start;
    const char *feed = memrchr(start, '\n', (size_t)(at - start));
    count_row(w, start);
    if (rows > 1)
        w->found.last_row = (const char *)memrchr(start, '\n', (size_t)(feed - start)) + 1;
    w->found.rows += rows - 1;
    w->row += rows - 1;
    w->line += rows;
    return feed + 1;
}

static void parse_task(void *argument, int64_t task, int worker) {
    row_parser *job = argument;
    if (task > job->last_task)
        return;
    rf_tell_progress(job->reading, job->chunks, task, worker);
    const rf_chunk *chunk = rf_chunk_at(job->chunks, task);
    const char delimiter = job->layout->delimiter, *end = chunk->text.end;
    walk w = {.line = chunk->line, .row = chunk->first};
    bool in_runs = job->run_length && job->run_length == job->layout->width;
    for (const char *at = chunk->text.start; at < end; w.line++) {
        if (in_runs) {
            const char *start = at;
            at = take_rows(job, &w, chunk, start);
            in_runs = at > start; /* rows that are spelled in another way are not scanned twice */
            if (at == end)
                break;
        }
        const bool usual = rf_is_digit(at[*at == '-' && at + 1 < end]);
        w.cursor = rf_cursor_on((rf_span){at, end}, delimiter);
        const bool parsed = !usual && rf_is_blank_line(at, end, delimiter)
                                ? parse_blank_line(job, &w)
                            : !usual && rf_has_comment_mark(at, end) ? parse_marked_line(job, &w)
                                                                     : parse_row(job, &w);
        if (!parsed) {
            job->last_task = task;
            break;
        }
        at = w.cursor.at + (w.cursor.at < end);
    }
    job->findings[task] = w.found;
    rf_bytes_evict(&job->reading->source.bytes, chunk->text.start, end);
}

static void merge_findings(rf_findings *all, const rf_findings *part) {
    all->first_row = all->rows ? all->first_row : part->first_row;
    all->last_row = part->rows ? part->last_row : all->last_row;
    all->rows += part->rows;
    all->blank_lines += part->blank_lines;
    all->comments += part->comments;
    rf_merge_losses(&all->losses, &part->losses);
    rf_merge_events(&all->missing, &part->missing);
    rf_merge_events(&all->empty_rows, &part->empty_rows);
    rf_merge_events(&all->grouped, &part->grouped);
    rf_merge_events(&all->two_way, &part->two_way);
    rf_merge_events(&all->marked_names, &part->marked_names);
    rf_merge_events(&all->broken_cells, &part->broken_cells);
    all->fault = part->fault;
    all->fault_place = part->fault_place;
}

/* The first columns that are kept side by side. */
static void find_run(row_parser *job) {
    const int64_t *places = (const int64_t *)job->layout->places.data;
    if (job->mark == job->layout->delimiter || job->type != RF_F64 || !job->values)
        return;
    while (places[job->run_start] < 0)
        job->run_start++;
    for (int64_t c = job->run_start;
         c < job->layout->width && places[c] == places[job->run_start] + job->run_length; c++)
        job->run_length++;
}

rf_status rf_parse_rows(rf_reading *reading, const rf_pass *pass, rf_findings *findings) {
    const rf_text_layout *layout = pass->layout;
    const rf_chunks *chunks = pass->chunks;
    rf_bytes *values = pass->values, *names = pass->names;
    RF_LOCAL_BYTES parts = {0};
    RF_TRY(rf_bytes_allocate(&parts, chunks->count, sizeof(rf_findings)));
    row_parser job = {.reading = reading,
                      .layout = layout,
                      .chunks = chunks,
                      .mark = pass->mark,
                      .type = pass->type,
                      .values = values->data,
                      .names = (rf_span *)names->data,
                      .findings = (rf_findings *)parts.data,
                      .last_task = chunks->count};
    find_run(&job);
    rf_pool_run_all(reading->pool, chunks->count, parse_task, &job);
    *findings = (rf_findings){0};
    for (int64_t c = 0; c < chunks->count && !findings->fault; c++) {
        const int64_t rows = job.findings[c].rows, row_size = layout->kept * rf_type_size(job.type);
        rf_close_gap(rf_chunk_at(chunks, c), rows, findings->rows, values, row_size);
        rf_close_gap(rf_chunk_at(chunks, c), rows, findings->rows, names, sizeof(rf_span));
        merge_findings(findings, &job.findings[c]);
    }
    return RF_OK;
}
