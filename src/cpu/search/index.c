#include "cpu/search/index.h"

/* 2^64 over the golden ratio: its multiples spread any run of columns over the table. */
#define GOLDEN 0x9e3779b97f4a7c15U

/* A column is common if a value for every row takes at most this many bytes for each entry. Vector
 * loads read that much in about the time that one posting is scattered. */
enum { BYTES_PER_POSTING = 32 };

enum { SMALL_TABLE = 8191 };

/* Offsets into the values must fit an int32. */
enum { MOST_ENTRIES = INT32_MAX / (BYTES_PER_POSTING / sizeof(float)) };

rf_index rf_lay_out_index(rf_arena *arena, const rf_matrix *x, rf_range rows) {
    const int64_t entries = rf_row_start(x, rows.end) - rf_row_start(x, rows.first);
    rf_index index = {.type = rf_result_type_of(x->type)};
    if (entries > MOST_ENTRIES)
        arena->bytes += RF_TOO_LARGE;

    /* Where every column can have a slot of its own, it does. A small table is mostly vacant, so
     * that a column that it lacks seldom takes a second look. */
    const int64_t slots = rf_max(entries + entries / 2, rf_min(16 * entries, SMALL_TABLE));
    const uint64_t wanted = (uint64_t)rf_min(x->cols, slots);
    const int bits = 64 - rf_leading_zeros(wanted | 1);
    index.mask = ((uint64_t)1 << bits) - 1;
    const bool direct = (uint64_t)x->cols <= index.mask;
    index.multiplier = direct ? 1 : GOLDEN;
    index.shift = direct ? 0 : 64 - bits;

    /* The extra cache line keeps common columns from all falling into the same cache sets. */
    const int64_t size = rf_type_size(index.type);
    index.common_length = rf_round_up(rf_length(rows), RF_COMMON_STEP) + RF_CACHE_LINE / size;
    index.common_count = rf_divide_up(index.common_length * size, BYTES_PER_POSTING);
    const int64_t most_common = rf_min(entries / index.common_count, x->cols);

    index.terms = rf_place(arena, (int64_t)index.mask + 1, sizeof(rf_posting_list));
    if (!direct)
        index.columns = rf_place(arena, (int64_t)index.mask + 1, sizeof(int64_t));
    index.rows = rf_place(arena, entries + RF_ROWS_STEP, sizeof(int32_t));
    index.common = rf_place(
        arena, entries + most_common * (index.common_length - index.common_count), (size_t)size);
    return index;
}

/* memset. This and the next give false if they were interrupted. */
static bool set_bytes(rf_context *context, void *memory, int byte, int64_t bytes) {
    enum { PART = 4 << 20 };
    for (int64_t done = 0; done < bytes; done += PART) {
        if (done > 0 && rf_interrupted(context))
            return false;
        memset((char *)memory + done, byte, (size_t)rf_min(PART, bytes - done));
    }
    return true;
}

static bool count_entries(rf_context *context, const rf_index *index, const rf_matrix *x,
                          rf_range rows) {
    const int64_t slots = (int64_t)index->mask + 1;
    if (!set_bytes(context, index->terms, 0, slots * (int64_t)sizeof *index->terms) ||
        !set_bytes(context, index->columns, -1,
                   index->columns ? slots * (int64_t)sizeof(int64_t) : 0))
        return false;
    const int64_t end = rf_row_start(x, rows.end);
    for (int64_t entry = rf_row_start(x, rows.first); entry < end; entry++) {
        const int64_t column = rf_entry_column(x, entry);
        if (entry + RF_LOOK_AHEAD < end)
            rf_fetch_slot(index, rf_home_of_entry(index, x, entry + RF_LOOK_AHEAD));
        rf_posting_list *term = rf_find_postings(index, column);
        if (index->columns)
            index->columns[term - index->terms] = column;
        term->count++;
        if (rf_interrupted_at(context, entry))
            return false;
    }
    return true;
}

/* The common columns come first among the values, so that they are aligned. The lists follow, and
 * are left empty. Gives where they begin. */
static int32_t place_terms(rf_context *context, const rf_index *index) {
    int32_t common_end = 0, lists_end = 0;
    for (uint64_t slot = 0; slot <= index->mask && !rf_interrupted_at(context, (int64_t)slot);
         slot++) {
        rf_posting_list *term = &index->terms[slot];
        const bool common = term->count >= index->common_count;
        term->start = common ? common_end : lists_end;
        common_end += common ? (int32_t)index->common_length : 0;
        lists_end += common ? 0 : term->count;
        term->count = common ? RF_COMMON : 0;
    }
    return common_end;
}

void rf_build_index(rf_context *context, rf_index *index, const rf_matrix *x, rf_range rows) {
    if (!count_entries(context, index, x, rows))
        return;
    const int64_t common_bytes = place_terms(context, index) * rf_type_size(index->type);
    if (context->cancelling || !set_bytes(context, index->common, 0, common_bytes))
        return;
    index->values = (char *)index->common + common_bytes;

    for (int64_t row = rows.end - 1; row >= rows.first; row--) {
        const int64_t first = rf_row_start(x, row);
        for (int64_t entry = rf_row_start(x, row + 1) - 1; entry >= first; entry--) {
            if (rf_interrupted_at(context, entry))
                return;
            rf_look_ahead(index, x, entry, -1);
            const double value = rf_load(x->data, x->type, entry);
            rf_posting_list *term = rf_find_postings(index, rf_entry_column(x, entry));
            if (value == 0)
                continue;
            if (term->count == RF_COMMON) {
                rf_store(index->common, index->type, term->start + row - rows.first, value);
            } else {
                const int32_t place = term->start + term->count++;
                index->rows[place] = (int32_t)(row - rows.first);
                rf_store(index->values, index->type, place, value);
            }
        }
    }
}
