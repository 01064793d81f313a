// 4000 rows of 0, 1, ..., 360.
// The bug: the row is the thread's index alone, so every block fills the same rows.
#include "common.cuh"

constexpr int rows = 4000, cols = 361, threads = 1024;

__global__ void fill(float *x, bool mended) {
    const int row = mended ? blockIdx.x * blockDim.x + threadIdx.x : threadIdx.x;
    if (row < rows)
        for (int c = 0; c < cols; c++)
            x[row * cols + c] = float(c);
}

int main(int argc, char **argv) {
    const bool mended = is_mended(argc, argv);
    float *x = to_gpu(std::vector<float>(rows * cols));
    fill<<<(rows + threads - 1) / threads, threads>>>(x, mended);
    check(cudaGetLastError());
    save("mine.npy", from_gpu(x, rows * cols), cols);
}
