/* The f64 tile engine's layout and arguments. Both C and CUDA compile this.
 *
 * A panel's `packed` holds 1 to 3 planes that add up to its rows, each row divided by its scale's
 * power. A plane is [tile][step][group of 4 columns][16 rows][lane] of two doubles: what that lane
 * gives to one MMA. Its `table` says which elements are not zero: [64 columns][row] of 64 bits. */
#ifndef RF_CUDA_SEARCH_KERNELS_TILES_H
#define RF_CUDA_SEARCH_KERNELS_TILES_H

#include "cuda/search/kernels/arguments.h"

enum {
    RF_STEP_COLS = 16,
    RF_STEP_BYTES = RF_TILE * RF_STEP_COLS * 8,
    RF_SUPPORT_COLS = 64,
    RF_MOST_PLANES = 3,
    RF_WATCHED_STEPS = 4, /* the size of the running sums is noted after every so many steps */
    RF_BAND = 8,          /* blocks that run together share this many tiles of A */
    RF_PATCH_ROWS = 16,
    RF_PATCH_COLS = 32,
    RF_TILE_PATCHES = RF_TILE * RF_TILE / (RF_PATCH_ROWS * RF_PATCH_COLS)
};

typedef struct rf_planes {
    int count;
    int64_t steps; /* in a row: at least 1 */
    /* Plane p has a norm of at most norm[p]. Any but the last holds multiples of grid[p], which is
     * so coarse that the dot product of two such planes is exact. */
    double norm[RF_MOST_PLANES], grid[RF_MOST_PLANES];
} rf_planes;

typedef struct rf_pack_arguments {
    rf_cuda_panel panel;
    rf_planes planes;
    const double *centre;
} rf_pack_arguments;

/* What one block computed: one pair of planes, over one slice of the steps. */
typedef struct rf_partial_tile {
    double sums[RF_TILE][RF_TILE];
    double drift[RF_PAIRS_THREADS];
} rf_partial_tile;

typedef struct rf_tiles_arguments {
    rf_search_params params;
    rf_planes planes;
    int stages, slices;
    double least_error;       /* of a scaled dot product whose running sums stay near 0 */
    int64_t first_unit;       /* a unit is a tile of A against a tile of B */
    rf_partial_tile *partial; /* [unit - first_unit][slice][plane of A][plane of B] */
} rf_tiles_arguments;

/* Units are numbered band after band, and down each column of a band. */
typedef struct rf_band {
    int64_t strip, height, first, units;
} rf_band;

/* The band that starts `strip` tiles into the round. */
RF_INLINE rf_band rf_band_at(const rf_search_params *params, int64_t strip) {
    rf_band band;
    band.strip = rf_round_start(params) / RF_TILE + strip;
    band.height = rf_min(RF_BAND, rf_round_strips(params, RF_TILE) - strip);
    band.first = rf_first_needed(params, band.strip * RF_TILE);
    band.units = band.height * (params->places - band.first);
    return band;
}

#endif
