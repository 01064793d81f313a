/* A two-pass counting sort by row: entries are scattered to bands of rows, then within each band to
 * its rows, so that each pass writes to few enough places for the cache. Then each row is sorted by
 * column. Entries that are in row order already are only copied. */
#include "convert/sort.h"

enum { MOST_BANDS = 128, MOST_SLICES = 32, SHORT_ROW = 64, PREFETCH_AHEAD = 16 };

/* A band, and a slice of the list, have about this many entries unless there are too many. */
enum { BAND_ENTRIES = 1 << 15, SLICE_ENTRIES = 1 << 18 };

/* The widths of a column and of a value. Hot loops get them as constants. */
typedef struct cell_widths {
    rf_storage storage;
    int64_t size;
} cell_widths;

RF_INLINE void move_cell(cell_widths widths, rf_cells to, int64_t k, rf_cells from,
                         int64_t source) {
    rf_set_index(to.col, widths.storage, k, rf_index_at(from.col, widths.storage, source));
    memmove(to.value + k * widths.size, from.value + source * widths.size, (size_t)widths.size);
}

typedef struct sorting {
    rf_context *context;
    rf_coo x;
    cell_widths widths;
    rf_cells out;
    void *offsets;

    int shift; /* a row's band is row >> shift */
    int64_t bands, slices;
    int64_t places[MOST_SLICES][MOST_BANDS]; /* counts, then each slice's next place */
    int64_t band_starts[MOST_BANDS + 1];
    _Atomic int64_t outside; /* the first entry outside the matrix; INT64_MAX: none */
    atomic_bool rows_unsorted, cols_unsorted, repeats;

    void *scattered_rows; /* the row of each entry of `out`, after the first pass */
    rf_cells spare; /* for each worker, `spare_room` cells; if that is 0, one for each entry */
    int64_t spare_room;
} sorting;

/* Calls a function whose first parameter is the widths, with those as constants. */
#define WITH_WIDTHS(widths, function, ...)                                                         \
    ((widths).storage == RF_CSR32                                                                  \
         ? ((widths).size == 4 ? function((cell_widths){RF_CSR32, 4}, __VA_ARGS__)                 \
                               : function((cell_widths){RF_CSR32, 8}, __VA_ARGS__))                \
         : ((widths).size == 4 ? function((cell_widths){RF_CSR64, 4}, __VA_ARGS__)                 \
                               : function((cell_widths){RF_CSR64, 8}, __VA_ARGS__)))

RF_INLINE rf_cells cells_from(cell_widths widths, rf_cells all, int64_t first) {
    return (rf_cells){(char *)all.col + first * rf_index_size(widths.storage),
                      all.value + first * widths.size};
}

static rf_cells given_cells(const sorting *job) {
    return (rf_cells){(void *)job->x.col_indices, (char *)job->x.data}; /* only read */
}

static bool copy_cells(const sorting *job, rf_cells to, rf_cells from, int64_t count) {
    const cell_widths widths = job->widths;
    for (int64_t done = 0; done < count; done += RF_POLL_STEPS) {
        const rf_cells target = cells_from(widths, to, done),
                       source = cells_from(widths, from, done);
        const int64_t part = rf_min(RF_POLL_STEPS, count - done);
        memcpy(target.col, source.col, (size_t)(part * rf_index_size(widths.storage)));
        memcpy(target.value, source.value, (size_t)(part * widths.size));
        if (rf_interrupted_at(job->context, part - 1))
            return false;
    }
    return true;
}

/* ---- Bands ---- */

static int64_t slice_start(const sorting *job, int64_t slice) {
    return rf_min(slice * rf_divide_up(job->x.entries, job->slices), job->x.entries);
}

