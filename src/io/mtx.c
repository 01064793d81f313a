/* Matrix Market: a banner, comments, a line of sizes, then one entry a line. */

#include "io/sparse.h"

typedef enum symmetry { GENERAL, SYMMETRIC, SKEW } symmetry;

typedef struct header {
    bool coordinate, pattern, integer;
    symmetry symmetry;
    int64_t rows, cols, entries;
    rf_span body;
    int64_t body_line;
} header;

/* ---- The header ------------------------------------------------------------------------------ */

static rf_span take_word(rf_span *line) {
    rf_span word = {rf_skip_blanks(line->start, line->end), NULL};
    for (word.end = word.start; word.end < line->end && !rf_is_blank(*word.end);)
        word.end++;
    line->start = word.end;
    return word;
}

static rf_status parse_banner(rf_span line, int64_t number, header *head) {
    rf_span rest = line;
    (void)take_word(&rest);
    const rf_span object = take_word(&rest), format = take_word(&rest), field = take_word(&rest);
    const rf_span shape = take_word(&rest);
    if (rf_spells(field, "complex"))
        return rf_refuse("line %" PRId64 ": the matrix is complex; only real ones can be read",
                         number);
    head->coordinate = rf_spells(format, "coordinate");
    head->pattern = rf_spells(field, "pattern") && head->coordinate;
    head->integer = rf_spells(field, "integer") || rf_spells(field, "unsigned-integer");
    if (rf_spells(shape, "symmetric") || rf_spells(shape, "hermitian"))
        head->symmetry = SYMMETRIC;
    if (rf_spells(shape, "skew-symmetric"))
        head->symmetry = SKEW;
    if (rf_spells(object, "matrix") && (head->coordinate || rf_spells(format, "array")) &&
        (head->pattern || head->integer || rf_spells(field, "real") || rf_spells(field, "double") ||
         rf_spells(field, "float")) &&
        (head->symmetry != GENERAL || rf_spells(shape, "general")))
        return RF_OK;
    return rf_refuse_text(number, rf_quote(line),
                          "should be \"%%%%MatrixMarket matrix\", then coordinate or array; real, "
                          "integer or pattern; general, symmetric or skew-symmetric");
}

static bool take_count(rf_span *line, int64_t *count) {
    const rf_span word = take_word(line);
    return rf_scan_count(word.start, word.end, count) == word.end;
}

static rf_status parse_sizes(rf_span line, int64_t number, header *head) {
    rf_span rest = line;
    int64_t size;
    if (!take_count(&rest, &head->rows) || !take_count(&rest, &head->cols) ||
        (head->coordinate && !take_count(&rest, &head->entries)) || rest.start != rest.end)
        return rf_refuse_text(number, rf_quote(line), "should give the rows%s",
                              head->coordinate ? ", columns and entries" : " and columns");
    if (__builtin_mul_overflow(head->rows, head->cols, &size))
        return rf_refuse("line %" PRId64 ": the shape in %s has 2^63 elements or more", number,
                         rf_quote(line).text);
    if (head->symmetry != GENERAL && head->rows != head->cols)
        return rf_refuse("line %" PRId64 ": a symmetric matrix is square, but this one is %s",
                         number, rf_quote(line).text);
    if (!head->coordinate && head->symmetry == GENERAL)
        head->entries = size;
    else if (!head->coordinate)
        head->entries = (size - head->rows) / 2 + (head->symmetry == SKEW ? 0 : head->rows);
    return RF_OK;
}

static rf_status parse_header(rf_span text, header *head) {
    bool after_banner = false;
    for (int64_t number = 1; text.start < text.end; number++) {
        const rf_span line = rf_line_at(text.start, text.end);
        text.start = rf_next_line(text.start, text.end);
        if (line.start == line.end || (after_banner && *line.start == '%'))
            continue;
        if (after_banner) {
            head->body = text;
            head->body_line = number + 1;
            return parse_sizes(line, number, head);
        }
        RF_TRY(parse_banner(line, number, head));
        after_banner = true;
    }
    return rf_refuse("it is cut short before the line of sizes");
}

/* ---- The entries ----------------------------------------------------------------------------- */

typedef enum fault { NO_FAULT, MALFORMED, OUTSIDE } fault;

typedef struct chunk_result {
    int64_t count;
    rf_events above, below, on_diagonal; /* of a matrix that has a symmetry; the last, not zero */
    rf_losses losses;
    fault fault;
    int64_t line;
    const char *line_start;
} chunk_result;

