/* One suite for every back end. A case describes problems; agree() solves each on the reference and
 * on every target, and compares the bytes. Any cases_*.c in this folder is part of it. */
#ifndef SUITE_H
#define SUITE_H

#include <stdio.h>
#include <stdlib.h>

#include "core/matrix.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

/* ---- Cases and checks ---- */

void register_case(const char *name, void (*run)(void), bool needs_gpu);

#define DEFINE_CASE(name, needs_gpu)                                                               \
    static void case_##name(void);                                                                 \
    __attribute__((constructor)) static void register_##name(void) {                               \
        register_case(#name, case_##name, needs_gpu);                                              \
    }                                                                                              \
    static void case_##name(void)

#define CASE(name) DEFINE_CASE(name, false)
#define GPU_CASE(name) DEFINE_CASE(name, true) /* skipped unless the targets are GPUs */

/* Marks the running case as skipped if `cannot_run`, and passes that on. The case then returns. */
bool skip_if(bool cannot_run, const char *why);

/* Marks the running case as failed, and lets it go on. */
void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

bool has_failed(void);

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : fail("%s:%d: %s [%s]", __FILE__, __LINE__, #condition, rf_message()))

/* For a fault of the suite's own, such as no memory for test data. */
_Noreturn void give_up(const char *why);
void *allocate(int64_t count, size_t size); /* zeroed */

/* --small: the run is emulated or instrumented, so cases keep to fewer and smaller problems. */
extern bool small_run;

static inline int64_t scaled(int64_t usual, int64_t small) {
    return small_run ? small : usual;
}

/* ---- Random numbers: each case starts from the seed and its own name ---- */

void seed_random(uint64_t seed);
uint64_t random_bits(void);
int64_t random_between(int64_t least, int64_t most);
double random_unit(void);
double random_normal(void);

static inline bool one_in(int64_t n) {
    return random_between(1, n) == 1;
}

/* For a list of every element type: {RF_ELEMENT_TYPES(TYPE_ID)}. */
#define TYPE_ID(id, Stored, kind, result, load) id,

#define RANDOM_OF(array) ((array)[random_between(0, COUNT_OF(array) - 1)])

/* ---- Data ---- */

typedef enum data_kind {
    NORMAL,
    FAR_FROM_ORIGIN,
    WIDE_EXPONENTS,
    SUBNORMAL,
    NEAR_OVERFLOW,
    TINY,
    HUGE_SQUARES,
    INTEGER_TIES,
    COUNTS,
    PIXELS,
    F32_VALUES,
    FEW_DISTINCT_ROWS,
    CROWDED,
    MOSTLY_ZERO,
    DISJOINT,
    ORTHOGONAL,
    ROW_SCALES,
    OUTLIERS,
    CANCELLING,
    BESIDE_A_TIE,
    SIGNED_ZEROS,
    NOT_FINITE,
    DATA_KINDS
} data_kind;

const char *kind_name(data_kind kind);

/* Row-major values that suit `type`. The caller frees them. */
double *make_values(data_kind kind, rf_type type, int64_t rows, int64_t cols);

typedef enum layout {
    PACKED,
    PADDED,
    COLUMN_MAJOR,
    REVERSED,
    SPREAD,
    CSR32,
    CSR64,
    LAYOUTS
} layout;

/* Memory that ends at an unmapped page, so that reading past it faults. */
typedef struct fenced {
    char *bytes;
    size_t size;
} fenced;

fenced fence(size_t size);
void unfence(fenced block);

/* A matrix on the host, and the blocks that hold it. Gaps between elements hold NaN. */
typedef struct sample {
    rf_matrix view;
    fenced data, offsets, columns;
    char name[96];
} sample;

sample sample_of(const double *values, rf_type type, int64_t rows, int64_t cols, layout how);
sample make_sample(data_kind kind, rf_type type, int64_t rows, int64_t cols, layout how);
void free_sample(sample *x);

/* An array of any rank on the host. Its elements are those of `store`, which is one row. */
enum { MOST_SAMPLE_AXES = 6 };

typedef struct array_sample {
    sample store;
    int rank;
    int64_t shape[MOST_SAMPLE_AXES], strides[MOST_SAMPLE_AXES];
} array_sample;

/* Stores row-major values with the given strides. Where one is 0, the last value stays. */
array_sample array_sample_of(const double *values, rf_type type, int rank, const int64_t *shape,
                             const int64_t *strides);

/* The strides of an array without gaps, whose axes lie in memory in the given order. */
void strides_in_order(int rank, const int64_t *shape, const int *order, int64_t *strides);

/* The array, whose store has been placed at `view`. */
rf_array array_at(const array_sample *x, const rf_matrix *view);

/* Samples hold integers that doubles equal. This sets low bits of those beyond 2^53. */
void use_every_bit(sample *x);

/* ---- Targets: what is being tested ---- */

typedef struct target {
    char name[48];
    rf_config config;
    rf_space space; /* where it gets its data */
    rf_context *context;
} target;

/* Each thread that calls agree() opens its own. */
extern _Thread_local target reference, targets[];
extern _Thread_local int target_count;

/* `isa` may be NULL, for every CPU path. The reference has `threads`; 0 means all cores. */
void open_targets(bool cuda, const char *isa, int threads);
void close_targets(void);

/* --engine: what new targets take for all-pairs calls wherever it can run, or NULL. */
extern const char *forced_engine;

/* A case that aims at one GPU engine names it here, since the planner would give small problems to
 * another. Until the case ends, it is taken wherever it can run, unless --engine is given. */
extern const char *aimed_gpu_engine;

/* A copy of host bytes in a space, its way back, and its end. */
void *place_bytes(rf_space space, const void *bytes, size_t size);
void fetch_bytes(rf_space space, void *bytes, const void *placed, size_t size);
void free_placed(rf_space space, void *placed);

/* Zeroed device memory, and a copy into it. */
void *device_zeros(size_t size);
void device_write(void *device, const void *bytes, size_t size);

/* A sample where a target wants it. */
typedef struct placed {
    rf_matrix view;
    void *blocks[3];
} placed;

placed place_sample(rf_space space, const sample *x);
void unplace_sample(placed *x);

/* ---- Problems ---- */

typedef enum operation {
    REDUCE,
    MASK,
    PAIRED,
    FILL,
    ACCUMULATE,
    PAIRS,
    MATCHES,
    GROUPS,
    NEAREST,
    OPERATIONS
} operation;

typedef struct problem {
    operation op;
    const sample *a, *b; /* FILL takes its shape and type from `a` */
    rf_reduction reduction;
    rf_reduce_options reduce; /* offsets on the host */
    /* REDUCE only. With an `array`, which is reduced over `axes`, `a` is its store. */
    const array_sample *array, *weights;
    uint64_t axes;
    rf_metric metric;
    rf_pairs_options pairs; /* filters on the host */
    int64_t k;
    bool prepared;
    bool into;              /* MATCHES calls rf_matches_into */
    const char *gpu_engine; /* which a GPU must take, unless NULL */
    double start, step, row_step;
    bool must_fall_back; /* every target has to count a fallback */
} problem;

/* What a problem gave, on the host. Matches have (i, j) in `indices`. Counts are in bytes. */
typedef struct answer {
    rf_status status;
    char *values, *indices;
    size_t value_bytes, index_bytes;
} answer;

rf_type result_type_of(const problem *task);

answer solve(const target *where, const problem *task);
void free_answer(answer *result);

/* Fails the case, describing the problem, unless the two are the same bytes. */
bool same_answer(const target *where, const problem *task, const answer *got, const answer *want);

extern const char *const OPERATION_NAMES[OPERATIONS];

/* Every target against the reference. */
void agree(const problem *task);

/* The same, with this as every target's forced engine. */
void agree_forced(const char *engine, const problem *task);

/* The same, and no target may take its exact fallback. */
void agree_without_fallback(const problem *task);

/* Whether the targets are GPUs. One with this limit, or none for 0, is then held to the CPU back
 * end, with the data in either space at random. The statistics are the GPU's. */
bool on_gpu(void);
rf_statistics agree_with_cpu(uint64_t memory, problem task);

/* How many results agree() has compared, for each target. */
extern _Atomic int64_t results_compared[OPERATIONS];

/* A cut-off that some of the problem's pairs are exactly on. */
double cutoff_among_scores(const problem *task);

/* Filters for a problem, and the arrays that they point to. */
typedef struct selection {
    rf_filters filters;
    uint8_t *allow;
    int64_t *keys[2][2]; /* within and across, of a and of b */
    double *cutoffs;
} selection;

/* Gives an all-pairs problem one or more random filters. `task` then points into `drawn`. */
void draw_selection(problem *task, selection *drawn);
void free_selection(selection *drawn);

/* A problem's filters where a target wants them. */
selection place_selection(rf_space space, const problem *task);
void unplace_selection(rf_space space, selection *copy);

int metric_count(void);

/* A metric that takes rows of any type, or one that takes these. `b` may be NULL. */
rf_metric random_metric(void);
rf_metric random_metric_for(const sample *a, const sample *b);

/* What random problems draw from. A length favours the edges of vectors, warps and tiles. */
rf_type draw_type(void);
data_kind draw_kind(void);
int64_t draw_length(int64_t most);

/* Agrees on a reduction, to which it may add a type of result and weights of the given shape. */
void agree_with_extras(problem task, int rank, const int64_t *shape);

/* A random reduction over some axes of a random view, of about `size` elements. */
void agree_on_random_array(int64_t size);

/* Random operations, options, types, layouts and data, of about `size` elements or products. */
void agree_on_random(operation op, int64_t size);

/* Random problems until `results` have been compared, or one differs. Job j runs in a thread of its
 * own, and has the problems that seed + j gives a single job. `only` is NULL, or names an
 * operation. */
void soak(bool cuda, const char *isa, const char *only, uint64_t seed, int64_t results, int jobs);

#endif
