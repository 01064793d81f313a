/* Engines, and the panels that they work on.
 *
 * Sizes that are only compared are doubles, since those of a plan that will be turned down may not
 * fit in 64 bits. */
#ifndef RF_CUDA_SEARCH_ENGINE_H
#define RF_CUDA_SEARCH_ENGINE_H

#include "cuda/launch.h"
#include "cuda/search/kernels/arguments.h"

/* Defines a variable for the kernel of that name in kernels/`file`.cu. */
#define RF_PAIRS_KERNEL(file, kernel)                                                              \
    static rf_kernel kernel = {.module = "search/kernels/" file, .name = #kernel}

enum {
    RF_WARP_THREADS = 32,
    RF_WHOLE_STRIP =
        2 * RF_TILE /* panels and rounds are cut at multiples of this, where they can be */
};

/* One thread for each item. */
static inline rf_grid rf_grid_for(int64_t items) {
    return (rf_grid){.blocks = rf_divide_up(items, RF_PAIRS_THREADS), .threads = RF_PAIRS_THREADS};
}

static inline int64_t rf_round_up(int64_t count, int64_t multiple) {
    return rf_divide_up(count, multiple) * multiple;
}

/* An engine, and what all of its panels share. */
typedef struct rf_cuda_plan {
    const struct rf_cuda_engine *engine;
    rf_metric metric;
    int64_t cols;
    int planes;             /* of a row, in the tiles or the filter */
    rf_type type;           /* of a matrix's results */
    int moduli;             /* the residues' */
    bool samples;           /* the first panel is to show whether fewer moduli will do */
    double density;         /* the share of the columns in which a pair has two nonzero elements */
    double *centre;         /* taken from the first panel that needs one */
    rf_filter_frame *frame; /* likewise */
} rf_cuda_plan;

/* A panel, and the copy of host rows that it stands on. Zero bytes hold nothing. */
typedef struct rf_owned_panel {
    rf_cuda_panel panel;
    rf_matrix upload;
} rf_owned_panel;

/* What a panel is wanted for. */
typedef struct rf_panel_use {
    bool as_b;
    double room;    /* bytes */
    bool too_large; /* set by an engine that finds, only from the data, that it needs more */
} rf_panel_use;

typedef struct rf_cuda_engine {
    /* Bytes that it adds to a panel of so many rows, as far as those tell. */
    double (*panel_bytes)(const rf_cuda_plan *plan, int64_t rows);
    /* Whether the GPU's shared memory and `scratch` bytes are enough for a launch. NULL: always. */
    bool (*can_launch)(const rf_cuda *cuda, const rf_cuda_plan *plan, rf_type type,
                       int64_t scratch);
    /* Fills in all but the rows of a panel. `use` has the room that is left after panel_bytes. */
    rf_status (*derive)(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                        rf_panel_use *use);
    /* Roughly how many cycles of one multiprocessor a pair takes. */
    double (*pair_cycles)(const rf_cuda *cuda, const rf_cuda_plan *plan);
    rf_status (*launch)(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params, int64_t scratch);
    bool strided;    /* it can visit tiles in any order */
    int first_tiles; /* it gains nothing by a search's first launch having fewer */
} rf_cuda_engine;

/* f64 tensor cores; int8 tensor cores, exactly for matrices and roughly for lists; plain f64, for a
 * matrix with one short side; an inverted index; and refining every pair, for a few rows or very
 * little memory. */
extern const rf_cuda_engine rf_tiles_engine, rf_residues_engine, rf_filter_engine, rf_thin_engine,
    rf_sparse_engine, rf_direct_engine;

/* ---- For the engines ---- */

/* Allocates and writes the summaries and scales, of the rows less `centre` unless that is NULL.
 * Unless `nonzeros` is NULL, it waits and counts those. */
rf_status rf_summarise_panel(rf_context *context, const rf_cuda_plan *plan, rf_cuda_panel *panel,
                             const double *centre, int64_t *nonzeros);

/* Sets the plan's centre from this panel, and its frame too if `framed`. */
rf_status rf_find_centre(rf_context *context, rf_cuda_plan *plan, const rf_cuda_panel *panel,
                         bool framed);

/* The summary pass for rf_read_scaled: of the rows less the plan's centre, if the metric is a
 * distance.
 */
static inline rf_status rf_summarise_centred(rf_context *context, rf_cuda_plan *plan,
                                             rf_cuda_panel *panel) {
    if (rf_squares_differences(plan->metric) && !plan->centre)
        RF_TRY(rf_find_centre(context, plan, panel, false));
    return rf_summarise_panel(context, plan, panel, plan->centre, NULL);
}

/* How many stages of the pipeline fit in shared memory beside `other` bytes; fewer than 2 will not
 * do. */
static inline int rf_stages(const rf_cuda *cuda, int stage_bytes, int other) {
    return (int)rf_min((cuda->shared_per_block - other) / stage_bytes, 3);
}

/* ---- For their users ---- */

static inline double rf_centre_bytes(const rf_cuda_plan *plan) {
    const bool centred = plan->engine != &rf_sparse_engine && plan->engine != &rf_direct_engine;
    return centred ? (double)plan->cols * 2 * sizeof(double) + 2 * RF_DEVICE_ALIGNMENT : 0;
}

/* The device memory for those rows of `x` as a panel. */
double rf_panel_bytes(const rf_cuda_plan *plan, const rf_matrix *x, int64_t first, int64_t rows);

/* Replaces what is held by rows of `x` from `first` on: as many as the room allows, up to `rows`,
 * and at least one. */
rf_status rf_load_panel(rf_context *context, rf_cuda_plan *plan, const rf_matrix *x, int64_t first,
                        int64_t rows, rf_panel_use use, rf_owned_panel *held);

void rf_free_panel(rf_context *context, rf_owned_panel *held);
void rf_free_plan(rf_context *context, rf_cuda_plan *plan);

#endif
