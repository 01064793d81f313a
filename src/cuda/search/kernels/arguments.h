/* What the host hands to the all-pairs kernels. Both C and CUDA compile this. */
#ifndef RF_CUDA_SEARCH_KERNELS_ARGUMENTS_H
#define RF_CUDA_SEARCH_KERNELS_ARGUMENTS_H

#include "cuda/gemm/shape.h"
#include "cuda/runtime/kernels/status.h"
#include "exact/bit_counts.h"
#include "exact/filter.h"
#include "exact/pair.h"
#include "search/engine.h"
#include "search/selection.h"

enum {
    RF_PAIRS_THREADS = RF_GEMM_THREADS, /* in a block, unless a kernel says otherwise */
    RF_WIDE_LANE_BITS = 7,              /* long rows are shared by four warps */
    RF_MOST_PANEL_ROWS = 1 << 24
};

/* Terms of 8-bit integers are below 2^18. So many add up to less than 2^53, and plain sums of them
 * round nothing. */
#define RF_MOST_WHOLE_COLS ((int64_t)1 << 35)

/* Whether rows can be read four elements at a time, as f32: floats of 2 or 4 bytes, and bytes. */
RF_INLINE bool rf_is_aligned(const rf_matrix *x) {
    const int64_t size = rf_type_size(x->type);
    return !rf_is_sparse(x) && size <= 4 && rf_is_integer(x->type) == (size == 1) &&
           x->col_stride == 1 && ((uintptr_t)x->data & (uintptr_t)(4 * size - 1)) == 0 &&
           (x->row_stride | x->cols) % 4 == 0;
}

RF_INLINE bool rf_are_aligned(const rf_matrix *a, const rf_matrix *b) {
    return rf_type_size(a->type) == rf_type_size(b->type) && rf_is_aligned(a) && rf_is_aligned(b);
}

/* ---- Panels: consecutive rows of a matrix on the device, and what engines derive from them ----
 */

/* The tiles and the index multiply rows that are divided by `power`, the power of two just above
 * their norm. From such a scaled dot product, rf_prefilter_range gives every metric by the rows'
 * factors and biases. All three are NaN if the row is out of range: it is not finite, or its
 * products might overflow or underflow. */
typedef struct __attribute__((aligned(16))) rf_row_scale {
    double factor, bias, power;
    int64_t nonzeros; /* unless a centre was subtracted */
} rf_row_scale;

/* A packed row of a panel that is sorted by cell. */
typedef struct rf_cell_member {
    uint32_t row, cell;
    float radius; /* of exact/cells.h, for a row of B */
} rf_cell_member;

typedef struct rf_cuda_panel {
    rf_matrix x;   /* just these rows. CSR offsets need not start from 0 */
    int64_t first; /* the index of its row 0 in the whole matrix */
    int lane_bits; /* 2 to this many threads share one row: at most a warp, or RF_WIDE_LANE_BITS */
    rf_row_summary *summaries;
    rf_row_scale *scales;
    /* Each engine's own two arrays. */
    void *packed, *table;
    rf_cell_member *members; /* NULL if those have the rows in their own order */
    /* Sparse: the length of the table, and a chunk has 2 to this many rows. */
    int64_t slots;
    int chunk_bits;
} rf_cuda_panel;

/* The row that is packed in place n. Padding stands for itself. */
RF_INLINE int64_t rf_member_row(const rf_cuda_panel *panel, int64_t n) {
    return panel->members && n < panel->x.rows ? panel->members[n].row : n;
}

typedef struct rf_statistics_arguments {
    rf_cuda_panel panel;
    rf_metric metric;
    const double *centre;         /* subtracted from every row, unless NULL */
    unsigned long long *nonzeros; /* added to, unless NULL */
    bool shifts;                  /* a correlation's dense rows may be shifted */
} rf_statistics_arguments;

typedef struct rf_centre_arguments {
    rf_cuda_panel panel;
    rf_metric metric;
    double *centre;         /* a value for each column; with a frame, then the spread of each */
    rf_filter_frame *frame; /* NULL for the tiles */
} rf_centre_arguments;

