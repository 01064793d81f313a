// The index of the peak of a 101 x 50 array.
// The bug: every thread writes its own maximum to one address.
#include "common.cuh"

constexpr int rows = 101, cols = 50;

__global__ void find_peak(const float *x, int *peak, bool mended) {
    __shared__ int best_of_row[rows];
    const int row = threadIdx.x;
    int best = row * cols;
    for (int i = best + 1; i < (row + 1) * cols; i++)
        best = x[i] > x[best] ? i : best;
    if (!mended) {
        *peak = best;
        return;
    }
    best_of_row[row] = best;
    __syncthreads();
    if (row == 0) {
        for (const int i : best_of_row)
            best = x[i] > x[best] ? i : best;
        *peak = best;
    }
}

int main(int argc, char **argv) {
    const bool mended = is_mended(argc, argv);
    std::vector<float> x;
    for (int r = 0; r < rows; r++)
        for (int c = 0; c < cols; c++)
            x.push_back(1 / float(1 + (r - 45) * (r - 45) + (c - 17) * (c - 17)));
    int *peak = to_gpu(std::vector<int>(1));
    find_peak<<<1, rows>>>(to_gpu(x), peak, mended);
    check(cudaGetLastError());
    save("x.npy", x, cols);
    save("mine.npy", from_gpu(peak, 1));
}
