/* Nearest for a list of rows. Back ends know only windows, so a list becomes either a small matrix
 * of its own, or one window for each run of consecutive rows. */
#include "core/listed.h"

static int64_t stored_in_row(const rf_matrix *x, int64_t row) {
    return rf_is_sparse(x) ? rf_row_start(x, row + 1) - rf_row_start(x, row) : x->cols;
}

/* The back end cannot tell which row of the base a gathered row is, so it was asked for k + 1
 * neighbours. This drops the row itself, or else the last. */
static void copy_neighbours(const rf_pairs_job *job, const int64_t *rows,
                            const rf_pairs_job *from) {
    const int64_t k = job->stride;
    for (int64_t r = 0; r < job->row_count; r++) {
        int64_t source = r * (k + 1);
        for (int64_t place = r * k; place < (r + 1) * k; place++, source++) {
            source += job->self && from->indices[source] == rows[r];
            job->indices[place] = from->indices[source];
            rf_store(job->values, job->type, place, rf_load(from->values, job->type, source));
        }
    }
}

/* Points `array` to a copy of its listed items, which have 8 bytes each. Gives the room after it.
 */
static int64_t *gather_items(void *array, const int64_t *rows, int64_t count, int64_t *copy) {
    const char *items;
    memcpy(&items, array, sizeof items);
    if (!items)
        return copy;
    for (int64_t r = 0; r < count; r++)
        memcpy(copy + r, items + rows[r] * (int64_t)sizeof *copy, sizeof *copy);
    memcpy(array, &copy, sizeof copy);
    return copy + count;
}

/* The words that a query has in the job's filters. */
static int64_t filter_words(const rf_filters *filters) {
    return (filters->within.a != NULL) + (filters->across.a != NULL) + (filters->cutoffs != NULL);
}

/* Searches with the listed rows, which store `entries` elements, in a matrix of their own. */
static rf_status search_gathered(rf_context *context, const rf_backend *backend,
                                 const rf_pairs_job *job, const int64_t *rows, int64_t entries) {
    static const char purpose[] = "the listed rows";
    const rf_matrix *x = &job->a;
    const int64_t count = job->row_count, places = count * (job->stride + 1);
    const int64_t words =
        places + count * filter_words(&job->filters) + count + 1 + (rf_is_sparse(x) ? entries : 0);
    RF_RELEASED void *data = rf_allocate(context, entries, (size_t)rf_type_size(x->type), purpose);
    RF_RELEASED void *values =
        rf_allocate(context, places, (size_t)rf_type_size(job->type), purpose);
    RF_RELEASED int64_t *indices = rf_allocate(context, words, sizeof(int64_t), purpose);
    if (!data || !values || !indices)
        return RF_ERROR_MEMORY;
    rf_pairs_job search = *job;
    int64_t *offsets = gather_items(&search.filters.within.a, rows, count, indices + places);
    offsets = gather_items(&search.filters.across.a, rows, count, offsets);
    offsets = gather_items(&search.filters.cutoffs, rows, count, offsets);
    int64_t *columns = offsets + count + 1;
    offsets[0] = 0;
    const bool contiguous = !rf_is_sparse(x) && x->col_stride == 1 && x->cols > 0;
    const int64_t row_bytes = contiguous ? x->cols * rf_type_size(x->type) : 0;
    for (int64_t r = 0; r < count; r++)
        if (contiguous)
            memcpy((char *)data + r * row_bytes, rf_element_address(x, rows[r], 0),
                   (size_t)row_bytes);
        else
            offsets[r + 1] = rf_append_row(rf_walk_row(x, rows[r], 0, x->cols), data, offsets[r],
                                           columns, RF_CSR64, 0);
    search.a = rf_is_sparse(x)
                   ? rf_csr(data, x->type, count, x->cols, RF_CSR64, offsets, columns, entries)
                   : rf_dense(data, x->type, count, x->cols);
    search.self = false;
    search.stride++;
    search.indices = indices;
    search.values = values;
    RF_TRY(backend->nearest(context, &search));
    copy_neighbours(job, rows, &search);
    return RF_OK;
}

static int64_t run_length(const int64_t *rows, int64_t count) {
    int64_t length = 1;
    while (length < count && rows[length] == rows[0] + length)
        length++;
    return length;
}

/* Searches for as many of the job's rows as go together, and says how many that was. */
static rf_status search_some(rf_context *context, const rf_backend *backend, rf_pairs_job job,
                             const int64_t *rows, int64_t *taken) {
    enum { GATHER_BYTES = 256 << 20, ITEM_BYTES = 16 /* a value and an index */ };
    int64_t room = rf_budget_room(&context->host_memory, GATHER_BYTES) / 4 / ITEM_BYTES;
    int64_t count = 0, entries = 0;
    while (job.a.space == RF_HOST && count < job.row_count) {
        const int64_t stored = stored_in_row(&job.a, rows[count]);
        room -= stored + job.stride + 2 + filter_words(&job.filters);
        if (room < 0)
            break;
        entries += stored;
        count++;
    }
    const int64_t run = run_length(rows, job.row_count);
    *taken = job.row_count = rf_max(run, count);
    if (count > run)
        return search_gathered(context, backend, &job, rows, entries);
    job.first_row = rows[0];
    return backend->nearest(context, &job);
}

rf_status rf_nearest_listed(rf_context *context, const rf_backend *backend, const rf_pairs_job *job,
                            const int64_t *rows) {
    rf_pairs_job rest = *job;
    for (int64_t taken; rest.row_count > 0; rows += taken) {
        RF_TRY(search_some(context, backend, rest, rows, &taken));
        rest.row_count -= taken;
        rest.indices += taken * rest.stride;
        rest.values = (char *)rest.values + taken * rest.stride * rf_type_size(rest.type);
    }
    return RF_OK;
}
