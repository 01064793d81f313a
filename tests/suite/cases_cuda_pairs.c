/* Shapes and memory limits that reach each branch of the GPU's all-pairs search: panels,
 * overflowing lists, sharper engines, crowded rows and both kinds of index. The CPU back end is the
 * judge, since the full sizes are beyond the reference; the other cases hold that to the reference.
 */
#include "core/context.h"
#include "suite.h"

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)

static const rf_metric METRICS[] = {RF_DOT, RF_COSINE, RF_SQEUCLIDEAN, RF_EUCLIDEAN};
static const operation SEARCHES[] = {PAIRS, MATCHES, NEAREST};

/* Some rows of one kind, against themselves or more of the same. */
static void agree_on_kind(uint64_t memory, problem task, data_kind kind, rf_type type, layout how,
                          int64_t a_rows, int64_t b_rows, int64_t cols) {
    double *values = make_values(kind, type, a_rows + b_rows, cols);
    sample a = sample_of(values, type, a_rows, cols, how);
    sample b = sample_of(values + a_rows * cols, type, b_rows, cols, how);
    (void)snprintf(b.name, sizeof b.name, "%d rows, %s", (int)b_rows, kind_name(kind));
    task.a = &a;
    task.b = b_rows ? &b : NULL;
    agree_with_cpu(memory, task);
    free_sample(&a);
    free_sample(&b);
    free(values);
}

static data_kind any_kind(void) {
    return (data_kind)random_between(0, DATA_KINDS - 1);
}

/* The planner would give most small problems to one engine. */
static void aim_in_turn(int n) {
    static const char *const ENGINES[] = {"filter", NULL, "tiles", "f16-filter"};
    aimed_gpu_engine = ENGINES[n % COUNT_OF(ENGINES)];
}

GPU_CASE(cuda_pairs_in_little_memory) {
    static const uint64_t LIMITS[] = {48 * KIB, 400 * KIB, 1200 * KIB, 6 * MIB};
    static const layout LAYOUTS_TRIED[] = {PACKED, PACKED, COLUMN_MAJOR, CSR32, CSR64};
    for (int n = 0; n < scaled(45, 6); n++) {
        aim_in_turn(n);
        const bool self = one_in(2);
        const problem task = {
            .op = SEARCHES[n % 3], .metric = RANDOM_OF(METRICS), .k = random_between(1, 12)};
        const uint64_t limit = RANDOM_OF(LIMITS);
        const int64_t rows = random_between(130, small_run || limit == LIMITS[0] ? 160 : 700);
        agree_on_kind(limit, task, one_in(3) ? MOSTLY_ZERO : any_kind(),
                      one_in(3) ? RF_F64 : RF_F32, RANDOM_OF(LAYOUTS_TRIED),
                      self ? rows : random_between(1, rows / 3), self ? 0 : 2 * rows,
                      random_between(1, scaled(100, 20)));
    }
}

/* Tiles in many bands and slices, and as many planes as the data needs. */
GPU_CASE(cuda_pairs_many_tiles) {
    aimed_gpu_engine = "tiles";
    for (data_kind kind = 0; kind < (small_run ? 1 : DATA_KINDS); kind++) {
        const problem task = {.op = PAIRS, .metric = RANDOM_OF(METRICS)};
        agree_on_kind(0, task, kind, one_in(2) ? RF_F64 : RF_F32, PACKED, scaled(1100, 260), 0, 5);
        agree_on_kind(0, task, kind, RF_F64, PACKED, scaled(140, 30), one_in(2) ? 20 : 0,
                      scaled(3000, 1500));
        agree_on_kind(0, task, kind, RF_F32, PACKED, scaled(140, 30), one_in(2) ? 20 : 0,
                      scaled(3000, 700));
    }
}

/* Rows that several warps share, through the filter and the refinement. */
GPU_CASE(cuda_pairs_wide_rows) {
    aimed_gpu_engine = "filter";
    for (int n = 0; n < scaled(24, 1); n++) {
        const problem task = {.op = SEARCHES[(n + 2) % 3], .metric = RANDOM_OF(METRICS), .k = 2};
        agree_on_kind(0, task, n ? any_kind() : NORMAL, n % 4 == 3 ? RF_F64 : RF_F32,
                      n % 5 == 4 ? CSR32 : PACKED, scaled(9, 1), 130, 6200);
    }
}

