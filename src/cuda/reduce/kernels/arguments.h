/* What the host and the kernels of the reductions agree on. Both C and CUDA compile this. */
#ifndef RF_CUDA_REDUCE_KERNELS_ARGUMENTS_H
#define RF_CUDA_REDUCE_KERNELS_ARGUMENTS_H

#include "core/extremes.h"
#include "core/nest.h"
#include "cuda/runtime/kernels/status.h"
#include "exact/superacc.h"

/* The states, as X(name, Type, sums, ...). A walker has a kernel for each, in f32 and in f64. */
#define RF_SUM_STATES(X, ...)                                                                      \
    X(total, Total, 1, __VA_ARGS__)                                                                \
    X(squares, Squares, 1, __VA_ARGS__)                                                            \
    X(moments, Moments, 2, __VA_ARGS__)
#define RF_REDUCTION_STATES(X, ...)                                                                \
    RF_SUM_STATES(X, __VA_ARGS__)                                                                  \
    X(extreme, Extreme, 1, __VA_ARGS__)
#define RF_METRIC_STATES(X, ...)                                                                   \
    X(dot, Dot, 1, __VA_ARGS__)                                                                    \
    X(cosine, Cosine, 3, __VA_ARGS__)                                                              \
    X(distance, Distance, 1, __VA_ARGS__)
#define RF_NESTED_STATES(X, ...)                                                                   \
    RF_REDUCTION_STATES(X, __VA_ARGS__)                                                            \
    X(weighted, Weighted, 2, __VA_ARGS__)

/* Room in the workspace for one partial state: three doubles a sum, and two counts. */
#define RF_PARTIAL_BYTES(sums) (24 * (sums) + 16)

/* Blocks of the strided walker that share a multiprocessor, as their registers allow. */
#define RF_STRIDED_BLOCKS(f64, sums) ((sums) + (f64) > 2 ? 2 : 5 - (sums) - (f64))

/* The same of the nested walkers, and the elements that a thread of theirs has in flight. */
#define RF_NESTED_BLOCKS(f64, sums) ((sums) + (f64) > 2 ? 2 : (sums) + (f64) > 1 ? 3 : 4)
#define RF_NESTED_BATCH(size) ((size) == 8 ? 8 : 16)

/* Shared memory for a batch of ragged segments. Each lane has its run, a spare item, its marks and
 * a byte to round up. Each slot, and a spare, has a narrow state, a bound and an owner. */
#define RF_BATCH_BYTES(f64, sums)                                                                  \
    (RF_WARP_LANES * ((RF_BATCH_RUN + 1) * (4 << (f64)) + 4 * RF_BATCH_TILES + 1) +                \
     (RF_BATCH_SLOTS + 1) * (((f64) ? 32 * (sums) : 16 * (sums) + 8) + 3))

/* The batches that share a multiprocessor. f64 is bound by its 228 KiB, less one for each block. */
#define RF_BATCH_BLOCKS(f64, sums)                                                                 \
    ((f64) ? (228 << 10) / (RF_BATCH_BYTES(f64, sums) + 1024) : RF_RESIDENT_WARPS)

enum {
    RF_WARP_LANES = 32,
    RF_RESIDENT_WARPS = 24, /* on a multiprocessor, of the walkers that stage tiles */

    RF_PACK_BYTES = 16, /* the widest load or store */

    RF_STRIDED_THREADS = 256,
    RF_STRIDED_BATCH = 16, /* elements that a thread has in flight, of both operands together */

    RF_NESTED_PACKS = 4,   /* in a batch of packs */
    RF_SHORT_LENGTH = 16,  /* at most, of the segments that a thread takes several of */
    RF_SHORT_SEGMENTS = 4, /* how many it takes */

    RF_SMALL_THREADS = 512, /* at most */
    RF_SMALL_BATCH = 4,

    RF_BATCH_SEGMENTS = 192, /* at most */
    RF_BATCH_SLOTS = 96,     /* for those of them that are not empty */
    RF_BATCH_TILES = 3,      /* for their items */
    RF_BATCH_RUN = 31,       /* a lane's items in a tile: odd, and their marks fit a word */
    RF_SEGMENT_WEIGHT = 16,  /* finishing a ragged segment takes as long as this many elements */
    RF_LEAST_SHARE = 1024,   /* elements that are worth a warp of their own */

