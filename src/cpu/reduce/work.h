/* What the parts of the CPU reductions share. docs/internals/reductions.md has the overview.
 *
 *   fold    a segmented reduction: one result for each segment of a matrix, or of two in step
 *   batch   consecutive segments that are reduced together, one in each SIMD lane ("lane")
 *   slice   a range of positions in every segment of a batch: what one thread reads at a time
 *   run     contiguous elements of one segment; short rows are runs of equal length
 *   panel   a tile whose rows cut across the segments, as when columns are reduced
 *   settle  to write a result whose rounding is proved; until then it is pending */
#ifndef RF_CPU_REDUCE_WORK_H
#define RF_CPU_REDUCE_WORK_H

#include "cpu/simd/lanes.h"

#include "core/nest.h"
#include "cpu/reduce/fold.h"
#include "exact/ball.h"

/* These files are compiled once for each instruction set. This declares a function that they
 * share, whose symbol gets the set's suffix. */
#define RF_SHARED(name, ...) name(__VA_ARGS__) __asm__(RF_SYMBOL(RF_ISA(name)))
#define RF_SYMBOL(name) RF_QUOTED(name)
#define RF_QUOTED(name) #name

enum {
    RF_TASK_WEIGHT = 1 << 17,   /* elements: tens of microseconds, worth waking a thread for */
    RF_HEAVIEST = 1 << 23,      /* the most for one task, so that even an exact one is soon over */
    RF_RUN_BYTES = 8192,        /* summed along a segment between two error bounds */
    RF_BLOCK_DEPTH = 256,       /* rows summed across segments between two error bounds */
    RF_INTERLEAVED_LANES = 256, /* lanes that a few columns may be spread over */
    RF_ONE_PANEL = 32,          /* rows that are never cut into several panels */
    RF_STAGED_BYTES = 16384,    /* a buffer for each operand */
    RF_MOST_SUPERACCS = 16,     /* of a worker: for the columns in a cache line of f32 */
    RF_GROUP = RF_FLOAT_LANES   /* segments that make whole vectors in either type */
};

/* The traversal. A position is an index into the order given here. */
typedef enum rf_layout {
    RF_ALONG,       /* row-major order, in runs */
    RF_TINY_ROWS,   /* the same, but the segments fill no vector, and are transposed into panels */
    RF_SINGLES,     /* the same, but each segment of a reduction is one element */
    RF_ACROSS,      /* row-major order; segments are rows that lie side by side in memory */
    RF_ENTRIES,     /* the entries of one CSR matrix */
    RF_ENTRY_PAIRS, /* for each row of two CSR matrices: the entries of one, then of the other */
} rf_layout;

/* What staging makes of a 64-bit integer in a weighted mean. */
typedef enum rf_word_part {
    RF_WHOLE_WORD, /* the integer, or NaN from 2^53 on, which leaves its segment to the exact pass
                    */
    RF_FIRST_BITS, /* there: all but its last 11 bits */
    RF_LAST_BITS
} rf_word_part;

typedef struct rf_fold {
    rf_context *context;
    rf_matrix x[2]; /* the second is another row of a metric, or weights */
    int operands;
    /* NULL unless the rows or columns of `x` span several loops. Its strides are then those of the
     * innermost, and the segments are its rows. */
    const rf_nest *nest;
    bool scattered; /* its segments are not in the order of their results */
    rf_segments segments;
    rf_layout layout;

    bool extreme, maximum, skip_nan;
    bool one_result;    /* an extreme of all the rows together */
    rf_formula formula; /* unless it is an extreme */
    int64_t ddof;
    rf_type type; /* RF_F32 or RF_F64: of the elements that kernels see */
    rf_type result;
    void *values;
    int64_t *indices;
    _Atomic int64_t *overflow; /* lowered to each result that RF_I64 does not hold */

    /* Whether kernels read the operands in place, without staging. Position p of a run in segment s
     * is then element p + s * gap. With a nest, only panels are direct, and runs may be `in_place`
     * where they do not cross a gap. */
    bool direct, in_place;
    bool spreads;   /* panels are in place but for their weights, which are one for each row */
    bool in_fields; /* integers are read at their own width: see fields.h */
    int64_t gap[2];
    double scale; /* unless it is 0, a power of two that staging multiplies the elements by */
    /* The type of an operand of 64-bit integers in a weighted mean, or 0. `x` then calls it f64, so
     * that its bits are staged as they are. */
    rf_type words[2];
    rf_word_part parts[2];

    int threads;
    int64_t task_weight; /* about how many elements a task reads */
    int64_t batch_size;  /* a multiple of RF_GROUP */
    int superaccs;       /* of each worker */
    struct rf_worker *workers;
} rf_fold;

enum { RF_STATE_VECTORS = 11 };

