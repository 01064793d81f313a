/* rowfold: sums and comparisons of matrix rows, on NVIDIA GPUs and on CPUs.
 *
 * Every result is the exact value of its formula on the stored inputs, rounded once (to nearest,
 * ties to even, subnormals kept), so its bits do not depend on where or how it was computed.
 *
 *     rf_context *context;
 *     float sums[2];
 *     rf_matrix x = rf_dense(data, RF_F32, 2, 512);
 *     if (rf_create(NULL, &context) ||
 *         rf_reduce(context, RF_SUM, &x, &(rf_reduce_options){.over = RF_ROWS}, sums, NULL))
 *         fprintf(stderr, "%s\n", rf_message());
 *     rf_destroy(context);
 *
 * Errors     Calls return RF_OK or a status, and leave the cause in rf_message(). The library never
 *            prints or aborts. After a failure the outputs are unspecified and the context works.
 * Ownership  The caller owns every buffer. A call keeps no pointer, except as bases do and
 *            while asynchronous work is in flight. Outputs must not overlap inputs.
 * Spaces     The inputs of a call are all on the host or all on one device. Its outputs and segment
 *            offsets are there too, unless the function says otherwise.
 * Streams    On device data, work is ordered on the context's stream in the device's primary
 *            context. rf_reduce, rf_mask, rf_paired and rf_fill return at once, can be captured in
 *            a graph and, after rf_reserve, take no workspace from the driver; but see rf_keys and
 *            RF_I64 results. Prefix sums and matrix products can be captured too. The others may
 *            wait, which in a capture is an error. Calls on host data finish before they return.
 * Threads    A context, with the bases prepared in it, serves one thread at a time. Contexts are
 *            independent. Callbacks run on the calling thread and must not use their context.
 *            The caller's rounding mode and flush-to-zero setting are ignored and preserved.
 * Growth     In an option struct, zero means the default, and NULL means all defaults. `reserved`
 *            must be zero: later releases take new fields from it, so sizes never change.
 */
#ifndef ROWFOLD_H
#define ROWFOLD_H

#include <stddef.h>
#include <stdint.h>

#define RF_VERSION_MAJOR 0
#define RF_VERSION_MINOR 2
#define RF_VERSION_PATCH 0

#if defined(__GNUC__)
#define RF_API __attribute__((visibility("default")))
#else
#define RF_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Status ---------------------------------------------------------------------------------- */

typedef enum rf_status {
    RF_OK = 0,
    RF_ERROR_ARGUMENT = 1,    /* a null pointer, an unknown option, a size that overflows */
    RF_ERROR_SHAPE = 2,       /* matrices that do not fit each other */
    RF_ERROR_DATA = 3,        /* broken indices or saved accumulator; an integer out of reach */
    RF_ERROR_MEMORY = 4,      /* no memory, or too little within the context's limit */
    RF_ERROR_UNAVAILABLE = 5, /* no such GPU or instruction set, here or in this build */
    RF_ERROR_DEVICE = 6,      /* a CUDA call or kernel failed */
    RF_CANCELLED = 7,         /* a callback asked to stop */
    RF_ERROR_OVERFLOW = 8     /* an RF_I64 result that the type does not hold */
} rf_status;

/* The cause of this thread's latest failure. Valid until the thread's next failing call. */
RF_API const char *rf_message(void);

/* The library's version, as "major.minor.patch". */
RF_API const char *rf_version(void);

/* ---- Matrices -------------------------------------------------------------------------------- */

/* Results are RF_F64 if any input is RF_F64 or an integer type, else RF_F32. Integers count as they
 * are stored. A comparison of rows refuses, with RF_ERROR_DATA, a 64-bit integer beyond 2^53 that
 * no double equals, and waits for the GPU to find out. */
typedef enum rf_type {
    RF_F32 = 1,
    RF_F64 = 2,
    RF_F16 = 3,
    RF_BF16 = 4,
    RF_I64 = 5,
    RF_U64 = 6,
    RF_I8 = 7,
    RF_U8 = 8, /* also booleans */
    RF_I16 = 9,
    RF_U16 = 10,
    RF_I32 = 11,
    RF_U32 = 12
} rf_type;

typedef enum rf_space { RF_HOST = 0, RF_DEVICE = 1 } rf_space;
typedef enum rf_storage { RF_DENSE = 0, RF_CSR32 = 1, RF_CSR64 = 2 } rf_storage;

typedef struct rf_base rf_base;

