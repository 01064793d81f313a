/* The mover for data on the host. */
#include "parts/parts.h"

enum { TASK_BYTES = 256 << 10 };

static int64_t room(rf_context *context, int64_t wanted) {
    return rf_budget_room(&context->host_memory, wanted);
}

static rf_status allocate(rf_context *context, void *pointer, int64_t count, size_t size,
                          const char *purpose) {
    void *memory = rf_allocate(context, count, size, purpose);
    memcpy(pointer, &memory, sizeof memory);
    return memory ? RF_OK : RF_ERROR_MEMORY;
}

static void release(rf_context *context, const void *memory) {
    rf_release(context, (void *)memory);
}

static rf_status list_allowed(rf_context *context, const uint8_t *allow, int64_t rows, int64_t most,
                              uint32_t **list, int64_t *count) {
    uint32_t allowed = 0;
    for (int64_t j = 0; j < rows; j++)
        allowed += allow[j] != 0;
    *count = allowed;
    if (allowed > most)
        return RF_OK;
    RF_TRY(allocate(context, list, allowed, sizeof **list, "a list of rows"));
    uint32_t *to = *list;
    for (uint32_t j = 0, n = 0; n < allowed; j++) {
        to[n] = j;
        n += allow[j] != 0;
    }
    return RF_OK;
}

/* ---- Loops over the places of a list ---- */

typedef struct loop {
    void (*step)(const void *argument, int64_t n);
    const void *argument;
    int64_t count, each;
} loop;

static void run_steps(void *argument, int64_t task, int worker) {
    (void)worker;
    const loop *all = argument;
    for (int64_t n = task * all->each; n < rf_min((task + 1) * all->each, all->count); n++)
        all->step(all->argument, n);
}

static rf_status for_each(rf_context *context, int64_t count, int64_t bytes,
                          void (*step)(const void *, int64_t), const void *argument) {
    loop all = {step, argument, count, TASK_BYTES / (bytes + 1) + 1};
    return rf_parallel(context, context->threads, rf_divide_up(count, all.each), run_steps, &all);
}

typedef struct row_copy {
    const rf_matrix *from, *to;
    rf_row_list list;
} row_copy;

static void copy_row(const void *argument, int64_t n) {
    const row_copy *copy = argument;
    const rf_matrix *from = copy->from, *to = copy->to;
    const int64_t row = rf_listed_row(copy->list, n);
    if (!rf_is_sparse(from) && from->col_stride == 1)
        memcpy((void *)rf_element_address(to, n, 0), rf_element_address(from, row, 0),
               (size_t)(from->cols * rf_type_size(from->type)));
    else
        rf_append_row(rf_walk_row(from, row, 0, from->cols), (void *)to->data,
                      rf_is_sparse(to) ? rf_row_start(to, n) : n * to->cols,
                      (void *)to->col_indices, to->storage, 0);
}

static int64_t entries_in(const rf_matrix *x, int64_t row) {
    return rf_row_start(x, row + 1) - rf_row_start(x, row);
}

static rf_status gather_rows(rf_context *context, const rf_matrix *x, rf_row_list list,
                             rf_matrix *copy) {
    const bool sparse = rf_is_sparse(x);
    int64_t entries = sparse ? 0 : list.count * x->cols, *block;
    for (int64_t n = 0; sparse && n < list.count; n++)
        entries += entries_in(x, rf_listed_row(list, n));
    const int64_t value_words = rf_divide_up(entries * rf_type_size(x->type), sizeof *block);
    const int64_t words = value_words + (sparse ? list.count + 1 + entries : 0);
    RF_TRY(allocate(context, &block, words, sizeof *block, "a copy of some rows"));
    *copy = rf_dense(block, x->type, list.count, x->cols);
    if (sparse) {
        int64_t *offsets = block + value_words;
        offsets[0] = 0;
        for (int64_t n = 0; n < list.count; n++)
            offsets[n + 1] = offsets[n] + entries_in(x, rf_listed_row(list, n));
        *copy = rf_csr(block, x->type, list.count, x->cols, RF_CSR64, offsets,
                       offsets + list.count + 1, entries);
    }
    return for_each(context, list.count, words * (int64_t)sizeof *block / list.count, copy_row,
                    &(row_copy){x, copy, list});
}

static void gather_filters_at(const void *side, int64_t n) {
    rf_gather_filters_at(side, n);
}

static rf_status gather_filters(rf_context *context, const rf_gathered_filters *side) {
    return for_each(context, side->list.count, sizeof(int64_t), gather_filters_at, side);
}

static void scatter_query(const void *argument, int64_t query) {
    const rf_part_neighbours *part = argument;
    for (int64_t rank = 0; rank < part->whole.stride; rank++)
        rf_scatter_neighbour(part, query, rank);
}

static rf_status scatter_neighbours(rf_context *context, const rf_part_neighbours *part) {
    return for_each(context, part->a.count, part->whole.stride * (int64_t)sizeof(int64_t),
                    scatter_query, part);
}

const rf_mover rf_host_mover = {.room = room,
                                .allocate = allocate,
                                .release = release,
                                .list_allowed = list_allowed,
                                .gather_rows = gather_rows,
                                .gather_filters = gather_filters,
                                .scatter_neighbours = scatter_neighbours};
