/* Entries are dealt out to bands of rows, and each band's to its rows: in two steps, so that each
 * writes to few enough places for the cache. Entries already in row order skip both. Then each row
 * is sorted, and repeated entries are summed exactly. */
#include "io/sparse.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "exact/tally.h"

enum { MOST_BANDS = 128, MOST_SLICES = 32, SHORT_ROW = 64, LEAD = 16 };

/* Up to this many entries are one band, and one slice of the list. */
enum { FEW_ENTRIES = RF_FUZZING ? 8 : 1 << 19 };

static rf_status allocate_arrays(rf_entries *entries, int64_t room) {
    RF_TRY(rf_bytes_allocate(&entries->row, room, rf_index_size(entries->storage)));
    RF_TRY(rf_bytes_allocate(&entries->col, room, rf_index_size(entries->storage)));
    return rf_bytes_allocate(&entries->value, room, sizeof(double));
}

rf_status rf_entries_allocate(rf_entries *entries, int64_t room) {
    const bool narrow = rf_max(rf_max(entries->rows, entries->cols), room) < INT32_MAX;
    entries->storage = narrow ? RF_CSR32 : RF_CSR64;
    return allocate_arrays(entries, room);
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
    rf_entries *entries, other; /* the two sides of each dealing */
    rf_storage storage;
    int shift; /* a row's band is row >> shift */
    int64_t bands, slices;
    int64_t places[MOST_SLICES][MOST_BANDS]; /* counts, then where each slice deals next */
    int64_t band_starts[MOST_BANDS + 1];
    atomic_bool out_of_order, repeats;
    void *offsets;
    pairs sorted, spare;
} building;

static pairs pairs_of(const rf_entries *entries) {
    return (pairs){entries->col.data, (double *)entries->value.data};
}

RF_INLINE void move_pair(rf_storage storage, pairs to, int64_t k, pairs from, int64_t source) {
    rf_set_index(to.col, storage, k, rf_index_at(from.col, storage, source));
    to.value[k] = from.value[source];
}

/* Dealing writes to more places in turn than a processor foresees by itself. */
RF_INLINE void expect_pair(rf_storage storage, pairs to, int64_t k) {
    __builtin_prefetch((char *)to.col + k * rf_index_size(storage), 1);
    __builtin_prefetch(to.value + k, 1);
}

/* ---- Bands ----------------------------------------------------------------------------------- */

static int64_t slice_start(const building *job, int64_t slice) {
    return rf_min(slice * rf_divide_up(job->entries->count, job->slices), job->entries->count);
}

static void count_slice(void *argument, int64_t slice, int worker) {
    (void)worker;
    building *job = argument;
    const rf_storage storage = job->storage;
    const void *rows = job->entries->row.data;
    const int shift = job->shift;
    bool out_of_order = false;
    for (int64_t k = slice_start(job, slice), end = slice_start(job, slice + 1); k < end; k++) {
        const int64_t row = rf_index_at(rows, storage, k);
        job->places[slice][row >> shift]++;
        out_of_order |= k > 0 && row < rf_index_at(rows, storage, k - 1);
    }
    if (out_of_order)
        job->out_of_order = true;
}

static void place_bands(building *job) {
    for (int64_t band = 0, place = 0; band < job->bands; band++) {
        for (int64_t slice = 0; slice < job->slices; slice++) {
            const int64_t count = job->places[slice][band];
            job->places[slice][band] = place;
            place += count;
        }
        job->band_starts[band + 1] = place;
    }
}

static void deal_slice(void *argument, int64_t slice, int worker) {
    (void)worker;
    building *job = argument;
    const rf_entries from = *job->entries, to = job->other;
    const int shift = job->shift;
    for (int64_t k = slice_start(job, slice), end = slice_start(job, slice + 1); k < end; k++) {
        const int64_t row = rf_index_at(from.row.data, from.storage, k);
        const int64_t place = job->places[slice][row >> shift]++;
        const int64_t later = rf_min(place + LEAD, from.count - 1);
        __builtin_prefetch(to.row.data + later * rf_index_size(from.storage), 1);
        expect_pair(from.storage, pairs_of(&to), later);
        rf_set_index(to.row.data, from.storage, place, row);
        move_pair(from.storage, pairs_of(&to), place, pairs_of(&from), k);
    }
}

/* ---- Rows ------------------------------------------------------------------------------------ */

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

/* Sets ends[r], for the rows `first` up to `last` of a band, to where row r ends. While entries are
 * dealt it is the row's next free place. */
static void deal_band(const building *job, int64_t band, int64_t first, int64_t last, void *ends) {
    const rf_storage storage = job->storage;
    const void *rows = job->entries->row.data;
    const pairs to = job->sorted, from = job->spare;
    const int64_t start = job->band_starts[band], end = job->band_starts[band + 1];
    const bool dealing = job->out_of_order;
    for (int64_t row = first; row < last; row++)
        rf_set_index(ends, storage, row, 0);
    for (int64_t k = start; k < end; k++) {
        const int64_t row = rf_index_at(rows, storage, k);
        rf_set_index(ends, storage, row, rf_index_at(ends, storage, row) + 1);
        if (dealing)
            expect_pair(storage, to, k);
    }
    for (int64_t row = first, place = start; row < last; row++) {
        const int64_t count = rf_index_at(ends, storage, row);
        rf_set_index(ends, storage, row, dealing ? place : place + count);
        place += count;
    }
    for (int64_t k = start; k < end && dealing; k++) {
        const int64_t row = rf_index_at(rows, storage, k), place = rf_index_at(ends, storage, row);
        rf_set_index(ends, storage, row, place + 1);
        move_pair(storage, to, place, from, k);
    }
}

