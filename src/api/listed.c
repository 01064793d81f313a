/* Nearest for a list of rows. Back ends know only windows, so a list becomes either a small matrix
 * of its own, or one window for each run of consecutive rows. */
#include "api/pairs_call.h"

/* The listed rows in a matrix of their own, with room for their neighbours. */
typedef struct gathered {
    char *data;
    int64_t *offsets, *columns, *indices;
    void *values;
} gathered;

static int64_t stored_in_row(const rf_matrix *x, int64_t row) {
    return rf_is_sparse(x) ? rf_row_start(x, row + 1) - rf_row_start(x, row) : x->cols;
}

static rf_matrix copy_rows(const rf_matrix *x, const int64_t *rows, int64_t count, gathered *to) {
    const int64_t size = rf_type_size(x->type);
    const bool sparse = rf_is_sparse(x);
    int64_t entry = 0;
    for (int64_t r = 0; r < count; r++) {
        to->offsets[r] = entry;
        const int64_t start = sparse ? rf_row_start(x, rows[r]) : 0,
                      length = stored_in_row(x, rows[r]);
        for (int64_t k = 0; k < length; k++, entry++) {
            const void *from = sparse ? (const char *)x->data + (start + k) * size
                                      : rf_element_address(x, rows[r], k);
            memcpy(to->data + entry * size, from, (size_t)size);
            if (sparse)
                to->columns[entry] = rf_entry_column(x, start + k);
        }
    }
    to->offsets[count] = entry;
    return sparse ? rf_csr(to->data, x->type, count, x->cols, RF_CSR64, to->offsets, to->columns,
                           entry)
                  : rf_dense(to->data, x->type, count, x->cols);
}

/* The back end cannot tell which row of the base a gathered row is, so it was asked for k + 1
 * neighbours. This drops the row itself, or else the last. */
static void copy_neighbours(const rf_pairs_job *job, const int64_t *rows, const gathered *from) {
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

static rf_status search_gathered(const rf_call *call, const rf_pairs_job *job, const int64_t *rows,
                                 int64_t entries) {
    static const char purpose[] = "the listed rows";
    rf_context *context = call->context;
    const int64_t count = job->row_count, places = count * (job->stride + 1);
    gathered copy = {
        .data = rf_allocate(context, entries, (size_t)rf_type_size(job->a.type), purpose),
        .offsets = rf_allocate(context, count + 1, sizeof(int64_t), purpose),
        .columns =
            rf_allocate(context, rf_is_sparse(&job->a) ? entries : 0, sizeof(int64_t), purpose),
        .indices = rf_allocate(context, places, sizeof(int64_t), purpose),
        .values = rf_allocate(context, places, (size_t)rf_type_size(job->type), purpose)};
    rf_status status = RF_ERROR_MEMORY;
    if (copy.data && copy.offsets && copy.columns && copy.indices && copy.values) {
        rf_pairs_job search = *job;
        search.a = copy_rows(&job->a, rows, count, &copy);
        search.self = false;
        search.stride++;
        search.indices = copy.indices;
        search.values = copy.values;
        status = call->backend->nearest(context, &search);
    }
    if (status == RF_OK)
        copy_neighbours(job, rows, &copy);
    void *const blocks[] = {copy.data, copy.offsets, copy.columns, copy.indices, copy.values};
    for (size_t k = 0; k < sizeof blocks / sizeof *blocks; k++)
        rf_release(context, blocks[k]);
    return status;
}

static int64_t run_length(const int64_t *rows, int64_t count) {
    int64_t length = 1;
    while (length < count && rows[length] == rows[0] + length)
        length++;
    return length;
}

/* Searches for as many of the job's rows as go together, and says how many that was. */
static rf_status search_some(const rf_call *call, rf_pairs_job job, const int64_t *rows,
                             int64_t *taken) {
    enum { GATHER_BYTES = 256 << 20, ITEM_BYTES = 16 /* a value and an index */ };
    int64_t room = rf_budget_room(&call->context->host_memory, GATHER_BYTES) / 4 / ITEM_BYTES;
    int64_t count = 0, entries = 0;
    while (job.a.space == RF_HOST && count < job.row_count) {
        const int64_t stored = stored_in_row(&job.a, rows[count]);
        room -= stored + job.stride + 2;
        if (room < 0)
            break;
        entries += stored;
        count++;
    }
    const int64_t run = run_length(rows, job.row_count);
    *taken = job.row_count = rf_max(run, count);
    if (count > run)
        return search_gathered(call, &job, rows, entries);
    job.first_row = rows[0];
    return call->backend->nearest(call->context, &job);
}

rf_status rf_nearest_listed(const rf_call *call, const rf_pairs_job *job, const int64_t *rows) {
    rf_pairs_job rest = *job;
    rf_status status = RF_OK;
    while (status == RF_OK && rest.row_count > 0) {
        int64_t taken;
        status = search_some(call, rest, rows, &taken);
        rows += taken;
        rest.row_count -= taken;
        rest.indices += taken * rest.stride;
        rest.values = (char *)rest.values + taken * rest.stride * rf_type_size(rest.type);
    }
    return status;
}