RF_INLINE void count_slice_as(cell_widths widths, sorting *job, int64_t slice) {
    const rf_coo x = job->x;
    const int shift = job->shift;
    const int64_t first = slice_start(job, slice), end = slice_start(job, slice + 1);
    int64_t last_row = first ? rf_index_at(x.row_indices, widths.storage, first - 1) : -1;
    int64_t last_col = first ? rf_index_at(x.col_indices, widths.storage, first - 1) : -1;
    bool rows_unsorted = false, cols_unsorted = false;
    for (int64_t k = first; k < end && !rf_interrupted_at(job->context, k); k++) {
        const int64_t row = rf_index_at(x.row_indices, widths.storage, k);
        const int64_t col = rf_index_at(x.col_indices, widths.storage, k);
        if ((uint64_t)row >= (uint64_t)x.rows || (uint64_t)col >= (uint64_t)x.cols) {
            rf_atomic_min(&job->outside, k);
            return;
        }
        job->places[slice][row >> shift]++;
        rows_unsorted |= row < last_row;
        cols_unsorted |= (row == last_row) & (col <= last_col);
        last_row = row;
        last_col = col;
    }
    if (rows_unsorted)
        job->rows_unsorted = true;
    if (cols_unsorted)
        job->cols_unsorted = true;
}

static void count_slice(void *argument, int64_t slice, int worker) {
    (void)worker;
    sorting *job = argument;
    WITH_WIDTHS(job->widths, count_slice_as, job, slice);
}

/* Turns the counts into starting places (a prefix sum), and returns the largest band's size. */
static int64_t place_bands(sorting *job) {
    int64_t largest = 0;
    for (int64_t band = 0, place = 0; band < job->bands; band++) {
        for (int64_t slice = 0; slice < job->slices; slice++) {
            const int64_t count = job->places[slice][band];
            job->places[slice][band] = place;
            place += count;
        }
        job->band_starts[band + 1] = place;
        largest = rf_max(largest, place - job->band_starts[band]);
    }
    return largest;
}

/* Scattering writes to more streams than the hardware prefetcher can follow. */
RF_INLINE void scatter_slice_as(cell_widths widths, sorting *job, int64_t slice) {
    const rf_cells from = given_cells(job), to = job->out;
    const void *rows = job->x.row_indices;
    char *scattered_rows = job->scattered_rows;
    const int shift = job->shift;
    const int64_t end = slice_start(job, slice + 1), last = job->x.entries - 1;
    for (int64_t k = slice_start(job, slice); k < end && !rf_interrupted_at(job->context, k); k++) {
        const int64_t row = rf_index_at(rows, widths.storage, k);
        const int64_t place = job->places[slice][row >> shift]++,
                      later = rf_min(place + PREFETCH_AHEAD, last);
        __builtin_prefetch(scattered_rows + later * rf_index_size(widths.storage), 1);
        __builtin_prefetch(cells_from(widths, to, later).col, 1);
        __builtin_prefetch(cells_from(widths, to, later).value, 1);
        rf_set_index(scattered_rows, widths.storage, place, row);
        move_cell(widths, to, place, from, k);
    }
}

static void scatter_slice(void *argument, int64_t slice, int worker) {
    (void)worker;
    sorting *job = argument;
    WITH_WIDTHS(job->widths, scatter_slice_as, job, slice);
}

/* ---- One row ---- */

/* A cell's place is the number of columns below its own, which a vector loop counts. */
RF_INLINE void sort_few(cell_widths widths, rf_cells to, rf_cells from, int64_t count) {
    int32_t cols[SHORT_ROW];
    uint8_t equals[SHORT_ROW] = {0};
    for (int k = 0; k < SHORT_ROW; k++)
        cols[k] = INT32_MAX;
    for (int64_t k = 0; k < count; k++)
        cols[k] = (int32_t)rf_index_at(from.col, widths.storage, k);
    const int padded = (int)rf_divide_up(count, 16) * 16;
    for (int64_t k = 0; k < count; k++) {
        int below = 0;
        for (int other = 0; other < padded; other++)
            below += cols[other] < cols[k];
        move_cell(widths, to, below + equals[below]++, from, k);
    }
}

RF_INLINE bool merge_halves(cell_widths widths, const sorting *job, rf_cells to, rf_cells from,
                            int64_t count) {
    const int64_t middle = count / 2;
    for (int64_t left = 0, right = middle, k = 0; k < count; k++) {
        const bool later =
            left == middle || (right < count && rf_index_at(from.col, widths.storage, right) <
                                                    rf_index_at(from.col, widths.storage, left));
        move_cell(widths, to, k, from, later ? right : left);
        right += later;
        left += !later;
        if (rf_interrupted_at(job->context, k))
            return false;
    }
    return true;
}