/* A cosine's centre needs the norms of its sample. Without summaries every block finds them anew,
 * which is cheap for dense rows up to this length. */
enum { RF_CENTRE_THREADS = 1024, RF_MOST_UNSUMMARISED_COLS = 8192 };

enum { RF_PROBES = 1024 };

/* Whether element n of a scattered sample of a dense matrix is not zero. The multipliers are 2^64
 * over the plastic number and its square, which fill a rectangle evenly. */
RF_INLINE bool rf_probe(const rf_matrix *x, uint32_t n) {
    const uint64_t row = rf_multiply_high(n * 0xc13fa9a902a6328fU, (uint64_t)x->rows);
    const uint64_t col = rf_multiply_high(n * 0x91e10da5c79e7b1dU, (uint64_t)x->cols);
    return rf_element(x, (int64_t)row, (int64_t)col) != 0;
}

typedef struct rf_probe_arguments {
    rf_matrix x;
    int32_t *nonzeros;
} rf_probe_arguments;

/* ---- Lists of pairs ---- */

/* A closed entry holds a pair's rounded value, and an open one the nearest that this may turn out
 * to be. Distances are negated, so that a higher score is always nearer. From its top, the tag
 * holds the row within the round, the index in B, and the open bit. */
typedef struct __attribute__((aligned(16))) rf_entry {
    double score;
    uint64_t tag;
} rf_entry;

enum { RF_TAG_ROW_BITS = 22, RF_TAG_INDEX_BITS = 41, RF_TAG_OPEN = 1 };

/* The most rows in a round; and the most if B has few. */
enum { RF_ROUND_ROWS = 1 << 15, RF_TALLEST_ROUND = 1 << (RF_TAG_ROW_BITS - 1) };

/* The index of a place that no pair has taken. */
#define RF_NO_INDEX (((int64_t)1 << RF_TAG_INDEX_BITS) - 1)

RF_INLINE rf_entry rf_entry_of(double score, int64_t row, int64_t index, bool open) {
    const rf_entry entry = {score,
                            ((uint64_t)row << RF_TAG_INDEX_BITS | (uint64_t)index) << 1 | open};
    return entry;
}

RF_INLINE int64_t rf_entry_row(rf_entry entry) {
    return (int64_t)(entry.tag >> 1 >> RF_TAG_INDEX_BITS);
}

RF_INLINE int64_t rf_entry_index(rf_entry entry) {
    return (int64_t)(entry.tag >> 1) & RF_NO_INDEX;
}

/* A NaN score precedes nothing. */
RF_INLINE bool rf_precedes(rf_entry a, rf_entry b) {
    return rf_ranks_before(a.score, rf_entry_index(a), b.score, rf_entry_index(b));
}

/* Row i's threshold of matches, and its first one of neighbours. */
RF_INLINE rf_entry rf_cutoff_entry(const rf_pairs_job *job, int64_t i) {
    return rf_entry_of(rf_score(job->metric, rf_cutoff_of(job, i)), 0, RF_NO_INDEX, false);
}

/* Writes one place of the result of `nearest`. */
RF_INLINE void rf_store_neighbour(const rf_pairs_job *job, int64_t place, rf_entry entry) {
    const bool taken = rf_entry_index(entry) != RF_NO_INDEX;
    job->indices[place] = taken ? rf_entry_index(entry) : -1;
    rf_store(job->values, job->type, place, taken ? rf_score(job->metric, entry.score) : rf_nan());
}

/* ---- Sinks: where engines leave their pairs ---- */

typedef struct rf_list_counts {
    unsigned long long entries, open; /* offered, whether or not they fitted */
    unsigned long long in_vain;    /* refined, and then farther than the threshold. Ties are not */
    unsigned long long merges;     /* blocks that have begun to read the bound matrix */
    unsigned long long sure;       /* open matches that a filter expects to pass */
    unsigned long long chunks;     /* of marked groups that a filter's launch has asked for */
    unsigned long long heavy_rows; /* those with more entries than `heavy_row` */
} rf_list_counts;

/* A round is some rows of A against all of B. The matrix sink lists only open pairs; the others
 * list each pair that precedes its row's threshold. */