    RF_EXACT_BLOCKS = 5,                            /* on a multiprocessor */
    RF_EXACT_WARPS = 4,                             /* in a block */
    RF_WARP_SCRATCH_BYTES = 8 * 8 * (1 + RF_LIMBS), /* eight superaccumulators of one sum */
    RF_LEAST_PIECE = 256, /* terms that are worth a warp of the exact pass */

    RF_FILL_THREADS = 128,
    RF_FILL_PACKS = 8,     /* for each thread */
    RF_PLAIN_THREADS = 256 /* in a block of the remaining kernels */
};

/* ---- The workspace. The worklist and the arrivals are zero between calls. ---- */

/* The exact state of a segment that several warps share. */
typedef struct rf_shared_superacc {
    rf_superacc superacc;
    int64_t nans; /* that were skipped; for a weighted mean, the sum of rf_not_finite_in */
    int64_t segment;
    uint32_t first_piece, arrivals;
} rf_shared_superacc;

/* The segments that wait for the exact pass. */
typedef struct rf_worklist {
    unsigned long long listed;      /* may exceed the list's length */
    unsigned long long shared;      /* upper word: superaccumulators in use; lower: their pieces */
    unsigned long long requests[2]; /* for a superaccumulator, by long and by huge segments */
    uint32_t finished_blocks, padding;
} rf_worklist;

typedef struct rf_fold_workspace {
    rf_worklist *worklist;
    rf_shared_superacc *superaccs;
    uint32_t *arrivals;
    int64_t *list;
    void *partials;
    int64_t superacc_count, arrival_count, list_length, partial_bytes;
} rf_fold_workspace;

/* ---- A reduction or a paired metric, on device data ---- */

typedef struct rf_fold_task {
    /* b only if `paired`. In a metric, a sparse one with a single row is broadcast. In a weighted
     * mean, b holds the weights. */
    rf_matrix a, b;
    /* Unless both are NULL, a and b stand for these, whose rows are the segments. They are on the
     * host: see rf_unfolded_task. */
    const rf_unfolding *arrays[2];
    rf_segments segments;
    rf_formula formula; /* unless `extreme` */
    rf_type type;       /* RF_F32 or RF_F64: what the kernels for floats read elements as */
    rf_type result;
    bool paired, by_column, extreme, maximum, skip_nan;
    int64_t ddof;
    void *values;
    int64_t *indices;
    int64_t first_result; /* of the whole call, for reporting an overflow */

    rf_fold_workspace work;
    int64_t huge; /* terms: half the superaccumulators suffice for all segments this long */
    rf_device_status *status;
} rf_fold_task;

RF_INLINE bool rf_is_weighted_mean(const rf_fold_task *task) {
    return task->formula == RF_FORMULA_WEIGHTED_MEAN;
}

/* What the exact pass gets in place of a task that has `arrays`. */
typedef struct rf_unfolded_task {
    rf_fold_task task;
    rf_unfolding arrays[2];
} rf_unfolded_task;

typedef struct rf_rows_arguments {
    rf_fold_task task;
    int lane_bits; /* 2^lane_bits lanes share a segment */
    int span;      /* segments for each warp */
    int tile;      /* elements staged at a time */
    int capacity;  /* that, rounded up to whole packs */
    int tile_rows; /* the whole segments among them */
} rf_rows_arguments;

typedef struct rf_ragged_arguments {
    rf_fold_task task;
    const void *firsts; /* the first item of each segment, or NULL if no array lists them */
    rf_storage first_type;
    bool narrow;                /* they are listed, and none exceeds INT32_MAX */
    int64_t plain_items;        /* their count, if contiguous and of the result type; else 0 */
    int long_warps, long_share; /* the first `long_warps` warps take `long_share` shares each */
} rf_ragged_arguments;

/* Element k of segment s is at s * between + k * step. */
typedef struct rf_strides {
    int64_t between, step;
} rf_strides;

typedef struct rf_small_arguments {
    rf_fold_task task;
    rf_strides a;
} rf_small_arguments;

typedef struct rf_strided_arguments {
    rf_fold_task task;
    rf_strides a, b;
    int strip_width, lanes; /* segments in a block; threads for each segment */
    bool across;            /* neighbouring threads have neighbouring segments */
    bool packed;            /* elements are read in aligned packs */
    bool transposed;        /* `a` is the transpose of the caller's matrix: map indices back */
    uint32_t strips, pieces;
    int64_t piece_length;
} rf_strided_arguments;

