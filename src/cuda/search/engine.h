/* The GPU's engines, and the panels of rows that they work on. */
#ifndef RF_CUDA_SEARCH_ENGINE_H
#define RF_CUDA_SEARCH_ENGINE_H

#include "cuda/runtime/launch.h"
#include "cuda/search/kernels/arguments.h"
#include "search/cost.h"

/* Defines a variable for the kernel of that name in kernels/`file`.cu. */
#define RF_PAIRS_KERNEL(file, kernel)                                                              \
    static rf_kernel kernel = {.module = "search/" file, .name = #kernel}

enum {
    RF_WARP_THREADS = 32,
    /* Beyond so many columns, sparing a few candidates is worth refining in two steps. */
    RF_COSTLY_COLS = 1024,
    RF_LONG_ROW = 1 << 15 /* columns, from which a pair is refined by many blocks */
};

/* With RF_MARKING_SCRATCH or more, `grouped` has at least RF_LEAST_GROUPED_BYTES. That holds a
 * chunk of marked groups for each warp of a block, so a filter can always take one row through one
 * tile. */
enum { RF_MARKING_SCRATCH = 32 << 10, RF_LEAST_GROUPED_BYTES = 10 << 10 };

/* One thread for each item. */
static inline rf_grid rf_grid_for(int64_t items) {
    return (rf_grid){.blocks = rf_divide_up(items, RF_PAIRS_THREADS), .threads = RF_PAIRS_THREADS};
}

/* A panel, and the copy of host rows that it points into. Zeroed, it holds nothing. */
typedef struct rf_owned_panel {
    rf_cuda_panel panel;
    rf_matrix upload;
} rf_owned_panel;

/* A plan, with what all of its panels share. The first panel that needs any of that sets it. */
typedef struct rf_cuda_plan {
    rf_plan chosen;
    double *centre;
    rf_filter_frame *frame;
    rf_owned_panel pivots; /* of the cells */
    struct rf_cell_finder *finder;
} rf_cuda_plan;

/* What a panel is wanted for. */
typedef struct rf_panel_use {
    bool as_b;
    double room;    /* bytes */
    bool too_large; /* set by an engine that finds, only from the data, that it needs more */
    bool as_sample; /* for a pilot, which reads bounds in the rows' own order */
} rf_panel_use;

/* What a filter keeps of an element: an int8, an f16, or an int8 in each of two planes. */
typedef enum rf_precision { RF_ONE_BYTE, RF_ONE_HALF, RF_TWO_BYTES } rf_precision;

struct rf_cuda_search;

typedef struct rf_cuda_engine {
    rf_engine base;
    rf_precision precision;
    bool centred;      /* it may subtract a centre from the rows */
    bool indexes_b;    /* so B's panel has a size that only the data tells */
    bool sorts;        /* the packed rows, so a panel of A holds exactly one round */
    bool upper_bounds; /* it gives only those, and can write them to a bound matrix */
    bool strided;      /* it can visit tiles in any order */
    int first_tiles;   /* a launch of fewer tiles would take no less time */

    /* Whether it should write every pair's entry to a bound matrix, and list none. NULL: never. */
    bool (*fills_bounds)(const rf_plan *plan);
    /* The bytes that it adds to a panel of so many rows. NULL: none that are known ahead. */
    double (*panel_bytes)(const rf_plan *plan, int64_t rows);
    /* Fills in all but the rows of a panel, unless NULL. `use` has the room left after panel_bytes.
     */
    rf_status (*pack)(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                      rf_panel_use *use);
    rf_status (*launch)(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params);
    /* If not NULL, it finds the neighbours itself, with no list, from a search whose plan is
     * chosen.
     */
    rf_status (*nearest)(struct rf_cuda_search *search);
} rf_cuda_engine;

extern const rf_cuda_engine rf_direct_engine, rf_argmin_engine, rf_tree_engine, rf_ranked_engine,
    rf_blocked_engine, rf_postings_engine, rf_sparse_engine, rf_assign_engine, rf_filter_engine,
    rf_half_filter_engine, rf_fine_filter_engine, rf_half_cells_engine, rf_fine_cells_engine,
    rf_tiles_engine, rf_residues_engine, rf_thin_engine, rf_bits_engine, rf_terms_engine,
    rf_dots_engine, rf_doubled_dots_engine, rf_sparse_dots_engine, rf_staged_engine;

static inline bool rf_always(const rf_plan *plan) {
    (void)plan;
    return true;
}

static inline const rf_cuda_engine *rf_engine_of(const rf_plan *plan) {
    return (const rf_cuda_engine *)plan->engine;
}

/* ---- For bids ---- */

/* The engine's bit of a problem's `ruled_out`. */
unsigned rf_bit_of(const rf_cuda_engine *engine);

/* With so few rows on one side, packing the other costs more than refining every pair. */
static inline bool rf_has_few_rows(const rf_problem *problem) {
    return rf_shorter_side(problem) <= 4;
}

/* Whether plain f64 sums can round a result: they are of floats, or else exact. */
static inline bool rf_has_plain_sums(const rf_problem *problem) {
    return problem->type == RF_F32 || (problem->bytes_only && problem->cols <= RF_MOST_WHOLE_COLS);
}

/* The assign engine needs a tile of queries for most multiprocessors. */
static inline bool rf_fills_assign(const rf_problem *problem) {
    return problem->a_rows >=
           rf_max((int64_t)problem->limits.multiprocessors * RF_TILE / 2, problem->b_rows / 4);
}

/* How many stages of the pipeline fit in shared memory beside `other` bytes. It needs two. */
static inline int rf_stages(const rf_plan *plan, int stage_bytes, int other) {
    return (int)rf_min((plan->problem.limits.shared_per_block - other) / stage_bytes, 3);
}

/* Whether the rows are so sparse that an inverted index beats any dense engine. */
bool rf_index_pays(const rf_problem *problem);

/* Whether a tile of each matrix fits in a third of the room. */
bool rf_tiles_fit(const rf_plan *plan);

/* Roughly the cycles that each multiprocessor spends on the whole matrix, packing included, if A is
 * padded to a multiple of `height` rows and B of `width`. */
double rf_matrix_cycles(const rf_plan *plan, int64_t height, int64_t width);

/* ---- For packing ---- */

/* Allocates and writes the summaries and scales. Unless `nonzeros` is NULL, it waits and counts
 * those. */
rf_status rf_summarise_panel(rf_context *context, const rf_cuda_plan *plan, rf_cuda_panel *panel,
                             int64_t *nonzeros);

/* The same for rf_read_scaled: less the plan's centre if the metric squares differences, and less
 * each row's shift under a correlation. */
rf_status rf_summarise_centred(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel);

/* Sets the plan's centre from this panel, and its frame too if `framed`. */
rf_status rf_find_centre(rf_context *context, rf_cuda_plan *plan, const rf_cuda_panel *panel,
                         bool framed);

/* ---- For searches ---- */

/* The bytes that a launch may allocate, if its engine can fill a bound matrix. That has the other
 * half of the scratch. */
static inline int64_t rf_launch_scratch(const rf_problem *problem) {
    return problem->limits.scratch / 2 - RF_DEVICE_ALIGNMENT;
}

/* The problem's room for panels, less what the centre takes. */
double rf_room_for_panels(const rf_plan *plan);

/* The most that a copy of the selection takes for so many rows, which may be of both matrices. */
static inline double rf_selection_bytes(const rf_problem *problem, int64_t rows) {
    enum { ROW_BYTES = 5 * sizeof(int64_t) + 1, COPIES = 2 };
    return problem->selected ? (double)rows * ROW_BYTES + COPIES * RF_DEVICE_ALIGNMENT : 0;
}

/* The device memory for a copy of those rows of `x`, if they are on the host; for what is derived
 * from them; and for both. */
double rf_upload_bytes(const rf_matrix *x, int64_t first, int64_t rows);
double rf_derived_bytes(const rf_plan *plan, int64_t rows);
double rf_panel_bytes(const rf_plan *plan, const rf_matrix *x, int64_t first, int64_t rows);

/* At most `wanted` of those rows, at even distances. */
rf_matrix rf_sample_of(const rf_matrix *x, int64_t first, int64_t rows, int64_t wanted);

/* A stride near the golden section of so many items, and coprime to it. The first few that it
 * visits are spread over them all. */
int64_t rf_golden_stride(int64_t count);

/* Rows on the device, from row `first` of their matrix on, with nothing derived from them. */
rf_cuda_panel rf_bare_panel(rf_matrix rows, int64_t first);

/* Replaces the panel by rows of `x` from `first` on: as many as the room allows, up to `rows`, and
 * at least one. */
rf_status rf_load_panel(rf_context *context, rf_cuda_plan *plan, const rf_matrix *x, int64_t first,
                        int64_t rows, rf_panel_use use, rf_owned_panel *held);

void rf_free_panel(rf_context *context, rf_owned_panel *held);
void rf_free_plan(rf_context *context, rf_cuda_plan *plan);

#endif