/* Merge sort into `to`. Both hold the same cells beforehand. False if it was interrupted. */
static bool sort_cells(const sorting *job, rf_cells to, rf_cells from, int64_t count) {
    const cell_widths widths = job->widths;
    if (count < 2)
        return true;
    if (count <= SHORT_ROW && job->x.cols <= INT32_MAX) {
        WITH_WIDTHS(widths, sort_few, to, from, count);
        return true;
    }
    const int64_t middle = count / 2;
    return sort_cells(job, from, to, middle) &&
           sort_cells(job, cells_from(widths, from, middle), cells_from(widths, to, middle),
                      count - middle) &&
           WITH_WIDTHS(widths, merge_halves, job, to, from, count);
}

RF_INLINE bool is_rising(rf_storage storage, const void *cols, int64_t count) {
    for (int64_t k = 1; k < count; k++)
        if (rf_index_at(cols, storage, k) <= rf_index_at(cols, storage, k - 1))
            return false;
    return true;
}

/* ---- One band ---- */

typedef struct band {
    int64_t first_row, end_row, start, end;
    const void *rows; /* of each entry, from the list's first on */
    rf_cells spare;   /* room for its entries */
} band;

/* Sets the offset after each row: to where the row begins if it is yet to be scattered, else to
 * where it ends. */
RF_INLINE bool count_rows(rf_storage storage, const sorting *job, band part, void *ends) {
    rf_context *context = job->context;
    const bool scattering = job->rows_unsorted;
    for (int64_t row = part.first_row; row < part.end_row; row++) {
        rf_set_index(ends, storage, row, 0);
        if (rf_interrupted_at(context, row))
            return false;
    }
    /* If the rows are in order, storing k + 1 gives each row's end, and avoids the dependency
     * between iterations that counting has. */
    for (int64_t k = part.start; k < part.end; k++) {
        const int64_t row = rf_index_at(part.rows, storage, k);
        rf_set_index(ends, storage, row, (scattering ? rf_index_at(ends, storage, row) : k) + 1);
        if (rf_interrupted_at(context, k))
            return false;
    }
    for (int64_t row = part.first_row, place = part.start; row < part.end_row; row++) {
        const int64_t found = rf_index_at(ends, storage, row);
        rf_set_index(ends, storage, row, scattering ? place : rf_max(place, found));
        place = scattering ? place + found : rf_max(place, found);
        if (rf_interrupted_at(context, row))
            return false;
    }
    return true;
}

/* A row's offset is its next free place, and so ends up where the row ends. */
RF_INLINE bool scatter_rows(cell_widths widths, const sorting *job, band part, void *ends) {
    const rf_cells out = job->out, own = cells_from(widths, out, part.start);
    const int64_t count = part.end - part.start;
    if (!job->rows_unsorted)
        return copy_cells(job, own, cells_from(widths, given_cells(job), part.start), count);
    if (!copy_cells(job, part.spare, own, count))
        return false;
    for (int64_t k = 0; k < count; k++) {
        const int64_t row = rf_index_at(part.rows, widths.storage, part.start + k);
        const int64_t place = rf_index_at(ends, widths.storage, row);
        rf_set_index(ends, widths.storage, row, place + 1);
        move_cell(widths, out, place, part.spare, k);
        if (rf_interrupted_at(job->context, k))
            return false;
    }
    return true;
}

RF_INLINE void sort_band_as(cell_widths widths, sorting *job, band part) {
    const rf_storage storage = widths.storage;
    void *ends = (char *)job->offsets + rf_index_size(storage);
    if (!count_rows(storage, job, part, ends) || !scatter_rows(widths, job, part, ends) ||
        !(job->rows_unsorted || job->cols_unsorted))
        return;
    for (int64_t row = part.first_row, start = part.start, end; row < part.end_row;
         row++, start = end) {
        end = rf_index_at(ends, storage, row);
        const rf_cells cells = cells_from(widths, job->out, start);
        if (rf_interrupted_between(job->context, row + start, row + 1 + end))
            return;
        if (is_rising(storage, cells.col, end - start))
            continue;
        if (!copy_cells(job, part.spare, cells, end - start) ||
            !sort_cells(job, cells, part.spare, end - start))
            return;
        if (!job->repeats && !is_rising(storage, cells.col, end - start))
            job->repeats = true;
    }
}