/* Every pair passes, so the list overflows until rounds are one row and launches part of it. */
GPU_CASE(cuda_pairs_all_match) {
    const problem task = {
        .op = MATCHES, .metric = RF_SQEUCLIDEAN, .pairs = {.has_cutoff = 1, .cutoff = 1e30}};
    agree_on_kind(64 * KIB, task, NORMAL, RF_F32, PACKED, 3, scaled(5000, 700), 3);
    agree_on_kind(4 * MIB, task, NORMAL, RF_F32, PACKED, scaled(2000, 230), 0, 8);
    agree_on_kind(0, task, NORMAL, RF_F64, PACKED, 6, scaled(50000, 1000), 4);
    aimed_gpu_engine = "f16-filter";
    agree_on_kind(400 * KIB, task, NORMAL, RF_F32, PACKED, 20, scaled(5000, 300), 3);
}

/* Rows of matches that are counted, marked in one span of B and in several, or sorted. With few
 * queries that match nothing, the round's pairs are marked together instead. */
GPU_CASE(cuda_pairs_order_of_matches) {
    static const int64_t EVERY[] = {300, 40, 3, 2000}, ROWS[] = {100000, 700000, 9000};
    static const double QUERIES[100] = {1, 1};
    for (int n = 0; n < scaled(2 * (int64_t)COUNT_OF(EVERY) * COUNT_OF(ROWS), 1); n++) {
        const int64_t rows = ROWS[n / COUNT_OF(EVERY) % COUNT_OF(ROWS)];
        const int64_t queries =
            n < COUNT_OF(EVERY) * COUNT_OF(ROWS) ? scaled(3, 1) : COUNT_OF(QUERIES);
        double *values = allocate(rows, sizeof *values);
        for (int64_t row = 0; row < rows; row++)
            values[row] = one_in(EVERY[n % COUNT_OF(EVERY)]);
        sample a = sample_of(QUERIES, RF_F32, queries, 1, PACKED);
        sample b = sample_of(values, RF_F32, rows, 1, PACKED);
        agree_with_cpu(0, (problem){.op = MATCHES,
                                    .a = &a,
                                    .b = &b,
                                    .metric = RF_DOT,
                                    .pairs = {.has_cutoff = 1, .cutoff = 1}});
        free_sample(&a);
        free_sample(&b);
        free(values);
    }
}

/* Several launches for each query, with thresholds that ties and clusters make hard to raise. */
GPU_CASE(cuda_pairs_long_searches) {
    static const data_kind HARD[] = {FEW_DISTINCT_ROWS, CROWDED, SIGNED_ZEROS, FAR_FROM_ORIGIN};
    for (int n = 0; n < scaled(2 * (int64_t)DATA_KINDS, 2); n++) {
        aim_in_turn(n + n / DATA_KINDS);
        const problem task = {.op = NEAREST,
                              .metric = RANDOM_OF(METRICS),
                              .k = random_between(1, 40),
                              .prepared = one_in(3)};
        const data_kind kind = !small_run && n < DATA_KINDS ? (data_kind)n : RANDOM_OF(HARD);
        agree_on_kind(0, task, kind, one_in(4) ? RF_F64 : RF_F32, PACKED,
                      scaled(random_between(1, 300), 5), scaled(40000, 7000),
                      scaled(random_between(2, 70), 4));
    }
}

/* One batch of candidates and several, with top-k in shared memory and in global memory. */
GPU_CASE(cuda_pairs_large_k) {
    static const int64_t KS[] = {200, 1000, 2500, 12000, 100000};
    for (int n = 0; n < scaled(3 * (int64_t)COUNT_OF(KS), 2); n++) {
        aim_in_turn(n);
        const problem task = {
            .op = NEAREST, .metric = RANDOM_OF(METRICS), .k = KS[n % COUNT_OF(KS)]};
        agree_on_kind(0, task, n % 2 ? COUNTS : NORMAL, RF_F32, PACKED, 5, scaled(200000, 1500), 6);
    }
}

/* A row of the bound matrix in parts; several bound matrices, which little memory makes of one; a
 * bound matrix and then lists. Both of the filter's kernels take each, on any kind of data. */
