// The squared distance between matching rows of two matrices.
// The bug: each thread takes one element, but the rows are wider than a block.
#include "common.cuh"

constexpr int rows = 1000, cols = 300, threads = 256;

__global__ void distances(const float *a, const float *b, float *result, bool mended) {
    __shared__ float partial[threads];
    const int t = threadIdx.x, start = blockIdx.x * cols;
    float sum = 0;
    for (int i = t; i < (mended ? cols : threads); i += threads) {
        const float d = a[start + i] - b[start + i];
        sum += d * d;
    }
    partial[t] = sum;
    for (int half = threads / 2; half > 0; half /= 2) {
        __syncthreads();
        if (t < half)
            partial[t] += partial[t + half];
    }
    if (t == 0)
        result[blockIdx.x] = partial[0];
}

int main(int argc, char **argv) {
    const bool mended = is_mended(argc, argv);
    std::vector<float> a(rows * cols), b(rows * cols);
    for (int i = 0; i < rows * cols; i++)
        a[i] = draw(), b[i] = draw();
    float *result = to_gpu(std::vector<float>(rows));
    distances<<<rows, threads>>>(to_gpu(a), to_gpu(b), result, mended);
    check(cudaGetLastError());
    save("a.npy", a, cols);
    save("b.npy", b, cols);
    save("mine.npy", from_gpu(result, rows));
}