/* A view of the caller's data. Pointers are aligned to their element's size.
 *
 * Dense: element (r, c) is data[r * row_stride + c * col_stride]. Strides count elements and may
 * be zero or negative.
 *
 * CSR: row r holds entries row_offsets[r] up to row_offsets[r + 1] of `data` and `col_indices`,
 * with columns strictly increasing. The offsets run from 0 to `entries`. Both index arrays are
 * int32_t (RF_CSR32) or int64_t (RF_CSR64). It means the dense matrix with +0 elsewhere. */
typedef struct rf_matrix {
    rf_type type;
    rf_space space;
    rf_storage storage;
    int32_t padding;
    int64_t rows, cols;
    const void *data;
    int64_t row_stride, col_stride;
    const void *row_offsets, *col_indices;
    int64_t entries;
    const rf_base *base; /* set by rf_base_matrix, else NULL */
    uint64_t reserved[2];
} rf_matrix;

/* A row-major matrix without gaps, on the host. */
RF_API rf_matrix rf_dense(const void *data, rf_type type, int64_t rows, int64_t cols);

/* A CSR matrix on the host. */
RF_API rf_matrix rf_csr(const void *data, rf_type type, int64_t rows, int64_t cols,
                        rf_storage storage, const void *row_offsets, const void *col_indices,
                        int64_t entries);

/* The same view, with its pointers taken as device pointers. */
RF_API rf_matrix rf_on_device(rf_matrix matrix);

/* The type of results computed from `a` and, unless it is NULL, `b`. */
RF_API rf_type rf_result_type(const rf_matrix *a, const rf_matrix *b);

#define RF_MOST_AXES 32

/* A dense view with `rank` axes, at most RF_MOST_AXES. `shape` and `strides` are host arrays.
 * Strides count elements and may be zero or negative; NULL means row-major without gaps. */
typedef struct rf_array {
    rf_type type;
    rf_space space;
    int32_t rank, padding;
    const void *data;
    const int64_t *shape, *strides;
    uint64_t reserved[2];
} rf_array;

/* ---- Contexts -------------------------------------------------------------------------------- */

typedef struct rf_context rf_context;

typedef enum rf_device {
    /* Device data on its GPU. Host data wherever it should finish first, and on the CPU if the GPU
     * is full, fails, or was lost in a fork. */
    RF_AUTO = 0,
    RF_CPU = 1,
    RF_CUDA = 2 /* never falls back to the CPU */
} rf_device;

/* Device memory from the caller, such as a framework's caching allocator or cudaMallocAsync. A
 * context that has one takes its workspace call by call, and keeps only that of its bases. So its
 * calls on different streams do not wait for each other, it queues nothing on a stream after the
 * call that was given it, and a captured graph depends on nothing but the allocator. Calls that are
 * given CSR or offsets on the device wait, and report any fault in them.
 *
 * The functions run on the calling thread, with the GPU's primary context current. */
typedef struct rf_allocator {
    /* Memory aligned to 256 bytes, for work queued on `stream` from now on; NULL if there is none,
     * after which the call tries to do with less. */
    void *(*allocate)(void *user, size_t bytes, void *stream);
    /* Gets the size and stream of the allocation. Work queued there may still use the memory. For
     * a base that is the stream of rf_prepare, which must outlive the base if this uses it. */
    void (*deallocate)(void *user, void *memory, size_t bytes, void *stream);
    void *user;
    uint64_t reserved[4];
} rf_allocator;

typedef struct rf_config {
    rf_device device;
    int32_t ordinal; /* which GPU */
    int32_t threads; /* default: every core that the process may use, within a cgroup's quota */
    int32_t padding;
    /* Bound in bytes on working memory, on the host and on the device each. Default: none, but
     * on the host it aims at a quarter of a cgroup's limit. */
    uint64_t memory;
    /* CPU path: "exact", "portable", "avx2", "avx512" or "neon". Default: the environment's
     * ROWFOLD_ISA, else the fastest. */
    const char *isa;
    /* It is copied. Default: the context allocates from the driver, and keeps blocks for reuse. */
    const rf_allocator *allocator;
    uint64_t reserved[3];
} rf_config;

RF_API rf_status rf_create(const rf_config *config, rf_context **context);

/* Frees the context, after waiting for any work that uses memory of its own. Release its bases
 * first. NULL is allowed. */
RF_API void rf_destroy(rf_context *context);

/* Orders later work on `stream`, a cudaStream_t or CUstream; NULL is the default stream. Without an
 * allocator, the new stream waits for the context's work on the old one, which must still exist. */
RF_API rf_status rf_set_stream(rf_context *context, void *stream);

/* Starts the GPU and allocates what the asynchronous calls need. */
RF_API rf_status rf_reserve(rf_context *context);

/* Gives the device memory that the context keeps for reuse back to the driver, but for at most
 * `keep` bytes; with 0, its pinned buffers too. Bases and what rf_reserve took stay. It may wait.
 */