/* The partial results of RF_LANES segments: sums, or else extremes. */
typedef union rf_fold_state {
    struct {
        rf_ball sum[3]; /* as superacc.h lists them */
        rf_lane_mask saw_nan;
        rf_lane skipped; /* with skip_nan, how many elements were left out */
    };
    struct {
        rf_lane best;
        rf_lane_mask where; /* counted in positions from the segment's first; -1 if none */
        rf_lane rest;       /* of a long integer that has been chosen: what it has beyond `best` */
    };
    rf_lane vector[RF_STATE_VECTORS]; /* for moving whole lanes */
} rf_fold_state;

_Static_assert(sizeof(rf_fold_state) == RF_STATE_VECTORS * sizeof(rf_lane),
               "`vector` covers it all");

RF_INLINE rf_extreme rf_choice_of(const rf_fold_state *states, int64_t lane) {
    const rf_fold_state *state = &states[lane / RF_LANES];
    return (rf_extreme){state->best[lane % RF_LANES], state->where[lane % RF_LANES]};
}

RF_INLINE void rf_set_choice(rf_fold_state *states, int64_t lane, rf_extreme choice) {
    states[lane / RF_LANES].best[lane % RF_LANES] = choice.value;
    states[lane / RF_LANES].where[lane % RF_LANES] = choice.index;
}

/* Extremes compare keys. Elements keep their own width, and a minimum is the maximum of elements
 * with the sign flipped. Nothing is rounded, so there is nothing to prove. */
RF_INLINE rf_lane rf_flipped(rf_lane x, rf_lane sign) {
    return (rf_lane)((rf_lane_mask)x ^ (rf_lane_mask)sign);
}

RF_INLINE rf_lane rf_sign_for(rf_type type, const rf_fold *fold) {
    return rf_splat_as(type, fold->maximum ? 0.0 : -0.0);
}

/* The most vectors that a kernel keeps for RF_LANES segments between panels. */
enum { RF_RUNNING_VECTORS = 14 };

/* The vectors that hold `lanes` lanes, rounded up to whole groups. */
RF_INLINE int64_t rf_vectors_in(int64_t lanes) {
    return rf_divide_up(lanes, RF_GROUP) * (RF_GROUP / RF_LANES);
}

typedef struct rf_counted_superacc {
    rf_superacc superacc;
    int64_t skipped;
} rf_counted_superacc;

/* One thread's memory. Arrays of vectors have one for each RF_LANES segments of a batch. */
typedef struct rf_worker {
    rf_lane staged[2][RF_STAGED_BYTES / RF_VECTOR_BYTES];
    rf_fold_state *states; /* of the latest slice */
    rf_fold_state *kept;   /* of all this thread's slices, when threads share a batch */
    rf_lane *running, *pivots;
    uint8_t *pending;
    rf_counted_superacc *superaccs;
    int64_t *results; /* if they are scattered: a batch's values, and then its indices */
    rf_extreme best;  /* for one_result */
    double best_rest;
    double guess[3]; /* anchors that suited the latest runs */
    int64_t fallbacks;
    rf_scratch scratch;
} rf_worker;

RF_INLINE void rf_improve_best(const rf_fold *fold, rf_worker *worker, rf_extreme choice,
                               double rest) {
    worker->best = rf_choose_rounded(worker->best, choice, worker->best_rest - rest, fold->maximum);
    worker->best_rest = worker->best.index == choice.index ? rest : worker->best_rest;
}

/* One try at a batch's sums. terms.h explains the two ways to add. */
typedef struct rf_attempt {
    bool anchored;
    bool shifted; /* var and std: of the elements less the segment's pivot */
} rf_attempt;

typedef struct rf_batch {
    const rf_fold *fold;
    rf_worker *owner; /* holds the batch's states, pivots and pending bits */
    bool shared;      /* read by all threads, a slice each */
    int64_t first;    /* the segment in lane 0 */
    void *values;     /* where its result goes; either may be NULL */
    int64_t *indices;
    int64_t begin, end; /* the lanes to work on; kernels need `begin` to start a group */
    bool retry;         /* only lanes with a pending bit still need a result */
    rf_attempt attempt;
} rf_batch;

/* Positions `from` up to `to` of each segment of a batch, counted from the segment's first. */
typedef struct rf_slice {
    const rf_batch *batch;
    rf_worker *worker;
    int64_t from, to;
} rf_slice;

/* Sets the worker's states to what a slice holds. */
typedef void (*rf_read_fn)(const rf_slice *slice);

/* Adds to the states of a batch those of other elements of its segments. */
typedef void (*rf_merge_fn)(const rf_batch *batch, void *into, const void *from);

RF_INLINE bool rf_is_pending(const rf_batch *batch, int64_t lane) {
    return !batch->retry || batch->owner->pending[lane / RF_LANES] >> (lane % RF_LANES) & 1;
}

