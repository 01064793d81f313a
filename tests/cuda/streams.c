/* The asynchronous calls on streams and in graphs, against the same calls on the CPU. */
#include <pthread.h>

#include "harness.h"

enum { ROWS = 24, COLS = 361, SIZE = ROWS * COLS, THREADS = 4 };

/* Everything that one pass reads and writes, so that it moves and compares in one piece. */
typedef struct arrays {
    float input[SIZE], filled[SIZE], mask[SIZE];
    float distances[ROWS], spreads[COLS], ragged[3], total;
    int64_t offsets[4], peaks[ROWS], times[SIZE], latest;
    double jitter[COLS], ragged_times[3];
    uint16_t weighted[ROWS / 3];
} arrays;

static arrays *new_arrays(void) {
    arrays *host = on_host(sizeof *host);
    memcpy(host->input, random_floats(SIZE), sizeof host->input);
    memcpy(host->offsets, (int64_t[]){1, 5, 5, SIZE - 1}, sizeof host->offsets);
    /* A cancelling sum, which takes the exact fallback. */
    memcpy(host->input + 1, (float[]){0x1p100F, 0x1p-100F, 1, -0x1p100F}, 4 * sizeof(float));
    for (int64_t k = 0; k < SIZE; k++)
        host->times[k] = 1700000000000000000 + rf_bits32(host->input[k]) % 10000;
    return host;
}

static rf_matrix view(const float *data, rf_space space) {
    const rf_matrix x = rf_dense(data, RF_F32, ROWS, COLS);
    return space == RF_DEVICE ? rf_on_device(x) : x;
}

/* Each half has a call that reads what an earlier one wrote, and so has the second of the first. */
static void first_half(rf_context *context, arrays *at, rf_space space) {
    const rf_matrix input = view(at->input, space), filled = view(at->filled, space);
    const rf_reduce_options rows = {.over = RF_ROWS};
    OK(rf_fill(context, &filled, 0.1, 1, 0.3));
    OK(rf_paired(context, RF_EUCLIDEAN, &input, &filled, at->distances));
    OK(rf_reduce(context, RF_ARGMAX, &input, &rows, NULL, at->peaks));
}

static void second_half(rf_context *context, arrays *at, rf_space space) {
    const rf_matrix input = view(at->input, space), mask = view(at->mask, space);
    const rf_reduce_options rows = {.over = RF_ROWS}, columns = {.over = RF_COLUMNS};
    const rf_reduce_options ragged = {.over = RF_SEGMENTS, .offsets = at->offsets, .segments = 3};
    OK(rf_mask(context, &input, &rows, at->peaks, at->mask));
    OK(rf_reduce(context, RF_SUM, &mask, NULL, &at->total, NULL));
    OK(rf_reduce(context, RF_STD, &input, &columns, at->spreads, NULL));
    OK(rf_reduce(context, RF_SUM, &input, &ragged, at->ragged, NULL));
    rf_matrix times = rf_dense(at->times, RF_I64, ROWS, COLS);
    times.space = space;
    OK(rf_reduce(context, RF_ARGMAX, &times, NULL, NULL, &at->latest));
    OK(rf_reduce(context, RF_STD, &times, &columns, at->jitter, NULL));
    OK(rf_reduce(context, RF_VAR, &times, &ragged, at->ragged_times, NULL));
    const int64_t shape[] = {3, ROWS / 3, COLS}, along_last[] = {0, 0, 1};
    const rf_array x = {RF_F32, space, 3, .data = at->input, .shape = shape};
    const rf_array weights = {
        RF_F32, space, 3, .data = at->filled, .shape = shape, .strides = along_last};
    const rf_reduce_options weighted = {.type = RF_BF16, .weights = &weights};
    OK(rf_reduce_axes(context, RF_MEAN, &x, 5, &weighted, at->weighted, NULL));
}

static void expect_as_on_cpu(arrays *host, const arrays *device, CUstream stream) {
    rf_context *cpu = new_context(RF_CPU, 0);
    first_half(cpu, host, RF_HOST);
    second_half(cpu, host, RF_HOST);
    OK(RF_CU(cuStreamSynchronize, stream));
    EXPECT(memcmp(copy_back(device, sizeof *device), (const void *)host, sizeof *host) == 0);
}