RF_API rf_status rf_trim(rf_context *context, uint64_t keep);

/* Waits for the context's stream. Offsets and CSR held on a device are checked there, so their
 * faults come back from this, or from the next call that waits. */
RF_API rf_status rf_synchronize(rf_context *context);

/* Called about 20 times a second during long work, with the fraction of the current call that is
 * done. Returning nonzero ends the call with RF_CANCELLED. */
typedef int (*rf_progress_fn)(void *user, double fraction);
RF_API rf_status rf_set_progress(rf_context *context, rf_progress_fn progress, void *user);

typedef struct rf_statistics {
    char device[96];    /* where the latest call ran, in words */
    int64_t fallbacks;  /* results so far that no fast path could prove, and were redone exactly */
    uint64_t host_peak; /* most working memory held at once, in bytes */
    uint64_t device_peak;
    /* The all-pairs engine that finished the latest call, such as "filter"; "" if it used none. The
     * names are for people, and may change between releases. */
    char engine[16];
    uint64_t reserved[2];
} rf_statistics;

/* Waits like rf_synchronize, then reports. */
RF_API rf_status rf_get_statistics(rf_context *context, rf_statistics *statistics);

/* The name of CPU path `index` among those that run here, fastest first; NULL past the last. */
RF_API const char *rf_cpu_path(int index);

typedef struct rf_gpu_info {
    char name[64];
    int32_t major, minor; /* compute capability */
    uint64_t memory;
    uint64_t reserved[4];
} rf_gpu_info;

/* RF_ERROR_UNAVAILABLE, with the reason, if there is no usable GPU `ordinal`. */
RF_API rf_status rf_get_gpu_info(int ordinal, rf_gpu_info *info);

/* ---- Reductions ------------------------------------------------------------------------------ */

typedef enum rf_reduction {
    RF_SUM = 0,
    RF_MEAN = 1,
    RF_VAR = 2,
    RF_STD = 3,
    RF_NORM = 4,
    RF_MIN = 5,
    RF_MAX = 6,
    RF_ARGMIN = 7,
    RF_ARGMAX = 8
} rf_reduction;

typedef enum rf_over {
    RF_WHOLE = 0,
    RF_ROWS = 1,
    RF_COLUMNS = 2,
    RF_BLOCKS = 3,  /* each `block` elements in row-major order; the last may be short */
    RF_SEGMENTS = 4 /* elements offsets[s] up to offsets[s + 1] in row-major order */
} rf_over;

/* A key for each place along the axis that is reduced, in any order: 0 up to `groups`, or -1 to
 * leave the place out. Any other key is RF_ERROR_DATA, and a call waits for the GPU to find that
 * out. In a capture such a key is left out instead, and the next call that waits reports it. */
typedef struct rf_keys {
    rf_type type; /* any integer type */
    int32_t padding;
    const void *data; /* without gaps, in the space of the values */
    int64_t count, groups;
    uint64_t reserved[2];
} rf_keys;

typedef struct rf_reduce_options {
    rf_over over;
    int32_t skip_nan; /* leave NaN elements out; indices still count them */
    int64_t block;
    const int64_t *offsets; /* segments + 1 values, non-decreasing, within 0..rows * cols */
    int64_t segments;
    int64_t ddof; /* RF_VAR and RF_STD divide by n - ddof; not negative */
    /* What the exact result is rounded to, once: a floating type or, for the sums and extremes of
     * integers, RF_I64. A call with RF_I64 results waits, to report any overflow. Default: the
     * result type of `x` and any weights. */
    rf_type type;
    int32_t exclusive; /* prefix sums: leave out the element itself */
    /* Each key gets a result of its own, and the groups take the place of the axis in the row-major
     * output: groups x cols with RF_COLUMNS, and rows x groups with RF_ROWS. Indices count along
     * the whole axis. */
    const rf_keys *keys;
    /* RF_MEAN gives sum(w x) / sum(w), or NaN if sum(w) is 0 or a value is not finite. They have
     * the shape of `x`: use zero strides for weights that lie along one axis. */
    const rf_array *weights;
    uint64_t reserved[1];
} rf_reduce_options;

/* How many results rf_reduce gives, or -1 if the arguments are not valid. */
RF_API int64_t rf_reduce_count(const rf_matrix *x, const rf_reduce_options *options);

/* Writes one value for each row, column, block or segment. RF_ARGMIN and RF_ARGMAX write `indices`,
 * counted within it and -1 where there is nothing to choose, and `values` may be NULL for them.
 * The other reductions do not touch `indices`. */
RF_API rf_status rf_reduce(rf_context *context, rf_reduction reduction, const rf_matrix *x,
                           const rf_reduce_options *options, void *values, int64_t *indices);

