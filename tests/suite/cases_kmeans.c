/* k-means: random problems, its generator, its bounds and its failures. */
#include "kmeans.h"

#include "core/context.h"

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

/* The first row is nearer to the first centre, but only by its many small products, each of which
 * is just too small to move an f32 score. That centre's last column makes the second seem nearer by
 * nearly all that is lost. CSR has no origin subtracted, and the other rows are the third centre.
 */
CASE(kmeans_bounds_of_scores) {
    enum { ROWS = 8, K = 3, SMALL_COLS = 1024, COLS = SMALL_COLS + 2 };
    const double small = 0.99 * 0x1p-12;
    double(*rows)[COLS] = allocate(ROWS + K, sizeof *rows), (*centres)[COLS] = rows + ROWS;
    for (int r = 0; r < ROWS + K; r++)
        rows[r][0] = r == 0 || r == ROWS || r == ROWS + 1 ? 1.5 : -1;
    for (int col = 1; col <= SMALL_COLS; col++) {
        rows[0][col] = centres[0][col] = small;
        centres[1][col] = -small;
    }
    centres[0][COLS - 1] = sqrt(0.95 * 4 * SMALL_COLS) * small;
    sample x = sample_of(*rows, RF_F32, ROWS, COLS, CSR32);
    sample init = sample_of(*centres, RF_F32, K, COLS, PACKED);
    agree_on_kmeans(&x, K, &init, 2);
    free_sample(&x);
    free_sample(&init);
    free(rows);
}

/* The products of a row and a centre underflow, each by just under half the least float. They make
 * the first centre the nearer, and the last column makes the second seem so. */
CASE(kmeans_bounds_of_underflow) {
    enum { ROWS = 2, K = 2, COLS = 65 };
    double rows[ROWS + K][COLS];
    for (int r = 0; r < ROWS + K; r++)
        for (int col = 0; col < COLS; col++)
            rows[r][col] = (r == ROWS + 1 ? -0.495 : 0.495) * 0x1p-74 *
                           (col < COLS - 1 ? 1
                            : r < ROWS     ? 4.5
                                           : -4.5);
    sample x = sample_of(*rows, RF_F64, ROWS, COLS, PACKED);
    sample init = sample_of(rows[ROWS], RF_F64, K, COLS, PACKED);
    agree_on_kmeans(&x, K, &init, 2);
    free_sample(&x);
    free_sample(&init);
}

/* All lie on a line. The first row's centre moves straight away from it and the second straight
 * toward it, which together is just enough to change its label. Either may move the farther. A row
 * of the last two centres changes too, or else a plain search would take over. */
CASE(kmeans_bounds_of_moves) {
    const double centres[] = {-1, 2, 6, 7}, extra = 0x1p-11;
    for (int own = 0; own < 2; own++) {
        const double rows[] = {0,  own ? -3 - 2 * extra : -3, own ? 1.5 : 1.5 - extra, 5.2, 6.4,
                               6.7};
        sample x = sample_of(rows, RF_F32, COUNT_OF(rows), 1, PACKED);
        sample init = sample_of(centres, RF_F32, COUNT_OF(centres), 1, PACKED);
        agree_on_kmeans(&x, COUNT_OF(centres), &init, 2);
        free_sample(&x);
        free_sample(&init);
    }
}

/* As in bounds_cascade_radius, terms that the low word loses carry a mean just over a tie. */
CASE(kmeans_bounds_of_lost_terms) {
    enum { ROWS = 128, LOST = 64 };
    double rows[ROWS] = {1, 0x1p-53 - 30 * 0x1p-106};
    for (int k = 0; k < LOST; k++)
        rows[2 + k] = 0x1p-107;
    sample x = sample_of(rows, RF_F64, ROWS, 1, PACKED);
    agree_on_kmeans(&x, 1, NULL, 2);
    free_sample(&x);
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
    const rf_kmeans_options options = at_most_steps(2);
    const clustering want = cluster_by_definition(&x.view, K, NULL, options);
    for (int t = 0; t < target_count; t++) {
        target tight = targets[t];
        rf_statistics statistics;
        tight.config.memory = MEMORY;
        CHECK(rf_create(&tight.config, &tight.context) == RF_OK);
        expect_clustering(&tight, &x, K, NULL, options, &want);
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
        const clustering got = cluster(&targets[t], x, k, init, at_most_steps(steps));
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
    float centres[2], distances[2];
    CHECK(rf_kmeans(reference.context, &good.view, 1, &(rf_kmeans_options){.skip_distances = 1},
                    &(rf_clusters){centres, (int64_t[2]){0}, .distances = distances}) ==
          RF_ERROR_ARGUMENT);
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
            const clustering got = cluster(&targets[t], &x, 5, NULL, at_most_steps(3));
            CHECK(got.status == (stops ? RF_CANCELLED : RF_OK));
            CHECK(stops ? seen.latest < 0.7 : seen.latest > 0.7);
            CHECK(seen.context->progress == watch && seen.context->progress_user == &seen);
            CHECK(rf_set_progress(seen.context, NULL, NULL) == RF_OK);
            free_clustering(&got);
        }
    free_sample(&x);
}
