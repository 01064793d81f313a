/* Entries that are already in order stay where they are. Others are dealt out to their rows, and
 * each row is sorted. Repeated entries are then summed exactly. */
#include "io/sparse.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "exact/tally.h"

enum { TASK_ENTRIES = 1 << 16, SHORT_ROW = 64 };

rf_status rf_entries_allocate(rf_entries *entries, int64_t room) {
    const bool narrow = rf_max(rf_max(entries->rows, entries->cols), room) < INT32_MAX;
    entries->storage = narrow ? RF_CSR32 : RF_CSR64;
    RF_TRY(rf_bytes_allocate(&entries->row, room, rf_index_size(entries->storage)));
    RF_TRY(rf_bytes_allocate(&entries->col, room, rf_index_size(entries->storage)));
    return rf_bytes_allocate(&entries->value, room, sizeof(double));
}

void rf_entries_free(rf_entries *entries) {
    rf_bytes_free(&entries->row);
    rf_bytes_free(&entries->col);
    rf_bytes_free(&entries->value);
}

/* Columns and values, side by side. */
typedef struct pairs {
    void *col;
    double *value;
} pairs;

typedef struct building {
    const rf_entries *entries;
    rf_storage storage;
    void *offsets; /* while dealing, offsets[r + 1] is the next free place in row r */
    pairs sorted, spare;
    int64_t tasks;
    int64_t *first_rows; /* of each task, so that they have about as many entries */
    atomic_bool repeats;
} building;

RF_INLINE void move_pair(rf_storage storage, pairs to, int64_t k, pairs from, int64_t source) {
    rf_set_index(to.col, storage, k, rf_index_at(from.col, storage, source));
    to.value[k] = from.value[source];
}

/* Leaves the start of row r in offsets[r + 1]. Returns whether the rows come in order. */
static bool count_rows(const rf_entries *entries, void *offsets) {
    const rf_storage storage = entries->storage;
    memset(offsets, 0, (size_t)((entries->rows + 2) * rf_index_size(storage)));
    bool in_order = true;
    for (int64_t k = 0, previous = 0; k < entries->count; k++) {
        const int64_t row = rf_index_at(entries->row.data, storage, k);
        rf_set_index(offsets, storage, row + 2, rf_index_at(offsets, storage, row + 2) + 1);
        in_order &= row >= previous;
        previous = row;
    }
    for (int64_t r = 2, sum = 0; r < entries->rows + 2; r++) {
        sum += rf_index_at(offsets, storage, r);
        rf_set_index(offsets, storage, r, sum);
    }
    return in_order;
}

static void share_rows(const building *job) {
    int64_t row = 0;
    for (int64_t task = 0; task < job->tasks; task++) {
        while (rf_index_at(job->offsets, job->storage, row + 1) <
               job->entries->count / job->tasks * task)
            row++;
        job->first_rows[task] = row;
    }
    job->first_rows[job->tasks] = job->entries->rows;
}

/* Each task reads every entry's row and deals those of its own rows, so none needs a lock. */
static void deal_task(void *argument, int64_t task, int worker) {
    (void)worker;
    enum { BATCH = 128 };
    const building *job = argument;
    const rf_storage storage = job->storage;
    const void *rows = job->entries->row.data;
    const int64_t first = job->first_rows[task], count = job->entries->count;
    const uint64_t span = (uint64_t)(job->first_rows[task + 1] - first);
    for (int64_t start = 0; start < count; start += BATCH) {
        int64_t own[BATCH], owned = 0; /* picked without a branch, which could not be predicted */
        for (int64_t k = start; k < rf_min(start + BATCH, count); k++) {
            own[owned] = k;
            owned += (uint64_t)(rf_index_at(rows, storage, k) - first) < span;
        }
        int64_t places[BATCH];
        for (int64_t n = 0; n < owned; n++) {
            const int64_t row = rf_index_at(rows, storage, own[n]);
            places[n] = rf_index_at(job->offsets, storage, row + 1);
            rf_set_index(job->offsets, storage, row + 1, places[n] + 1);
            __builtin_prefetch((char *)job->sorted.col + places[n] * rf_index_size(storage), 1);
            __builtin_prefetch(job->sorted.value + places[n], 1);
        }
        for (int64_t n = 0; n < owned; n++)
            move_pair(storage, job->sorted, places[n], job->spare, own[n]);
    }
}

