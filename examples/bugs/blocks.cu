// The sum of each 512 elements of 0, 1, ..., 2^18 - 1.
// The bug: an off-by-one guard drops the last element of each block.
// A loop on the CPU differs from the mended kernel too, but only by rounding: that is loop.npy.
#include "common.cuh"

constexpr int count = 1 << 18, threads = 512, blocks = count / threads;

__global__ void block_sums(const float *x, float *sums, bool mended) {
    __shared__ float partial[threads];
    const int t = threadIdx.x, last = threads - 1;
    partial[t] = (mended ? t <= last : t < last) ? x[blockIdx.x * threads + t] : 0;
    for (int half = threads / 2; half > 0; half /= 2) {
        __syncthreads();
        if (t < half)
            partial[t] += partial[t + half];
    }
    if (t == 0)
        sums[blockIdx.x] = partial[0];
}

int main(int argc, char **argv) {
    const bool mended = is_mended(argc, argv);
    std::vector<float> x(count), loop(blocks);
    for (int i = 0; i < count; i++)
        loop[i / threads] += x[i] = float(i);
    float *sums = to_gpu(std::vector<float>(blocks));
    block_sums<<<blocks, threads>>>(to_gpu(x), sums, mended);
    check(cudaGetLastError());
    save("x.npy", x);
    save("loop.npy", loop);
    save("mine.npy", from_gpu(sums, blocks));
}