static void sort_band(void *argument, int64_t number, int worker) {
    sorting *job = argument;
    band part = {.first_row = number << job->shift,
                 .end_row = rf_min((number + 1) << job->shift, job->x.rows),
                 .start = job->band_starts[number],
                 .end = job->band_starts[number + 1],
                 .rows = job->rows_unsorted ? job->scattered_rows : job->x.row_indices};
    part.spare = cells_from(job->widths, job->spare,
                            job->spare_room ? worker * job->spare_room : part.start);
    WITH_WIDTHS(job->widths, sort_band_as, job, part);
    rf_progress_add(job->context, part.end - part.start);
}

/* ---- The whole list ---- */

static rf_status allocate_buffers(rf_host_call *host_call, sorting *job, int64_t largest_band) {
    static const char PURPOSE[] = "sorting the entries";
    const int64_t entries = job->x.entries, index_size = rf_index_size(job->x.storage);
    const int64_t workers = rf_min(job->context->threads, job->bands);
    job->spare_room = largest_band < entries / workers ? largest_band : 0;
    const int64_t cells = job->spare_room ? workers * largest_band : entries;
    job->scattered_rows =
        rf_host_call_allocate(host_call, job->rows_unsorted ? entries : 0, index_size, PURPOSE);
    job->spare.col = rf_host_call_allocate(host_call, cells, index_size, PURPOSE);
    job->spare.value = rf_host_call_allocate(host_call, cells, job->widths.size, PURPOSE);
    return job->scattered_rows && job->spare.col && job->spare.value ? RF_OK : RF_ERROR_MEMORY;
}

static rf_status refuse_entry(const rf_coo *x, int64_t entry) {
    return rf_fail(RF_ERROR_DATA,
                   "entry %" PRId64 ", at row %" PRId64 " and column %" PRId64
                   ", lies outside the %" PRId64 " x %" PRId64 " matrix",
                   entry, rf_index_at(x->row_indices, x->storage, entry),
                   rf_index_at(x->col_indices, x->storage, entry), x->rows, x->cols);
}

rf_status rf_sort_entries(rf_host_call *host_call, const rf_coo *x, rf_cells out, void *offsets,
                          bool *repeats) {
    rf_context *context = host_call->context;
    sorting *job = rf_host_call_allocate(host_call, 1, sizeof *job, "sorting the entries");
    if (!job)
        return RF_ERROR_MEMORY;
    *job = (sorting){.context = context,
                     .x = *x,
                     .widths = {x->storage, rf_type_size(x->type)},
                     .out = out,
                     .offsets = offsets,
                     .outside = INT64_MAX};
    if (x->entries == 0) /* the arrays may be NULL, and nothing is read or written there */
        job->x.data = job->x.col_indices = job->out.col = job->out.value = offsets;
    const int64_t entries = x->entries;
    while (job->x.rows >> job->shift > rf_min(entries / BAND_ENTRIES, MOST_BANDS - 1))
        job->shift++;
    job->bands = (job->x.rows >> job->shift) + 1;
    job->slices = rf_min(entries / SLICE_ENTRIES + 1, MOST_SLICES);
    rf_progress_begin(context, entries);
    RF_TRY(rf_parallel(context, context->threads, job->slices, count_slice, job));
    if (job->outside != INT64_MAX)
        return refuse_entry(&job->x, job->outside);
    const int64_t largest_band = place_bands(job);
    job->spare = job->out; /* never used if the entries are in order */
    if (job->rows_unsorted || job->cols_unsorted)
        RF_TRY(allocate_buffers(host_call, job, largest_band));
    if (job->rows_unsorted)
        RF_TRY(rf_parallel(context, context->threads, job->slices, scatter_slice, job));
    rf_set_index(job->offsets, job->x.storage, 0, 0);
    RF_TRY(rf_parallel(context, context->threads, job->bands, sort_band, job));
    *repeats = job->repeats;
    return RF_OK;
}
