// What the faulty kernels share. Each kernel is right until `fault` names one of its BUG() lines.
// Arrays check their bounds, so that no fault can touch memory that is not its own.

// FNV-1a, as `code_of` in kernels.py.
__host__ __device__ constexpr int code_of(const char *name) {
    unsigned hash = 2166136261u;
    for (; *name; name++)
        hash = (hash ^ *name) * 16777619u;
    return int(hash >> 1);
}

template <int value> constexpr int constant = value;

#define BUG(name) (fault == constant<code_of(#name)>)

using Index = long long;

constexpr unsigned all_lanes = 0xffffffff;
constexpr int block_threads = 128;

// Stands for whatever lies beyond an array, or in shared memory that nothing has written.
constexpr float leftover = 0.7316f;

struct Input {
    const float *data;
    int size;
    __device__ float operator[](Index i) const {
        return i >= 0 && i < size ? data[i] : leftover;
    }
};

// The allocation has one element more, which takes the stray writes.
struct Output {
    float *data;
    int size;
    __device__ float &operator[](Index i) const {
        return data[i >= 0 && i < size ? i : size];
    }
};

template <int size> struct Shared {
    float data[size];
    __device__ float &operator[](int i) {
        return data[unsigned(i) % size];
    }
    // Otherwise a fault could find the right values there, left by an earlier launch.
    __device__ void soil() {
        for (int i = threadIdx.y * blockDim.x + threadIdx.x; i < size; i += blockDim.x * blockDim.y)
            data[i] = leftover;
        __syncthreads();
    }
};

// A reduction reads `a`, which is rows x cols. A product's result is rows x cols.
#define PARAMETERS Input a, Input b, Output out, int rows, int cols, int depth, int fault
#define KERNEL(name)                                                                               \
    __device__ void name##_body(PARAMETERS);                                                       \
    extern "C" __global__ void __launch_bounds__(1024)                                             \
        name(const float *a, const float *b, float *out, int a_size, int b_size, int out_size,     \
             int rows, int cols, int depth, int fault) {                                           \
        name##_body({a, a_size}, {b, b_size}, {out, out_size}, rows, cols, depth, fault);          \
    }                                                                                              \
    __device__ void name##_body(PARAMETERS)

__device__ inline float infinity() {
    return __uint_as_float(0x7f800000);
}

__device__ inline int ceil_div(int n, int d) {
    return (n + d - 1) / d;
}

// To nearest even, with `dropped` bits fewer.
__device__ inline float shorten(float x, int dropped) {
    const unsigned bits = __float_as_uint(x), half = 1u << (dropped - 1);
    return x != x ? x : __uint_as_float((bits + half - 1 + (bits >> dropped & 1)) & -(2 * half));
}

__device__ inline float to_tf32(float x) {
    return shorten(x, 13);
}

__device__ inline float to_bf16(float x) {
    return shorten(x, 16);
}

__device__ inline float to_f16(float x) {
    if (fabsf(x) >= 65520)
        return x * infinity();
    return fabsf(x) < 0x1p-14f ? rintf(x * 0x1p24f) * 0x1p-24f : shorten(x, 13);
}

// Every lane gets the sum.
__device__ inline float warp_sum(float x, int first_offset = 16) {
    for (int offset = first_offset; offset > 0; offset /= 2)
        x += __shfl_xor_sync(all_lanes, x, offset);
    return x;
}

// Every thread gets the sum.
__device__ inline float block_sum(float x, int fault) {
    __shared__ Shared<32> partial;
    x = warp_sum(x, BUG(shuffles_start_at_8) ? 8 : 16);
    __syncthreads();
    if (threadIdx.x % 32 == 0)
        partial[threadIdx.x / 32] = x;
    __syncthreads();
    if (BUG(warps_not_combined))
        return x;
    float sum = 0;
    for (int warp = 0; warp < blockDim.x / 32 - BUG(last_warp_left_out); warp++)
        sum += partial[warp];
    return sum;
}
