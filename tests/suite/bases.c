#include "bases.h"

typedef enum history { BORROWED, GROWN, GROWN_WITH_IDS, THINNED, HISTORIES } history;

/* The shape decides, so that a problem is solved in the same way each time. */
static history history_of(const rf_context *context, const rf_matrix *x) {
    enum { FEWEST_ROWS = 12 };
    if (context == reference.context || x->rows < FEWEST_ROWS)
        return BORROWED;
    return (history)((x->rows + x->cols) % HISTORIES);
}

/* Ids fall as rows rise, so that an order by id would show. */
static int64_t id_of(const rf_matrix *x, int64_t row) {
    return 7 + 3 * (x->rows - row);
}

static rf_matrix first_rows(const sample *x, rf_matrix view, int64_t rows) {
    view.rows = rows;
    view.entries = rf_is_sparse(&view) ? rf_row_start(&x->view, rows) : 0;
    return view;
}

/* Dense rows come from where they were placed, and CSR rows from the host. */
static rf_status add_rows(rf_base *base, const sample *x, const rf_matrix *view, int64_t first,
                          int64_t count, const int64_t *ids) {
    if (!rf_is_sparse(view))
        return rf_base_add(base, (rf_matrix[]){rf_some_rows(view, first, count)}, ids);
    const rf_matrix *all = &x->view;
    const int64_t start = rf_row_start(all, first);
    void *offsets = allocate(count + 1, sizeof(int64_t));
    for (int64_t row = 0; row <= count; row++)
        rf_set_index(offsets, all->storage, row, rf_row_start(all, first + row) - start);
    const rf_matrix rows = rf_csr(
        (const char *)all->data + start * rf_type_size(all->type), all->type, count, all->cols,
        all->storage, offsets, (const char *)all->col_indices + start * rf_index_size(all->storage),
        rf_row_start(all, first + count) - start);
    const rf_status status = rf_base_add(base, &rows, ids);
    free(offsets);
    return status;
}

/* So few rows are added that they follow the prepared ones. A thinned base has three strangers
 * between the two. */
rf_status make_base(rf_context *context, rf_metric metric, const sample *x, const rf_matrix *view,
                    rf_base **base) {
    static const int64_t strangers[] = {5, 0, 2};
    const history past = history_of(context, &x->view);
    if (past == BORROWED)
        return rf_prepare(context, metric, view, base);
    const int64_t added = view->rows / 11, held = view->rows - added;
    int64_t *ids = allocate(view->rows, sizeof *ids);
    for (int64_t row = 0; row < view->rows; row++)
        ids[row] = id_of(view, row);
    const rf_base_options options = {.copy = past != THINNED, .ids = past == GROWN ? NULL : ids};
    rf_status status =
        rf_base_create(context, metric, (rf_matrix[]){first_rows(x, *view, held)}, &options, base);
    if (status == RF_OK && past == THINNED)
        status = add_rows(*base, x, view, 1, COUNT_OF(strangers), strangers);
    if (status == RF_OK)
        status = add_rows(*base, x, view, held, added, options.ids ? ids + held : NULL);
    if (status == RF_OK && past == THINNED)
        status = rf_base_remove(*base, strangers, COUNT_OF(strangers));
    free(ids);
    return status;
}

void ids_to_positions(const rf_context *context, const sample *x, answer *result, int first,
                      int step) {
    if (history_of(context, &x->view) < GROWN_WITH_IDS || result->status != RF_OK)
        return;
    int64_t *ids = (int64_t *)result->indices;
    for (int64_t n = first; n < (int64_t)(result->index_bytes / sizeof *ids); n += step) {
        const int64_t row = (id_of(&x->view, 0) - ids[n]) / 3;
        ids[n] = ids[n] == -1 ? -1 : id_of(&x->view, row) == ids[n] ? row : INT64_MIN;
    }
}