static void sort_band(void *argument, int64_t band, int worker) {
    (void)worker;
    building *job = argument;
    const rf_storage storage = job->storage;
    const int64_t first = band << job->shift;
    const int64_t last = rf_min((band + 1) << job->shift, job->entries->rows);
    void *ends = (char *)job->offsets + rf_index_size(storage);
    deal_band(job, band, first, last, ends);
    for (int64_t row = first, start = job->band_starts[band], end; row < last; row++, start = end) {
        end = rf_index_at(ends, storage, row);
        if (is_rising(storage, job->sorted.col, start, end))
            continue;
        for (int64_t k = start; k < end; k++)
            move_pair(storage, job->spare, k, job->sorted, k);
        sort_pairs(storage, job->sorted, job->spare, start, end);
        if (!is_rising(storage, job->sorted.col, start, end))
            job->repeats = true;
    }
}

/* ---- Repeats --------------------------------------------------------------------------------- */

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

static rf_status merge_repeats(rf_reading *reading, const building *job, rf_type type) {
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
    return rf_settle_losses(reading, &losses, type);
}

/* ---- The matrix ------------------------------------------------------------------------------ */

static void swap_entries(rf_entries *a, rf_entries *b) {
    const rf_entries held = *a;
    *a = *b;
    *b = held;
}

/* Leaves the columns and values of CSR in job->other. */
static void arrange(rf_crew *crew, building *job) {
    const int64_t rows = job->entries->rows, count = job->entries->count;
    while (rows >> job->shift >= (count > FEW_ENTRIES ? MOST_BANDS : 1))
        job->shift++;
    job->bands = (rows >> job->shift) + 1;
    job->slices = rf_min(count / FEW_ENTRIES + 1, MOST_SLICES);
    rf_crew_run(crew, job->slices, count_slice, job);
    place_bands(job);
    if (job->out_of_order && job->bands > 1) {
        rf_crew_run(crew, job->slices, deal_slice, job);
        swap_entries(job->entries, &job->other);
    }
    job->sorted = pairs_of(job->out_of_order ? &job->other : job->entries);
    job->spare = pairs_of(job->out_of_order ? job->entries : &job->other);
    rf_set_index(job->offsets, job->storage, 0, 0);
    rf_crew_run(crew, job->bands, sort_band, job);
    if (!job->out_of_order)
        swap_entries(job->entries, &job->other);
}

static rf_status build(rf_reading *reading, building *job) {
    rf_entries *entries = job->entries;
    struct rf_holdings *held = reading->input->holdings;
    RF_TRY(rf_bytes_allocate(&held->offsets, entries->rows + 1, rf_index_size(job->storage)));
    RF_TRY(allocate_arrays(&job->other, entries->count));
    job->offsets = held->offsets.data;
    arrange(&reading->crew, job);
    const rf_type type = reading->options.type ? reading->options.type : entries->stored;
    if (job->repeats)
        RF_TRY(merge_repeats(reading, job, type));

    const int64_t count = rf_index_at(job->offsets, job->storage, entries->rows);
    for (int64_t k = 0; k < count && type == RF_F32; k++)
        rf_store(entries->value.data, RF_F32, k, job->sorted.value[k]);
    held->values = rf_bytes_take(type == RF_F32 ? &entries->value : &job->other.value);
    held->columns = rf_bytes_take(&job->other.col);
    reading->integers = false;
    reading->input->matrix = rf_csr(held->values.data, type, entries->rows, entries->cols,
                                    job->storage, job->offsets, held->columns.data, count);
    return RF_OK;
}

rf_status rf_adopt_entries(rf_reading *reading, rf_entries *entries) {
    if (reading->options.transpose) {
        const rf_entries given = *entries;
        entries->rows = given.cols;
        entries->cols = given.rows;
        entries->row = given.col;
        entries->col = given.row;
    }
    if (entries->rows > RF_SPARSE_ROW_ALLOWANCE &&
        entries->rows / RF_SPARSE_ROWS_PER_ENTRY > entries->count)
        return rf_refuse("%" PRId64 " rows for %" PRId64 " entries are past the limit of %d rows, "
                         "or %d for each entry",
                         entries->rows, entries->count, RF_SPARSE_ROW_ALLOWANCE,
                         RF_SPARSE_ROWS_PER_ENTRY);
    building job = {entries, *entries, .storage = entries->storage};
    job.other.row = job.other.col = job.other.value = (rf_bytes){0};
    const rf_status status = build(reading, &job);
    rf_entries_free(&job.other);
    return status;
}