/* One digit of a number in a mixed radix. It counts the steps of a loop. */
typedef struct rf_digit {
    rf_loop loop;
    uint64_t inverse; /* UINT64_MAX / loop.length */
} rf_digit;

/* How a thread of the nested walker reads a batch. */
typedef enum rf_batch_form {
    RF_ONE_BY_ONE,
    RF_IN_PACKS,
    RF_TRANSPOSED /* narrow elements of neighbouring segments, in words that lanes then exchange */
} rf_batch_form;

typedef struct rf_nested_arguments {
    rf_fold_task task;
    /* Lowest first: the digits of a segment's number, and then those of a batch's. */
    int kept, reduced;
    bool narrow; /* every number, offset and place is below 2^31 in size */
    rf_digit digits[RF_MOST_AXES];

    /* A run of the loop that is `cut` makes `spacing` batches, which digit `cut_digit` counts. Each
     * is a loop of its own, `step`, though only the first `full_batches` take its last step. */
    rf_loop cut, step;
    int64_t batches, spacing, full_batches;
    int cut_digit;
    rf_batch_form form;
    int pack_bits; /* a pack has 2^pack_bits elements */
    int skew;      /* how many elements the data begins beyond an aligned pack */
    bool skewed;   /* some runs are not whole aligned packs */

    int inner;              /* segments that neighbouring threads have */
    int strip_width, lanes; /* segments in a block; threads for each segment */
    int inner_inverse,
        lanes_inverse; /* 2^16 over each, rounded up: they divide a thread's number */
    uint32_t pieces;
} rf_nested_arguments;

typedef struct rf_short_arguments {
    rf_fold_task task;
    int kept;
    bool narrow;
    rf_digit digits[RF_MOST_AXES];
    int64_t offsets[2][RF_SHORT_LENGTH]; /* of a segment's elements and weights, from its first */
} rf_short_arguments;

typedef struct rf_superacc_arguments {
    rf_fold_task task;
    rf_shared_superacc *superaccs; /* one for each segment */
    int64_t pieces;                /* of each segment */
} rf_superacc_arguments;

/* What the entries of one sparse column are scattered into. It starts as zero bytes. */
typedef union rf_column_cell {
    struct {
        double hi[2], lo[2], radius[2];
        unsigned long long nans;
    } sums;
    struct {
        unsigned long long rank, earliness;
    } best;
} rf_column_cell;

typedef struct rf_scatter_arguments {
    rf_fold_task task;
    int64_t first_col, cols;           /* the window that has cells */
    int lane_bits;                     /* 2^lane_bits threads share a row */
    bool locate;                       /* the second pass of an extreme */
    const rf_column_cell *denominator; /* of a weighted mean */
} rf_scatter_arguments;

typedef struct rf_weights_arguments {
    rf_fold_task task;
    rf_matrix weights;           /* with the segments in its row-major order */
    rf_column_cell *denominator; /* that all segments share, or NULL */
    int lane_bits;               /* 2^lane_bits threads share a segment */
} rf_weights_arguments;

/* ---- Integers ---- */

typedef struct rf_integer_arguments {
    rf_fold_task task;
    rf_shared_superacc *superaccs; /* unless NULL, each segment's sums are added to its own */
    int64_t tile;                  /* a segment of more items has a partial state for each tile */
    int span;                /* segments for each warp; for CSR columns, threads for each row */
    int64_t first_col, cols; /* CSR columns: the window that has states */
    bool locate;             /* and the second pass of an extreme */
} rf_integer_arguments;

typedef struct rf_inexact_arguments {
    rf_matrix x;               /* dense */
    unsigned long long *first; /* lowered to the position of each find */
} rf_inexact_arguments;

/* ---- Fill and mask ---- */

/* Each warp of a fill that is not plain has one in dynamic shared memory. */
typedef struct rf_fill_warp_scratch {
    rf_superacc superacc;
    rf_scratch scratch;
} rf_fill_warp_scratch;

typedef struct rf_fill_arguments {
    rf_fill_job job;
    int64_t first_col; /* what the formula takes for column 0 */
    rf_device_status *status;
} rf_fill_arguments;

typedef struct rf_mask_arguments {
    rf_mask_job job;
    rf_device_status *status;
} rf_mask_arguments;

#endif
