/* svmlight and LIBSVM, as scikit-learn reads them: "LABEL [qid:N] INDEX:VALUE ... # comment" on
 * each line, with rising indices. They count from 1, unless one of them is 0. */
#include "io/sparse.h"

/* ---- Lines ---- */

typedef struct svm_line {
    rf_span label, query, pairs;
} svm_line;

static rf_span word_at(const char *at, const char *end) {
    rf_span word = {rf_skip_blanks(at, end), NULL};
    for (word.end = word.start; word.end < end && !rf_is_blank(*word.end);)
        word.end++;
    return word;
}

/* False if the line is blank, or only a comment. With several labels to a row, it may have none. */
static bool split_line(const char *at, const char *end, svm_line *line) {
    const char *comment = memchr(at, '#', (size_t)(end - at));
    end = comment ? comment : end;
    line->label = word_at(at, end);
    if (line->label.start == end)
        return false;
    if (memchr(line->label.start, ':', rf_size_of(line->label)))
        line->label.end = line->label.start;
    const rf_span next = word_at(line->label.end, end);
    const bool has_query = rf_starts_with(next, "qid:");
    line->query = (rf_span){has_query ? next.start + strlen("qid:") : next.end, next.end};
    line->pairs = (rf_span){has_query ? rf_skip_blanks(next.end, end) : next.start, end};
    return true;
}

/* Numbers between commas. */
static bool is_label(rf_span label) {
    for (const char *at = label.start; at < label.end; at += at < label.end) {
        at = rf_scan_number(at, label.end, '.', &(rf_number){0});
        if (!at || (at < label.end && *at != ','))
            return false;
    }
    return true;
}

/* Returns where the pair ends, or NULL if there is none. */
RF_INLINE const char *scan_pair(const char *at, const char *end, int64_t *index, rf_number *value) {
    at = rf_scan_count(at, end, index);
    at = at && at < end && *at == ':' ? rf_scan_number(at + 1, end, '.', value) : NULL;
    return at && (at == end || rf_is_blank(*at)) ? at : NULL;
}

/* A table may have a column of times, as in "7 12:30". So some pair must follow a label, and be
 * unlike those. */
bool rf_starts_as_svmlight(rf_span text) {
    enum { LINES = 400, MINUTES = sizeof ":30" - 1 };
    const char *at = text.start;
    for (int n = 0; n < LINES && at < text.end; n++, at = rf_next_line(at, text.end)) {
        svm_line line;
        if (!split_line(at, rf_line_end(at, text.end), &line))
            continue;
        if (!is_label(line.label))
            return false;
        for (const char *pair = line.pairs.start, *stop; pair < line.pairs.end;
             pair = rf_skip_blanks(stop, line.pairs.end)) {
            int64_t index;
            if (!(stop = scan_pair(pair, line.pairs.end, &index, &(rf_number){0})))
                return false;
            const char *colon = rf_skip_digits(pair, stop);
            const bool is_time = rf_skip_digits(colon + 1, stop) - colon == MINUTES &&
                                 colon[1] < '6' && !rf_size_of(line.query);
            if (!is_time && rf_size_of(line.label))
                return true;
        }
    }
    return false;
}

/* ---- Chunks ---- */

typedef enum svm_fault { SOUND, BAD_LABEL, BAD_PAIR, NOT_RISING, NO_QUERY } svm_fault;

typedef struct svm_part {
    int64_t rows, entries; /* in it; then, once all are counted, before it */
    int64_t least, most;   /* of its indices */
    svm_fault fault;
    rf_events place; /* of that */
    rf_losses losses;
} svm_part;

typedef struct svm_job {
    const rf_reading *reading;
    rf_chunks chunks;
    rf_bytes parts, labels, queries; /* of svm_part, and of spans */
    rf_entries entries;
    bool needs_queries;
} svm_job;

static void free_job(svm_job *job) {
    rf_bytes_free(&job->chunks.list);
    rf_bytes_free(&job->parts);
    rf_bytes_free(&job->labels);
    rf_bytes_free(&job->queries);
    rf_entries_free(&job->entries);
}

static svm_part *part_at(const svm_job *job, int64_t chunk) {
    return (svm_part *)job->parts.data + chunk;
}

