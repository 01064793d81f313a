/* Filters: what random problems rarely reach. Those cover the rest, masked and in parts. */
#include "parts/parts.h"
#include "suite.h"

static const char *const DIVISIONS[] = {RF_FORCE_SETS, RF_FORCE_PARTS};

static int64_t *keys_in_turn(int64_t rows, int64_t sets) {
    int64_t *keys = allocate(rows, sizeof *keys);
    for (int64_t row = 0; row < rows; row++)
        keys[row] = row % sets;
    return keys;
}

CASE(selection_in_parts) {
    static const operation OPS[] = {NEAREST, NEAREST, MATCHES, GROUPS};
    for (int n = 0; n < scaled(8, 2) * DATA_KINDS; n++) {
        const data_kind kind = (data_kind)(n % DATA_KINDS);
        const rf_type type = draw_type();
        const layout how = (layout)random_between(0, LAYOUTS - 1);
        const int64_t cols = random_between(1, one_in(2) ? 8 : scaled(150, 70));
        sample a = make_sample(kind, type, random_between(1, scaled(120, 24)), cols, how);
        sample b = make_sample(kind, type, random_between(1, scaled(400, 60)), cols, how);
        problem task = {RANDOM_OF(OPS),
                        &a,
                        .metric = random_metric_for(&a, &b),
                        .k = random_between(1, 40),
                        .prepared = one_in(4),
                        .into = one_in(2)};
        task.b = task.op == GROUPS || one_in(2) ? NULL : &b;
        task.pairs.has_cutoff = one_in(4);
        task.pairs.cutoff = cutoff_among_scores(&task);
        selection drawn;
        for (draw_selection(&task, &drawn); !drawn.allow && !drawn.keys[0][0];
             draw_selection(&task, &drawn))
            free_selection(&drawn);
        agree_forced(RANDOM_OF(DIVISIONS), &task);
        free_selection(&drawn);
        free_sample(&a);
        free_sample(&b);
    }
}

/* The GPU bounds a set 1024 rows at a time, and refines 32 at a time. */
CASE(selection_in_sets_of_several_chunks) {
    static const data_kind KINDS[] = {NORMAL, FEW_DISTINCT_ROWS, NOT_FINITE, FAR_FROM_ORIGIN};
    static const int64_t KS[] = {20, 1, 70, 33};
    enum { QUERIES = 3, ROWS = 2 * 1100 };
    int64_t *keys = keys_in_turn(ROWS, 2);
    const rf_filters filters = {.within = {keys, keys}};
    for (int n = 0; n < scaled(4, 1) * COUNT_OF(KINDS); n++) {
        const rf_type type = n / COUNT_OF(KINDS) % 2 ? RF_F64 : RF_F32;
        double *values = make_values(KINDS[n % COUNT_OF(KINDS)], type, QUERIES + ROWS, 20);
        sample a = sample_of(values, type, QUERIES, 20, PACKED);
        sample b = sample_of(values + (int64_t)QUERIES * 20, type, ROWS, 20, PACKED);
        agree_forced(RF_FORCE_SETS,
                     &(problem){NEAREST, &a, &b, .metric = n % 3 ? RF_COSINE : RF_EUCLIDEAN,
                                .k = KS[(n + n / 4) % COUNT_OF(KS)], .pairs.filters = &filters,
                                .gpu_engine = RF_FORCE_SETS});
        free_sample(&a);
        free_sample(&b);
        free(values);
    }
    free(keys);
}

/* More runs of 16 rows than a warp lists at a time, and in a full run several strips of queries. */
GPU_CASE(selection_by_maxima) {
    static const data_kind KINDS[] = {NORMAL, FEW_DISTINCT_ROWS, NOT_FINITE, OUTLIERS};
    enum { ROWS = 1700, COLS = 12 };
    uint8_t *allow = allocate(ROWS, 1);
    for (int64_t j = 0; j < ROWS; j++)
        allow[j] = j % 4 != 1;
    const rf_filters filters = {.allow = allow};
    for (int n = 0; n < COUNT_OF(KINDS); n++) {
        sample x = make_sample(KINDS[n], RF_F32, ROWS, COLS, PACKED);
        const rf_pairs_options options = {
            .first_row = 7, .row_count = n ? 4 : scaled(300, 20), .filters = &filters};
        agree_forced(RF_FORCE_SETS, &(problem){NEAREST, &x, n % 2 ? NULL : &x,
                                               .metric = n < 2 ? RF_COSINE : RF_SQEUCLIDEAN,
                                               .k = 10 + 12 * n, .pairs = options});
        for (int t = 0; t < target_count; t++)
            CHECK(strcmp(targets[t].context->engine, "maxima") == 0);
        free_sample(&x);
    }
    free(allow);
}