typedef struct mtx_parser {
    const rf_reading *reading;
    header head;
    rf_type type;
    rf_chunks chunks;
    rf_bytes outcomes;
    rf_entries entries; /* an array has values only */
} mtx_parser;

/* Reads an index, which counts from 1, and the blanks after it. */
RF_INLINE const char *scan_index(rf_span text, const char *at, int64_t *index) {
    const char *end = text.end;
    at = rf_scan_count(at, end, index);
    if (at && end - at >= 2 && at[0] == ' ' && at[1] > ' ')
        return at + 1;
    return at && (at == end || *at == '\n' || rf_is_blank(*at)) ? rf_skip_blanks(at, end) : NULL;
}

RF_INLINE void keep_entry(const mtx_parser *job, rf_coordinate entry, int64_t place,
                          chunk_result *result) {
    const symmetry kind = job->head.symmetry;
    if (kind == SKEW && entry.row == entry.col && entry.value != 0)
        rf_record(&result->on_diagonal, result->line, 1, (rf_span){0});
    if (kind != GENERAL && entry.row != entry.col)
        rf_record(entry.row < entry.col ? &result->above : &result->below, result->line, 1,
                  (rf_span){0});
    rf_place_entry(&job->entries, place, entry.row - 1, entry.col - 1);
    ((double *)job->entries.value.data)[place] = entry.value;
}

/* Reads the usual lines from `at` on, many to a call. Returns the start of the first other. */
RF_INLINE const char *take_run(const mtx_parser *job, const rf_chunk *chunk, const char *at,
                               chunk_result *result) {
    const header *head = &job->head;
    if (!head->coordinate) {
        const int64_t count =
            rf_scan_numbers(&at, chunk->text.end, '.', ' ', 1, chunk->room - result->count,
                            (double *)job->entries.value.data + chunk->first + result->count);
        result->count += count;
        result->line += count;
        return at;
    }
    for (int count = RF_COORDINATE_RUN; count == RF_COORDINATE_RUN;) {
        rf_coordinate run[RF_COORDINATE_RUN];
        count =
            rf_scan_coordinates(&at, chunk->text.end, head->rows, head->cols, !head->pattern, run);
        for (int k = 0; k < count; k++, result->line++)
            keep_entry(job, run[k], chunk->first + result->count++, result);
    }
    return at;
}

/* Reads the entry at *cursor, and leaves that at the end of its line. */
RF_INLINE fault parse_entry(const mtx_parser *job, rf_span text, const char **cursor, int64_t place,
                            chunk_result *result) {
    const header *head = &job->head;
    const char *at = *cursor, *end = text.end;
    int64_t row = 0, col = 0;
    if (head->coordinate) {
        at = scan_index(text, at, &row);
        at = at ? scan_index(text, at, &col) : NULL;
    }
    rf_number number = {.value = 1};
    if (at && !head->pattern) {
        const char *start = at;
        at = rf_scan_number(start, end, '.', &number);
        rf_events *loss = at ? rf_loss_of(&result->losses, number, job->type) : NULL;
        if (loss)
            rf_record(loss, result->line, head->coordinate ? 3 : 1, (rf_span){start, at});
    }
    at = at ? rf_skip_blanks(at, end) : NULL;
    if (!at || (at < end && *at != '\n'))
        return MALFORMED;
    *cursor = at;
    if (!head->coordinate)
        ((double *)job->entries.value.data)[place] = number.value;
    else if (row < 1 || row > head->rows || col < 1 || col > head->cols)
        return OUTSIDE;
    else
        keep_entry(job, (rf_coordinate){row, col, number.value}, place, result);
    return NO_FAULT;
}

static void parse_task(void *argument, int64_t task, int worker) {
    const mtx_parser *job = argument;
    rf_tell_progress(job->reading, &job->chunks, task, worker);
    const rf_chunk *chunk = rf_chunk_at(&job->chunks, task);
    const char *at = chunk->text.start, *end = chunk->text.end;
    chunk_result result = {.line = chunk->line};
    /* A file that is spelled in another way is not scanned twice. */
    for (bool usual = job->type == RF_F64; at < end; at += at < end, result.line++) {
        if (usual) {
            const char *start = at;
            at = take_run(job, chunk, start, &result);
            usual = at > start;
        }
        result.line_start = at = rf_skip_blanks(at, end);
        if (at == end || *at == '\n' || *at == '%') {
            at = rf_line_end(at, end);
            continue;
        }
        result.fault = parse_entry(job, chunk->text, &at, chunk->first + result.count, &result);
        if (result.fault)
            break;
        result.count++;
    }
    ((chunk_result *)job->outcomes.data)[task] = result;
    rf_bytes_evict(&job->reading->source.bytes, chunk->text.start, end);
}