/* The same over each axis a for which bit a of `axes` is set: just one, if there are keys. Results
 * are in row-major order of the other axes, and indices in that of these. `over` is not set. */
RF_API rf_status rf_reduce_axes(rf_context *context, rf_reduction reduction, const rf_array *x,
                                uint64_t axes, const rf_reduce_options *options, void *values,
                                int64_t *indices);

/* Writes a row-major array of x's shape: for each element, the sum of its row, column, block or
 * segment up to and including it. Offsets must cover every element. */
RF_API rf_status rf_cumsum(rf_context *context, const rf_matrix *x,
                           const rf_reduce_options *options, void *out);

/* The same along one axis, or a run of neighbouring ones, given as for rf_reduce_axes. */
RF_API rf_status rf_cumsum_axes(rf_context *context, const rf_array *x, uint64_t axes,
                                const rf_reduce_options *options, void *out);

/* Writes a row-major array of x's shape that is zero except for the elements chosen by `indices`,
 * which come from RF_ARGMIN or RF_ARGMAX with the same options: no type, keys or weights. */
RF_API rf_status rf_mask(rf_context *context, const rf_matrix *x, const rf_reduce_options *options,
                         const int64_t *indices, void *out);

/* ---- Fill ------------------------------------------------------------------------------------ */

/* Sets element (r, c) of `out` to start + c * step + r * row_step. `out` is dense, RF_F32 or
 * RF_F64, with a column stride of 1, and its data is writable. The three numbers are finite. */
RF_API rf_status rf_fill(rf_context *context, const rf_matrix *out, double start, double step,
                         double row_step);

/* The same for the rows from `first_row` on, which is how to stream a large result. */
RF_API rf_status rf_fill_rows(rf_context *context, const rf_matrix *out, int64_t first_row,
                              double start, double step, double row_step);

/* ---- Comparing rows -------------------------------------------------------------------------- */

/* Higher is nearer for RF_DOT, RF_COSINE and RF_PEARSON, and lower for the others. */
typedef enum rf_metric {
    RF_DOT = 0,
    RF_COSINE = 1,
    RF_SQEUCLIDEAN = 2,
    RF_EUCLIDEAN = 3,
    RF_MANHATTAN = 4,
    RF_CHEBYSHEV = 5,
    RF_PEARSON = 6,         /* the cosine of the rows less their means; 0 with a constant row */
    RF_COSINE_DISTANCE = 7, /* 1 - cosine, before any rounding */
    RF_HAMMING = 8,         /* how many elements differ */
    RF_JACCARD = 9,         /* of the places where either is nonzero, the share where one is not */
    /* The last two, for RF_U8 or RF_I8 rows in which each byte holds eight elements. */
    RF_PACKED_HAMMING = 10,
    RF_PACKED_JACCARD = 11
} rf_metric;

/* Its name, such as "cosine". Metrics are numbered from 0, and this is NULL past the last. */
RF_API const char *rf_metric_name(rf_metric metric);

/* Compares row i of `a` with row i of `b`. A matrix of one row meets every row of the other. */
RF_API rf_status rf_paired(rf_context *context, rf_metric metric, const rf_matrix *a,
                           const rf_matrix *b, void *values);

/* A key for each row of `a` and of `b`. In a call without `b`, only `a` is set. */
typedef struct rf_key_pair {
    const int64_t *a, *b;
} rf_key_pair;

/* These leave pairs out of a cut-off or a search, before any ranking. Each may be NULL, and they
 * combine. The arrays are in the inputs' space, and cover all rows even if only some are asked for.
 */
typedef struct rf_filters {
    const uint8_t *allow; /* for each row of `b`: 0 leaves out the pairs whose j it is */
    rf_key_pair within;   /* only equal keys meet */
    rf_key_pair across;   /* only different keys meet */
    /* For each row of `a`, in place of one cut-off. No pair passes NaN. */
    const double *cutoffs;
    uint64_t reserved[4];
} rf_filters;

/* For rf_pairs, rf_matches, rf_groups and rf_nearest. In each, `b` may be NULL: `a` with itself. */
typedef struct rf_pairs_options {
    int32_t has_cutoff, has_diagonal;
    /* Rounded to the result type. A pair passes if its rounded value is at least this near. */
    double cutoff;
    /* rf_pairs without `b`: written on the diagonal, after the cut-off. */
    double diagonal;
    /* If row_count is not 0, only that many rows of `a` are asked for: those from first_row on, or
     * (rf_nearest alone) those in the host array `rows`. Outputs hold just them; indices still
     * count from the top of `a`. This is how to stream a large result, or to share it out. */
    int64_t first_row, row_count;
    const int64_t *rows;
    /* rf_pairs: elements from one row of `out` to the next. Default: the rows of `b`. */
    int64_t out_stride;
    const rf_filters *filters; /* rf_pairs takes them only with a cut-off */
    uint64_t reserved[3];
} rf_pairs_options;

