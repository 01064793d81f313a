/* Random problems, with sizes that favour the edges of vectors, warps and tiles. */
#include "metrics/metrics.h"
#include "parts/parts.h"
#include "suite.h"

int64_t draw_length(int64_t most) {
    if (one_in(60))
        return 0;
    const int64_t power = (int64_t)1
                          << random_between(0, 63 - rf_leading_zeros((uint64_t)rf_max(most, 1)));
    return rf_max(1, one_in(2) ? power + random_between(-1, 1) : random_between(power / 2, power));
}

/* Nearly `most`, so that a problem has the size that was asked for. */
static int64_t random_rest(int64_t most) {
    return one_in(4) ? draw_length(most) : random_between(most / 2 + 1, most + 1);
}

rf_type draw_type(void) {
    static const rf_type TYPES[] = {RF_F32, RF_F32, RF_F32, RF_F64, RF_ELEMENT_TYPES(TYPE_ID)};
    return RANDOM_OF(TYPES);
}

int metric_count(void) {
    int count = 0;
    while (rf_metric_name((rf_metric)count))
        count++;
    return count;
}

rf_metric random_metric(void) {
    for (;;) {
        const rf_metric metric = (rf_metric)random_between(0, metric_count() - 1);
        if (!rf_traits(metric).packed)
            return metric;
    }
}

rf_metric random_metric_for(const sample *a, const sample *b) {
    const bool bytes = rf_type_size(a->view.type) == 1 && (!b || rf_type_size(b->view.type) == 1);
    if (bytes && !one_in(3))
        return one_in(2) ? RF_PACKED_HAMMING : RF_PACKED_JACCARD;
    return random_metric();
}

static layout random_layout(void) {
    return one_in(3) ? PACKED : (layout)random_between(0, LAYOUTS - 1);
}

data_kind draw_kind(void) {
    return one_in(6) ? NORMAL : (data_kind)random_between(0, DATA_KINDS - 1);
}

/* Mostly like the first matrix, since that is where the fast paths are. */
static sample random_partner(const sample *a, data_kind kind, layout how, int64_t rows) {
    return make_sample(one_in(6) ? draw_kind() : kind, one_in(6) ? draw_type() : a->view.type, rows,
                       a->view.cols, one_in(4) ? random_layout() : how);
}

/* Empty, short and long segments, mixed, that need not start at 0 or reach the end. */
static int64_t *random_offsets(int64_t total, int64_t *segments) {
    const int64_t typical = rf_max(1, draw_length(total / 4));
    *segments = random_rest(total / typical);
    int64_t *offsets = allocate(*segments + 1, sizeof *offsets);
    offsets[0] = one_in(3) ? random_between(0, total / 8) : 0;
    for (int64_t s = 0; s < *segments; s++) {
        const int64_t length =
            one_in(*segments) ? total / 3 : random_between(0, one_in(3) ? 0 : 2 * typical);
        offsets[s + 1] = rf_min(total, offsets[s] + length);
    }
    return offsets;
}

static void agree_on_reduction(problem *task) {
    const int64_t total = task->a->view.rows * task->a->view.cols;
    rf_reduce_options *options = &task->reduce;
    task->reduction =
        (rf_reduction)random_between(task->op == MASK ? RF_ARGMIN : RF_SUM, RF_ARGMAX);
    options->over = (rf_over)random_between(RF_WHOLE, RF_SEGMENTS);
    options->skip_nan = one_in(3);
    options->ddof = one_in(2) ? 0 : random_between(1, 3);
    if (options->over == RF_BLOCKS)
        options->block = rf_max(1, draw_length(2 * total));
    int64_t *offsets =
        options->over == RF_SEGMENTS ? random_offsets(total, &options->segments) : NULL;
    options->offsets = offsets;
    if (task->op == REDUCE)
        agree_with_extras(*task, 2, (int64_t[]){task->a->view.rows, task->a->view.cols});
    else
        agree(task);
    free(offsets);
}

static double random_step(void) {
    const double steps[] = {0,
                            1,
                            -0.0,
                            0.1,
                            -0.7,
                            0x1p-24,
                            0x1p-53,
                            1 + 0x1p-52,
                            16777216,
                            0x1p-1074,
                            0x1.fp1023,
                            -0x1p120,
                            0x1p-150,
                            random_normal(),
                            (double)random_between(-99, 99)};
    return RANDOM_OF(steps);
}

