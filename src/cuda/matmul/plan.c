/* Times are in cycles of an H100's clock. A wrong guess costs time and changes no result. */
#include "cuda/matmul/plan.h"

#include <stdlib.h>

enum {
    WARP = 32,
    /* What a multiprocessor does in a cycle: bytes from memory, and of slices' sums. */
    MEMORY_BYTES = 13,
    SLICE_BYTES = 20,
    JOINING_CYCLES = 10000,   /* the two kernels that follow a split, with nothing to do */
    RESOLVING_CYCLES = 15000, /* more, for the few results that the tiles leave open */
    SHALLOWEST_SLICE = 64,
    DEEPEST_TILE = 1 << 30,
    /* The direct kernel: the threads on a multiprocessor, and the wait for one batch of loads. */
    DIRECT_THREADS = 768,
    BATCH_CYCLES = 800,
    THREAD_CYCLES = 5, /* a multiprocessor's, for all but the terms */
    FEWEST_TERMS = 8   /* for a lane */
};

/* How many times slower than an H100's its f64 arithmetic is. */
static double f64_weakness(const rf_product_limits *limits) {
    return fmax(limits->f32_per_f64 / 2.0, 1);
}

static bool floats_hold(rf_type type) {
    return type == RF_F32 || rf_type_size(type) <= 2;
}

/* Cuts the depth into about so many slices, each a multiple of `step`. */
static void cut(rf_product_plan *plan, int64_t depth, int64_t slices, int64_t step) {
    plan->slice_depth =
        rf_divide_up(rf_divide_up(rf_max(depth, 1), rf_max(slices, 1)), step) * step;
    plan->slices = rf_divide_up(rf_max(depth, 1), plan->slice_depth);
}

static double joining_cycles(const rf_matmul_job *job, const rf_product_limits *limits,
                             int64_t slices) {
    const double bytes = 2.0 * sizeof(rf_slice_sum) * (double)slices * (double)rf_result_count(job);
    return slices > 1 ? JOINING_CYCLES + bytes / SLICE_BYTES / limits->multiprocessors : 0;
}

/* A warp's times on a quarter of a multiprocessor: for one step of the depth, the same with no
 * other warp there to fill its gaps, and all else that it does. */
typedef struct tile_rates {
    int64_t step, threads;
    double step_cycles, lone_step_cycles, other_cycles;
} tile_rates;

static const tile_rates FLOAT_TILES = {RF_TILE_STEP, WARP, 720, 1100, 2500};
static const tile_rates SHORT_TILES = {RF_TILE_STEP, WARP, 1200, 1600, 3000};
static const tile_rates LIFTED_TILES = {RF_LIFTED_SPAN, RF_LIFTED_THREADS, 6500, 9000, 2500};

/* Tries enough slices for one, two or three warps on each quarter of a multiprocessor. */
static rf_product_plan plan_tiles(const rf_matmul_job *job, const rf_product_limits *limits,
                                  rf_product_kernel kernel) {
    const int64_t rows = job->a.rows, cols = job->b.cols, depth = job->a.cols;
    const tile_rates *rates = kernel == RF_LIFTED     ? &LIFTED_TILES
                              : job->a.type == RF_F32 ? &FLOAT_TILES
                                                      : &SHORT_TILES;
    rf_product_plan plan = {.kernel = kernel, .symmetric = rf_is_gram(job)};
    /* On a triangle's diagonal, a quarter of a square is idle. */
    plan.squares = kernel == RF_TILES &&
                   rf_min(rows, cols) > (plan.symmetric ? 4 * RF_TILE_SIDE : RF_TILE_SIDE);
    const int64_t side = plan.squares ? 2 * RF_TILE_SIDE : RF_TILE_SIDE,
                  down = rf_divide_up(rows, side);
    plan.units_across = rf_divide_up(cols, side);
    plan.units = plan.symmetric ? down * (down + 1) / 2 : down * plan.units_across;
    plan.threads = job->count * plan.units * (plan.squares ? RF_PRODUCT_THREADS : rates->threads);

    const int64_t wave = (int64_t)limits->multiprocessors * RF_PRODUCT_THREADS;
    const int64_t most = rf_min(limits->most_slices, depth / SHALLOWEST_SLICE);
    const double slowness = f64_weakness(limits) * (limits->generation >= 9 ? 1 : 2);
    rf_product_plan best = {.cycles = rf_infinity()};
    for (int warps = 0; warps <= RF_TILE_BLOCKS; warps++) {
        cut(&plan, depth, rf_min(warps * wave / plan.threads, most), rates->step);
        const double load = (double)rf_divide_up(plan.threads * plan.slices, wave);
        const double steps = (double)plan.slice_depth / (double)rates->step;
        plan.cycles =
            steps * (rates->lone_step_cycles + (load * slowness - 1) * rates->step_cycles) +
            load * rates->other_cycles + joining_cycles(job, limits, plan.slices) +
            (plan.slices > 1 ? RESOLVING_CYCLES : 0);
        if (plan.cycles < best.cycles && plan.slice_depth <= DEEPEST_TILE)
            best = plan;
    }
    return best;
}

/* Lanes share the depth so that neighbours read neighbouring elements, or to fill the GPU. Threads
 * that take neighbouring columns of a row-major `b` read such elements already. */