/* Writes the matrix of each row of `a` against each row of `b`; 0 where a pair fails a cut-off. */
RF_API rf_status rf_pairs(rf_context *context, rf_metric metric, const rf_matrix *a,
                          const rf_matrix *b, const rf_pairs_options *options, void *out);

/* Receives `count` > 0 matches in host arrays that last until it returns. Nonzero cancels. */
typedef int (*rf_match_fn)(void *user, int64_t count, const int64_t *i, const int64_t *j,
                           const void *values);

/* Hands the pairs that pass the cut-off to `receive` in batches, ordered by i, then j. Without `b`,
 * only i < j. */
RF_API rf_status rf_matches(rf_context *context, rf_metric metric, const rf_matrix *a,
                            const rf_matrix *b, const rf_pairs_options *options,
                            rf_match_fn receive, void *user);

/* Gives three arrays, in the inputs' space, for the next `count` > 0 matches. Nonzero cancels. */
typedef int (*rf_match_room_fn)(void *user, int64_t count, int64_t **i, int64_t **j, void **values);

/* rf_matches, but each batch is written where `room` says, so device data never leaves the device.
 * There it is written on the context's stream. */
RF_API rf_status rf_matches_into(rf_context *context, rf_metric metric, const rf_matrix *a,
                                 const rf_matrix *b, const rf_pairs_options *options,
                                 rf_match_room_fn room, void *user);

/* Sets groups[i], a host array with one place for each row of `a`, to the lowest row that a chain
 * of matches leads to from row i, or to -1 if it has no match. */
RF_API rf_status rf_groups(rf_context *context, rf_metric metric, const rf_matrix *a,
                           const rf_pairs_options *options, int64_t *groups);

/* Writes, for each row of `a`, the k nearest rows of `b` that pass any cut-off: nearest first, ties
 * to the lower index, padded with -1 and NaN. Without `b`, the other rows of `a`. */
RF_API rf_status rf_nearest(rf_context *context, rf_metric metric, const rf_matrix *a,
                            const rf_matrix *b, int64_t k, const rf_pairs_options *options,
                            int64_t *indices, void *values);

/* ---- Prepared bases -------------------------------------------------------------------------- */

/* Results name the rows of a base by id. Ties, filters, lists of rows and the order of results go
 * by position, which is the order in which rows were added. Arrays of ids are on the host. */
typedef struct rf_base_options {
    /* The base gets rows of its own, which the memory limit does not count. Otherwise it borrows
     * those of `b`, which must stay in place and unchanged until it is changed or destroyed. */
    int32_t copy, padding;
    const int64_t *ids; /* distinct, and not negative. Default: each row's position */
    int64_t next_id;    /* the least that rf_base_next_id is to give */
    uint64_t reserved[4];
} rf_base_options;

/* Builds once what comparisons with `b` under `metric` need. */
RF_API rf_status rf_base_create(rf_context *context, rf_metric metric, const rf_matrix *b,
                                const rf_base_options *options, rf_base **base);

/* The same with the default options. */
RF_API rf_status rf_prepare(rf_context *context, rf_metric metric, const rf_matrix *b,
                            rf_base **base);

/* Stands for `b` (or for `a` alone) in calls with the same metric, and for `a` beside a `b` in any
 * call. Only its own context gains by what was prepared. The view follows the base's changes; a
 * copy of it lasts until the next. */
RF_API const rf_matrix *rf_base_matrix(const rf_base *base);

/* Appends a copy of `rows`, which may be in any space and storage, and of any type if the base's
 * holds their values. Without `ids`, they are numbered from rf_base_next_id. Rows on the device are
 * copied in the order of the context's stream, and the call need not wait. Comparisons with the
 * base and its own functions follow that copy on any stream; other readers need rf_synchronize
 * first. */
RF_API rf_status rf_base_add(rf_base *base, const rf_matrix *rows, const int64_t *ids);

/* An id that is not in the base is RF_ERROR_DATA. A failed change leaves the base as it was. */
RF_API rf_status rf_base_remove(rf_base *base, const int64_t *ids, int64_t count);

/* Writes the id of each row, in order. */
RF_API rf_status rf_base_ids(const rf_base *base, int64_t *ids);

/* One past the highest id ever used. */
RF_API int64_t rf_base_next_id(const rf_base *base);

/* Copies the rows out, to `space`: dense ones in row-major order, and CSR to all three arrays, in
 * the storage of rf_base_matrix. With the ids, that is all that a base holds. */