static rf_status refuse_entry(const header *head, const chunk_result *result) {
    const rf_excerpt line = rf_quote(rf_line_at(result->line_start, head->body.end));
    if (result->fault == OUTSIDE)
        return rf_refuse_text(result->line, line,
                              "lies outside the %" PRId64 " x %" PRId64
                              " matrix, whose indices count from 1",
                              head->rows, head->cols);
    const char *wanted = head->pattern ? "a row and a column" : "a row, a column and a number";
    return rf_refuse_text(result->line, line, "should be %s",
                          head->coordinate ? wanted : "one number");
}

/* Reads the values again, as RF_I64 or RF_U64. False if one, or its mirror image, is no such
 * integer. */
static bool read_integers(const mtx_parser *job, rf_type type, uint64_t *next) {
    const rf_span body = job->head.body;
    const bool skew = job->head.symmetry == SKEW;
    for (const char *at = body.start; at < body.end; at = rf_next_line(at, body.end)) {
        rf_span line = rf_line_at(at, body.end);
        if (line.start == line.end || *line.start == '%')
            continue;
        for (int index = 0; job->head.coordinate && index < 2; index++)
            (void)take_word(&line);
        const rf_span word = take_word(&line);
        rf_number number;
        (void)rf_scan_number(word.start, word.end, '.', &number);
        if (!rf_exact_integer(word, number.value, type, next) ||
            (skew && (type == RF_U64 || *next == (uint64_t)INT64_MIN)))
            return false;
        next++;
    }
    return true;
}

/* Puts integers in the place of the doubles, if all the values fit one type. */
static rf_status try_integers(mtx_parser *job) {
    rf_entries *entries = &job->entries;
    RF_LOCAL_BYTES words = {0};
    RF_TRY(
        rf_bytes_allocate(&words, (job->head.symmetry ? 2 : 1) * entries->count, sizeof(int64_t)));
    for (rf_type type = RF_I64; type <= RF_U64 && !rf_is_integer(entries->type); type++)
        if (read_integers(job, type, (uint64_t *)words.data)) {
            rf_bytes_swap(&entries->value, &words);
            entries->type = type;
        }
    return RF_OK;
}

/* Whether repeated integers could add up to one that no double equals. The margin of a factor of
 * two covers the rounding of this sum. */
static bool sums_may_round(const mtx_parser *job) {
    const double *values = (const double *)job->entries.value.data;
    double size = 0;
    for (int64_t k = 0; job->head.integer && job->head.coordinate && k < job->entries.count; k++)
        size += fabs(values[k]);
    return size >= 0x1p52;
}

static rf_status gather(mtx_parser *job) {
    const header *head = &job->head;
    rf_entries *entries = &job->entries;
    chunk_result all = {0};
    for (int64_t c = 0; c < job->chunks.count; c++) {
        const rf_chunk *chunk = rf_chunk_at(&job->chunks, c);
        const chunk_result *part = (const chunk_result *)job->outcomes.data + c;
        if (part->fault)
            return refuse_entry(head, part);
        rf_close_gap(chunk, part->count, all.count, &entries->row, rf_index_size(entries->storage));
        rf_close_gap(chunk, part->count, all.count, &entries->col, rf_index_size(entries->storage));
        rf_close_gap(chunk, part->count, all.count, &entries->value, sizeof(double));
        rf_merge_losses(&all.losses, &part->losses);
        rf_merge_events(&all.on_diagonal, &part->on_diagonal);
        all.count += part->count;
        rf_merge_events(&all.above, &part->above);
        rf_merge_events(&all.below, &part->below);
    }
    if (all.count != head->entries)
        return rf_refuse("%sline %" PRId64 " promises %" PRId64 " entries, but %" PRId64 " follow",
                         all.count < head->entries ? "it is cut short: " : "", head->body_line - 1,
                         head->entries, all.count);
    entries->count = all.count;
    if (all.on_diagonal.count)
        rf_warn(
            job->reading,
            "line %" PRId64
            ": the diagonal of a skew-symmetric matrix should be zero; this entry is kept as it is",
            all.on_diagonal.line);
    if (all.above.count && all.below.count)
        return rf_refuse("line %" PRId64 " is above the diagonal and line %" PRId64
                         " below it, but a symmetric file holds one triangle; if it lists the "
                         "whole matrix, end its banner with \"general\"",
                         all.above.line, all.below.line);
    const bool converting = job->reading->options.type != 0;
    if ((all.losses.changed.count && !converting) || sums_may_round(job))
        RF_TRY(try_integers(job));
    if (rf_is_integer(entries->type) && !converting) {
        job->type = entries->type;
        return RF_OK;
    }
    return rf_settle_losses(job->reading, &all.losses, job->type);
}