/* The value that replaces a skipped NaN, so that it adds nothing. */
RF_INLINE double rf_filler(const rf_batch *batch, int64_t lane) {
    return batch->attempt.shifted ? batch->owner->pivots[lane / RF_LANES][lane % RF_LANES] : 0;
}

/* Whether it is a reduction of long integers. Others have the states of doubles. */
RF_INLINE bool rf_folds_integers(const rf_fold *fold) {
    return fold->operands == 1 && rf_is_long_integer(fold->x->type);
}

/* The states of a worker's latest slice. Those of integers are kept in its running vectors. */
RF_INLINE void *rf_states_of(const rf_fold *fold, const rf_worker *worker) {
    return rf_folds_integers(fold) ? (void *)worker->running : worker->states;
}

/* How many elements a segment has, implied zeros included. */
RF_INLINE int64_t rf_segment_length(const rf_fold *fold, int64_t segment) {
    return rf_segment_start(&fold->segments, segment + 1) -
           rf_segment_start(&fold->segments, segment);
}

/* ---- schedule.c ---- */

/* Settles every segment, on the context's threads. Sets the members from `threads` on. */
rf_status RF_SHARED(rf_fold_run, rf_fold *fold);

/* Adds the terms of every segment to one superaccumulator instead. */
rf_status RF_SHARED(rf_fold_accumulate, rf_fold *fold, rf_superacc *superacc);

/* ---- slices.c ---- */

/* Adds to the first `sums` balls of a state those of other elements of its segments. */
void RF_SHARED(rf_merge_sums, int sums, rf_fold_state *into, const rf_fold_state *from);

/* Calls `read` on slices that cover the batch: one, unless it is shared. Given `merge`, it leaves
 * the states of whole segments with the batch's owner. */
rf_status RF_SHARED(rf_run_slices, const rf_batch *batch, rf_read_fn read, rf_merge_fn merge);

/* ---- Each writes a batch's results. It can fail only by being cancelled ---- */

rf_status RF_SHARED(rf_settle_extremes, rf_batch *batch);
rf_status RF_SHARED(rf_settle_sums, rf_batch *batch);
rf_status RF_SHARED(rf_settle_exactly, const rf_batch *batch);
rf_status RF_SHARED(rf_settle_singles, const rf_batch *batch);
rf_status RF_SHARED(rf_settle_integers, const rf_batch *batch);

/* The last step of an extreme, once the owner's states hold the best stored element of each. */
void RF_SHARED(rf_write_extremes, const rf_batch *batch);

/* The part of it that stores them. */
void RF_SHARED(rf_store_choices, const rf_batch *batch);

/* ---- Each sets the worker's states to what a slice holds ---- */

void RF_SHARED(rf_gather_along, const rf_slice *slice);
void RF_SHARED(rf_gather_across, const rf_slice *slice);
void RF_SHARED(rf_search_along, const rf_slice *slice);
void RF_SHARED(rf_search_across, const rf_slice *slice);

/* For a fold that is `in_fields`, which it should be if it suits them. */
void RF_SHARED(rf_gather_fields, const rf_slice *slice);
bool RF_SHARED(rf_suits_fields, const rf_fold *fold);

/* The same for the leading lanes that are short rows. Returns the first lane that is left. */
int64_t RF_SHARED(rf_gather_short, const rf_slice *slice);

/* Calls `read`, which walks panels. If there are few segments, it spreads each over several lanes
 * and merges those. */
void RF_SHARED(rf_read_interleaved, const rf_slice *slice, rf_read_fn read, rf_merge_fn merge);

/* ---- results.c ---- */

/* How many elements count in each segment of vector v. */
rf_lane RF_SHARED(rf_element_counts, const rf_batch *batch, int64_t v);

/* Writes the results that are proved, and sets the pending bits of the others. True if none is. */
bool RF_SHARED(rf_finish_sums, const rf_batch *batch);

/* ---- few_rows.c ---- */

/* For a batch that has few rows, the second is a first try that does what rf_finish_sums does. */
bool RF_SHARED(rf_has_few_rows, const rf_batch *batch);
bool RF_SHARED(rf_settle_few_rows, const rf_batch *batch);

/* ---- fill.c, exact.c and integers.c ---- */

rf_status RF_SHARED(rf_fill_matrix, rf_context *context, const rf_fill_job *job);

/* Adds `count` positions of a segment, from `position` on, without rounding. */
void RF_SHARED(rf_add_exactly, const rf_fold *fold, rf_worker *worker, int64_t segment,
               int64_t position, int64_t count, rf_counted_superacc *into);

/* The same for a reduction of integers, whose positions need no segment. */
void RF_SHARED(rf_accumulate_integers, const rf_fold *fold, int64_t position, int64_t count,
               rf_superacc *into);

#endif