RF_API rf_status rf_base_rows(const rf_base *base, rf_space space, void *data, void *row_offsets,
                              void *col_indices);

/* NULL is allowed. */
RF_API void rf_base_destroy(rf_base *base);

/* ---- Matrix products ------------------------------------------------------------------------- */

typedef struct rf_matmul_options {
    rf_type type; /* a floating type. Default: the result type of `a` and `b` */
    int32_t padding;
    uint64_t reserved[4];
} rf_matmul_options;

/* Writes, in row-major order, the RF_DOT of each row of `a` with each column of `b`. Large products
 * wait for the GPU; in a capture they take slower kernels that do not. 64-bit integers cannot be
 * captured, nor CSR in a context with an allocator. */
RF_API rf_status rf_matmul(rf_context *context, const rf_matrix *a, const rf_matrix *b,
                           const rf_matmul_options *options, void *out);

/* The same for the matrices in the last two axes. The axes before those are equal in number and in
 * length: use zero strides to broadcast. */
RF_API rf_status rf_matmul_batched(rf_context *context, const rf_array *a, const rf_array *b,
                                   const rf_matmul_options *options, void *out);

/* ---- k-means --------------------------------------------------------------------------------- */

typedef struct rf_kmeans_options {
    const rf_matrix *init; /* the k centres to start from. Default: k-means++ from `seed` */
    uint64_t seed;
    int32_t has_max_steps, padding;
    int64_t max_steps; /* default: 100 */
    /* Not 0: the inertia is NaN and `distances` must be NULL. With `init` and no steps, this is the
     * fastest way to label rows. */
    int64_t skip_distances;
    uint64_t reserved[3];
} rf_kmeans_options;

/* The caller sets the three arrays, in the space of `x`. Values have the result type of `x` and any
 * `init`. */
typedef struct rf_clusters {
    void *centres;   /* k x cols, row-major */
    int64_t *labels; /* each row's nearest centre */
    void *distances; /* each row's RF_SQEUCLIDEAN to it; may be NULL */
    double inertia;  /* the sum of those distances, rounded to the result type */
    int64_t steps;   /* how many times the centres were computed */
    uint64_t reserved[4];
} rf_clusters;

/* Lloyd's algorithm: each row takes its nearest centre, then each centre becomes the mean of its
 * rows or, with none, stays. It ends when the labels stay the same. A row that is not finite is
 * RF_ERROR_DATA. Host data may be larger than the GPU's memory. */
RF_API rf_status rf_kmeans(rf_context *context, const rf_matrix *x, int64_t k,
                           const rf_kmeans_options *options, rf_clusters *clusters);

/* ---- Accumulators ---------------------------------------------------------------------------- */

/* An exact sum, held on the host. However the terms are split and merged, it rounds to the same
 * bits. It belongs to no context. */
typedef struct rf_accumulator rf_accumulator;

/* The length of the saved form, which is the same on every machine. */
#define RF_ACCUMULATOR_BYTES 560

RF_API rf_status rf_accumulator_create(rf_accumulator **accumulator);
RF_API void rf_accumulator_destroy(rf_accumulator *accumulator);

/* Adds every element of `x`. A failed call adds nothing. */
RF_API rf_status rf_accumulator_add(rf_context *context, rf_accumulator *accumulator,
                                    const rf_matrix *x);

/* Adds the products of matching elements. A NaN or infinity among them makes the sum NaN. */
RF_API rf_status rf_accumulator_add_products(rf_context *context, rf_accumulator *accumulator,
                                             const rf_matrix *a, const rf_matrix *b);

RF_API rf_status rf_accumulator_merge(rf_accumulator *into, const rf_accumulator *from);

/* Writes the sum so far to `value` on the host, as RF_F32 or RF_F64. */
RF_API rf_status rf_accumulator_round(const rf_accumulator *accumulator, rf_type type, void *value);

/* `size` is the length of `bytes`: at least RF_ACCUMULATOR_BYTES. Loading replaces the sum. */
RF_API rf_status rf_accumulator_save(const rf_accumulator *accumulator, void *bytes, size_t size);
RF_API rf_status rf_accumulator_load(rf_accumulator *accumulator, const void *bytes, size_t size);

/* ---- Conversions ----------------------------------------------------------------------------- */

/* These work on the CPU. Device data goes there and back, in copies that the memory limit does not
 * count. */

typedef struct rf_convert_options {
    rf_type type;          /* RF_F32 or RF_F64. Default: the result type of `x` */
    int32_t dense;         /* write the zeros of a CSR matrix too */
    const double *weights; /* a host array with a positive, finite factor for each column */
    /* Or else the weights that rf_tfidf_weights gives this matrix, which has the columns of `x` and
     * may be `x`. If it is CSR, memory follows its entries, however many columns there are. */
    const rf_matrix *tfidf;
    uint64_t reserved[3];
} rf_convert_options;

