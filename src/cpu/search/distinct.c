#include "cpu/search/distinct.h"

#include "cpu/search/engine.h"
#include "cpu/search/threads.h"

#define GOLDEN 0x9e3779b97f4a7c15U
#define PURPOSE "the distinct rows"

enum {
    FEWEST_ROWS = 32,
    /* 4 sqrt(n) samples hold 8 equal pairs for each copy that an average row has. */
    SAMPLES_PER_ROOT = 4,
    FEWEST_REPEATS = 5,
    LONGEST_ROW = 1 << 24, /* bytes: hashing one cannot be interrupted */
    /* Of long dense rows, a first sample looks at only so many columns in the middle. */
    SAMPLED_COLS = 64,
    LONG_ROW = 8 * SAMPLED_COLS
};

/* ---- A row's bytes ---- */

/* `count` runs of `size` bytes, `stride` apart. */
typedef struct runs {
    const char *first;
    int64_t size, count, stride;
} runs;

/* A row has values, and if it is CSR, columns. */
typedef enum part { VALUES, COLUMNS, PARTS } part;

static runs runs_of(const rf_matrix *x, int64_t row, part which) {
    const int64_t size = which == VALUES ? rf_type_size(x->type) : rf_index_size(x->storage);
    if (rf_is_sparse(x)) {
        const int64_t start = rf_row_start(x, row), length = rf_row_start(x, row + 1) - start;
        const char *data = which == VALUES ? x->data : x->col_indices;
        return length ? (runs){data + start * size, length * size, 1, 0} : (runs){0};
    }
    if (which == COLUMNS)
        return (runs){0};
    const char *first = rf_element_address(x, row, 0);
    return x->col_stride == 1 ? (runs){first, x->cols * size, 1, 0}
                              : (runs){first, size, x->cols, x->col_stride * size};
}

RF_INLINE uint64_t mix(uint64_t hash, uint64_t one, uint64_t other) {
    const uint64_t left = hash ^ one ^ GOLDEN, right = other ^ 0xd1b54a32d192ed03U;
    return left * right ^ rf_multiply_high(left, right);
}

static uint64_t hash_bytes(uint64_t hash, const char *bytes, int64_t size) {
    uint64_t words[2];
    int64_t at = 0;
    for (; at + 16 <= size; at += 16) {
        memcpy(words, bytes + at, 16);
        hash = mix(hash, words[0], words[1]);
    }
    words[0] = words[1] = 0;
    if (size & 8)
        memcpy(words, bytes + at, 8);
    for (at += size & 8; at + 2 <= size; at += 2) {
        uint16_t half;
        memcpy(&half, bytes + at, 2);
        words[1] = words[1] << 16 | half;
    }
    if (at < size)
        words[1] = words[1] << 8 | (uint8_t)bytes[at];
    return mix(hash, words[0], words[1]);
}

static uint64_t hash_row(const rf_matrix *x, int64_t row) {
    uint64_t hash = 0;
    for (part which = VALUES; which < PARTS; which++) {
        const runs bytes = runs_of(x, row, which);
        for (int64_t n = 0; n < bytes.count; n++)
            hash = hash_bytes(hash, bytes.first + n * bytes.stride, bytes.size);
    }
    return hash;
}

static bool are_equal(const rf_matrix *x, int64_t row, int64_t other) {
    for (part which = VALUES; which < PARTS; which++) {
        const runs left = runs_of(x, row, which), right = runs_of(x, other, which);
        if (left.size != right.size)
            return false;
        for (int64_t n = 0; n < left.count; n++)
            if (memcmp(left.first + n * left.stride, right.first + n * right.stride,
                       (size_t)left.size) != 0)
                return false;
    }
    return true;
}

/* ---- Classes ---- */

typedef struct hashing {
    rf_context *context;
    const rf_matrix *x;
    rf_range rows;
    int64_t row_bytes; /* on average */
    int64_t count;     /* of rows that are hashed: all, or a sample */
    uint64_t *hashes;
    int64_t *table, slots; /* a power of two of them, each -1 or the first of a class */
} hashing;

/* A sample has a row from each of `count` equal stretches. One in 16 is instead the row after the
 * one before, so that it also finds copies that lie together. */
static int64_t row_at(const hashing *work, int64_t n) {
    const int64_t length = rf_length(work->rows), stretch = length / work->count;
    if (work->count == length)
        return work->rows.first + n;
    const int64_t place = n % 16 == 1 ? n - 1 : n;
    const uint64_t offset = rf_multiply_high(mix(0, (uint64_t)place, 0), (uint64_t)stretch);
    return work->rows.first + place * stretch + (int64_t)offset + (n - place);
}

