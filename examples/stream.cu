// rowfold between a program's own kernels: on its buffers and its stream, with no copy and no wait.
// Built by hand: nvcc stream.cu $(pkg-config --cflags --libs rowfold)
#include <cstdio>
#include <cstdlib>

#include <rowfold.h>

constexpr int rows = 512, cols = 512, shown = 65;

__global__ void count_up(float *x) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    x[i] = float(i);
}

static void check(bool failed, const char *message) {
    if (failed) {
        fprintf(stderr, "%s\n", message);
        exit(1);
    }
}

static void check(cudaError_t error) {
    check(error != cudaSuccess, cudaGetErrorString(error));
}

static void check(rf_status status) {
    check(status != RF_OK, rf_message());
}

int main() {
    float *data, *sums, sum;
    cudaStream_t stream;
    check(cudaMalloc(&data, rows * cols * sizeof *data));
    check(cudaMalloc(&sums, rows * sizeof *sums));
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));

    rf_context *context;
    check(rf_create(nullptr, &context));
    check(rf_set_stream(context, stream));
    const rf_matrix x = rf_on_device(rf_dense(data, RF_F32, rows, cols));
    rf_reduce_options per_row = {};
    per_row.over = RF_ROWS;

    // Three steps in the stream's order. None of them waits.
    count_up<<<rows, cols, 0, stream>>>(data);
    check(cudaGetLastError());
    check(rf_reduce(context, RF_SUM, &x, &per_row, sums, nullptr));
    check(cudaMemcpyAsync(&sum, sums + shown, sizeof sum, cudaMemcpyDeviceToHost, stream));

    check(cudaStreamSynchronize(stream));
    printf("row %d: %.9g\n", shown, sum);

    rf_destroy(context);
    check(cudaStreamDestroy(stream));
    check(cudaFree(sums));
    check(cudaFree(data));
}
