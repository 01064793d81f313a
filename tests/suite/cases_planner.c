/* The planner's choices. It is a pure function, so the GPU's are tested without one. */
#include "cpu/cpu.h"
#include "cpu/search/pairs.h"
#include "cuda/search/pairs.h"
#include "search/planner.h"
#include "suite.h"

/* Dense f32 rows, unless `density` is below 1: those are CSR. */
static rf_problem shaped(rf_goal goal, int64_t a_rows, int64_t b_rows, int64_t cols,
                         double density) {
    const double terms = density * (double)cols;
    return (rf_problem){.goal = goal,
                        .metric = RF_COSINE,
                        .type = RF_F32,
                        .a_rows = a_rows,
                        .b_rows = b_rows,
                        .cols = cols,
                        .k = goal == RF_GOAL_NEAREST ? 10 : 0,
                        .floats_hold = true,
                        .one_type = true,
                        .a_csr = density < 1,
                        .b_csr = density < 1,
                        .sparsity = {terms, terms, terms * density}};
}

static void expect(const rf_engine *const *engines, rf_problem asked, const char *name) {
    const char *chosen = rf_plan_search(engines, &asked).engine->name;
    if (strcmp(chosen, name) != 0)
        fail("goal %d, %ld x %ld x %ld: the engine is %s, not %s", (int)asked.goal,
             (long)asked.a_rows, (long)asked.b_rows, (long)asked.cols, chosen, name);
}

CASE(planner_for_the_cpu) {
    for (int set = 0; rf_isa_at(set); set++) {
        const rf_engine *const *cpu = rf_isa_at(set)->pairs->engines();
        expect(cpu, shaped(RF_GOAL_MATRIX, 2000, 2000, 128, 1), "tiles");
        expect(cpu, shaped(RF_GOAL_MATCHES, 20000, 20000, 128, 1), "filter");
        expect(cpu, shaped(RF_GOAL_NEAREST, 2000, 2000, 10000, 0.01), "sparse");
        expect(cpu, shaped(RF_GOAL_MATRIX, 2000, 2000, 128, 0.9), "tiles");

        expect(cpu, shaped(RF_GOAL_MATRIX, 200000, 8, 2, 1), "blocked");

        rf_problem search = shaped(RF_GOAL_NEAREST, 1, 100000, 128, 1);
        expect(cpu, search, "plain");
        expect(cpu, shaped(RF_GOAL_NEAREST, 1000, 10, 128, 1), "blocked");
        expect(cpu, shaped(RF_GOAL_NEAREST, 1, 10, 128, 1), "direct");
        expect(cpu, shaped(RF_GOAL_NEAREST, 100000, 4, 10000, 0.001), "blocked");
        expect(cpu, shaped(RF_GOAL_NEAREST, 20, 5000, 32, 1), "plain");
        const rf_problem base = shaped(RF_GOAL_PREPARE, 100000, 100000, 128, 1);
        search.prepared = rf_plan_search(cpu, &base).engine;
        expect(cpu, search, "filter");

        search = shaped(RF_GOAL_NEAREST, 4, 24, 500000, 1);
        search.k = 1;
        search.type = RF_F64;
        search.floats_hold = false;
        expect(cpu, search, "plain");
        search.limits.multiprocessors = 256;
        expect(cpu, search, "direct");

        search = shaped(RF_GOAL_MATCHES, 20000, 20000, 8, 1);
        search.matching = 0.5;
        expect(cpu, search, "blocked");
        search = shaped(RF_GOAL_NEAREST, 100000, 100, 16, 1);
        search.k = 1;
        expect(cpu, search, "argmin");
        search.k = 4;
        expect(cpu, search, "argmin");
        search = shaped(RF_GOAL_NEAREST, 200000, 200000, 3, 1);
        search.metric = RF_MANHATTAN;
        expect(cpu, search, "tree");
        search = shaped(RF_GOAL_NEAREST, 300000, 300000, 1 << 20, 5e-6);
        expect(cpu, search, "sparse");
        search.metric = RF_EUCLIDEAN;
        expect(cpu, search, "disjoint");
        search.metric = RF_JACCARD;
        expect(cpu, search, "overlap");
        search = shaped(RF_GOAL_NEAREST, 1, 1000000, 32, 1);
        search.metric = RF_PACKED_HAMMING;
        expect(cpu, search, "bits");
        search.metric = RF_HAMMING;
        search.integer_size = 1;
        search.a_rows = 100;
        expect(cpu, search, "equal");
        search = shaped(RF_GOAL_MATRIX, 2000, 2000, 128, 1);
        search.metric = RF_CHEBYSHEV;
        expect(cpu, search, "terms");

        search = shaped(RF_GOAL_NEAREST, 1000, 100000, 128, 1);
        search.k = 20;
        search.ruled_out = 1U << rf_plan_search(cpu, &search).position;
        expect(cpu, search, "plain");
        search.ruled_out |= 1U << rf_plan_search(cpu, &search).position;
        expect(cpu, search, "tiles");
        search.forced = "sparse";
        expect(cpu, search, "sparse");
        search.forced = "thin";
        expect(cpu, search, "tiles");
    }
}