/* A pair's place is the number of columns below its own, which a vector loop counts. */
static void sort_few(pairs to, pairs from, int64_t start, int64_t end) {
    int32_t cols[SHORT_ROW];
    uint8_t equals[SHORT_ROW] = {0};
    for (int k = 0; k < SHORT_ROW; k++)
        cols[k] = INT32_MAX;
    memcpy(cols, (const int32_t *)from.col + start, (size_t)(end - start) * sizeof *cols);
    const int padded = (int)rf_divide_up(end - start, 16) * 16;
    for (int64_t k = start; k < end; k++) {
        int below = 0;
        for (int other = 0; other < padded; other++)
            below += cols[other] < cols[k - start];
        move_pair(RF_CSR32, to, start + below + equals[below]++, from, k);
    }
}

/* Merge sort of places `start` up to `end` into `to`. Both hold the same pairs beforehand. */
static void sort_pairs(rf_storage storage, pairs to, pairs from, int64_t start, int64_t end) {
    if (end - start < 2)
        return;
    if (storage == RF_CSR32 && end - start <= SHORT_ROW) {
        sort_few(to, from, start, end);
        return;
    }
    const int64_t middle = start + (end - start) / 2;
    sort_pairs(storage, from, to, start, middle);
    sort_pairs(storage, from, to, middle, end);
    int64_t left = start, right = middle, k = start;
    for (; left < middle && right < end; k++) {
        const bool later =
            rf_index_at(from.col, storage, right) < rf_index_at(from.col, storage, left);
        move_pair(storage, to, k, from, later ? right : left);
        right += later;
        left += !later;
    }
    for (int64_t rest = left < middle ? left : right; k < end; k++, rest++)
        move_pair(storage, to, k, from, rest);
}

static bool is_rising(rf_storage storage, const void *cols, int64_t start, int64_t end) {
    for (int64_t k = start + 1; k < end; k++)
        if (rf_index_at(cols, storage, k) <= rf_index_at(cols, storage, k - 1))
            return false;
    return true;
}

static void sort_task(void *argument, int64_t task, int worker) {
    (void)worker;
    building *job = argument;
    const rf_storage storage = job->storage;
    for (int64_t row = job->first_rows[task]; row < job->first_rows[task + 1]; row++) {
        const int64_t start = rf_index_at(job->offsets, storage, row);
        const int64_t end = rf_index_at(job->offsets, storage, row + 1);
        if (is_rising(storage, job->sorted.col, start, end))
            continue;
        for (int64_t k = start; k < end; k++)
            move_pair(storage, job->spare, k, job->sorted, k);
        sort_pairs(storage, job->sorted, job->spare, start, end);
        if (!is_rising(storage, job->sorted.col, start, end))
            job->repeats = true;
    }
}

static rf_number sum_exactly(const rf_entries *entries, const double *values, int64_t count) {
    rf_tally tally;
    rf_scratch scratch;
    rf_tally_clear(&tally, RF_FORMULA_SUM);
    for (int64_t k = 0; k < count; k++) {
        rf_tally_add(&tally, RF_FORMULA_SUM, values[k]);
        if ((k + 1) % RF_CARRY_INTERVAL == 0)
            rf_tally_carry(&tally, RF_FORMULA_SUM);
    }
    rf_number sum = {.whole = entries->whole};
    sum.value = rf_tally_round(&tally, RF_FORMULA_SUM, entries->stored, count, 0, &scratch);
    sum.rounded = !tally.seen && !rf_is_finite(sum.value);
    if (sum.whole && rf_is_finite(sum.value) && !rf_is_safe_integer(sum.value)) {
        rf_tally_add(&tally, RF_FORMULA_SUM, -sum.value);
        sum.rounded = rf_tally_round(&tally, RF_FORMULA_SUM, RF_F64, count, 0, &scratch) != 0;
    }
    return sum;
}

