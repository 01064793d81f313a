/* Every engine in the targets' table, forced, on every kind of data. So no retuning of the planner
 * can leave an engine untested. */
#include "cpu/cpu.h"
#include "cpu/search/pairs.h"
#include "cuda/search/pairs.h"
#include "matmul.h"

static const rf_engine *const *engines(void) {
#ifdef HAS_CUDA
    if (on_gpu())
        return rf_cuda_engines;
#endif
    return targets[0].context->isa->pairs->engines();
}

static void check_engine(const target *where, const char *name) {
    rf_statistics statistics;
    CHECK(rf_get_statistics(where->context, &statistics) == RF_OK);
    if (strcmp(statistics.engine, name) != 0)
        fail("[%s] the engine was '%s', not '%s'", where->name, statistics.engine, name);
}

static void agree_on_engine(const char *name, const problem *task) {
    agree_forced(name, task);
    for (int t = 0; t < target_count; t++)
        check_engine(&targets[t], name);
}

static int64_t at_most(int limit, int64_t wanted) {
    return limit ? rf_min(limit, wanted) : wanted;
}

/* B has more rows than a tile of any engine. */
static void try_engine(const rf_engine *engine, operation op, data_kind kind, rf_type type) {
    static const rf_type INTEGERS[] = {RF_INTEGER_TYPES(TYPE_ID)};
    if (engine->counts_only)
        type = RANDOM_OF(INTEGERS);
    if (engine->floats_only == RF_ALL_FAMILIES)
        type = RF_F32;
    const bool self = !small_run && !engine->other_rows_only && one_in(4);
    const int64_t others = random_between(
                      129, scaled(engine->most_rows ? rf_min(engine->most_rows, 300) : 300, 140)),
                  cols = random_between(1, at_most(engine->most_cols, scaled(80, 24)));
    const int64_t rows = self ? 0 : random_between(1, one_in(2) ? 8 : 40);
    const layout how = (layout)random_between(engine->csr_only ? CSR32 : 0,
                                              engine->dense_only ? CSR32 - 1 : LAYOUTS - 1);
    double *values = make_values(kind, type, rows + others, cols);
    sample a = sample_of(values, type, rows, cols, how);
    sample b = sample_of(values + rows * cols, type, others, cols, how);
    problem task = {.op = op,
                    .a = self ? &b : &a,
                    .b = self ? NULL : &b,
                    .metric = random_metric_for(&a, &b),
                    .k = random_between(1, at_most(engine->most_k, 12)),
                    .prepared = one_in(4)};
    while (!rf_serves_metric(engine, task.metric) ||
           (type != RF_F32 && engine->floats_only & rf_family_of(task.metric)))
        task.metric = random_metric_for(&a, &b);
    if (op == MATCHES)
        task.pairs = (rf_pairs_options){.has_cutoff = 1, .cutoff = cutoff_among_scores(&task)};
    selection drawn = {0};
    if (engine->selects && op != PAIRS && one_in(2))
        draw_selection(&task, &drawn);
    agree_on_engine(engine->name, &task);
    free_selection(&drawn);
    free_sample(&a);
    free_sample(&b);
    free(values);
}

/* In a small run, an engine's operations take turns with the kinds of data, each in one type. The
 * simulator is slower still, so there an engine gets every other one of those. */
static void try_engines(operation op, rf_goal goal) {
    for (const rf_engine *const *engine = engines(); *engine; engine++) {
        const unsigned goals = (*engine)->goals & ~(unsigned)RF_GOAL_PREPARE;
        const int turns = small_run ? __builtin_popcount(goals) : 1;
        const int first = __builtin_popcount(goals & (goal - 1)) % turns;
        for (int n = first; goals & goal && n < scaled(2, 1) * DATA_KINDS; n += turns) {
            if (small_run && on_gpu() && (n / turns + (engine - engines())) % 2)
                continue;
            const bool wide = small_run ? one_in(2) : n >= DATA_KINDS;
            const bool bytes = wide && rf_serves_metric(*engine, RF_PACKED_HAMMING) && one_in(2);
            try_engine(*engine, op, (data_kind)(n % DATA_KINDS),
                       bytes  ? RF_I8
                       : wide ? RF_F64
                              : RF_F32);
        }
    }
}

