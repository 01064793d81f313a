/* All-pairs problems of many pieces, slabs and batches on the CPU, and sparse ones of every shape.
 */
#include "suite.h"

static const rf_type RESULT_TYPES[] = {RF_F32, RF_F64};

/* One that the tuned engines serve. */
static rf_metric dot_metric(void) {
    return (rf_metric)random_between(RF_DOT, RF_EUCLIDEAN);
}

static problem random_task(operation op, const sample *a, const sample *b) {
    problem task = {.op = op, .a = a, .b = b, .metric = dot_metric(), .k = random_between(1, 30)};
    task.prepared = one_in(4);
    task.pairs.has_cutoff = op == MATCHES || one_in(5);
    task.pairs.cutoff = cutoff_among_scores(&task);
    return task;
}

/* A limit cuts a problem that the reference can afford into as many parts as a large one has. */
static void agree_within_limits(const problem *task) {
    answer want = solve(&reference, task);
    for (int t = 0; t < target_count; t++) {
        target tight = targets[t];
        if (tight.config.device != RF_CPU)
            continue;
        tight.config.memory = (uint64_t)1 << random_between(14, 22);
        tight.config.threads = (int32_t)random_between(1, 4);
        CHECK(rf_create(&tight.config, &tight.context) == RF_OK);
        answer got = solve(&tight, task);
        same_answer(&tight, task, &got, &want);
        free_answer(&got);
        rf_destroy(tight.context);
    }
    free_answer(&want);
}

CASE(sweep_within_limits) {
    static const operation OPS[] = {PAIRS, MATCHES, NEAREST};
    static const data_kind KINDS[] = {NORMAL,  MOSTLY_ZERO,       DISJOINT,  FAR_FROM_ORIGIN,
                                      CROWDED, FEW_DISTINCT_ROWS, ORTHOGONAL};
    for (int64_t round = 0; round < scaled(36, 6); round++) {
        const bool alone = one_in(2);
        const data_kind kind = RANDOM_OF(KINDS);
        const rf_type type = RANDOM_OF(RESULT_TYPES);
        const int64_t cols = random_between(4, 24), rows = scaled(330, 90);
        sample a = make_sample(kind, type, alone ? rows : 30, cols, one_in(3) ? CSR32 : PACKED);
        sample b = make_sample(kind, type, alone ? 1 : 10 * rows, cols, one_in(3) ? CSR64 : PACKED);
        const problem task = random_task(OPS[round % 3], &a, alone ? NULL : &b);
        agree_within_limits(&task);
        free_sample(&a);
        free_sample(&b);
    }
}

/* Every pair matches, and even one row's matches overflow a batch. */
CASE(sweep_all_match) {
    sample a = make_sample(NORMAL, RF_F32, 12, 5, PACKED);
    sample b = make_sample(NORMAL, RF_F32, scaled(5000, 700), 5, PACKED);
    const rf_pairs_options all = {.has_cutoff = true, .cutoff = -2};
    problem task = {.op = MATCHES, .a = &a, .b = &b, .metric = RF_COSINE, .pairs = all};
    agree_within_limits(&task);
    task.a = &b;
    task.b = NULL;
    task.pairs.first_row = 300;
    task.pairs.row_count = 20;
    agree_within_limits(&task);
    free_sample(&a);
    free_sample(&b);
}

/* CSR whose rows have up to `terms` entries. If `skewed`, low columns are in most rows. */
static sample documents(rf_type type, int64_t rows, int64_t cols, int64_t terms, bool skewed) {
    const bool counts = one_in(3), negatives = one_in(2);
    sample x = {.data = fence((size_t)(rows * terms) * sizeof(double)),
                .offsets = fence((size_t)(rows + 1) * sizeof(int64_t)),
                .columns = fence((size_t)(rows * terms) * sizeof(int64_t))};
    int64_t *offsets = (int64_t *)x.offsets.bytes, *columns = (int64_t *)x.columns.bytes, count = 0;
    for (int64_t r = 0; r < rows; r++) {
        offsets[r] = count;
        const int64_t length = random_between(0, terms);
        for (int64_t t = 0; t < length; t++) {
            const double place = ((double)t + random_unit()) / (double)length;
            const int64_t col =
                (int64_t)(skewed ? pow((double)cols, place) - 1 : place * (double)cols);
            if (col >= cols || (t > 0 && count > offsets[r] && col <= columns[count - 1]))
                continue;
            const double size = counts ? (double)random_between(0, 3) : random_unit();
            rf_store(x.data.bytes, type, count, negatives && one_in(2) ? -size : size);
            columns[count++] = col;
        }
    }
    offsets[rows] = count;
    x.view = rf_csr(x.data.bytes, type, rows, cols, RF_CSR64, offsets, columns, count);
    (void)snprintf(x.name, sizeof x.name, "%d documents of %d words", (int)rows, (int)cols);
    return x;
}

/* From rows that nearly all share a term to rows that nearly never do, where zero and negative
 * scores fill the lists. */
CASE(sweep_sparse_documents) {
    static const operation OPS[] = {NEAREST, MATCHES, NEAREST, PAIRS};
    for (int64_t round = 0; round < scaled(32, 4); round++) {
        const bool alone = one_in(3), skewed = one_in(2);
        const rf_type type = RANDOM_OF(RESULT_TYPES);
        const int64_t cols = (int64_t)1 << random_between(8, 20), terms = random_between(2, 16);
        sample a = documents(type, alone ? scaled(300, 80) : 12, cols, terms, skewed);
        sample b = documents(type, alone ? 1 : scaled(7000, 500), cols, terms, skewed);
        const problem task = random_task(OPS[round % 4], &a, alone ? NULL : &b);
        if (one_in(3))
            agree_within_limits(&task);
        else
            agree(&task);
        free_sample(&a);
        free_sample(&b);
    }
}

/* Rows of several spans, on which plain sums fail, in more than one block. */
CASE(sweep_doubled_tiles) {
    static const data_kind KINDS[] = {NORMAL, ORTHOGONAL, FAR_FROM_ORIGIN, DISJOINT, CANCELLING};
    for (int kind = 0; kind < COUNT_OF(KINDS); kind++) {
        const rf_type type = KINDS[kind] == NORMAL ? RF_F64 : RANDOM_OF(RESULT_TYPES);
        sample x =
            make_sample(KINDS[kind], type, scaled(260, 30), random_between(257, 600), PACKED);
        agree(&(problem){.op = PAIRS,
                         .a = &x,
                         .metric = dot_metric(),
                         .pairs = {.first_row = 3, .row_count = 19}});
        free_sample(&x);
    }
}