static void hash_rows(void *argument, rf_range some) {
    const hashing *work = argument;
    for (int64_t n = some.first; n < some.end; n++)
        work->hashes[n] = hash_row(work->x, row_at(work, n));
}

/* Counts the classes, and numbers them in `class_of` unless that is NULL. */
static rf_status sort_into_classes(const hashing *work, int64_t *class_of, int64_t *classes) {
    enum { AHEAD = 16 };
    const uint64_t mask = (uint64_t)work->slots - 1, *hashes = work->hashes;
    const int64_t rows_per_poll = (int64_t)RF_POLL_STEPS * 16 / (work->row_bytes + 16) + 1;
    for (int64_t n = 0, poll = rows_per_poll; n < work->count; n++) {
        __builtin_prefetch(&work->table[hashes[rf_min(n + AHEAD, work->count - 1)] & mask]);
        uint64_t slot = hashes[n] & mask;
        int64_t first;
        while ((first = work->table[slot]) >= 0 &&
               !(hashes[first] == hashes[n] &&
                 are_equal(work->x, row_at(work, first), row_at(work, n))))
            slot = (slot + 1) & mask;
        if (class_of)
            class_of[n] = first < 0 ? *classes : class_of[first];
        if (first < 0)
            work->table[slot] = n;
        *classes += first < 0;
        if (n == poll) {
            poll += rows_per_poll;
            RF_TRY(rf_progress_poll(work->context));
        }
    }
    return RF_OK;
}

static rf_status classify(hashing work, int64_t count, int64_t *class_of, int64_t *classes) {
    work.count = count;
    work.slots = (int64_t)2 << (63 - rf_leading_zeros((uint64_t)(count + count / 2)));
    work.table = rf_allocate(work.context, work.slots + count, sizeof(int64_t), PURPOSE);
    if (!work.table)
        return RF_ERROR_MEMORY;
    work.hashes = (uint64_t *)work.table + work.slots;
    *classes = 0;
    rf_status status = rf_set_bytes(work.context, work.table, -1, work.slots * 8);
    if (status == RF_OK)
        status = rf_for_rows(work.context, (rf_range){0, count}, 30 + (double)work.row_bytes / 3,
                             hash_rows, &work);
    if (status == RF_OK)
        status = sort_into_classes(&work, class_of, classes);
    rf_release(work.context, work.table);
    return status;
}

/* ---- The copy ---- */

typedef struct copying {
    const rf_matrix *x;
    int64_t first_row;
    const rf_distinct *to;
} copying;

static void copy_rows(void *argument, rf_range classes) {
    const copying *work = argument;
    for (int64_t c = classes.first; c < classes.end; c++)
        for (part which = VALUES; which < PARTS; which++) {
            const runs from = runs_of(work->x, work->first_row + work->to->first[c], which);
            char *to = (char *)runs_of(&work->to->matrix, c, which).first;
            for (int64_t n = 0; to && n < from.count; n++)
                memcpy(to + n * from.size, from.first + n * from.stride, (size_t)from.size);
        }
}

static int64_t entries_in(const rf_matrix *x, rf_range rows) {
    return rf_is_sparse(x) ? rf_row_start(x, rows.end) - rf_row_start(x, rows.first)
                           : rf_length(rows) * x->cols;
}

static rf_matrix lay_out_copy(rf_arena *arena, const rf_matrix *x, int64_t rows, int64_t entries) {
    const size_t index_size = (size_t)rf_index_size(x->storage);
    void *data = rf_place(arena, entries, (size_t)rf_type_size(x->type));
    if (!rf_is_sparse(x))
        return rf_dense(data, x->type, rows, x->cols);
    void *offsets = rf_place(arena, rows + 1, index_size);
    return rf_csr(data, x->type, rows, x->cols, x->storage, offsets,
                  rf_place(arena, entries, index_size), entries);
}