#ifdef HAS_CUDA

static const rf_device_limits H100 = {
    9, 132, 232448, 2, .scratch = (int64_t)8 << 30, .panel_room = 50e9};
static const rf_device_limits T4 = {
    7, 40, 65536, 32, .scratch = (int64_t)2 << 30, .panel_room = 10e9};

static rf_problem on(rf_device_limits limits, rf_type type, rf_problem asked) {
    asked.limits = limits;
    asked.type = type;
    return asked;
}

/* Each plan from the first on, as its engine's name and its planes. */
static void expect_sharpening(rf_problem asked, const char *wanted) {
    char found[128] = "";
    rf_plan plan, next = rf_plan_search(rf_cuda_engines, &asked);
    do {
        plan = next;
        const size_t used = strlen(found);
        (void)snprintf(found + used, sizeof found - used, "%s%s%d", used ? " " : "",
                       plan.engine->name, plan.planes);
    } while (rf_plan_sharper(&plan, &next));
    if (strcmp(found, wanted) != 0)
        fail("the plans are '%s', not '%s'", found, wanted);
}

static rf_problem points(int64_t queries, int64_t rows, int64_t cols, int64_t k) {
    rf_problem asked =
        on(H100, RF_F32, shaped(k ? RF_GOAL_NEAREST : RF_GOAL_MATCHES, queries, rows, cols, 1));
    asked.metric = RF_EUCLIDEAN;
    asked.k = k;
    return asked;
}

CASE(planner_for_few_columns_on_gpus) {
    const rf_engine *const *gpu = rf_cuda_engines;
    expect(gpu, points(4000000, 64, 3, 1), "argmin");
    expect(gpu, points(4000000, 640, 3, 2), "tree");
    expect(gpu, points(1000, 3000, 8, 1), "argmin");
    expect(gpu, points(4000000, 100000, 3, 1), "tree");
    expect(gpu, points(1000000, 1000000, 3, 16), "tree");
    expect(gpu, points(1000000, 1000000, 8, 16), "tree");
    expect(gpu, points(1000000, 1000000, 2, 0), "tree");
    expect(gpu, points(1000000, 1000000, 12, 16), "filter");
    expect(gpu, points(10, 1000000, 3, 16), "dots");

    rf_problem search = points(10000, 1000000, 24, 16);
    search.metric = RF_MANHATTAN;
    expect(gpu, search, "tree");
    search.limits.panel_room = 1e8;
    expect(gpu, search, "terms");
    search.a_rows = 4;
    expect(gpu, search, "blocked");
}

CASE(planner_for_very_sparse_rows_on_gpus) {
    rf_problem search = on(H100, RF_F32, shaped(RF_GOAL_NEAREST, 300000, 300000, 1 << 20, 5e-6));
    expect(rf_cuda_engines, search, "sparse");
    search.reads = 10 * search.sparsity.overlap;
    expect(rf_cuda_engines, search, "postings");
    search.reads = 10; /* a column that all rows have */
    expect(rf_cuda_engines, search, "sparse");
    search.metric = RF_JACCARD;
    expect(rf_cuda_engines, search, "sparse");
    search = on(H100, RF_F64, shaped(RF_GOAL_NEAREST, 10000, 1000000, 2048, 0.02));
    search.metric = RF_JACCARD;
    expect(rf_cuda_engines, search, "bits");
}