/* Writes the elements of `x`, times any weights, each rounded once. A dense matrix comes out
 * row-major; a CSR matrix as `entries` values that go with its own index arrays. `overflow`, unless
 * NULL, gets the row-major index of the first finite element that became infinite, or -1. */
RF_API rf_status rf_convert(rf_context *context, const rf_matrix *x,
                            const rf_convert_options *options, void *out, int64_t *overflow);

/* Writes to a host array the tf-idf weight of each column: the double nearest to
 * 1 + ln((1 + n) / (1 + d)), where d of the n rows of `x` are not zero in that column. */
RF_API rf_status rf_tfidf_weights(rf_context *context, const rf_matrix *x, double *weights);

/* Writes the transpose of a CSR matrix in the same type and storage: `entries` values, cols + 1
 * offsets and `entries` indices. To transpose a dense view, exchange its sizes and its strides. */
RF_API rf_status rf_transpose(rf_context *context, const rf_matrix *x, void *data,
                              void *row_offsets, void *col_indices);

/* A sparse matrix as a list of entries in any order. Those that share a place mean their sum. */
typedef struct rf_coo {
    rf_type type;
    rf_space space;
    rf_storage storage; /* RF_CSR32 or RF_CSR64: the width of the indices */
    int32_t boolean;    /* a sum that is not zero gives 1 */
    int64_t rows, cols, entries;
    const void *data, *row_indices, *col_indices;
    uint64_t reserved[2];
} rf_coo;

/* Writes `x` as CSR, and sets *csr to the view of it, with the number of entries kept. The outputs
 * are in x's space, with room for `entries` values, rows + 1 offsets and `entries` indices of x's
 * width. Values are RF_F32 for RF_F16 and RF_BF16, RF_I64 for shorter integers, and otherwise of
 * x's type. Floats that share a place give their exact sum, rounded once, and integers their sum.
 * An index outside the matrix, and a sum that leaves its 64-bit type, are RF_ERROR_DATA. The memory
 * limit does not count the sort's buffers, which are at most the size of `x` with such values. */
RF_API rf_status rf_coalesce(rf_context *context, const rf_coo *x, void *data, void *row_offsets,
                             void *col_indices, rf_matrix *csr);

/* ---- Checking someone else's result ---------------------------------------------------------- */

/* A check takes the arguments of an operation, and what other code made of them. The status says
 * whether it ran; the report says what it found. Dense device data is judged on the device. The
 * memory limit does not count the right result, or copies between host and device. docs/checking.md
 * defines the verdicts. */

typedef enum rf_verdict {
    RF_IDENTICAL = 0, /* -0 equals +0, and NaN equals NaN */
    /* An ordinary order gives these bits, or every difference is within its likely error and too
     * small for a lost term. */
    RF_ROUNDING = 1,
    RF_INCONCLUSIVE = 2, /* rounding could explain it, and so could a bug */
    /* An entry is beyond its likely error, a fault reproduces it, or the number of entries differs.
     */
    RF_WRONG = 3
} rf_verdict;

typedef struct rf_difference {
    int64_t entry;          /* in row-major order; -1 if there is none */
    double expected, found; /* for indices, the elements that the two point to */
    double ulps;            /* steps from one float to the other; infinite if one is NaN */
    double bound;           /* the likely error, which ordinary evaluation stays within */
    double typical;         /* the mean size of the nonzero terms, on the result's scale */
    int64_t expected_index; /* for indices alone */
    int32_t across_cutoff;  /* one of the two passed the cut-off, and the other did not */
    int32_t padding;
    uint64_t reserved[2];
} rf_difference;

typedef struct rf_report {
    rf_verdict verdict;
    int32_t all_zero;               /* `found` has entries, and all are zero */
    int64_t entries, found_entries; /* if these differ, nothing is compared */
    int64_t equal;
    rf_difference worst; /* the first of those with the most ulps */
    rf_difference first; /* the first that earns the verdict */
    uint64_t reserved[4];
} rf_report;

typedef enum rf_operation_kind {
    RF_OP_REDUCE = 0,
    RF_OP_CUMSUM = 1,
    RF_OP_PAIRED = 2,
    RF_OP_PAIRS = 3,
    RF_OP_MATCHES = 4,
    RF_OP_NEAREST = 5,
    RF_OP_MATMUL = 6,
    RF_OP_FILL = 7,
    RF_OP_CONVERT = 8
} rf_operation_kind;