static void count_task(void *argument, int64_t chunk, int worker) {
    (void)worker;
    const svm_job *job = argument;
    const rf_span text = rf_chunk_at(&job->chunks, chunk)->text;
    svm_part part = {.least = INT64_MAX, .most = -1};
    for (const char *at = text.start, *end; at < text.end; at = end + (end < text.end)) {
        svm_line line;
        end = rf_line_end(at, text.end);
        if (!split_line(at, end, &line))
            continue;
        part.rows++;
        for (const char *c = line.pairs.start; c < line.pairs.end; c++)
            part.entries += *c == ':';
    }
    *part_at(job, chunk) = part;
    rf_bytes_evict(&job->reading->source.bytes, text.start, text.end);
}

/* Moves the part's counts on. After a fault, `*at` is where it is. */
static svm_fault parse_line(const svm_job *job, const svm_line *line, int64_t number,
                            svm_part *part, const char **at) {
    const char *end = line->pairs.end;
    *at = line->label.start;
    if (!is_label(line->label))
        return BAD_LABEL;
    if (job->needs_queries && !rf_size_of(line->query))
        return NO_QUERY;
    int64_t index, last = -1;
    for (*at = line->pairs.start; *at < end; last = index) {
        rf_number value;
        const char *stop = scan_pair(*at, end, &index, &value);
        if (!stop || index >= INT32_MAX - 1)
            return BAD_PAIR;
        if (index <= last)
            return NOT_RISING;
        rf_events *loss = rf_loss_of(&part->losses, value, rf_type_of_text(job->reading));
        if (loss)
            rf_record(loss, number, index, (rf_span){rf_skip_digits(*at, stop) + 1, stop});
        rf_place_entry(&job->entries, part->entries, part->rows, index);
        ((double *)job->entries.value.data)[part->entries++] = value.value;
        part->least = rf_min(part->least, index);
        *at = rf_skip_blanks(stop, end);
    }
    part->most = rf_max(part->most, last);
    ((rf_span *)job->labels.data)[part->rows] = line->label;
    if (job->needs_queries)
        ((rf_span *)job->queries.data)[part->rows] = line->query;
    part->rows++;
    return SOUND;
}

static void parse_task(void *argument, int64_t chunk, int worker) {
    const svm_job *job = argument;
    const rf_span text = rf_chunk_at(&job->chunks, chunk)->text;
    svm_part part = *part_at(job, chunk);
    int64_t number = rf_chunk_at(&job->chunks, chunk)->line;
    rf_tell_progress(job->reading, &job->chunks, chunk, worker);
    for (const char *at = text.start, *end; at < text.end && !part.fault;
         at = end + (end < text.end), number++) {
        svm_line line;
        end = rf_line_end(at, text.end);
        if (split_line(at, end, &line) && (part.fault = parse_line(job, &line, number, &part, &at)))
            rf_record(&part.place, number, 0, word_at(at, end));
    }
    *part_at(job, chunk) = part;
    rf_bytes_evict(&job->reading->source.bytes, text.start, text.end);
}

static rf_status make_room(svm_job *job) {
    rf_entries *entries = &job->entries;
    for (int64_t chunk = 0; chunk < job->chunks.count; chunk++) {
        svm_part *part = part_at(job, chunk);
        entries->rows += part->rows;
        entries->count += part->entries;
        part->rows = entries->rows - part->rows;
        part->entries = entries->count - part->entries;
    }
    if (entries->rows == 0)
        return rf_refuse("it holds no rows");
    RF_TRY(rf_bytes_allocate(&job->labels, entries->rows, sizeof(rf_span)));
    RF_TRY(rf_bytes_allocate(&job->queries, job->needs_queries * entries->rows, sizeof(rf_span)));
    return rf_entries_allocate(entries, entries->count);
}

/* Refuses the first fault, and finds the columns. */
static rf_status join_parts(rf_reading *reading, svm_job *job) {
    static const char *const causes[] = {
        [BAD_LABEL] = "is not a label, which svmlight has as a number",
        [BAD_PAIR] = "is not INDEX:VALUE, with an index below 2^31 - 2",
        [NOT_RISING] = "does not have a higher index than the pair before it",
        [NO_QUERY] = "starts a row that has no qid"};
    rf_entries *entries = &job->entries;
    svm_part all = {.least = INT64_MAX};
    for (int64_t chunk = 0; chunk < job->chunks.count; chunk++) {
        const svm_part *part = part_at(job, chunk);
        if (part->fault)
            return rf_refuse_text(part->place.line, rf_quote(part->place.text), "%s",
                                  causes[part->fault]);
        all.least = rf_min(all.least, part->least);
        all.most = rf_max(all.most, part->most);
        rf_merge_losses(&all.losses, &part->losses);
    }
    const bool from_one = all.least > 0;
    for (int64_t k = 0; from_one && k < entries->count; k++)
        rf_set_index(entries->col.data, entries->storage, k,
                     rf_index_at(entries->col.data, entries->storage, k) - 1);
    entries->cols = rf_max(all.most + !from_one, 1);
    reading->input->format = from_one ? RF_SVMLIGHT_FROM_1 : RF_SVMLIGHT_FROM_0;
    rf_note(reading, "svmlight, with indices from %d", from_one);
    return rf_settle_losses(reading, &all.losses, rf_type_of_text(reading));
}