static void agree_on_fill(problem *task) {
    task->start = random_step();
    task->step = random_step();
    task->row_step = one_in(3) ? 0 : random_step();
    task->pairs.out_stride = one_in(3) ? task->a->view.cols + random_between(1, 9) : 0;
    task->pairs.first_row = one_in(3) ? draw_length((int64_t)1 << 51) : 0;
    agree(task);
}

static void agree_on_all_pairs(problem *task) {
    const int64_t rows = task->a->view.rows, others = (task->b ? task->b : task->a)->view.rows;
    rf_pairs_options *options = &task->pairs;
    int64_t listed[40];
    task->prepared = one_in(4);
    task->into = one_in(2);
    task->k = one_in(2) ? random_between(1, 12) : rf_max(1, draw_length(2 * others));
    options->has_cutoff = task->op == MATCHES || task->op == GROUPS || one_in(4);
    options->cutoff =
        one_in(20) ? (double)random_between(-1, 1) * 1e300 : cutoff_among_scores(task);
    options->has_diagonal = task->op == PAIRS && !task->b && one_in(3);
    options->diagonal = random_step();
    options->out_stride = task->op == PAIRS && one_in(4) ? others + random_between(1, 9) : 0;
    if (rows > 0 && one_in(4)) {
        options->first_row = random_between(0, rows - 1);
        options->row_count = random_between(1, rows - options->first_row);
    } else if (rows > 0 && task->op == NEAREST && one_in(6)) {
        options->rows = listed;
        options->row_count = random_between(1, scaled(COUNT_OF(listed), 4));
        for (int r = 0; r < options->row_count; r++)
            listed[r] =
                r > 0 && one_in(2) ? (listed[r - 1] + 1) % rows : random_between(0, rows - 1);
    }
    selection drawn = {0};
    if (one_in(3))
        draw_selection(task, &drawn);
    /* Few problems are so large that they would be divided by choice. */
    const char *division = one_in(3) ? RF_FORCE_PARTS : RF_FORCE_SETS;
    agree_forced(options->filters && !forced_engine && one_in(2) ? division : forced_engine, task);
    free_selection(&drawn);
    options->filters = NULL;
}

/* Rows of `a` and of `b`, for `size` products of `cols` columns. */
static void random_rows(operation op, bool alone, int64_t size, int64_t cols, int64_t rows[2]) {
    /* A result costs the reference about as much as eight more columns. */
    const int64_t pairs = size / (cols + 8);
    if (op < PAIRS) {
        rows[0] = rows[1] = random_rest(size / rf_max(cols, 1));
        if (op == PAIRED && one_in(3))
            rows[one_in(2)] = 1;
    } else if (alone) {
        rows[0] = rows[1] = random_rest((int64_t)sqrt((double)pairs));
    } else {
        const int first = one_in(4);
        rows[first] = draw_length(2 * (int64_t)sqrt((double)pairs));
        rows[!first] = random_rest(pairs / rf_max(rows[first], 1));
    }
}

void agree_on_random(operation op, int64_t size) {
    if (op == REDUCE && one_in(3)) {
        agree_on_random_array(size);
        return;
    }
    const bool alone = op != PAIRED && (op <= FILL || op == GROUPS || one_in(2));
    const int64_t cols = draw_length(op < PAIRS ? size : (int64_t)sqrt((double)size));
    const data_kind kind = op == FILL ? SIGNED_ZEROS : draw_kind();
    const layout how = random_layout();
    int64_t rows[2];
    random_rows(op, alone, size, cols, rows);
    sample a = make_sample(kind, draw_type(), rows[0], cols, how), b = {0};
    if (!alone)
        b = random_partner(&a, kind, how, rows[1]);
    if (op <= MASK || (op == ACCUMULATE && one_in(2)))
        use_every_bit(&a);
    if (op == ACCUMULATE && one_in(2))
        use_every_bit(&b);
    problem task = {.op = op,
                    .a = &a,
                    .b = alone ? NULL : &b,
                    .metric = random_metric_for(&a, alone ? NULL : &b)};
    /* The GPU's direct engine needs a whole pair of rows within the targets' memory limit. */
    while (cols > 1 << 17 && rf_family_of(task.metric) != RF_PLAIN_PRODUCTS)
        task.metric = random_metric();
    if (op <= MASK)
        agree_on_reduction(&task);
    else if (op == FILL)
        agree_on_fill(&task);
    else if (op >= PAIRS)
        agree_on_all_pairs(&task);
    else
        agree(&task);
    free_sample(&a);
    free_sample(&b);
}
