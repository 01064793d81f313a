/* rf_tfidf_weights: count the rows that hold each column, and weigh the counts. */
#include "convert/errand.h"
#include "convert/weight.h"

/* Most columns share their count with many others. */
enum { REMEMBERED_WEIGHTS = 1024 };

/* Counts in doubles, which are exact as far as rows can be stored. */
static void count_holders(const rf_matrix *x, double *holders) {
    for (int64_t col = 0; col < x->cols; col++)
        holders[col] = 0;
    if (rf_is_sparse(x)) {
        for (int64_t entry = 0; entry < x->entries; entry++)
            holders[rf_entry_column(x, entry)] += rf_load(x->data, x->type, entry) != 0;
        return;
    }
    const bool by_column = x->row_stride == 1;
    const rf_matrix lines = by_column ? rf_transposed(x) : *x;
    for (int64_t line = 0; line < lines.rows; line++)
        for (int64_t k = 0; k < lines.cols; k++)
            holders[by_column ? line : k] += rf_element(&lines, line, k) != 0;
}

static rf_status find_weights(rf_errand *errand, const rf_matrix *x, double *weights) {
    rf_matrix host;
    rf_extent extent;
    RF_TRY(rf_fetch_matrix(errand, x, "x", &host));
    RF_TRY(rf_validate_array(weights, "weights", 1, x->cols, 0, sizeof *weights, &extent));
    RF_TRY(rf_validate_apart_from(extent, &host, "x"));
    if (x->cols > 0)
        count_holders(&host, weights);

    struct {
        int64_t holders;
        double weight; /* 0: none yet */
    } known[REMEMBERED_WEIGHTS] = {{0}};
    for (int64_t col = 0; col < x->cols; col++) {
        const int64_t holders = (int64_t)weights[col], slot = holders % REMEMBERED_WEIGHTS;
        if (known[slot].weight == 0 || known[slot].holders != holders)
            RF_TRY(rf_tfidf_weight(x->rows, holders, &known[slot].weight));
        known[slot].holders = holders;
        weights[col] = known[slot].weight;
    }
    return RF_OK;
}

rf_status rf_tfidf_weights(rf_context *context, const rf_matrix *x, double *weights) {
    rf_errand errand;
    RF_TRY(rf_errand_begin(&errand, context));
    return rf_errand_end(&errand, find_weights(&errand, x, weights));
}