/* ---- The columns called "label" and "qid" ---- */

static bool is_called(const char *column, const char *name) {
    return column && strcmp(column, name) == 0;
}

static bool asks_for_queries(const rf_read_options *options) {
    bool asks = is_called(rf_name_column(options), "qid");
    for (int n = 0; n < RF_MOST_ASIDES; n++)
        asks |= rf_is_needed(options->asides[n]) && is_called(options->asides[n].column, "qid");
    return asks;
}

/* If `*column` is one of the two, this reads it and clears the option. */
static rf_status take_column(const svm_job *job, const char **column, rf_names *names) {
    const rf_bytes *spans = is_called(*column, "label")                       ? &job->labels
                            : is_called(*column, "qid") && job->needs_queries ? &job->queries
                                                                              : NULL;
    if (!spans)
        return RF_OK;
    *column = NULL;
    return job->reading->options.transpose
               ? RF_OK
               : rf_make_names(job->reading, (const rf_span *)spans->data, job->entries.rows, false,
                               names);
}

static rf_status take_columns(rf_reading *reading, const svm_job *job) {
    rf_read_options *options = &reading->options;
    rf_input *input = reading->input;
    const char *label = "label", *key = options->key;
    for (int n = 0; n < RF_MOST_ASIDES; n++)
        RF_TRY(take_column(job, &options->asides[n].column, &input->asides[n]));
    if (key && (is_called(options->id, "label") || is_called(options->id, "qid")))
        options->id = NULL;
    RF_TRY(take_column(job,
                       key           ? &options->key
                       : options->id ? &options->id
                                     : &label,
                       &input->names));
    return key && !options->key
               ? rf_make_names(reading, (rf_span[]){rf_span_of(key)}, 1, false, &input->corner)
               : RF_OK;
}

rf_status rf_read_svmlight(rf_reading *reading, rf_span text) {
    RF_SCOPED(free_job)
    svm_job job = {reading, .entries.type = RF_F64,
                   .needs_queries = asks_for_queries(&reading->options)};
    RF_TRY(rf_cut_chunks(reading, text, 1, 1, NULL, NULL, &job.chunks));
    RF_TRY(rf_bytes_allocate(&job.parts, job.chunks.count, sizeof(svm_part)));
    rf_pool_run_all(reading->pool, job.chunks.count, count_task, &job);
    RF_TRY(make_room(&job));
    rf_pool_run_all(reading->pool, job.chunks.count, parse_task, &job);
    RF_TRY(join_parts(reading, &job));
    RF_TRY(take_columns(reading, &job));
    return rf_adopt_entries(reading, &job.entries);
}

/* ---- Two files ---- */

rf_status rf_align_svmlight(rf_input *a, rf_input *b, const rf_read_options *options) {
    if (!rf_is_svmlight(a->format) || !rf_is_svmlight(b->format))
        return RF_OK;
    const bool whole = !options->transpose && !options->columns;
    if (a->format != b->format && !whole)
        return rf_refuse("one svmlight file has an index 0 and the other has none, so %s would "
                         "count their columns differently",
                         options->transpose ? "-T" : "--columns");
    if (a->format != b->format) {
        rf_input *shifted = a->format == RF_SVMLIGHT_FROM_1 ? a : b;
        rf_matrix *x = &shifted->matrix;
        for (int64_t k = 0; k < x->entries; k++)
            rf_set_index(shifted->buffers->columns.data, x->storage, k, rf_entry_column(x, k) + 1);
        x->cols++;
        rf_notify(options->listener, RF_NOTE, "svmlight",
                  rf_format("one file has an index 0, so both count from 0"));
    }
    if (whole)
        a->matrix.cols = b->matrix.cols = rf_max(a->matrix.cols, b->matrix.cols);
    return RF_OK;
}