GPU_CASE(cuda_pairs_bound_matrices) {
    for (int n = 0; n < scaled(36, 4); n++) {
        problem task = {.op = NEAREST,
                        .metric = RANDOM_OF(METRICS),
                        .k = random_between(1, n % 3 ? 4 : 60),
                        .prepared = one_in(3),
                        .gpu_engine = n % 5 < 3    ? "filter"
                                      : n % 5 == 3 ? "f16-filter"
                                                   : NULL};
        const int64_t queries = n % 2 ? random_between(33, scaled(600, 40)) : 1 + n % 4 * 9;
        const bool long_b = n % 4 == 3; /* too long for kinds that need the exact layer */
        agree_on_kind(n % 4 == 1 || n % 4 == 2 ? 2 * MIB : 0, task,
                      long_b || one_in(2) ? NORMAL : any_kind(), one_in(5) ? RF_F64 : RF_F32,
                      PACKED, queries,
                      long_b         ? scaled(150000, 1000)
                      : queries > 32 ? 3000
                                     : 8300,
                      random_between(1, scaled(24, 8)));
    }
}

/* Tight clusters, which make the filter give way to the sharper engines: by its pilot, as
 * thresholds rise, or under a cut-off. Smaller problems would not begin with a filter. */
GPU_CASE(cuda_pairs_clusters) {
    static const int64_t WIDTHS[] = {40, 130, 2100, 8300};
    enum { CLUSTERS = 6, EACH = 3 };
    for (int n = 0; n < scaled(EACH * (int64_t)COUNT_OF(WIDTHS), 1); n++) {
        const int64_t cols = WIDTHS[n / EACH], queries = scaled(cols > 1000 ? 700 : 2000, 40);
        const int64_t rows = queries + scaled(cols > 1000 ? 5000 : 200000, 4000);
        double *values = make_values(NORMAL, RF_F32, rows, cols);
        for (int64_t e = CLUSTERS * cols; e < rows * cols; e++)
            values[e] = (float)(values[e % (CLUSTERS * cols)] + values[e] / 8);
        sample a = sample_of(values, RF_F32, queries, cols, PACKED);
        sample b = sample_of(values + queries * cols, RF_F32, rows - queries, cols, PACKED);
        agree_with_cpu(
            0, (problem){.op = n % EACH == 2 ? MATCHES : NEAREST,
                         .a = &a,
                         .b = &b,
                         .metric = n % EACH == 2 ? RF_SQEUCLIDEAN : RANDOM_OF(METRICS),
                         .pairs = {.has_cutoff = n % EACH == 2,
                                   .cutoff = ((double)cols - 3.5 * sqrt((double)cols)) / 32},
                         .k = 3,
                         .prepared = n % EACH == 1});
        free_sample(&a);
        free_sample(&b);
        free(values);
    }
}

/* Most rows of b are 0, and so is the centre. The others have `peaks` elements of 127 and the rest
 * in 64ths, which is all that the second plane holds. The queries and a few rows have 31 of those
 * and are exactly on the cut-off. A crowd with 28 falls just short of it. */
static void search_second_planes(int64_t queries, int64_t others, int64_t cols, int64_t peaks) {
    double *values = allocate((queries + others) * cols, sizeof *values);
    for (int64_t r = 0; r < queries + others; r++)
        for (int64_t k = 0; k < cols && (r < queries || r % 4 == 0); k++)
            values[r * cols + k] = k < peaks ? 127 : (r < queries || r % 200 == 0 ? 31 : 28) / 64.0;
    sample a = sample_of(values, RF_F32, queries, cols, PACKED);
    sample b = sample_of(values + queries * cols, RF_F32, others, cols, PACKED);
    const double cutoff = (double)peaks * 127 * 127 + (double)(cols - peaks) * 31 * 31 / 4096;
    agree_with_cpu(0, (problem){.op = MATCHES,
                                .a = &a,
                                .b = &b,
                                .metric = RF_DOT,
                                .pairs = {.has_cutoff = 1, .cutoff = cutoff},
                                .gpu_engine = "fine-filter"});
    free_sample(&a);
    free_sample(&b);
    free(values);
}

/* The product of the second planes, which the fine filter leaves out, at its largest; then the
 * largest integer products, on each side of the widths at which it becomes less fine. */