/* Sums from 2^1020 to 2^1024, where what an engine adds to them may overflow first. The last row is
 * the nearer. */
CASE(engines_forced_beside_overflow) {
    enum { COLS = 6 };
    static const rf_metric METRICS[] = {RF_SQEUCLIDEAN, RF_MANHATTAN, RF_EUCLIDEAN};
    for (const rf_engine *const *engine = engines(); *engine; engine++)
        for (int n = 0; n < 4 * COUNT_OF(METRICS) && (*engine)->goals & RF_GOAL_NEAREST; n++) {
            const rf_metric metric = METRICS[n % COUNT_OF(METRICS)];
            const double sum = exp2(1020.1 + n / 3.0);
            const double near = metric == RF_MANHATTAN ? sum : sqrt(sum);
            const double values[3 * COLS] = {[COLS] = 1.02 * near, [2 * COLS] = near};
            sample a = sample_of(values, RF_F64, 1, COLS, PACKED);
            sample b = sample_of(values + COLS, RF_F64, 2, COLS, PACKED);
            agree_forced((*engine)->name, &(problem){NEAREST, &a, &b, .metric = metric, .k = 1});
            free_sample(&a);
            free_sample(&b);
        }
}

CASE(engines_forced_for_matrices) {
    try_engines(PAIRS, RF_GOAL_MATRIX);
}

CASE(engines_forced_for_matches) {
    try_engines(MATCHES, RF_GOAL_MATCHES);
}

CASE(engines_forced_for_nearest) {
    try_engines(NEAREST, RF_GOAL_NEAREST);
}

/* Only a matrix product can ask an engine for f64 results of narrower rows. */
static void try_widening(const rf_engine *engine, rf_type type, data_kind kind) {
    const int64_t rows = random_between(2, 8), others = at_most(engine->most_rows, 130);
    const int64_t depth = random_between(1, at_most(engine->most_cols, one_in(2) ? 12 : 40));
    const bool csr = engine->csr_only || (!engine->dense_only && one_in(4));
    double *values = make_values(kind, type, rows + others, depth);
    sample a = sample_of(values, type, rows, depth, csr ? CSR32 : PACKED);
    sample b = columns_of(values + rows * depth, type, others, depth, csr ? CSR32 : COLUMN_MAJOR);
    agree_on_product(&(product){&a, &b, .type = RF_F64, .engine = engine->name});
    free_sample(&a);
    free_sample(&b);
    free(values);
}

CASE(engines_forced_for_wider_products) {
    static const rf_type NARROW[] = {RF_F32, RF_F16, RF_BF16};
    for (const rf_engine *const *engine = engines(); *engine; engine++) {
        if (!((*engine)->goals & RF_GOAL_MATRIX) || !rf_serves_metric(*engine, RF_DOT))
            continue;
        try_widening(*engine, RF_F32, NORMAL);
        for (int n = 0; n < scaled((int64_t)2 * DATA_KINDS, 1); n++)
            try_widening(*engine, RANDOM_OF(NARROW), (data_kind)random_between(0, DATA_KINDS - 1));
    }
}

CASE(engines_are_named_for_the_latest_call) {
    sample x = make_sample(NORMAL, RF_F32, 2, 3, PACKED);
    agree_on_engine("direct", &(problem){.op = PAIRS, .a = &x});
    agree(&(problem){.op = REDUCE, .a = &x});
    for (int t = 0; t < target_count; t++)
        check_engine(&targets[t], "");
    free_sample(&x);
}