/* A forced division has a buffer of 4096 matches. The last problem has more in each row. */
CASE(selection_with_more_matches_than_a_buffer) {
    enum { LONG_ROW = 9000 };
    sample x = make_sample(NORMAL, RF_F32, 150, 2, PACKED),
           two = make_sample(NORMAL, RF_F32, 2, 2, PACKED),
           many = make_sample(NORMAL, RF_F32, LONG_ROW, 2, PACKED);
    int64_t *keys = keys_in_turn(LONG_ROW, 2);
    uint8_t *allow = allocate(LONG_ROW, 1);
    for (int64_t j = 0; j < LONG_ROW; j++)
        allow[j] = j % 3 != 0;
    const rf_filters filters[] = {{.within = {keys}}, {.allow = allow}, {.within = {keys, keys}}};
    for (int n = 0; n < scaled(COUNT_OF(filters), 1); n++)
        agree_forced(
            RF_FORCE_PARTS,
            &(problem){MATCHES, n < 2 ? &x : &two, n < 2 ? NULL : &many, .into = true,
                       .pairs = {.has_cutoff = 1, .cutoff = -100, .filters = &filters[n]}});
    free(allow);
    free(keys);
    free_sample(&x);
    free_sample(&two);
    free_sample(&many);
}

/* Without filters, a row's first threshold would come from the rows beside it. */
CASE(selection_among_sorted_rows) {
    enum { ROWS = 200 };
    double line[ROWS];
    int64_t labels[ROWS];
    for (int row = 0; row < ROWS; row++) {
        line[row] = row;
        labels[row] = row / 20;
    }
    sample x = sample_of(line, RF_F32, ROWS, 1, PACKED);
    const rf_filters filters = {.across = {labels}};
    agree(&(problem){NEAREST, &x, .metric = RF_EUCLIDEAN, .k = 3, .pairs.filters = &filters});
    free_sample(&x);
}

/* Without filters, only one or two of each row's copies would be searched. */
CASE(selection_among_repeated_rows) {
    enum { ROWS = 300 };
    sample x = make_sample(FEW_DISTINCT_ROWS, RF_F32, ROWS, 4, PACKED);
    int64_t *keys = keys_in_turn(ROWS, 50);
    const rf_filters within = {.within = {keys}}, across = {.across = {keys}};
    agree(&(problem){GROUPS, &x, .metric = RF_EUCLIDEAN,
                     .pairs = {.has_cutoff = 1, .filters = &within}});
    agree(&(problem){NEAREST, &x, .metric = RF_EUCLIDEAN, .k = 2, .pairs.filters = &across});
    free(keys);
    free_sample(&x);
}

/* Each label is a cluster, so `across` leaves out the nearest rows, and the filters test the keys
 * of whole tiles. The window starts within one strip of A and ends within the next. */
GPU_CASE(selection_by_labels_of_clusters) {
    enum { ROWS = 700, COLS = 12, LABELS = 3 };
    double *values = make_values(NORMAL, RF_F32, ROWS, COLS);
    int64_t *labels = keys_in_turn(ROWS, LABELS);
    for (int64_t row = 0; row < ROWS; row++)
        values[row * COLS + labels[row]] += 6;
    sample x = sample_of(values, RF_F32, ROWS, COLS, PACKED);
    const rf_filters filters[] = {{.across = {labels}}, {.within = {labels}}};
    for (int n = 0; n < scaled(8, 2); n++) {
        const bool within = n / 2 % 2;
        const rf_pairs_options options = {.has_cutoff = 1,
                                          .cutoff = within ? 0.9 : 0.5,
                                          .first_row = 200,
                                          .row_count = scaled(300, 150),
                                          .filters = &filters[within]};
        agree(&(problem){n < 4 ? MATCHES : NEAREST, &x, .metric = RF_COSINE, .k = 1,
                         .pairs = options, .gpu_engine = n % 2 ? "f16-filter" : "filter"});
    }
    free_sample(&x);
    free(labels);
    free(values);
}

static int cancel_at_once(void *calls, double fraction) {
    CHECK(fraction >= 0 && fraction <= 1);
    return ++*(int *)calls;
}

CASE(selection_in_parts_is_cancelled) {
    enum { ROWS = 400 };
    sample x = make_sample(NORMAL, RF_F32, ROWS, 4, PACKED);
    int64_t *keys = keys_in_turn(ROWS, 10);
    const rf_filters filters = {.within = {keys}};
    for (operation op = MATCHES; op <= NEAREST; op++) {
        rf_context *context = targets[0].context;
        const problem task = {op, &x, .k = 2,
                              .pairs = {.has_cutoff = 1, .cutoff = 3, .filters = &filters}};
        int calls = 0;
        context->forced_engine = RF_FORCE_PARTS;
        context->progress = cancel_at_once;
        context->progress_user = &calls;
        context->next_report = 0;
        answer got = solve(&targets[0], &task);
        CHECK(got.status == RF_CANCELLED && calls == 1);
        CHECK(context->progress == cancel_at_once && context->progress_user == &calls);
        context->progress = NULL;
        free_answer(&got);
        agree_forced(RF_FORCE_PARTS, &task);
    }
    free(keys);
    free_sample(&x);
}
