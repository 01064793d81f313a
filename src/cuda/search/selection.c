/* A selection on the GPU. Kernels read it by rows of the whole matrices. If it is on the host, only
 * the part for a round and a panel is copied, and the pointers are set back from there. */
#include "cpu/search/threads.h"
#include "cuda/search/kernels/filter.h"
#include "cuda/search/search.h"

RF_PAIRS_KERNEL("selection", rf_pairs_select_entries);
RF_PAIRS_KERNEL("selection", rf_pairs_mask_bounds);

/* One of a selection's arrays: the address of its pointer, and the size of an item. */
typedef struct array {
    void *pointer;
    int64_t size;
} array;

enum { SIDE_ARRAYS = 3 };

static const char *items_of(array x) {
    const char *items;
    memcpy(&items, x.pointer, sizeof items);
    return items;
}

/* Arrays of wider items come first. */
static rf_status place_side(rf_context *context, const array *arrays, int64_t first, int64_t rows,
                            rf_selection_copy *copy) {
    const bool held = copy->first == first && copy->rows == rows;
    int64_t row_bytes = 0, offset = 0;
    for (const array *x = arrays; x < arrays + SIDE_ARRAYS; x++)
        row_bytes += items_of(*x) ? x->size : 0;
    if (!held && row_bytes) {
        rf_cuda_free(context, copy->memory);
        *copy = (rf_selection_copy){first, rows, NULL};
        RF_TRY(rf_cuda_allocate(context, &copy->memory, rows, (size_t)row_bytes, "the filters"));
    }
    for (const array *x = arrays; x < arrays + SIDE_ARRAYS; x++) {
        if (!items_of(*x))
            continue;
        if (!held)
            RF_TRY(rf_cuda_upload(context, copy->memory + offset, items_of(*x) + first * x->size,
                                  (size_t)(rows * x->size)));
        const uintptr_t start = (uintptr_t)(copy->memory + offset) - (uintptr_t)(first * x->size);
        memcpy(x->pointer, &start, sizeof start);
        offset += rows * x->size;
    }
    return RF_OK;
}

rf_status rf_place_selection(rf_cuda_search *search, rf_pairs_job *round, int64_t first,
                             int64_t rows) {
    if (search->space == RF_DEVICE)
        return RF_OK;
    rf_filters *to = &round->filters;
    *to = search->job.filters;
    const array of_a[] = {{&to->within.a, 8}, {&to->across.a, 8}, {&to->cutoffs, 8}};
    const array of_b[] = {{&to->within.b, 8}, {&to->across.b, 8}, {&to->allow, 1}};
    RF_TRY(place_side(search->context, of_a, round->first_row, round->row_count,
                      &search->a_selection));
    return place_side(search->context, of_b, first, rows, &search->b_selection);
}

/* The filter for a few rows has applied `allow` itself. */
rf_status rf_mask_bounds(rf_context *context, const rf_search_params *params) {
    const rf_pairs_job *round = &params->sink.job;
    const rf_filters *filters = &round->filters;
    if (!filters->within.a && !filters->across.a &&
        (!filters->allow || round->row_count <= RF_FEW_ROWS))
        return RF_OK;
    const int64_t shares = rf_divide_up(rf_resident_threads(context), params->places * RF_TILE);
    return rf_cuda_launch(context, &rf_pairs_mask_bounds,
                          (rf_grid){params->places, rf_min(shares, round->row_count), RF_TILE, 0},
                          params);
}

static void select_rows(void *argument, rf_range rows) {
    const rf_pairs_job *job = argument;
    for (int64_t row = rows.first; row < rows.end; row++)
        for (int64_t j = 0; j < job->b.rows; j++)
            rf_select_entry(job, row, j);
}

rf_status rf_select_entries(rf_context *context, const rf_pairs_job *job) {
    enum { ENTRY_CYCLES = 8 };
    if (job->a.space == RF_HOST)
        return rf_for_rows(context, (rf_range){0, job->row_count},
                           ENTRY_CYCLES * (double)job->b.rows, select_rows, (void *)job);
    const int64_t threads = rf_min(job->row_count * job->b.rows, rf_resident_threads(context));
    return rf_cuda_launch(context, &rf_pairs_select_entries, rf_grid_for(threads), job);
}
