/* tf-idf weights: count the rows that hold each column, and weigh the counts. */
#include "convert/tfidf.h"

enum {
    REMEMBERED_WEIGHTS = 1024, /* most columns share their count with many others */
    COLUMNS_PER_ENTRY = 8      /* beyond this, a hash table is smaller than an array */
};

/* Counts in doubles, which are exact as far as rows can be stored. */
RF_INLINE void count_entries_as(rf_type type, rf_matrix x, rf_weights table, int64_t first,
                                int64_t end) {
    for (int64_t entry = first; entry < end; entry++) {
        const int64_t col = rf_entry_column(&x, entry), slot = rf_slot_of(&table, col);
        if (table.columns)
            table.columns[slot] = col;
        table.weight[slot] += rf_load(x.data, type, entry) != 0;
    }
}

/* Floats that go into an array get a loop for their type. */
static void count_entries(rf_matrix x, rf_weights table, int64_t first, int64_t end) {
#define COUNT(id, Stored, kind, result, load)                                                      \
    if (x.type == (id) && !table.columns)                                                          \
        count_entries_as(id, x, (rf_weights){.weight = table.weight}, first, end);                 \
    else
    RF_FLOATING_TYPES(COUNT)
#undef COUNT
    count_entries_as(x.type, x, table, first, end);
}

/* Elements `first` up to `end`, in the order of memory. */
static void count_elements(rf_matrix x, double *holders, int64_t first, int64_t end) {
    const bool by_column = x.row_stride == 1;
    const rf_matrix lines = by_column ? rf_transposed(&x) : x;
    for (int64_t line = first / lines.cols; line * lines.cols < end; line++) {
        const int64_t start = line * lines.cols, stop = rf_min(end - start, lines.cols);
        for (int64_t k = rf_max(first - start, 0); k < stop; k++)
            holders[by_column ? line : k] += rf_element(&lines, line, k) != 0;
    }
}

static rf_status count_holders(rf_context *context, const rf_matrix *x, rf_weights table) {
    const int64_t items = rf_is_sparse(x) ? x->entries : x->rows * x->cols;
    for (int64_t first = 0; first < items; first += RF_POLL_STEPS) {
        const int64_t end = rf_min(first + RF_POLL_STEPS, items);
        if (rf_is_sparse(x))
            count_entries(*x, table, first, end);
        else
            count_elements(*x, table.weight, first, end);
        RF_TRY(rf_progress_poll(context));
    }
    return RF_OK;
}

static rf_status weigh_counts(rf_context *context, int64_t rows, rf_weights table) {
    struct {
        int64_t holders;
        double weight; /* 0: none yet */
    } known[REMEMBERED_WEIGHTS] = {{0}};
    for (int64_t slot = 0; slot < table.slots; slot++) {
        const int64_t holders = (int64_t)table.weight[slot], memo = holders % REMEMBERED_WEIGHTS;
        if (known[memo].weight == 0 || known[memo].holders != holders) {
            RF_TRY(rf_tfidf_weight(rows, holders, &known[memo].weight));
            RF_TRY(rf_progress_poll(context));
        }
        known[memo].holders = holders;
        table.weight[slot] = known[memo].weight;
        RF_TRY(rf_progress_poll_at(context, slot));
    }
    return RF_OK;
}

static rf_status fill_table(rf_context *context, const rf_matrix *x, rf_weights table) {
    if (table.slots == 0)
        return RF_OK;
    RF_TRY(rf_set_bytes(context, table.weight, 0, table.slots * (int64_t)sizeof(double)));
    if (table.columns)
        RF_TRY(rf_set_bytes(context, table.columns, 0xff, table.slots * (int64_t)sizeof(int64_t)));
    RF_TRY(count_holders(context, x, table));
    return weigh_counts(context, x->rows, table);
}

rf_status rf_make_tfidf_weights(rf_host_call *host_call, const rf_matrix *x, rf_weights *table) {
    static const char PURPOSE[] = "the tf-idf weights";
    const rf_matrix stored =
        x->rows ? *x : (rf_matrix){.storage = RF_CSR64, .cols = x->cols}; /* no entries */
    *table = (rf_weights){.slots = x->cols};
    if (rf_is_sparse(&stored) && x->cols / COLUMNS_PER_ENTRY > stored.entries) {
        for (table->slots = 1; table->slots <= 2 * stored.entries;)
            table->slots *= 2;
        table->columns = rf_host_call_allocate(host_call, table->slots, sizeof(int64_t), PURPOSE);
        if (!table->columns)
            return RF_ERROR_MEMORY;
    }
    table->weight = rf_host_call_allocate(host_call, table->slots, sizeof(double), PURPOSE);
    return table->weight ? fill_table(host_call->context, &stored, *table) : RF_ERROR_MEMORY;
}

rf_status rf_tfidf_weights(rf_context *context, const rf_matrix *x, double *weights) {
    RF_HOST_CALL(host_call, context);
    rf_matrix host;
    rf_extent extent;
    RF_TRY(rf_fetch_matrix(host_call, x, "x", &host));
    RF_TRY(rf_validate_array(weights, "weights", 1, x->cols, 0, sizeof *weights, &extent));
    RF_TRY(rf_validate_apart_from(extent, &host, "x"));
    return fill_table(context, &host, (rf_weights){.weight = weights, .slots = x->cols});
}
