/* Contexts that borrow their device memory from the caller. */
#include "harness.h"

enum { ROWS = 40, COLS = 1300, SIZE = ROWS * COLS, K = 3, GARBAGE = 0xa5 };

/* It never reuses a block, and fills each with garbage, so no counter can be zero by luck. */
typedef struct lender {
    size_t limit, held;
    int requests, refusals;
} lender;

static void *lend(void *user, size_t bytes, void *stream) {
    lender *self = user;
    self->requests++;
    if (self->limit && self->held + bytes > self->limit) {
        self->refusals++;
        return NULL;
    }
    self->held += bytes;
    void *memory = on_device(NULL, (bytes + RF_DEVICE_ALIGNMENT - 1) / RF_DEVICE_ALIGNMENT *
                                       RF_DEVICE_ALIGNMENT);
    OK(RF_CU(cuMemsetD8Async, rf_address(memory), GARBAGE, bytes, stream));
    return memory;
}

static void take_back(void *user, void *memory, size_t bytes, void *stream) {
    (void)memory, (void)stream;
    ((lender *)user)->held -= bytes;
}

static rf_context *borrowing_from(lender *source) {
    const rf_allocator allocator = {.allocate = lend, .deallocate = take_back, .user = source};
    rf_context *context;
    OK(rf_create(&(rf_config){.device = RF_CUDA, .allocator = &allocator}, &context));
    return context;
}