GPU_CASE(cuda_pairs_bounds_fine_filter) {
    static const int64_t WIDTHS[] = {2064, 2100, 8256, 8400};
    search_second_planes(scaled(256, 40), scaled(4000, 1000), 64, 1);
    for (int n = 0; n < scaled(COUNT_OF(WIDTHS), 0); n++)
        search_second_planes(128, 800, WIDTHS[n], WIDTHS[n] - 1);
}

/* Rows of `length` entries among `cols` columns, the low ones much the most common. */
static sample skewed_sample(rf_type type, int64_t rows, int64_t cols, int64_t length, bool counts) {
    double *values = allocate(rows * cols, sizeof *values);
    for (int64_t n = 0; n < rows * length; n++) {
        const int64_t col = (int64_t)pow((double)cols, random_unit()) - 1;
        values[n / length * cols + col] =
            counts ? (double)random_between(1, 9) : rf_round_to(type, random_normal());
    }
    const sample x = sample_of(values, type, rows, cols, one_in(4) ? PACKED : CSR32);
    free(values);
    return x;
}

/* More rows than a chunk holds; a hashed index and a direct one; a query too long for fixed point.
 */
GPU_CASE(cuda_pairs_sparse) {
    for (int n = 0; n < scaled(12, 3); n++) {
        const rf_type type = one_in(3) ? RF_F64 : RF_F32;
        const int64_t cols = n % 2 ? 300 : 3000;
        sample b = skewed_sample(type, scaled(7000, 3200), cols, random_between(1, n % 2 ? 3 : 12),
                                 one_in(2));
        sample a = n % 4 ? skewed_sample(type, scaled(200, 6), cols, 8, one_in(2))
                         : make_sample(NORMAL, RF_F32, 6, cols, CSR64);
        const bool self = !small_run && n % 4 == 1;
        agree_with_cpu(one_in(2) ? 0 : 2 * MIB, (problem){.op = SEARCHES[n % 3],
                                                          .a = self ? &b : &a,
                                                          .b = self ? NULL : &b,
                                                          .metric = RANDOM_OF(METRICS),
                                                          .k = random_between(1, 30),
                                                          .prepared = one_in(3)});
        free_sample(&a);
        free_sample(&b);
    }
}

/* Entries at even distances, so that their number is known. */
static sample striped_sample(rf_type type, int64_t rows, int64_t cols, int64_t distance) {
    double *values = allocate(rows * cols, sizeof *values);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t col = random_between(0, distance - 1); col < cols; col += distance)
            values[row * cols + col] =
                one_in(2000) ? rf_infinity() : (double)random_between(-9, 9) + 0.25;
    const sample x = sample_of(values, type, rows, cols, one_in(2) ? CSR32 : CSR64);
    free(values);
    return x;
}

GPU_CASE(cuda_pairs_of_csr_that_repays_a_dense_copy) {
    static const struct {
        int64_t others, distance;
        bool copied;
    } SHAPES[] = {{2, 24, true}, {33, 12, true}, {33, 24, false}};
    for (int n = 0; n < scaled(12, 1) * COUNT_OF(SHAPES); n++) {
        const int shape = n % COUNT_OF(SHAPES);
        const rf_type type = one_in(3) ? RF_F64 : RF_F32;
        sample many = striped_sample(type, 4096, 24, SHAPES[shape].distance);
        sample few = striped_sample(type, SHAPES[shape].others, 24, SHAPES[shape].distance);
        const bool turned = small_run || one_in(2), any_metric = n >= 2 * COUNT_OF(SHAPES);
        problem task = {.op = one_in(2) ? MATCHES : NEAREST,
                        .a = turned ? &few : &many,
                        .b = turned ? &many : &few,
                        .metric = any_metric ? random_metric() : RANDOM_OF(METRICS),
                        .k = random_between(1, 5)};
        if (task.op == MATCHES)
            task.pairs = (rf_pairs_options){.has_cutoff = 1, .cutoff = cutoff_among_scores(&task)};
        answer want = solve(&reference, &task), got = solve(&targets[0], &task);
        same_answer(&targets[0], &task, &got, &want);
        const bool dense_only = strstr("argmin blocked dots ranked", targets[0].context->engine);
        CHECK(any_metric || dense_only == SHAPES[shape].copied);
        free_answer(&want);
        free_answer(&got);
        free_sample(&many);
        free_sample(&few);
    }
}