/* Makes none if that would take more than half of the memory that is left. */
static rf_status make_copy(const hashing *work, int64_t classes, rf_distinct *found) {
    const rf_matrix *x = work->x;
    const int64_t start = work->rows.first;
    int64_t entries = 0;
    for (int64_t c = 0; c < classes; c++)
        entries += entries_in(x, (rf_range){start + found->first[c], start + found->first[c] + 1});
    rf_arena size = {0};
    lay_out_copy(&size, x, classes, entries);
    if (size.bytes > rf_budget_room(&work->context->host_memory, RF_TOO_LARGE) / 2)
        return RF_OK;
    found->copy = rf_allocate(work->context, size.bytes, 1, PURPOSE);
    if (!found->copy)
        return RF_ERROR_MEMORY;
    found->matrix = lay_out_copy(&(rf_arena){found->copy, 0}, x, classes, entries);
    for (int64_t c = 0, entry = 0; rf_is_sparse(x) && c <= classes; c++) {
        rf_set_index((void *)found->matrix.row_offsets, x->storage, c, entry);
        if (c < classes)
            entry +=
                entries_in(x, (rf_range){start + found->first[c], start + found->first[c] + 1});
    }
    return rf_for_rows(work->context, (rf_range){0, classes}, 20 + (double)work->row_bytes,
                       copy_rows, &(copying){x, start, found});
}

static rf_status find_all(const hashing *work, rf_distinct *found) {
    const int64_t count = rf_length(work->rows);
    found->class_of = rf_allocate(work->context, 3 * count, sizeof(int64_t), PURPOSE);
    if (!found->class_of)
        return RF_ERROR_MEMORY;
    found->next = found->class_of + count;
    found->first = found->next + count;
    int64_t classes;
    RF_TRY(classify(*work, count, found->class_of, &classes));
    RF_TRY(rf_set_bytes(work->context, found->first, -1, classes * 8));
    for (int64_t row = count - 1; row >= 0; row--) {
        found->next[row] = found->first[found->class_of[row]];
        found->first[found->class_of[row]] = row;
        RF_TRY(rf_progress_poll_at(work->context, row));
    }
    return make_copy(work, classes, found);
}

static rf_status sample_repeats(hashing work, bool *repeats) {
    const int64_t count = rf_length(work.rows);
    const int64_t root = (int64_t)1 << (64 - rf_leading_zeros((uint64_t)count)) / 2;
    const int64_t samples = rf_min(SAMPLES_PER_ROOT * root, count / 2);
    int64_t classes = samples;
    const rf_status status = classify(work, samples, NULL, &classes);
    *repeats = status == RF_OK && samples - classes >= FEWEST_REPEATS;
    return status;
}

static rf_status sample_middles(hashing work, bool *repeats) {
    rf_matrix middles = *work.x;
    middles.data = rf_element_address(work.x, 0, work.x->cols / 2);
    middles.cols = SAMPLED_COLS;
    work.x = &middles;
    work.row_bytes = SAMPLED_COLS * rf_type_size(middles.type);
    return sample_repeats(work, repeats);
}

rf_status rf_find_distinct(rf_context *context, const rf_matrix *x, rf_range rows, int64_t others,
                           rf_distinct *found) {
    enum { WORDS_PER_ROW = 7 /* three lists, a hash and up to three slots */ };
    const int64_t count = rf_length(rows);
    *found = (rf_distinct){0};
    if (count < FEWEST_ROWS || x->cols == 0)
        return RF_OK;
    const hashing work = {.context = context,
                          .x = x,
                          .rows = rows,
                          .row_bytes = entries_in(x, rows) / count * rf_type_size(x->type)};
    const bool is_long = !rf_is_sparse(x) && x->cols >= LONG_ROW;
    /* Hashing and copying a row take as long as some tens of pairs, or hundreds if it is short.
     * Pairs of long f64 rows take longer, since their ties are refined. */
    const int64_t pairs = is_long && x->type == RF_F64 ? 24 : 48;
    if (work.row_bytes > LONGEST_ROW ||
        others < pairs * (work.row_bytes + 512) / (work.row_bytes + 32) ||
        count > rf_budget_room(&context->host_memory, RF_TOO_LARGE) / 2 / 8 / WORDS_PER_ROW)
        return RF_OK;

    bool repeats = true;
    rf_status status = is_long ? sample_middles(work, &repeats) : RF_OK;
    if (repeats)
        status = sample_repeats(work, &repeats);
    if (repeats)
        status = find_all(&work, found);
    if (status != RF_OK || !found->copy)
        rf_release_distinct(context, found);
    return status;
}

void rf_release_distinct(rf_context *context, rf_distinct *found) {
    rf_release(context, found->class_of);
    rf_release(context, found->copy);
    *found = (rf_distinct){0};
}
