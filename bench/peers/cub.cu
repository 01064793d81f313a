/* CUB's reductions, behind one C function. All pointers are on the device. */
#include <cstdint>

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

namespace {

struct RowStart {
    int64_t width;

    __host__ __device__ int64_t operator()(int64_t row) const {
        return row * width;
    }
};

template <typename T>
cudaError_t reduce(void *room, size_t &bytes, bool argmax, const T *x, int64_t size,
                   int64_t segments, const int64_t *offsets, T *out, int64_t *index,
                   cudaStream_t stream) {
    if (argmax)
        return cub::DeviceReduce::ArgMax(room, bytes, x, out, index, size, stream);
    if (offsets)
        return cub::DeviceSegmentedReduce::Sum(room, bytes, x, out, segments, offsets, offsets + 1,
                                               stream);
    if (segments == 1)
        return cub::DeviceReduce::Sum(room, bytes, x, out, static_cast<int>(size), stream);
    const auto starts = thrust::make_transform_iterator(thrust::counting_iterator<int64_t>(0),
                                                        RowStart{size / segments});
    return cub::DeviceSegmentedReduce::Sum(room, bytes, x, out, segments, starts, starts + 1,
                                           stream);
}

} // namespace

/* The sums of `segments` equal rows, or of those that `offsets` gives; or, if `index` is given, the
 * argmax of everything. `size` is below 2^31, and `room` holds `bytes` for CUB's own use. */
extern "C" int cub_reduce(void *room, size_t bytes, int item_size, const void *x, int64_t size,
                          int64_t segments, const int64_t *offsets, void *out, int64_t *index,
                          cudaStream_t stream) {
    const bool argmax = index != nullptr;
    if (item_size == sizeof(double))
        return reduce(room, bytes, argmax, static_cast<const double *>(x), size, segments, offsets,
                      static_cast<double *>(out), index, stream);
    return reduce(room, bytes, argmax, static_cast<const float *>(x), size, segments, offsets,
                  static_cast<float *>(out), index, stream);
}
