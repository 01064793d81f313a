/* k-means against its definition, written out with the reference's searches and means. */
#include "kmeans.h"

#include "core/context.h"

static clustering empty_clustering(const rf_matrix *x, int64_t k, rf_type type) {
    const size_t size = (size_t)rf_type_size(type);
    return (clustering){.on_host = {allocate(k * x->cols, size), allocate(x->rows, sizeof(int64_t)),
                                    allocate(x->rows, size)},
                        (size_t)(k * x->cols) * size,
                        (size_t)x->rows * sizeof(int64_t),
                        (size_t)x->rows * size};
}

void free_clustering(const clustering *result) {
    free(result->on_host.centres);
    free(result->on_host.labels);
    free(result->on_host.distances);
}

clustering cluster(const target *where, const sample *x, int64_t k, const sample *init,
                   rf_kmeans_options options) {
    const rf_space space = where->space;
    clustering result =
        empty_clustering(&x->view, k, rf_result_type(&x->view, init ? &init->view : NULL));
    rf_clusters *host = &result.on_host;
    placed rows = place_sample(space, x), start = init ? place_sample(space, init) : (placed){0};
    rf_clusters out = {place_bytes(space, host->centres, result.centre_bytes),
                       place_bytes(space, host->labels, result.label_bytes),
                       .distances = place_bytes(space, host->distances, result.distance_bytes)};
    void *distances = out.distances;
    out.distances = options.skip_distances ? NULL : distances;
    options.init = init ? &start.view : NULL;
    const char *usual = where->context->forced_engine;
    if (!usual && where->config.device == RF_CUDA)
        where->context->forced_engine = aimed_gpu_engine;
    result.status = rf_kmeans(where->context, &rows.view, k, &options, &out);
    where->context->forced_engine = usual;
    fetch_bytes(space, host->centres, out.centres, result.centre_bytes);
    fetch_bytes(space, host->labels, out.labels, result.label_bytes);
    fetch_bytes(space, host->distances, distances, result.distance_bytes);
    host->inertia = out.inertia;
    host->steps = out.steps;
    free_placed(space, out.centres);
    free_placed(space, out.labels);
    free_placed(space, distances);
    unplace_sample(&rows);
    if (init)
        unplace_sample(&start);
    return result;
}

/* ---- The definition ---- */

static uint64_t splitmix(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}

/* Takes `rest` off the weights, whose sums in runs of 256 have been walked first. */
static int64_t walk_weights(const double *weights, int64_t count, double *rest) {
    int64_t first = 0, chosen = -1;
    if (count == 1) {
        *rest *= weights[0];
        return weights[0] > 0 ? 0 : -1;
    }
    double *sums = allocate(rf_divide_up(count, 256), sizeof *sums);
    for (int64_t n = 0; n < count; n++)
        sums[n / 256] += weights[n];
    first = 256 * walk_weights(sums, rf_divide_up(count, 256), rest);
    free(sums);
    for (int64_t n = first; first >= 0 && n < rf_min(first + 256, count); n++) {
        chosen = weights[n] > 0 ? n : chosen;
        if (*rest < weights[n])
            break;
        *rest -= weights[n];
    }
    return chosen;
}

/* The generator of docs/internals/kmeans.md, a draw at a time. */
static void draw_centres(const rf_matrix *x, int64_t k, uint64_t seed, rf_type type,
                         const rf_clusters *out) {
    double *weights = allocate(x->rows, sizeof *weights), *now = allocate(x->rows, sizeof *now);
    const rf_matrix centres = rf_dense(out->centres, type, k, x->cols);
    for (int64_t count = 0, allowed = 0; count < k;) {
        if (count > 0 && allowed == 0) {
            memcpy(weights, now, (size_t)x->rows * sizeof *now);
            allowed = 16 + count;
        }
        const uint64_t word = splitmix(&seed);
        const double least = (double)(splitmix(&seed) >> 11) * 0x1p-53;
        int64_t row = walk_weights(weights, x->rows, &(double){(double)(word >> 11) * 0x1p-53});
        if (row >= 0 && least >= now[row] / weights[row]) {
            allowed--;
            continue;
        }
        row = row >= 0 ? row : (int64_t)rf_multiply_high(word, (uint64_t)x->rows);
        for (int64_t col = 0; col < x->cols; col++)
            rf_store(out->centres, type, count * x->cols + col, rf_element(x, row, col));
        const rf_matrix centre = rf_some_rows(&centres, count++, 1);
        CHECK(rf_paired(reference.context, RF_SQEUCLIDEAN, x, &centre, out->distances) == RF_OK);
        for (int64_t i = 0; i < x->rows; i++)
            now[i] = fmin(count > 1 ? now[i] : 0x1p960, rf_load(out->distances, type, i));
    }
    free(weights);
    free(now);
}