static CUstream new_stream(CUstream_flags flags) {
    CUstream stream;
    OK(rf_cu.cuStreamCreate(&stream, flags));
    return stream;
}

/* The context moves to the stream after the capture has begun, as under PyTorch. */
static void capture_and_replay(CUstream stream) {
    rf_context *context = new_context(RF_CUDA, 0);
    arrays *device = on_device(NULL, sizeof *device);
    CUgraph graph;
    CUgraphExec runnable;
    OK(rf_reserve(context));
    const uint64_t reserved = context->device_memory.peak;

    OK(cu.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(rf_set_stream(context, stream));
    first_half(context, device, RF_DEVICE);
    second_half(context, device, RF_DEVICE);
    OK(cu.cuStreamEndCapture(stream, &graph));
    EXPECT(context->device_memory.peak == reserved);

    OK(cu.cuGraphInstantiateWithFlags(&runnable, graph, 0));
    for (int replay = 0; replay < 3; replay++) {
        arrays *host = new_arrays();
        OK(RF_CU(cuMemcpyHtoDAsync, rf_address(device), host, sizeof *host, stream));
        OK(cu.cuGraphLaunch(runnable, stream));
        expect_as_on_cpu(host, device, stream);
    }
    OK(cu.cuGraphExecDestroy(runnable) || cu.cuGraphDestroy(graph) ||
       rf_cu.cuStreamDestroy(stream));
}

void calls_are_captured(void) {
    capture_and_replay(new_stream(CU_STREAM_NON_BLOCKING));
}

/* As cudaStreamCreate makes it. Its capture bars the default stream, which the context leaves. */
void a_blocking_stream_is_captured(void) {
    capture_and_replay(new_stream(CU_STREAM_DEFAULT));
}

void a_new_stream_waits_for_the_old(void) {
    rf_context *context = new_context(RF_CUDA, 0);
    arrays *host = new_arrays(), *device = on_device(host, sizeof *host);
    CUstream old = new_stream(CU_STREAM_NON_BLOCKING), new = new_stream(CU_STREAM_NON_BLOCKING);
    /* Work that keeps the old stream behind. */
    const size_t bytes = cu.simulated ? 1 : 1 << 30;
    void *ballast = on_device(NULL, bytes);
    OK(rf_reserve(context) || rf_set_stream(context, old));
    for (int pass = 0; pass < 50; pass++)
        OK(rf_cuda_memset(context, ballast, pass, bytes));

    first_half(context, device, RF_DEVICE);
    OK(rf_set_stream(context, new));
    second_half(context, device, RF_DEVICE);
    expect_as_on_cpu(host, device, new);
    OK(rf_cu.cuStreamDestroy(old) || rf_cu.cuStreamDestroy(new));
}

typedef struct worker {
    pthread_t thread;
    CUstream stream;
    arrays *host, *device;
} worker;

/* No GPU context is current on this thread. */
static void *work(void *argument) {
    const worker *self = argument;
    rf_context *context;
    OK(rf_create(NULL, &context) || rf_set_stream(context, self->stream));
    first_half(context, self->device, RF_DEVICE);
    second_half(context, self->device, RF_DEVICE);
    rf_destroy(context);
    return NULL;
}

void threads_have_their_own_streams(void) {
    worker workers[THREADS];
    for (worker *w = workers; w < workers + THREADS; w++) {
        *w = (worker){.stream = new_stream(CU_STREAM_NON_BLOCKING), .host = new_arrays()};
        w->device = on_device(w->host, sizeof *w->host);
    }
    for (worker *w = workers; w < workers + THREADS; w++)
        OK(pthread_create(&w->thread, NULL, work, w));
    for (worker *w = workers; w < workers + THREADS; w++)
        OK(pthread_join(w->thread, NULL));
    for (worker *w = workers; w < workers + THREADS; w++) {
        expect_as_on_cpu(w->host, w->device, w->stream);
        OK(rf_cu.cuStreamDestroy(w->stream));
    }
}
