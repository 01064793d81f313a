/* k-means against its definition, written out with the reference's searches and means. */
#include "kmeans.h"

#include "core/context.h"

typedef struct clustering {
    rf_status status;
    rf_clusters on_host;
    size_t centre_bytes, label_bytes, distance_bytes;
} clustering;

static clustering empty_clustering(const rf_matrix *x, int64_t k, rf_type type) {
    const size_t size = (size_t)rf_type_size(type);
    return (clustering){.on_host = {allocate(k * x->cols, size), allocate(x->rows, sizeof(int64_t)),
                                    allocate(x->rows, size)},
                        (size_t)(k * x->cols) * size,
                        (size_t)x->rows * sizeof(int64_t),
                        (size_t)x->rows * size};
}

static void free_clustering(const clustering *result) {
    free(result->on_host.centres);
    free(result->on_host.labels);
    free(result->on_host.distances);
}

static clustering cluster(const target *where, const sample *x, int64_t k, const sample *init,
                          rf_kmeans_options options) {
    const rf_space space = where->space;
    clustering result =
        empty_clustering(&x->view, k, rf_result_type(&x->view, init ? &init->view : NULL));
    rf_clusters *host = &result.on_host;
    placed rows = place_sample(space, x), start = init ? place_sample(space, init) : (placed){0};
    rf_clusters out = {place_bytes(space, host->centres, result.centre_bytes),
                       place_bytes(space, host->labels, result.label_bytes),
                       .distances = place_bytes(space, host->distances, result.distance_bytes)};
    options.init = init ? &start.view : NULL;
    const char *usual = where->context->forced_engine;
    if (!usual && where->config.device == RF_CUDA)
        where->context->forced_engine = aimed_gpu_engine;
    result.status = rf_kmeans(where->context, &rows.view, k, &options, &out);
    where->context->forced_engine = usual;
    fetch_bytes(space, host->centres, out.centres, result.centre_bytes);
    fetch_bytes(space, host->labels, out.labels, result.label_bytes);
    fetch_bytes(space, host->distances, out.distances, result.distance_bytes);
    host->inertia = out.inertia;
    host->steps = out.steps;
    free_placed(space, out.centres);
    free_placed(space, out.labels);
    free_placed(space, out.distances);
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

static clustering by_definition(const rf_matrix *x, int64_t k, const rf_matrix *init,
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

static void expect(const target *where, const sample *x, int64_t k, const sample *init,
                   rf_kmeans_options options, const clustering *want) {
    const clustering got = cluster(where, x, k, init, options);
    const rf_clusters *a = &got.on_host, *b = &want->on_host;
    const char *wrong = got.status != want->status                         ? rf_message()
                        : got.status != RF_OK                              ? NULL
                        : a->steps != b->steps                             ? "steps differ"
                        : memcmp(a->centres, b->centres, got.centre_bytes) ? "centres differ"
                        : memcmp(a->labels, b->labels, got.label_bytes)    ? "labels differ"
                        : rf_bits(a->inertia) != rf_bits(b->inertia)       ? "inertia differs"
                        : memcmp(a->distances, b->distances, got.distance_bytes)
                            ? "distances differ"
                            : NULL;
    if (wrong)
        fail("%s: kmeans of %s, k %d, init %s, %d steps: %s", where->name, x->name, (int)k,
             init ? init->name : "drawn", (int)options.max_steps, wrong);
    free_clustering(&got);
}

static rf_kmeans_options at_most(int64_t steps) {
    return (rf_kmeans_options){.seed = random_bits(), .has_max_steps = 1, .max_steps = steps};
}

static void agree_on_kmeans(const sample *x, int64_t k, const sample *init, int64_t steps) {
    const rf_kmeans_options options = at_most(steps);
    const clustering want = by_definition(&x->view, k, init ? &init->view : NULL, options);
    for (int t = 0; t < target_count; t++)
        expect(&targets[t], x, k, init, options, &want);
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

CASE(kmeans_random) {
    for (int64_t n = 0; n < scaled(300, 16) && !has_failed(); n++)
        agree_on_random_kmeans(scaled(100000, 10000));
}

/* Enough rows for two levels of weights, and enough centres for several batches of draws. Some of
 * the data has fewer distinct rows than centres, and some has weights that overflow or vanish. */
CASE(kmeans_drawn_starts) {
    static const data_kind KINDS[] = {NORMAL, FEW_DISTINCT_ROWS, ROW_SCALES, HUGE_SQUARES,
                                      TINY,   OUTLIERS};
    for (int n = 0; n < scaled(COUNT_OF(KINDS), 3); n++) {
        sample x = make_sample(KINDS[n], n % 3 ? RF_F64 : RF_F32, scaled(1200, 300), 2, PACKED);
        agree_on_kmeans(&x, scaled(600, 24), NULL, 0);
        free_sample(&x);
    }
}

/* Rows lie at 0, 1 and 3, so from the first the second centre is the last nine times in ten. Two
 * more rows lie at 10 and beside it: once one is a centre, the other's stale weight must not count.
 */
CASE(kmeans_draws_by_squared_distance) {
    enum { SEEDS = 3000 };
    if (skip_if(on_gpu(), "the draws are the same on every device"))
        return;
    const double rows[] = {0, 1, 3, 1000, 1000.001};
    int from_zero = 0, to_three = 0, both_far = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        double centres[3];
        int64_t labels[COUNT_OF(rows)];
        const rf_matrix x = rf_dense(rows, RF_F64, COUNT_OF(rows), 1);
        const rf_kmeans_options options = {.seed = seed, .has_max_steps = 1};
        CHECK(!rf_kmeans(targets[0].context, &x, 3, &options,
                         &(rf_clusters){.centres = centres, .labels = labels}));
        from_zero += centres[0] == 0;
        to_three += centres[0] == 0 && centres[2] == 3;
        both_far += (centres[0] > 3) + (centres[1] > 3) + (centres[2] > 3) != 1;
    }
    CHECK(abs(from_zero - SEEDS / 5) < SEEDS / 30);
    CHECK(abs(10 * to_three - 9 * from_zero) < from_zero / 2);
    CHECK(both_far <= 1);
}

/* Many steps, so that bounds are carried far and most rows pass through several sums. */
CASE(kmeans_long_runs) {
    for (int n = 0; n < scaled(DATA_KINDS, 2); n++) {
        const data_kind kind =
            small_run ? (data_kind)random_between(0, DATA_KINDS - 1) : (data_kind)n;
        sample x = make_sample(kind, n % 2 ? RF_F64 : RF_F32, scaled(500, 150),
                               random_between(1, 5), one_in(4) ? CSR64 : PACKED);
        agree_on_kmeans(&x, random_between(2, scaled(36, 10)), NULL, scaled(30, 10));
        free_sample(&x);
    }
}

/* Two centres lie far from a third, and so from the origin of the CPU's scores. Rows between the
 * two differ in their distances by about as much as those scores are rounded, and up to some times
 * more.
 */
CASE(kmeans_bounds_of_scores) {
    enum { ROWS = 400, BETWEEN = ROWS / 4, K = 3, COLS = 2 };
    for (int n = 0; n < scaled(12, 3); n++) {
        const double far = ldexp(1 + random_unit(), 6 + n % 6);
        const double centres[K][COLS] = {{far, far + 1}, {far, far - 1}, {-2 * far, -2 * far}};
        double rows[ROWS][COLS];
        for (int r = 0; r < ROWS; r++) {
            const double offset = ldexp(random_normal(), -(int)random_between(0, 14));
            rows[r][0] = r < BETWEEN ? far + random_normal() : -2 * far;
            rows[r][1] = r < BETWEEN ? far + offset : -2 * far;
        }
        sample x = sample_of(*rows, n % 2 ? RF_F64 : RF_F32, ROWS, COLS, PACKED);
        sample init = sample_of(*centres, x.view.type, K, COLS, PACKED);
        agree_on_kmeans(&x, K, &init, 2);
        free_sample(&x);
        free_sample(&init);
    }
}

/* The first column's running sum loses its smallest term, and the others cancel. */
CASE(kmeans_bounds_of_running_sums) {
    const double rows[] = {0x1p-3, 0, 0x1p-70, 0, 0x1p-140, 0, -0x1p-3, 0, -0x1p-70, 0, 0, 9, 0, 8};
    for (int wide = 0; wide < 2; wide++) {
        sample x = sample_of(rows, wide ? RF_F64 : RF_F32, COUNT_OF(rows) / 2, 2, PACKED);
        sample init = sample_of(rows + 8, x.view.type, 2, 2, PACKED);
        agree_on_kmeans(&x, 2, &init, 2);
        free_sample(&x);
        free_sample(&init);
    }
}

/* The labeller, on data that it can decide and on data that it cannot. */
GPU_CASE(kmeans_with_packed_rows) {
    static const data_kind KINDS[] = {NORMAL,  INTEGER_TIES, FAR_FROM_ORIGIN, OUTLIERS,
                                      CROWDED, ROW_SCALES,   HUGE_SQUARES,    NOT_FINITE,
                                      TINY,    SUBNORMAL,    BESIDE_A_TIE,    FEW_DISTINCT_ROWS};
    aimed_gpu_engine = "assign";
    for (int n = 0; n < scaled(COUNT_OF(KINDS), 2); n++) {
        sample x = make_sample(KINDS[n], one_in(3) ? RF_F64 : RF_F32, scaled(700, 300),
                               random_between(1, 24), PACKED);
        agree_on_kmeans(&x, n % 4 || small_run ? random_between(2, 20) : 270, NULL, 3);
        free_sample(&x);
    }
}

/* The last row is just nearer to the first centre. Its f16 copy errs by nearly half a step along
 * the line between the two, so the second seems nearer by nearly two margins. The other rows keep
 * the filter's centre at 0. */
GPU_CASE(kmeans_bounds_of_packed_rows) {
    enum { ROWS = 40, COLS = 4 };
    const double error = 0x1p-5 - 0x1p-12, centres[] = {0, 127, 127, 0, 0, -127, -127, 1};
    double rows[ROWS][COLS] = {[ROWS - 1] = {127, 64 + error, -64.0625 + error, 0}};
    sample x = sample_of(*rows, RF_F32, ROWS, COLS, PACKED);
    sample init = sample_of(centres, RF_F32, 2, COLS, PACKED);
    aimed_gpu_engine = "assign";
    agree_on_kmeans(&x, 2, &init, 2);
    free_sample(&x);
    free_sample(&init);
}

/* The rows pass in many parts, and on a GPU they stay on the host. */
CASE(kmeans_in_little_memory) {
    enum { MEMORY = 1 << 19, K = 3 };
    sample x = make_sample(NORMAL, RF_F64, scaled(30000, 7000), scaled(3, 1), PACKED);
    const rf_kmeans_options options = at_most(2);
    const clustering want = by_definition(&x.view, K, NULL, options);
    for (int t = 0; t < target_count; t++) {
        target tight = targets[t];
        rf_statistics statistics;
        tight.config.memory = MEMORY;
        CHECK(rf_create(&tight.config, &tight.context) == RF_OK);
        expect(&tight, &x, K, NULL, options, &want);
        CHECK(rf_get_statistics(tight.context, &statistics) == RF_OK);
        CHECK(statistics.host_peak <= MEMORY && statistics.device_peak <= MEMORY);
        rf_destroy(tight.context);
    }
    free_clustering(&want);
    free_sample(&x);
}

static void expect_refusal(const sample *x, int64_t k, const sample *init, int64_t steps,
                           rf_status status, const char *words) {
    for (int t = 0; t < target_count; t++) {
        const clustering got = cluster(&targets[t], x, k, init, at_most(steps));
        if (got.status != status || !strstr(rf_message(), words))
            fail("%s: status %d and '%s', not '%s'", targets[t].name, got.status, rf_message(),
                 words);
        free_clustering(&got);
    }
}

CASE(kmeans_bad_input) {
    const double values[] = {1, 2, 3, 4, 5, rf_infinity(), rf_nan(), 8, rf_nan(), 9};
    sample good = sample_of(values, RF_F32, 2, 2, PACKED);
    sample bad = sample_of(values, RF_F32, 5, 2, CSR32);
    sample bad_init = sample_of(values + 2, RF_F64, 2, 2, PACKED);
    sample narrow = sample_of(values, RF_F32, 2, 1, PACKED);
    expect_refusal(&good, 0, NULL, 1, RF_ERROR_ARGUMENT, "k must be at least 1, not 0");
    expect_refusal(&good, 3, NULL, 1, RF_ERROR_SHAPE, "k is 3, but there are only 2 rows");
    expect_refusal(&good, 2, NULL, -1, RF_ERROR_ARGUMENT, "steps must be at least 0");
    expect_refusal(&good, 1, &good, 1, RF_ERROR_SHAPE, "init is 2 x 2, but k is 1");
    expect_refusal(&good, 2, &narrow, 1, RF_ERROR_SHAPE, "the rows have 2 columns");
    expect_refusal(&good, 2, &bad_init, 1, RF_ERROR_DATA, "row 1 of init is not finite");
    expect_refusal(&bad, 2, &good, 1, RF_ERROR_DATA, "row 2 is not finite");
    for (int n = 0; n < 8; n++) /* whichever row is drawn first */
        expect_refusal(&bad, 1 + n % 3, NULL, n % 2, RF_ERROR_DATA, "row 2 is not finite");
    free_sample(&good);
    free_sample(&bad);
    free_sample(&bad_init);
    free_sample(&narrow);
}

typedef struct watcher {
    rf_context *context;
    double latest, stop_at;
} watcher;

/* It has itself called again at the next poll, however soon that comes. */
static int watch(void *user, double fraction) {
    watcher *seen = user;
    CHECK(fraction >= seen->latest && fraction <= 1);
    seen->latest = fraction;
    seen->context->next_report = 0;
    return fraction >= seen->stop_at;
}

CASE(kmeans_progress_and_cancelling) {
    sample x = make_sample(NORMAL, RF_F32, 200, 8, PACKED);
    for (int t = 0; t < target_count; t++)
        for (int stops = 0; stops < 2; stops++) {
            watcher seen = {targets[t].context, 0, stops ? 0.4 : 2};
            CHECK(rf_set_progress(seen.context, watch, &seen) == RF_OK);
            const clustering got = cluster(&targets[t], &x, 5, NULL, at_most(3));
            CHECK(got.status == (stops ? RF_CANCELLED : RF_OK));
            CHECK(stops ? seen.latest < 0.7 : seen.latest > 0.7);
            CHECK(seen.context->progress == watch && seen.context->progress_user == &seen);
            CHECK(rf_set_progress(seen.context, NULL, NULL) == RF_OK);
            free_clustering(&got);
        }
    free_sample(&x);
}