static int lane_bits_for(const rf_matmul_job *job, int64_t patches, int64_t terms,
                         int64_t resident) {
    enum { WIDE = 8, SLICED_TERMS = 2048 };
    const bool wide = job->b.cols >= WIDE;
    const bool across = wide && llabs(job->b.col_stride) <= llabs(job->b.row_stride);
    const int wanted = across ? 1 : wide && job->a.rows >= WIDE ? 4 : WARP;
    const int most = !across ? WARP : terms < SLICED_TERMS ? 4 : 1;
    int bits = 0;
    while (terms >> bits >= 2 * (int64_t)FEWEST_TERMS &&
           1 << bits < (patches << bits < resident / 2 ? most : wanted))
        bits++;
    return bits;
}

/* A multiprocessor's cycles for one term. Elements of mixed or rare types are read more slowly, and
 * those of a CSR `b` are searched for. */
static double term_cycles(const rf_matmul_job *job, const rf_product_limits *limits, bool patches) {
    const bool usual =
        job->a.type == job->b.type && (!rf_is_integer(job->a.type) || job->a.type == RF_I8);
    const double adding = (rf_plain_sums_suffice(job) ? 2.0 : 11.0) / 64 * f64_weakness(limits);
    return adding + (rf_is_sparse(&job->b) ? 4 : (patches ? 0.1 : 0.2) * (usual ? 1 : 4));
}

static rf_product_plan plan_direct(const rf_matmul_job *job, const rf_product_limits *limits) {
    const bool csr = rf_is_sparse(&job->a), patches = !csr && job->a.rows >= RF_DIRECT_ROWS - 1;
    const int64_t depth = job->a.cols, terms = csr ? job->a.entries / job->a.rows : depth;
    const int64_t resident = (int64_t)limits->multiprocessors * DIRECT_THREADS;
    const int64_t height = patches ? RF_DIRECT_ROWS : 1;
    rf_product_plan plan = {.kernel = csr       ? RF_CSR_ROWS
                                      : patches ? RF_PATCHES
                                                : RF_SINGLES,
                            .symmetric = rf_is_gram(job),
                            .units_across = job->b.cols,
                            .units = rf_divide_up(job->a.rows, height) * job->b.cols};
    plan.lane_bits = rf_is_sparse(&job->b) && plan.units > resident
                         ? 0
                         : lane_bits_for(job, job->count * plan.units, terms, resident);
    plan.threads = job->count * plan.units << plan.lane_bits;

    const double sums = (double)(job->count * plan.units * height) / (plan.symmetric ? 2 : 1);
    const double bytes =
        (double)job->count * (double)terms *
        (double)(job->a.rows * rf_type_size(job->a.type) + job->b.cols * rf_type_size(job->b.type));
    const double busy = fmax((double)plan.threads * THREAD_CYCLES +
                                 sums * (double)terms * term_cycles(job, limits, patches),
                             bytes / MEMORY_BYTES) /
                        limits->multiprocessors;
    const double waiting = (double)(terms >> plan.lane_bits) / (patches ? 4 : 8) * BATCH_CYCLES;
    const int64_t most = csr || rf_is_sparse(&job->b) ? 1 : limits->most_slices;
    const int64_t fewest_terms = (int64_t)FEWEST_TERMS << plan.lane_bits;
    cut(&plan, depth, rf_min(rf_min(resident / plan.threads, most), depth / fewest_terms),
        fewest_terms);
    plan.cycles =
        fmax(busy, waiting / (double)plan.slices) + joining_cycles(job, limits, plan.slices);
    if (fmax(busy, waiting) <= plan.cycles) {
        cut(&plan, depth, 1, 1);
        plan.cycles = fmax(busy, waiting);
    }
    return plan;
}

rf_product_plan rf_plan_product(const rf_matmul_job *job, const rf_product_limits *limits) {
    const rf_product_plan direct = plan_direct(job, limits);
    const bool forced = limits->forced != NULL;
    const bool plain = rf_plain_sums_suffice(job);
    if (rf_is_sparse(&job->a) || rf_is_sparse(&job->b) ||
        (plain && !(floats_hold(job->a.type) && floats_hold(job->b.type))) ||
        (forced && strcmp(limits->forced, RF_DIRECT_NAME) == 0))
        return direct;
    const rf_product_plan tiles = plan_tiles(job, limits, plain ? RF_TILES : RF_LIFTED);
    return tiles.cycles < (forced ? rf_infinity() : direct.cycles) ? tiles : direct;
}

/* A dense product would take the residues, with about so many moduli. */
static double moduli_for(const rf_matmul_job *job) {
    const int64_t size = rf_max(rf_type_size(job->a.type), rf_type_size(job->b.type));
    return size == 1 ? 4 : size == 2 ? 8 : size == 8 && job->type == RF_F64 ? 18 : 11;
}

double rf_cycles_by_pairs(const rf_matmul_job *job, const rf_product_limits *limits) {
    enum {
        STARTING_CYCLES = 200000,
        ENTRY_CYCLES = 30,
        HEIGHT = 256,
        WIDTH = 128,
        PACKED_BYTES = 4
    };
    if (rf_is_sparse(&job->b))
        return 2 * STARTING_CYCLES + (double)job->b.entries * ENTRY_CYCLES;
    if (rf_is_sparse(&job->a))
        return rf_infinity();
    const double rows = (double)(rf_divide_up(job->a.rows, HEIGHT) * HEIGHT),
                 depth = (double)job->a.cols;
    const double cols = (double)(rf_divide_up(job->b.cols, WIDTH) * WIDTH);
    const double products = rows * cols * (depth + 1024) / (limits->generation >= 9 ? 2800 : 1024);
    const double each = moduli_for(job) * (products + (rows + cols) * depth / PACKED_BYTES) /
                        (rf_is_gram(job) ? 2 : 1) / limits->multiprocessors;
    return (double)job->count * (STARTING_CYCLES + each);
}