/* The arguments of a call. Set those that it takes; `a` stands for `x`. */
typedef struct rf_operation {
    rf_operation_kind kind;
    rf_reduction reduction;
    rf_metric metric;
    rf_type type; /* of a product or a fill. Default: that of rf_matmul; RF_F64 */
    const rf_matrix *a, *b;
    /* In their place, for rf_reduce_axes, rf_cumsum_axes and rf_matmul_batched. */
    const rf_array *a_array, *b_array;
    uint64_t axes;
    const rf_reduce_options *reduce;
    const rf_pairs_options *pairs; /* `out_stride` plays no part */
    const rf_convert_options *convert;
    int64_t k;
    int64_t rows, cols; /* of a fill */
    double start, step, row_step;
    uint64_t reserved[4];
} rf_operation;

/* What the other code gave: matrices of any shape, type and space, read in row-major order. Values
 * of a narrower floating type than the result's are judged in that type. */
typedef struct rf_claim {
    const rf_matrix *values; /* may be NULL if there are indices */
    /* Of RF_ARGMIN, RF_ARGMAX and neighbours, and the j of matches. Another index of an equal value
     * counts as RF_ROUNDING. */
    const rf_matrix *indices;
    const rf_matrix *rows; /* the i of matches, which may be in any order */
    uint64_t reserved[2];
} rf_claim;

typedef enum rf_product_type {
    RF_IN_SUMS_TYPE = 0,
    RF_IN_TF32 = 1,
    RF_IN_F16 = 2,
    RF_IN_BF16 = 3
} rf_product_type;

typedef enum rf_sum_order { RF_UNKNOWN_ORDER = 0, RF_LOOP = 1, RF_TREE = 2 } rf_sum_order;

typedef enum rf_mark { RF_MARK_EQUAL = 0, RF_MARK_NEAR = 1, RF_MARK_OFF = 2 } rf_mark;

typedef struct rf_check_options {
    rf_type accumulate; /* of the other code's sums. Default: its result's, and at least RF_F32 */
    rf_product_type products;
    rf_sum_order order;
    int32_t padding;
    /* A host array with an rf_mark for each entry of the claim. It is left as it is if their number
     * is wrong. Not for matches. */
    uint8_t *map;
    uint64_t reserved[4];
} rf_check_options;

typedef struct rf_diagnosis {
    rf_report report;
    rf_type precision; /* that the values were judged in */
    int32_t padding;
    int64_t rows, cols; /* of the result, as entries are counted; a list is one row */
    double missable;    /* a fault smaller than about this may pass for rounding */
    double recall;      /* of neighbours and matches, with ties counted as found; else NaN */
    const char *cause;  /* the kind of explanation, such as "lost terms", or ""; never freed */
    char explanation[512];
    char text[1536]; /* the whole report, in lines; the last starts with the verdict's word */
    uint64_t reserved[4];
} rf_diagnosis;

/* Judges any operation but k-means and groups, and explains what it can reproduce. */
RF_API rf_status rf_check(rf_context *context, const rf_operation *operation, const rf_claim *claim,
                          const rf_check_options *options, rf_diagnosis *diagnosis);

/* The rest are short forms of it, with the default options. This is for any reduction's values. */
RF_API rf_status rf_check_reduce(rf_context *context, rf_reduction reduction, const rf_matrix *x,
                                 const rf_reduce_options *options, const rf_matrix *found,
                                 rf_report *report);

/* For `count` indices from RF_ARGMIN or RF_ARGMAX, held in `space`. */
RF_API rf_status rf_check_indices(rf_context *context, rf_reduction reduction, const rf_matrix *x,
                                  const rf_reduce_options *options, const int64_t *found,
                                  int64_t count, rf_space space, rf_report *report);

RF_API rf_status rf_check_paired(rf_context *context, rf_metric metric, const rf_matrix *a,
                                 const rf_matrix *b, const rf_matrix *found, rf_report *report);

RF_API rf_status rf_check_pairs(rf_context *context, rf_metric metric, const rf_matrix *a,
                                const rf_matrix *b, const rf_pairs_options *options,
                                const rf_matrix *found, rf_report *report);

RF_API rf_status rf_check_fill(rf_context *context, rf_type type, int64_t rows, int64_t cols,
                               double start, double step, double row_step, const rf_matrix *found,
                               rf_report *report);

/* Compares with the dense form of the conversion. With NULL options it asks for a copy of `x`,
 * which is how to check a mask against that of rf_mask. */
RF_API rf_status rf_check_convert(rf_context *context, const rf_matrix *x,
                                  const rf_convert_options *options, const rf_matrix *found,
                                  rf_report *report);

#ifdef __cplusplus
}
#endif

#endif
