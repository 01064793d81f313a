/* k-means across ranks. In each step a rank labels its share of the rows, and computes its share of
 * the means as any reduction by key. All ranks then get all labels and all centres. */
#include "kmeans/kmeans.h"
#include "calls.h"
#include "share.h"

typedef struct clustering {
    rf_context *context;
    const rf_matrix *x;
    rf_matrix centres;
    rf_clusters *out;
    slice mine;
} clustering;

static bool is_finite(const rf_matrix *dense) {
    for (int64_t n = 0; n < dense->rows * dense->cols; n++)
        if (!rf_is_finite(rf_load(dense->data, dense->type, n)))
            return false;
    return true;
}

static void broadcast_centres(const clustering *run) {
    const rf_matrix *centres = &run->centres;
    communicator_broadcast(run->out->centres,
                           centres->rows * centres->cols * rf_type_size(centres->type));
}

/* The library draws the centres, and refuses bad input in its own words. */
static rf_status start_on_root(const clustering *run, rf_kmeans_options options) {
    options.has_max_steps = 1;
    options.max_steps = 0;
    RF_TRY(communicator_agree(communicator.rank ? RF_OK
                                                : rf_kmeans(run->context, run->x, run->centres.rows,
                                                            &options, run->out)));
    broadcast_centres(run);
    return RF_OK;
}

static rf_status start(const clustering *run, const rf_kmeans_options *options) {
    const rf_matrix *init = options->init;
    if (!init || rf_is_long_integer(init->type) || rf_is_long_integer(run->x->type))
        return start_on_root(run, *options);
    const rf_convert_options plain = {.type = run->centres.type, .dense = 1};
    RF_TRY(communicator_agree(rf_convert(run->context, init, &plain, run->out->centres, NULL)));
    return communicator_total(!is_finite(&run->centres)) ? start_on_root(run, *options) : RF_OK;
}

/* Counts the rows whose labels have changed, and those that are not finite. */
static rf_status label_own_rows(const clustering *run, bool first, int64_t *changed, int64_t *bad) {
    const interval rows = run->mine.rows;
    const int64_t most =
        rf_max(rf_min(buffer_bytes(run->context) / (int64_t)sizeof(int64_t), rows.count), 1);
    RF_RELEASED int64_t *fresh = rf_allocate(run->context, most, sizeof *fresh, "the labels");
    if (!fresh)
        return RF_ERROR_MEMORY;
    for (int64_t done = 0; done < rows.count; done += most) {
        const rf_pairs_options window = {.first_row = done,
                                         .row_count = rf_min(most, rows.count - done)};
        int64_t *labels = run->out->labels + rows.first + done;
        RF_TRY(rf_nearest(
            run->context, RF_SQEUCLIDEAN, &run->mine.matrix, &run->centres, 1, &window, fresh,
            (char *)run->out->distances + (rows.first + done) * rf_type_size(run->centres.type)));
        for (int64_t n = 0; n < window.row_count; n++) {
            *changed += first || labels[n] != fresh[n];
            *bad += fresh[n] < 0;
            labels[n] = fresh[n];
        }
    }
    return RF_OK;
}

static rf_status move_centres(const clustering *run) {
    const rf_matrix *centres = &run->centres;
    const int64_t count = centres->rows * centres->cols;
    const rf_keys keys = {RF_I64, .data = run->out->labels, .count = run->x->rows,
                          .groups = centres->rows};
    const rf_reduce_options options = {RF_COLUMNS, .type = centres->type, .keys = &keys};
    communicator_broadcast(run->out->labels, keys.count * (int64_t)sizeof(int64_t));
    RF_RELEASED void *means =
        rf_allocate(run->context, count, (size_t)rf_type_size(centres->type), "the next centres");
    RF_TRY(communicator_agree(means ? RF_OK : RF_ERROR_MEMORY));
    RF_TRY(shared_reduce(run->context, RF_MEAN, run->x, &options, means, NULL));
    for (int64_t n = 0; n < count && communicator.rank == 0; n++)
        if (!rf_is_nan(rf_load(means, centres->type, n)))
            rf_store(run->out->centres, centres->type, n, rf_load(means, centres->type, n));
    broadcast_centres(run);
    return RF_OK;
}

static rf_status take_steps(const clustering *run, const rf_kmeans_options *options) {
    rf_clusters *out = run->out;
    const int64_t most = options->has_max_steps ? options->max_steps : RF_DEFAULT_KMEANS_STEPS;
    for (out->steps = 0;; out->steps++) {
        int64_t changed = 0, bad = 0;
        RF_TRY(communicator_agree(label_own_rows(run, out->steps == 0, &changed, &bad)));
        if (communicator_total(bad))
            return start_on_root(run, *options);
        communicator_collect(out->labels, run->mine.rows, sizeof *out->labels);
        if (out->steps == most || communicator_total(changed) == 0)
            return RF_OK;
        RF_TRY(move_centres(run));
    }
}

rf_status shared_kmeans(rf_context *context, const rf_matrix *x, int64_t k,
                        const rf_kmeans_options *options, rf_clusters *clusters) {
    const double call[] = {(double)k, rf_from_bits(options->seed), options->has_max_steps,
                           (double)options->max_steps};
    RF_TRY(communicator_begin(x, options->init, call, sizeof call / sizeof *call));
    const rf_type type = rf_result_type(x, options->init);
    clustering run = {context, x, rf_dense(clusters->centres, type, k, x->cols), .out = clusters};
    if (!rf_is_sparse(x))
        share_need(x);
    RF_TRY(start(&run, options));
    rf_status status = communicator_agree(
        slice_open(context, x, part_of((interval){0, x->rows}, communicator.rank), &run.mine));
    if (status == RF_OK)
        status = take_steps(&run, options);
    if (status == RF_OK)
        communicator_collect(clusters->distances, run.mine.rows, rf_type_size(type));
    slice_close(context, &run.mine);
    RF_TRY(status);
    const rf_matrix distances = rf_dense(clusters->distances, type, 1, x->rows);
    double inertia = 0;
    RF_TRY(reduce_on_root(context, RF_SUM, &distances, NULL, &inertia, NULL));
    clusters->inertia = rf_load(&inertia, type, 0);
    return RF_OK;
}