static CUstream new_stream(void) {
    CUstream stream;
    OK(RF_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

static void end_stream(CUstream stream) {
    OK(RF_CU(cuStreamSynchronize, stream) || RF_CU(cuStreamDestroy, stream));
}

/* Its second half cancels the first, so the whole sum and those of the columns take the exact pass,
 * with shared superaccumulators and with the list. */
static rf_matrix cancelling(void) {
    float *x = random_floats(SIZE);
    for (int k = 0; k < SIZE / 2; k++) {
        x[k] *= k % 7 ? 1 : 0x1p60F;
        x[SIZE / 2 + k] = k % 5 == 1 && k % 7 ? 0x1p-40F : -x[k];
    }
    return rf_dense(x, RF_F32, ROWS, COLS);
}

static rf_matrix copied_to_device(const rf_matrix *x) {
    rf_matrix copy = rf_on_device(*x);
    copy.data = on_device(x->data, (size_t)(x->rows * x->cols) * sizeof(float));
    return copy;
}

typedef struct sums {
    float whole, columns[COLS];
} sums;

static void add_up(rf_context *context, const rf_matrix *x, sums *out) {
    OK(rf_reduce(context, RF_SUM, x, NULL, &out->whole, NULL));
    OK(rf_reduce(context, RF_SUM, x, &(rf_reduce_options){.over = RF_COLUMNS}, out->columns, NULL));
}

static void expect_sums(const rf_matrix *x, const sums *on_gpu) {
    sums *wanted = on_host(sizeof *wanted);
    add_up(new_context(RF_CPU, 0), x, wanted);
    EXPECT(memcmp(copy_back(on_gpu, sizeof *on_gpu), (const void *)wanted, sizeof *wanted) == 0);
}

void borrowed_workspace_goes_back_after_each_call(void) {
    lender source = {0};
    rf_context *context = borrowing_from(&source);
    const rf_matrix x = cancelling(), device = copied_to_device(&x);
    for (int pass = 1; pass <= 2; pass++) {
        sums *out = on_device(NULL, sizeof *out);
        add_up(context, &device, out);
        EXPECT(source.requests == 2 * pass && source.held == 0);
        OK(rf_synchronize(context));
        expect_sums(&x, out);
    }
    EXPECT(context->fallbacks > 2);
    rf_destroy(context);
}

/* More streams than have counters of their own. The simulator ends at any use of a dead one. */
void borrowing_calls_never_touch_an_earlier_stream(void) {
    lender source = {0};
    rf_context *context = borrowing_from(&source);
    const rf_matrix x = cancelling(), device = copied_to_device(&x);
    for (int s = 0; s < 6; s++) {
        sums *out = on_device(NULL, sizeof *out);
        CUstream stream = new_stream();
        OK(rf_set_stream(context, stream));
        add_up(context, &device, out);
        end_stream(stream);
        expect_sums(&x, out);
    }
    rf_destroy(context);
}

static CUgraphExec end_capture(CUstream stream) {
    CUgraph graph;
    CUgraphExec runnable;
    OK(cu.cuStreamEndCapture(stream, &graph));
    OK(cu.cuGraphInstantiateWithFlags(&runnable, graph, 0) || cu.cuGraphDestroy(graph));
    return runnable;
}

/* The context is made, used for the first time and destroyed, all within the capture. */
void a_borrowing_graph_outlives_its_context(void) {
    lender source = {0};
    const rf_matrix x = cancelling(), device = copied_to_device(&x);
    sums *out = on_device(NULL, sizeof *out);
    CUstream stream = new_stream();
    OK(cu.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    rf_context *context = borrowing_from(&source);
    OK(rf_set_stream(context, stream));
    add_up(context, &device, out);
    rf_destroy(context);
    CUgraphExec graph = end_capture(stream);
    for (int replay = 0; replay < 2; replay++) {
        OK(RF_CU(cuMemsetD8Async, rf_address(out), GARBAGE, sizeof *out, stream));
        OK(cu.cuGraphLaunch(graph, stream) || RF_CU(cuStreamSynchronize, stream));
        expect_sums(&x, out);
    }
    OK(cu.cuGraphExecDestroy(graph));
    end_stream(stream);
}

void a_call_that_waits_leaves_a_capture_intact(void) {
    lender source = {0};
    rf_context *context = borrowing_from(&source);
    const rf_matrix x = cancelling(), device = copied_to_device(&x);
    const rf_reduce_options ragged = {
        .over = RF_SEGMENTS, .offsets = on_device((int64_t[]){0, 9}, 16), .segments = 1};
    sums *out = on_device(NULL, sizeof *out);
    CUstream stream = new_stream();
    OK(rf_set_stream(context, stream));
    OK(cu.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    FAILS(rf_reduce(context, RF_SUM, &device, &ragged, out, NULL), RF_ERROR_DEVICE,
          "cannot be captured");
    FAILS(rf_synchronize(context), RF_ERROR_DEVICE, "cannot be captured");
    add_up(context, &device, out);
    CUgraphExec graph = end_capture(stream);
    OK(cu.cuGraphLaunch(graph, stream));
    end_stream(stream);
    OK(cu.cuGraphExecDestroy(graph));
    expect_sums(&x, out);
    rf_destroy(context);
}

typedef struct neighbours {
    int64_t indices[ROWS * K];
    float values[ROWS * K];
} neighbours;

static void search(rf_context *context, const rf_matrix *x, neighbours *out) {
    OK(rf_nearest(context, RF_COSINE, x, NULL, K, NULL, out->indices, out->values));
}

/* No stream is waited for here: the calls must have done that. */
void a_borrowed_base_serves_another_stream(void) {
    lender source = {0};
    rf_context *context = borrowing_from(&source);
    const rf_matrix x = rf_dense(random_floats(SIZE), RF_F32, ROWS, 32);
    const rf_matrix device = copied_to_device(&x);
    neighbours *out = on_device(NULL, sizeof *out), *wanted = on_host(sizeof *wanted);
    CUstream first = new_stream(), second = new_stream();
    rf_base *base;
    OK(rf_set_stream(context, first) || rf_prepare(context, RF_COSINE, &device, &base));
    const size_t kept = source.held;
    OK(rf_set_stream(context, second));
    search(context, rf_base_matrix(base), out);
    EXPECT(kept > 0 && source.held == kept);
    rf_base_destroy(base);
    EXPECT(source.held == 0);
    search(new_context(RF_CPU, 0), &x, wanted);
    EXPECT(memcmp(copy_back(out, sizeof *out), (const void *)wanted, sizeof *wanted) == 0);
    end_stream(first);
    end_stream(second);
    rf_destroy(context);
}

typedef enum reading {
    BY_PAIRED,
    BY_PAIRS,
    BY_A_COPY,
    BY_ITS_ROWS,
    AFTER_REMOVING,
    READINGS
} reading;

/* Writes the dot product of each of the base's rows with `one`. */
static void read_base(rf_context *reader, rf_base *base, reading how, const rf_matrix *one,
                      float *out) {
    rf_matrix rows = *rf_base_matrix(base);
    rf_base *copy = NULL;
    if (how == BY_A_COPY) {
        OK(rf_base_create(reader, RF_DOT, &rows, &(rf_base_options){.copy = 1}, &copy));
        rows = *rf_base_matrix(copy);
    } else if (how == BY_ITS_ROWS) {
        void *host = on_host(SIZE * sizeof(float));
        OK(rf_base_rows(base, RF_HOST, host, NULL, NULL));
        rows.data = host, rows.space = RF_HOST;
        OK(rf_paired(new_context(RF_CPU, 0), RF_DOT, &rows, &rows, on_host(ROWS * sizeof(float))));
        rows = copied_to_device(&rows);
    } else if (how == AFTER_REMOVING) {
        OK(rf_base_remove(base, (int64_t[]){0}, 1));
        rows = *rf_base_matrix(base);
    }
    OK(how == BY_PAIRS ? rf_pairs(reader, RF_DOT, one, &rows, NULL, out)
                       : rf_paired(reader, RF_DOT, one, &rows, out));
    OK(rf_synchronize(reader));
    rf_base_destroy(copy);
}

/* The first addition moves the rows, and waits. The second is only queued. */
static void add_and_read(reading how, bool in_its_context) {
    lender source = {0};
    rf_context *context = borrowing_from(&source), *other = new_context(RF_CUDA, 0);
    const rf_matrix x = rf_dense(random_floats(SIZE), RF_F32, ROWS, 32);
    const rf_matrix device = copied_to_device(&x), one = rf_some_rows(&device, 0, 1);
    float *out = on_device(NULL, ROWS * sizeof *out), wanted[ROWS];
    CUstream adding = new_stream(), second = new_stream();
    rf_base *base;
    OK(rf_set_stream(context, adding) || rf_prepare(context, RF_DOT, &one, &base));
    OK(rf_base_add(base, (rf_matrix[]){rf_some_rows(&device, 1, ROWS - 2)}, NULL));
    OK(rf_base_add(base, (rf_matrix[]){rf_some_rows(&device, ROWS - 1, 1)}, NULL));
    OK(rf_set_stream(context, second) || rf_set_stream(other, second));
    read_base(in_its_context ? context : other, base, how, &one, out);
    const int first = how == AFTER_REMOVING;
    OK(rf_paired(new_context(RF_CPU, 0), RF_DOT, (rf_matrix[]){rf_some_rows(&x, 0, 1)}, &x,
                 wanted));
    const size_t bytes = (size_t)(ROWS - first) * sizeof *out;
    EXPECT(memcmp(copy_back(out, bytes), (const void *)(wanted + first), bytes) == 0);
    rf_base_destroy(base);
    OK(rf_set_stream(other, NULL));
    end_stream(adding);
    end_stream(second);
    rf_destroy(context);
}

void added_rows_reach_other_streams_and_contexts(void) {
    for (int n = 0; n < 2 * READINGS; n++)
        add_and_read((reading)(n / 2), n % 2);
}

/* The refused row must not take the place of the one that is added later. A comparison with rows
 * whose copy is still queued can be captured. */
void a_refused_addition_leaves_nothing_in_a_graph(void) {
    lender source = {0};
    rf_context *context = borrowing_from(&source);
    const rf_matrix x = rf_dense(random_floats(SIZE), RF_F32, ROWS, 32);
    const rf_matrix device = copied_to_device(&x), one = rf_some_rows(&device, 0, 1);
    float *out = on_device(NULL, ROWS * sizeof *out), *held = on_host(SIZE * sizeof *held);
    CUstream stream = new_stream();
    rf_base *base;
    OK(rf_set_stream(context, stream) || rf_prepare(context, RF_DOT, &one, &base));
    OK(rf_base_add(base, (rf_matrix[]){rf_some_rows(&device, 1, ROWS - 3)}, NULL));
    OK(rf_base_add(base, (rf_matrix[]){rf_some_rows(&device, ROWS - 2, 1)}, NULL));
    OK(cu.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    FAILS(rf_base_add(base, &one, NULL), RF_ERROR_DEVICE, "cannot be captured");
    FAILS(rf_base_remove(base, (int64_t[]){0}, 1), RF_ERROR_DEVICE, "cannot be captured");
    rf_context *reader = borrowing_from(&source);
    OK(rf_set_stream(reader, stream) || rf_paired(reader, RF_DOT, &one, rf_base_matrix(base), out));
    rf_destroy(reader);
    CUgraphExec graph = end_capture(stream);
    OK(rf_base_add(base, (rf_matrix[]){rf_some_rows(&device, ROWS - 1, 1)}, NULL));
    OK(cu.cuGraphLaunch(graph, stream) || rf_base_rows(base, RF_HOST, held, NULL, NULL));
    EXPECT(memcmp((const void *)held, x.data, (size_t)(ROWS * x.cols) * sizeof *held) == 0);
    rf_base_destroy(base);
    end_stream(stream);
    OK(cu.cuGraphExecDestroy(graph));
    rf_destroy(context);
}

void a_mean_allocator_gets_smaller_requests(void) {
    lender source = {.limit = 100 << 10};
    rf_context *context = borrowing_from(&source);
    const rf_matrix x = cancelling(), device = copied_to_device(&x);
    sums *out = on_device(NULL, sizeof *out);
    add_up(context, &device, out);
    OK(rf_synchronize(context));
    expect_sums(&x, out);
    EXPECT(source.refusals > 0);

    source.refusals = 0;
    const rf_matrix rows = rf_dense(random_floats(SIZE), RF_F32, 300, 16);
    const rf_matrix rows_on_gpu = copied_to_device(&rows);
    const rf_pairs_options cutoff = {.has_cutoff = 1, .cutoff = 0.8};
    int64_t found[300], wanted[300];
    OK(rf_groups(context, RF_COSINE, &rows_on_gpu, &cutoff, found));
    OK(rf_groups(new_context(RF_CPU, 0), RF_COSINE, &rows, &cutoff, wanted));
    EXPECT(source.refusals > 0 && source.held == 0 && memcmp(found, wanted, sizeof found) == 0);

    source.limit = 1;
    FAILS(rf_groups(context, RF_COSINE, &rows_on_gpu, &cutoff, found), RF_ERROR_MEMORY,
          "the allocator has none");
    rf_destroy(context);
}

void borrowing_calls_report_their_own_faults(void) {
    lender source = {0};
    rf_context *context = borrowing_from(&source);
    const rf_matrix x = cancelling(), device = copied_to_device(&x);
    const rf_reduce_options broken = {
        .over = RF_SEGMENTS, .offsets = on_device((int64_t[]){9, 0}, 16), .segments = 1};
    sums *out = on_device(NULL, sizeof *out);
    FAILS(rf_reduce(context, RF_SUM, &device, &broken, out, NULL), RF_ERROR_DATA, "offset 1");
    OK(rf_synchronize(context));
    rf_destroy(context);
    const rf_allocator half = {.allocate = lend};
    FAILS(rf_create(&(rf_config){.allocator = &half}, &context), RF_ERROR_ARGUMENT, "deallocate");
}