static void merge_repeats(rf_reading *reading, const building *job, rf_type type) {
    const rf_storage storage = job->storage;
    const bool turned = reading->options.transpose;
    rf_losses losses = {0};
    int64_t kept = 0;
    for (int64_t row = 0, k = 0; row < job->entries->rows; row++) {
        for (const int64_t end = rf_index_at(job->offsets, storage, row + 1); k < end; kept++) {
            const int64_t first = k, col = rf_index_at(job->sorted.col, storage, k);
            while (k < end && rf_index_at(job->sorted.col, storage, k) == col)
                k++;
            rf_number number = {.value = job->sorted.value[first]};
            if (k - first > 1) {
                number = sum_exactly(job->entries, job->sorted.value + first, k - first);
                rf_events *loss = rf_loss_of(&losses, number, type);
                if (loss)
                    rf_record(loss, turned ? col : row, turned ? row : col, (rf_span){0});
            }
            rf_set_index(job->sorted.col, storage, kept, col);
            job->sorted.value[kept] = number.value;
        }
        rf_set_index(job->offsets, storage, row + 1, kept);
    }
    const int64_t repeats = job->entries->count - kept;
    rf_note(reading, "added %" PRId64 " repeated entr%s to the first in the same place", repeats,
            repeats == 1 ? "y" : "ies");
    rf_warn_of_losses(reading, &losses, type);
}

static void swap_bytes(rf_bytes *a, rf_bytes *b) {
    const rf_bytes held = *a;
    *a = *b;
    *b = held;
}

/* Leaves sorted CSR in the holdings, with values that are still doubles. */
static void arrange(rf_reading *reading, rf_entries *entries, building *job) {
    struct rf_holdings *held = reading->input->holdings;
    const int64_t size = rf_index_size(job->storage);
    const bool in_order = count_rows(entries, job->offsets);
    share_rows(job);
    if (in_order) {
        swap_bytes(&held->columns, &entries->col);
        swap_bytes(&held->values, &entries->value);
        memmove(job->offsets, held->offsets.data + size, (size_t)((entries->rows + 1) * size));
    }
    job->sorted = (pairs){held->columns.data, (double *)held->values.data};
    job->spare = (pairs){entries->col.data, (double *)entries->value.data};
    if (!in_order)
        rf_crew_run(&reading->crew, job->tasks, deal_task, job);
    rf_crew_run(&reading->crew, job->tasks, sort_task, job);
}

rf_status rf_adopt_entries(rf_reading *reading, rf_entries *entries) {
    if (reading->options.transpose) {
        const int64_t rows = entries->rows;
        entries->rows = entries->cols;
        entries->cols = rows;
        swap_bytes(&entries->row, &entries->col);
    }
    if (entries->rows > RF_SPARSE_ROW_ALLOWANCE &&
        entries->rows / RF_SPARSE_ROWS_PER_ENTRY > entries->count)
        return rf_refuse("%" PRId64 " rows for %" PRId64 " entries are past the limit of %d rows, "
                         "or %d for each entry",
                         entries->rows, entries->count, RF_SPARSE_ROW_ALLOWANCE,
                         RF_SPARSE_ROWS_PER_ENTRY);
    struct rf_holdings *held = reading->input->holdings;
    const rf_storage storage = entries->storage;
    RF_TRY(rf_bytes_allocate(&held->offsets, entries->rows + 2, rf_index_size(storage)));
    RF_TRY(rf_bytes_allocate(&held->columns, entries->count, rf_index_size(storage)));
    RF_TRY(rf_bytes_allocate(&held->values, entries->count, sizeof(double)));

    enum { MOST_TASKS = 16 }; /* each reads all the row indices */
    int64_t first_rows[MOST_TASKS + 1];
    building job = {.entries = entries,
                    .storage = storage,
                    .offsets = held->offsets.data,
                    .tasks = rf_min(rf_min(reading->crew.threads, MOST_TASKS),
                                    entries->count / TASK_ENTRIES + 1),
                    .first_rows = first_rows};
    arrange(reading, entries, &job);
    const rf_type type = reading->options.type ? reading->options.type : entries->stored;
    if (job.repeats)
        merge_repeats(reading, &job, type);

    const int64_t count = rf_index_at(job.offsets, storage, entries->rows);
    if (type == RF_F32) {
        for (int64_t k = 0; k < count; k++)
            rf_store(entries->value.data, RF_F32, k, job.sorted.value[k]);
        swap_bytes(&held->values, &entries->value);
    }
    reading->integers = false;
    reading->input->matrix = rf_csr(held->values.data, type, entries->rows, entries->cols, storage,
                                    job.offsets, job.sorted.col, count);
    return RF_OK;
}