/* ---- The matrix ------------------------------------------------------------------------------ */

/* The image of a double or an integer, as its bits. A mirrored zero is +0. */
static uint64_t mirrored(symmetry kind, rf_type type, uint64_t word) {
    if (kind != SKEW)
        return word;
    return rf_is_integer(type) ? 0 - word : rf_bits(0 - rf_from_bits(word));
}

static void mirror_entries(symmetry kind, rf_entries *entries) {
    uint64_t *words = (uint64_t *)entries->value.data;
    for (int64_t k = 0, stored = entries->count; k < stored; k++) {
        const int64_t i = rf_index_at(entries->row.data, entries->storage, k);
        const int64_t j = rf_index_at(entries->col.data, entries->storage, k);
        if (i == j)
            continue;
        rf_place_entry(entries, entries->count, j, i);
        words[entries->count++] = mirrored(kind, entries->type, words[k]);
    }
}

static void store_word(void *values, rf_type type, int64_t index, uint64_t word) {
    if (rf_is_integer(type))
        ((uint64_t *)values)[index] = word;
    else
        rf_store(values, type, index, rf_from_bits(word));
}

/* An array lists its columns in turn: each whole, or from the diagonal or just below it. */
static rf_status adopt_columns(rf_reading *reading, mtx_parser *job) {
    const symmetry kind = job->head.symmetry;
    const uint64_t *listed = (const uint64_t *)job->entries.value.data;
    rf_bytes *values = &reading->input->buffers->values;
    const int64_t n = job->head.rows, cols = job->head.cols;
    const bool as_listed = kind == GENERAL && job->type != RF_F32;
    if (as_listed)
        *values = rf_bytes_take(&job->entries.value);
    else
        RF_TRY(rf_bytes_allocate(values, n * cols, rf_type_size(job->type)));
    for (int64_t col = 0; !as_listed && n > 0 && col < cols; col++)
        for (int64_t row = kind == GENERAL ? 0 : col; row < n; row++) {
            const uint64_t word = kind == SKEW && row == col ? 0 : *listed++;
            if (kind != GENERAL)
                store_word(values->data, job->type, row * n + col, mirrored(kind, job->type, word));
            store_word(values->data, job->type, col * n + row, word);
        }
    const rf_matrix columns = rf_dense(values->data, job->type, cols, n);
    reading->input->matrix = rf_transposed(&columns);
    return RF_OK;
}

static void free_parser(mtx_parser *job) {
    rf_entries_free(&job->entries);
    rf_bytes_free(&job->chunks.list);
    rf_bytes_free(&job->outcomes);
}

/* Memory follows the lines that are there, never what the header promises. */
rf_status rf_read_mtx(rf_reading *reading, rf_span text) {
    RF_SCOPED(free_parser) mtx_parser job = {reading, .type = rf_type_of_text(reading)};
    RF_TRY(parse_header(text, &job.head));
    const header *head = &job.head;
    rf_entries *entries = &job.entries;
    RF_TRY(rf_cut_chunks(reading, head->body, head->body_line, head->coordinate ? 4 : 2, NULL, NULL,
                         &job.chunks));
    RF_TRY(rf_bytes_allocate(&job.outcomes, job.chunks.count, sizeof(chunk_result)));
    *entries = (rf_entries){
        .rows = head->rows, .cols = head->cols, .type = RF_F64, .whole = head->integer};
    const int64_t room = job.chunks.room;
    RF_TRY(head->coordinate ? rf_entries_allocate(entries, head->symmetry ? 2 * room : room)
                            : rf_bytes_allocate(&entries->value, room, sizeof(double)));
    rf_pool_run_all(reading->pool, job.chunks.count, parse_task, &job);
    RF_TRY(gather(&job));
    if (!head->coordinate)
        return adopt_columns(reading, &job);
    if (head->symmetry != GENERAL)
        mirror_entries(head->symmetry, entries);
    return rf_adopt_entries(reading, entries);
}