clustering cluster_by_definition(const rf_matrix *x, int64_t k, const rf_matrix *init,
                                 rf_kmeans_options options) {
    rf_context *context = reference.context;
    const rf_type type = rf_result_type(x, init);
    clustering result = empty_clustering(x, k, type), next = empty_clustering(x, k, type);
    rf_clusters *out = &result.on_host;
    const rf_matrix centres = rf_dense(out->centres, type, k, x->cols);
    for (int64_t place = 0; place < x->rows * x->cols; place++)
        if (!rf_is_finite(rf_element_at(x, place)) ||
            (init && place < k * x->cols && !rf_is_finite(rf_element_at(init, place))))
            result.status = RF_ERROR_DATA;
    if (result.status == RF_OK && !init)
        draw_centres(x, k, options.seed, type, out);
    for (int64_t place = 0; init && place < k * x->cols; place++)
        rf_store(out->centres, type, place, rf_element_at(init, place));
    const rf_keys keys = {RF_I64, .data = out->labels, .count = x->rows, .groups = k};
    for (; result.status == RF_OK; out->steps++) {
        CHECK(!rf_nearest(context, RF_SQEUCLIDEAN, x, &centres, 1, NULL, out->labels,
                          out->distances));
        if (out->steps == options.max_steps ||
            (out->steps > 0 && !memcmp(out->labels, next.on_host.labels, next.label_bytes)))
            break;
        memcpy(next.on_host.labels, out->labels, next.label_bytes);
        CHECK(!rf_reduce(context, RF_MEAN, x,
                         &(rf_reduce_options){RF_COLUMNS, .type = type, .keys = &keys},
                         next.on_host.centres, NULL));
        for (int64_t row = 0; row < x->rows; row++)
            for (int64_t at = out->labels[row] * x->cols, end = at + x->cols; at < end; at++)
                rf_store(out->centres, type, at, rf_load(next.on_host.centres, type, at));
    }
    const rf_matrix distances = rf_dense(out->distances, type, 1, x->rows);
    CHECK(!rf_reduce(context, RF_SUM, &distances, NULL, next.on_host.distances, NULL));
    out->inertia = rf_load(next.on_host.distances, type, 0);
    free_clustering(&next);
    return result;
}

/* ---- Comparing ---- */

void expect_clustering(const target *where, const sample *x, int64_t k, const sample *init,
                       rf_kmeans_options options, const clustering *want) {
    const clustering got = cluster(where, x, k, init, options);
    const rf_clusters *a = &got.on_host, *b = &want->on_host;
    const char *wrong = got.status != want->status                         ? rf_message()
                        : got.status != RF_OK                              ? NULL
                        : a->steps != b->steps                             ? "steps differ"
                        : memcmp(a->centres, b->centres, got.centre_bytes) ? "centres differ"
                        : memcmp(a->labels, b->labels, got.label_bytes)    ? "labels differ"
                        : options.skip_distances ? (rf_is_nan(a->inertia) ? NULL : "inertia is set")
                        : rf_bits(a->inertia) != rf_bits(b->inertia) ? "inertia differs"
                        : memcmp(a->distances, b->distances, got.distance_bytes)
                            ? "distances differ"
                            : NULL;
    if (wrong)
        fail("%s: kmeans of %s, k %d, init %s, %d steps: %s", where->name, x->name, (int)k,
             init ? init->name : "drawn", (int)options.max_steps, wrong);
    free_clustering(&got);
}

rf_kmeans_options at_most_steps(int64_t steps) {
    return (rf_kmeans_options){.seed = random_bits(), .has_max_steps = 1, .max_steps = steps};
}

void agree_on_kmeans(const sample *x, int64_t k, const sample *init, int64_t steps) {
    rf_kmeans_options options = at_most_steps(steps);
    const clustering want = cluster_by_definition(&x->view, k, init ? &init->view : NULL, options);
    for (int t = 0; t < target_count; t++) {
        options.skip_distances = one_in(3);
        expect_clustering(&targets[t], x, k, init, options, &want);
    }
    free_clustering(&want);
}

int64_t agree_on_random_kmeans(int64_t size) {
    static const rf_type TYPES[] = {RF_F32, RF_F32, RF_F32, RF_F64, RF_ELEMENT_TYPES(TYPE_ID)};
    const int64_t cols = one_in(30) ? 0 : random_between(1, one_in(3) ? 150 : 12);
    const int64_t most = random_between(1, one_in(4) ? 300 : 12);
    const int64_t rows = random_between(1, 1 + size / (most * (cols + 8))), k = rf_min(most, rows);
    const data_kind kind = (data_kind)random_between(0, DATA_KINDS - 1);
    const rf_type type = RANDOM_OF(TYPES);
    sample x = make_sample(kind, type, rows, cols, (layout)random_between(0, LAYOUTS - 1));
    sample init = make_sample(kind, one_in(4) ? RANDOM_OF(TYPES) : type, k, cols,
                              (layout)random_between(0, LAYOUTS - 1));
    agree_on_kmeans(&x, k, one_in(2) ? &init : NULL, random_between(0, 8));
    free_sample(&x);
    free_sample(&init);
    return 2 * rows + k * cols;
}
