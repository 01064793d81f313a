/* Copies CSR on the device to dense rows, where their engines repay that. The sparse ones give a
 * warp or a block to each query, and take longer for an entry than dense ones do for a dozen
 * elements. */
#include "cuda/runtime/transfer.h"
#include "cuda/search/gather.h"
#include "cuda/search/search.h"

enum {
    ROOM_SHARE = 8,   /* of the panels' room, for each copy */
    NARROW = 16,      /* columns in which dense rows take hardly more room */
    MANY_ROWS = 4096, /* fewer take only their launches' time */
    /* Against so few elements, a search is mostly the reading of the other side. */
    FEW_ELEMENTS = 512,
    WIDEST_FOR_FEW = 128,
    SPARSEST = 12, /* elements for each entry */
    WIDEST = 512
};

static int64_t dense_bytes(const rf_matrix *x) {
    return x->rows * x->cols * rf_type_size(x->type);
}

static bool can_copy(const rf_cuda_search *search, const rf_matrix *x) {
    return x->space == RF_DEVICE && rf_is_sparse(x) && x->cols > 0 &&
           dense_bytes(x) <= search->panel_room / ROOM_SHARE;
}

static bool is_filled(const rf_matrix *x) {
    return !rf_is_sparse(x) || x->entries >= x->rows * x->cols / SPARSEST;
}

/* Wider rows gain only if both sides end up dense, and not if they are then packed into bits. */
static bool repays(const rf_cuda_search *search) {
    const rf_matrix *a = &search->job.a, *b = &search->job.b;
    if (b->cols <= NARROW)
        return true;
    if (b->cols > WIDEST || rf_max(a->rows, b->rows) < MANY_ROWS || a->space != RF_DEVICE ||
        rf_counts_bits(search->job.metric))
        return false;
    const int64_t bytes = (rf_is_sparse(a) && !search->job.self ? dense_bytes(a) : 0) +
                          (rf_is_sparse(b) ? dense_bytes(b) : 0);
    const bool few =
        rf_min(a->rows, b->rows) * b->cols <= FEW_ELEMENTS && b->cols <= WIDEST_FOR_FEW;
    return (few || (is_filled(a) && is_filled(b))) && bytes <= search->panel_room / ROOM_SHARE;
}

static rf_status densify(rf_cuda_search *search, rf_matrix *x, rf_matrix *copy) {
    if (!can_copy(search, x))
        return RF_OK;
    RF_TRY(rf_gather_rows(search->context, x, NULL, x->rows, copy));
    search->panel_room -= rf_cuda_rows_bytes(copy, 0, copy->rows);
    *x = *copy;
    return RF_OK;
}

/* A window of A would not repay a copy of all of it. A forced engine gets the rows as they are. */
rf_status rf_densify_rows(rf_cuda_search *search) {
    rf_pairs_job *job = &search->job;
    if (job->prepared || search->context->forced_engine || job->row_count < job->a.rows / 2 ||
        !repays(search))
        return RF_OK;
    RF_TRY(densify(search, &job->b, &search->dense_b));
    if (job->self)
        job->a = job->b;
    return job->self ? RF_OK : densify(search, &job->a, &search->dense_a);
}