CASE(planner_for_gpus) {
    const rf_engine *const *gpu = rf_cuda_engines;
    const rf_problem narrow = shaped(RF_GOAL_MATRIX, 8192, 8192, 128, 1);
    expect(gpu, on(H100, RF_F32, narrow), "tiles");
    expect(gpu, on(H100, RF_F64, narrow), "residues");
    expect(gpu, on(T4, RF_F32, narrow), "residues");
    expect(gpu, on(H100, RF_F32, shaped(RF_GOAL_MATRIX, 8192, 8192, 768, 1)), "residues");
    rf_problem short_matrix = on(H100, RF_F64, shaped(RF_GOAL_MATRIX, 8, 1000000, 128, 1));
    expect_sharpening(short_matrix, "doubled-dots1 residues1 tiles2 tiles3");
    short_matrix.one_type = false;
    expect_sharpening(short_matrix, "thin1 residues1 tiles2 tiles3");
    expect(gpu, on(H100, RF_F32, shaped(RF_GOAL_NEAREST, 4000000, 13, 70000, 1e-4)), "sparse-dots");
    expect(gpu, on(H100, RF_F32, shaped(RF_GOAL_NEAREST, 4, 4000000, 70000, 1e-4)), "sparse-dots");
    expect_sharpening(on(H100, RF_F32, shaped(RF_GOAL_MATRIX, 8, 1000000, 128, 1)),
                      "dots1 tiles1 tiles2 tiles3");
    expect(gpu, on(H100, RF_F32, shaped(RF_GOAL_MATRIX, 4, 16, 128, 1)), "blocked");
    expect(gpu, on(H100, RF_F32, shaped(RF_GOAL_MATCHES, 20, 300, 1000000, 1)), "dots");
    expect(gpu, on(H100, RF_F32, shaped(RF_GOAL_NEAREST, 1000000, 4, 128, 1)), "ranked");
    expect(gpu, on(H100, RF_F32, shaped(RF_GOAL_MATRIX, 2225, 2225, 9635, 0.013)), "sparse");
    expect(gpu, on(H100, RF_F32, shaped(RF_GOAL_NEAREST, 10000, 5000, 4096, 1)), "f16-filter");
    expect(gpu, on(H100, RF_F32, shaped(RF_GOAL_NEAREST, 2000, 5000, 50000, 1)), "tiles");
    rf_problem centres = on(H100, RF_F32, shaped(RF_GOAL_NEAREST, 1000000, 4096, 128, 1));
    expect(gpu, centres, "filter");
    centres.k = 1;
    expect(gpu, centres, "assign");
    rf_problem most_rows = on(H100, RF_F32, shaped(RF_GOAL_NEAREST, 3464, 2300, 563, 1));
    most_rows.k = 2134;
    expect(gpu, most_rows, "tiles");
    expect_sharpening(on(H100, RF_F64, shaped(RF_GOAL_MATCHES, 221, 138, 13304, 1)),
                      "dots1 doubled-dots1 staged1");
    rf_problem many_kept = on(H100, RF_F64, shaped(RF_GOAL_NEAREST, 1500, 30000, 1800, 1));
    many_kept.k = 3000;
    expect(gpu, many_kept, "staged");
    many_kept.type = RF_F32;
    expect(gpu, many_kept, "tiles");
    rf_problem short_side = on(H100, RF_F32, shaped(RF_GOAL_NEAREST, 54, 510, 7726, 1));
    expect(gpu, short_side, "dots");
    short_side.one_type = false;
    expect(gpu, short_side, "blocked");

    rf_problem search = on(H100, RF_F32, shaped(RF_GOAL_NEAREST, 10000, 1000000, 128, 1));
    expect_sharpening(search, "filter1 f16-cells1 fine-cells1 tiles1 tiles2 tiles3");
    search.a_rows = 500;
    search.metric = RF_EUCLIDEAN;
    expect_sharpening(search, "filter1 f16-filter1 fine-filter1 tiles1 tiles2");
    search.forced = "filter";
    expect_sharpening(search, "filter1");
    search.limits.panel_room = 40000;
    expect_sharpening(search, "direct1");
    expect_sharpening(points(2000, 60000, 10, 1), "filter1 argmin1");
    expect_sharpening(points(10000, 10000, 4, 2), "filter1 tree1");
}

#else

CASE(planner_for_gpus) {
    skip_if(true, "this build has no CUDA back end");
}

#endif