typedef struct rf_cuda_sink {
    rf_goal goal;
    /* Its rows are the round's. The matrix has its column `first_col` at job.values. */
    rf_pairs_job job;
    int64_t first_col;
    bool triangle; /* pairs below the diagonal are left out, or mirrored in a matrix */

    rf_entry *entries;
    rf_list_counts *counts;
    int64_t capacity, open_limit; /* engines give up beyond this many entries, or open ones */
    uint32_t *row_counts;         /* 2 to `spacing_bits` words apart */
    int spacing_bits;
    /* Row r's entries go to `grouped` from row_starts[r] on. Until then, a launch may use both. */
    rf_entry *grouped;
    uint32_t *row_starts;
    int64_t grouped_bytes;
    uint32_t heavy_row; /* with more entries, the whole grid refines a row, not one block */

    rf_entry cutoff; /* rf_cutoff_entry, unless each row has its own */
    rf_entry *top_k; /* nearest: each row's best k so far, in order. The last is its threshold */
    int64_t k;
    /* Nearest's first launches write every pair to this bound matrix, and list nothing. A filter
     * writes upper bounds, and other engines entries. */
    float *bounds;
    bool bounds_are_entries;
} rf_cuda_sink;

/* ---- Engines ---- */

/* One launch takes the round's rows against some tiles of B's panel: `places` of them, from
 * position `place` in the order of visits. Position p is tile p * stride mod `tiles`. */
typedef struct rf_search_params {
    rf_cuda_panel a, b;
    rf_cuda_sink sink;
    int64_t place, places, stride, tiles;
    rf_device_status *status;
} rf_search_params;

/* The round's first row within A's panel. */
RF_INLINE int64_t rf_round_start(const rf_search_params *params) {
    return params->sink.job.first_row - params->a.first;
}

/* Tile `n` of the launch. */
RF_INLINE int64_t rf_visited_tile(const rf_search_params *params, int64_t n) {
    const int64_t place = params->place + n;
    return params->stride == 1 ? place : place * params->stride % params->tiles;
}

/* A row of the round in the bound matrix. It has a bound for each row of the launch's tiles, in
 * turn. */
RF_INLINE float *rf_bounds_row(const rf_search_params *params, int64_t row) {
    return params->sink.bounds + row * params->places * RF_TILE;
}

RF_INLINE rf_entry *rf_bound_entries(const rf_search_params *params, int64_t row) {
    return (rf_entry *)params->sink.bounds + row * params->places * RF_TILE;
}

/* How much of such a row is written. Entries are in the order of B, with none for its padding. */
RF_INLINE int64_t rf_bounds_width(const rf_search_params *params) {
    const int64_t padded = params->places * RF_TILE,
                  left = params->b.x.rows - params->place * RF_TILE;
    return params->sink.bounds_are_entries ? rf_min(padded, left) : padded;
}

/* In a triangle, the launch's first tile that is not wholly below the diagonal for row `i` of A's
 * panel. Otherwise 0. */
RF_INLINE int64_t rf_first_needed(const rf_search_params *params, int64_t i) {
    const int64_t diagonal = (params->a.first + i - params->b.first) / RF_TILE - params->place;
    return params->sink.triangle ? rf_min(rf_max(diagonal, 0), params->places) : 0;
}

/* How many groups of `height` rows of A's panel the round touches. */
RF_INLINE int64_t rf_round_strips(const rf_search_params *params, int64_t height) {
    const int64_t start = rf_round_start(params);
    return rf_divide_up(start % height + params->sink.job.row_count, height);
}

/* ---- Lists ---- */

enum { RF_LIST_THREADS = 128, RF_MOST_LIST_THREADS = 1024 };

typedef struct rf_list_arguments {
    rf_search_params params;
    int64_t from, to; /* refining: the entries, as far as the list has them */
} rf_list_arguments;

/* How many candidates are refined first for k neighbours. The spare ones allow for bounds that rank
 * them differently than their values will. */
enum { RF_SPARE_CANDIDATES = 16 };

RF_INLINE int64_t rf_first_candidates(int64_t k) {
    return k + k / 8 + RF_SPARE_CANDIDATES;
}

#endif
