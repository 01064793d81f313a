/* Matrix products, sums by key and prefix sums in a graph, against the same calls on the CPU. */
#include "cuda/runtime/launch.h"
#include "harness.h"

enum { DEPTH = 10000, WIDTH = 6, SIDE = 48, BATCH = 5, GROUPS = 7 };

/* Everything that one pass reads and writes, so that it moves and compares in one piece. */
typedef struct arrays {
    float input[DEPTH * WIDTH], gram[WIDTH * WIDTH], square[SIDE * SIDE], dot, sparse[2 * WIDTH];
    double batch[BATCH * WIDTH * WIDTH];
    float by_key[GROUPS * WIDTH], along[DEPTH], down[DEPTH * WIDTH];
    int32_t offsets[3], columns[3], keys[DEPTH];
} arrays;

typedef void pass_fn(rf_context *context, arrays *at, rf_space space);

/* One product for each kernel. The first is cut into slices, and has a result that cancels. */
static void multiply_all(rf_context *context, arrays *at, rf_space space) {
    rf_matrix x = rf_dense(at->input, RF_F32, DEPTH, WIDTH),
              square = rf_dense(at->input, RF_F32, SIDE, SIDE);
    rf_matrix row = rf_dense(at->input, RF_F32, 1, DEPTH);
    rf_matrix csr = rf_csr(at->input, RF_F32, 2, DEPTH, RF_CSR32, at->offsets, at->columns, 3);
    x.space = square.space = row.space = csr.space = space;
    const rf_matrix turned = rf_transposed(&x), column = rf_transposed(&row);
    const rf_array stack = {RF_F32, space, 3, .data = at->input,
                            .shape = (int64_t[]){BATCH, WIDTH, WIDTH}};
    OK(rf_matmul(context, &turned, &x, NULL, at->gram));
    OK(rf_matmul(context, &square, &square, NULL, at->square));
    OK(rf_matmul(context, &row, &column, NULL, &at->dot));
    OK(rf_matmul(context, &csr, &x, NULL, at->sparse));
    OK(rf_matmul_batched(context, &stack, &stack, &(rf_matmul_options){.type = RF_F64}, at->batch));
}

static void sum_all(rf_context *context, arrays *at, rf_space space) {
    rf_matrix x = rf_dense(at->input, RF_F32, DEPTH, WIDTH),
              row = rf_dense(at->input, RF_F32, 1, DEPTH);
    x.space = row.space = space;
    const rf_keys keys = {RF_I32, .data = at->keys, .count = DEPTH, .groups = GROUPS};
    OK(rf_reduce(context, RF_MEAN, &x, &(rf_reduce_options){.over = RF_COLUMNS, .keys = &keys},
                 at->by_key, NULL));
    OK(rf_cumsum(context, &row, NULL, at->along));
    OK(rf_cumsum(context, &x, &(rf_reduce_options){.over = RF_COLUMNS}, at->down));
}

static arrays *new_arrays(void) {
    arrays *host = on_host(sizeof *host);
    memcpy(host->input, random_floats((int64_t)DEPTH * WIDTH), sizeof host->input);
    for (int64_t k = 0; k < DEPTH; k++)
        for (int col = 0; col < 2; col++)
            host->input[k * WIDTH + col] =
                host->input[k % (DEPTH / 2) * WIDTH + col] * (col && k >= DEPTH / 2 ? -1.0F : 1.0F);
    for (int32_t k = 0; k < DEPTH; k++)
        host->keys[k] = k % (GROUPS + 1) - 1;
    memcpy(host->offsets, (int32_t[]){0, 1, 3}, sizeof host->offsets);
    memcpy(host->columns, (int32_t[]){7, 0, DEPTH - 1}, sizeof host->columns);
    return host;
}

static int modules_loaded(void) {
    int count = 0;
    for (const rf_module *module = rf_modules; module->path; module++)
        count += module->library != NULL;
    return count;
}

/* The capture finds its kernels loaded. Between replays, the context does other work and gives its
 * idle memory back. */
static void capture_and_replay(pass_fn *pass) {
    rf_context *context = new_context(RF_CUDA, 0), *cpu = new_context(RF_CPU, 0);
    arrays *device = on_device(NULL, sizeof *device),
           *other = on_device(new_arrays(), sizeof *other);
    CUstream stream;
    CUgraph graph;
    CUgraphExec runnable;
    OK(rf_cu.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) || rf_reserve(context));
    const int loaded = modules_loaded();
    OK(cu.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(rf_set_stream(context, stream));
    pass(context, device, RF_DEVICE);
    OK(cu.cuStreamEndCapture(stream, &graph));
    EXPECT(modules_loaded() == loaded);
    OK(cu.cuGraphInstantiateWithFlags(&runnable, graph, 0));
    for (int replay = 0; replay < 2; replay++) {
        arrays *host = new_arrays();
        pass(context, other, RF_DEVICE);
        OK(rf_trim(context, 0));
        OK(RF_CU(cuMemcpyHtoDAsync, rf_address(device), host, sizeof *host, stream));
        OK(cu.cuGraphLaunch(runnable, stream));
        OK(RF_CU(cuStreamSynchronize, stream));
        pass(cpu, host, RF_HOST);
        EXPECT(memcmp(copy_back(device, sizeof *device), (const void *)host, sizeof *host) == 0);
    }
    OK(cu.cuGraphExecDestroy(runnable) || cu.cuGraphDestroy(graph) ||
       rf_set_stream(context, NULL) || rf_cu.cuStreamDestroy(stream));
}

void keys_and_prefix_sums_are_captured(void) {
    capture_and_replay(sum_all);
}

void products_are_captured(void) {
    capture_and_replay(multiply_all);
}
