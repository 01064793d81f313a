/* Fill, and the mask of an argmin or argmax.
 *
 * Each thread of a fill writes RF_FILL_PACKS aligned packs of the row-major order. Unless the job
 * is plain, FMAs rounded down and up enclose each element. If the two ends round differently, ball
 * arithmetic decides, or failing that the warp's superaccumulator, one lane at a time. */
#include "cuda/reduce/kernels/load.cuh"

/* Every lane calls it; those that are `open` get their element. */
RF_COLD double settle_element(const rf_fill_arguments &args, double row, double col, bool open) {
    const rf_fill_job &job = args.job;
    rf_rounded result =
        rf_finish_fill(job.start, job.step, job.row_step, row, col, job.type == RF_F64);
    const unsigned unsettled = __ballot_sync(RF_ALL_LANES, open && !result.settled);
    rf_fill_warp_scratch &warp_scratch = rf_dynamic_shared<rf_fill_warp_scratch>()[rf_warp()];
    for (unsigned left = unsettled; left; left &= left - 1) {
        if (rf_lane_index() == __ffs((int)left) - 1)
            result.value = rf_superacc_fill(&warp_scratch.superacc, job.type, job.start, job.step,
                                            job.row_step, row, col, &warp_scratch.scratch);
        __syncwarp();
    }
    if (unsettled && rf_lane_index() == 0)
        rf_count_fallbacks(args.status, __popc(unsettled));
    return result.value;
}

/* Adding +0 turns an exact -0 into +0. In f64 the last FMA is itself the one rounding. */
template <typename T, bool PLAIN>
RF_INLINE T element(const rf_fill_arguments &args, double row, double col, bool wanted) {
    const rf_fill_job &job = args.job;
    if (PLAIN)
        return (T)fma(col, job.step, fma(row, job.row_step, job.start + 0.0));
    constexpr bool F64 = TYPE_OF<T> == RF_F64;
    const double down = __fma_rd(row, job.row_step, job.start) + 0.0;
    const double up = __fma_ru(row, job.row_step, job.start) + 0.0;
    const T low = (T)(F64 ? fma(col, job.step, down) : __fma_rd(col, job.step, down));
    const T high = (T)(F64 ? fma(col, job.step, up) : __fma_ru(col, job.step, up));
    const bool open = wanted && (low != high || signbit(low) != signbit(high));
    if (!__any_sync(RF_ALL_LANES, open))
        return low;
    const double settled = settle_element(args, row, col, open);
    return open ? (T)settled : low;
}

/* An element's row and column. */
struct Cursor {
    double row, col;

    /* By less than a row of columns. */
    RF_METHOD void advance(double rows, double cols, double width) {
        const bool wraps = col >= width - cols;
        row += wraps ? rows + 1 : rows;
        col += wraps ? cols - width : cols;
    }
};

template <typename T, bool PLAIN> RF_INLINE void fill(const rf_fill_arguments &args) {
    constexpr int STRIDE = RF_FILL_THREADS * PACK<T>;
    const rf_fill_job &job = args.job;
    T *out = (T *)job.out;
    const int64_t total = job.rows * job.cols, skew = skew_of(out);
    const double width = (double)job.cols;
    const int short_cols = (int)rf_min(job.cols, STRIDE + 1);
    const double stride_rows = STRIDE / short_cols, stride_cols = STRIDE % short_cols;

    /* The first pack may begin before the output, so positions are counted from some rows back. */
    int64_t position = (int64_t)blockIdx.x * RF_FILL_PACKS * STRIDE + threadIdx.x * PACK<T> - skew;
    const int64_t shifted = position + PACK<T> * job.cols;
    Cursor cursor = {(double)(shifted / job.cols - PACK<T>), (double)(shifted % job.cols)};
#pragma unroll 1
    for (int i = 0; i < RF_FILL_PACKS; i++, position += STRIDE) {
        const bool whole = job.stride == job.cols && position >= 0 && position + PACK<T> <= total;
        Pack<T> pack;
        Cursor at = cursor;
#pragma unroll
        for (int j = 0; j < PACK<T>; j++, at.advance(0, 1, width)) {
            const bool wanted = whole || (position + j >= 0 && position + j < total);
            pack.item[j] = element<T, PLAIN>(args, at.row + (double)job.first_row,
                                             at.col + (double)args.first_col, wanted);
            if (wanted && !whole)
                out[(int64_t)at.row * job.stride + (int64_t)at.col] = pack.item[j];
        }
        if (whole)
            *(Pack<T> *)(out + position) = pack;
        cursor.advance(stride_rows, stride_cols, width);
    }
}

RF_KERNEL(rf_fill_plain_f32, RF_FILL_THREADS, 8, rf_fill_arguments) {
    fill<float, true>(args);
}

RF_KERNEL(rf_fill_plain_f64, RF_FILL_THREADS, 8, rf_fill_arguments) {
    fill<double, true>(args);
}

RF_KERNEL(rf_fill_rounded_f32, RF_FILL_THREADS, 6, rf_fill_arguments) {
    fill<float, false>(args);
}

RF_KERNEL(rf_fill_rounded_f64, RF_FILL_THREADS, 6, rf_fill_arguments) {
    fill<double, false>(args);
}

/* The output is zero already. rf_mask_place guards against broken offsets itself. */
RF_KERNEL(rf_place_chosen, RF_PLAIN_THREADS, 4, rf_mask_arguments) {
    if (rf_is_sparse(&args.job.x) && rf_faulted(args.status))
        return;
    for (int64_t s = rf_grid_thread(); s < args.job.segments.count; s += rf_grid_threads())
        rf_mask_place(&args.job, s);
}
