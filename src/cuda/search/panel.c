/* Bringing rows to the device, as many as fit, and what all engines derive from them. */
#include "cuda/search/engine.h"
#include "cuda/transfer.h"

RF_PAIRS_KERNEL("survey", rf_pairs_survey);
RF_PAIRS_KERNEL("survey", rf_pairs_centre);
RF_PAIRS_KERNEL("survey", rf_pairs_frame);

enum {
    FEWEST_LANE_BITS = 2,
    SPARSE_WORK = 16, /* an entry is worth this many dense elements: it is found by a search */
    ELEMENTS_PER_LANE = 48, /* with fewer, merging the lanes costs more than it saves */
    PANEL_ARRAYS = 4,       /* each may be rounded up */
};

rf_status rf_survey(rf_context *context, const rf_form *form, rf_panel *panel, const double *centre,
                    int64_t *nonzeros) {
    /* One more gauge has room for the count. */
    const int64_t rows = panel->x.rows;
    RF_TRY(rf_cuda_allocate(context, &panel->summaries, rows, sizeof(rf_row_summary),
                            "row summaries"));
    RF_TRY(rf_cuda_allocate(context, &panel->gauges, rows + 1, sizeof(rf_gauge), "row summaries"));
    void *count = nonzeros ? panel->gauges + rows : NULL;
    if (count)
        RF_TRY(rf_cuda_memset(context, count, 0, sizeof *nonzeros));
    RF_TRY(rf_cuda_launch(context, &rf_pairs_survey, rf_threads_for(rows << panel->lane_bits),
                          &(rf_survey_arguments){*panel, form->metric, centre, count}));
    return count ? rf_cuda_download(context, nonzeros, count, sizeof *nonzeros) : RF_OK;
}

rf_status rf_find_centre(rf_context *context, rf_form *form, const rf_panel *panel, bool framed) {
    RF_TRY(rf_cuda_allocate(context, &form->centre, form->cols, 2 * sizeof(double), "a centre"));
    if (framed)
        RF_TRY(rf_cuda_allocate(context, &form->frame, 1, sizeof *form->frame, "a centre"));
    const rf_centre_arguments arguments = {*panel, form->metric, form->centre, form->frame};
    RF_TRY(rf_cuda_launch(context, &rf_pairs_centre, rf_threads_for(form->cols * RF_WARP_THREADS),
                          &arguments));
    return rf_cuda_launch(context, &rf_pairs_frame,
                          (rf_grid){.blocks = framed, .threads = RF_WARP_THREADS}, &arguments);
}

void rf_free_form(rf_context *context, rf_form *form) {
    rf_cuda_free(context, form->centre);
    rf_cuda_free(context, form->frame);
    form->centre = NULL;
    form->frame = NULL;
}

double rf_panel_bytes(const rf_form *form, const rf_matrix *x, int64_t first, int64_t rows) {
    const double copy = x->space == RF_HOST ? (double)rf_cuda_rows_bytes(x, first, rows) : 0;
    return copy + (double)(rows + 1) * (sizeof(rf_row_summary) + sizeof(rf_gauge)) +
           form->engine->panel_bytes(form, rows) + PANEL_ARRAYS * RF_DEVICE_ALIGNMENT;
}

static int64_t rows_that_fit(const rf_form *form, const rf_matrix *x, int64_t first, int64_t rows,
                             double room) {
    int64_t low = 1, high = rf_min(rows, RF_MOST_PANEL_ROWS);
    if (rf_panel_bytes(form, x, first, high) <= room)
        return high;
    while (low < high) {
        const int64_t middle = high - (high - low) / 2;
        if (rf_panel_bytes(form, x, first, middle) <= room)
            low = middle;
        else
            high = middle - 1;
    }
    return low > RF_WHOLE_STRIP ? low / RF_WHOLE_STRIP * RF_WHOLE_STRIP : low;
}

/* Some rows of a matrix on the device. */
static rf_matrix rows_of(rf_matrix x, int64_t first, int64_t rows) {
    if (!rf_is_sparse(&x))
        return rf_some_rows(&x, first, rows);
    x.row_offsets = (const char *)x.row_offsets + first * rf_index_size(x.storage);
    x.rows = rows;
    return x;
}

static int lane_bits_for(const rf_matrix *x) {
    const int64_t work = rf_is_sparse(x) ? x->entries / x->rows * SPARSE_WORK : x->cols;
    if (work >= ELEMENTS_PER_LANE << RF_WIDE_LANE_BITS)
        return RF_WIDE_LANE_BITS;
    int bits = FEWEST_LANE_BITS;
    while (1 << bits < RF_WARP_THREADS && (2 * ELEMENTS_PER_LANE << bits) <= work)
        bits++;
    return bits;
}

rf_status rf_hold(rf_context *context, rf_form *form, const rf_matrix *x, int64_t first,
                  int64_t rows, rf_panel_use use, rf_held *held) {
    for (rows = rows_that_fit(form, x, first, rows, use.room);; rows /= 2) {
        rf_let_go(context, held);
        if (x->space == RF_HOST)
            RF_TRY(rf_cuda_upload_rows(context, x, first, rows, &held->upload));
        held->panel = (rf_panel){.x = x->space == RF_HOST ? held->upload : rows_of(*x, first, rows),
                                 .first = first,
                                 .lane_bits = lane_bits_for(x)};
        rf_panel_use left = {use.as_b, use.room - rf_panel_bytes(form, x, first, rows), false};
        RF_TRY(form->engine->derive(context, form, &held->panel, &left));
        if (!left.too_large)
            return RF_OK;
    }
}

void rf_let_go(rf_context *context, rf_held *held) {
    rf_cuda_free(context, held->panel.summaries);
    rf_cuda_free(context, held->panel.gauges);
    rf_cuda_free(context, held->panel.packed);
    rf_cuda_free(context, held->panel.table);
    rf_cuda_free_rows(context, &held->upload);
    *held = (rf_held){0};
}
