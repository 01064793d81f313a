/* Prefix sums of neighbouring lines, such as the columns of a matrix. A thread takes a span of one
 * line, a few steps at a time, and its neighbours the same span of the next lines. */
#include "cuda/scan/kernels/runs.cuh"
#include "cuda/scan/kernels/spans.cuh"

constexpr int STEPS = RF_SCAN_STEPS;

/* With zeros from `count` on. */
template <typename Kind>
RF_INLINE void load_steps(const rf_scan_job &job, int64_t line, int64_t first, int count,
                          typename Kind::Value *own, typename Kind::Value (&x)[STEPS]) {
    const rf_matrix &matrix = job.x.matrix;
    if (!rf_is_sparse(&matrix) && job.x.row_axes <= 1) {
        const int64_t start = rf_col_offset(&job.x, line) + first * matrix.row_stride;
        rf_load_batch(
            matrix.data, matrix.type, [=](int k) { return k < count; },
            [&](int k) { return start + k * matrix.row_stride; }, x);
    } else {
#pragma unroll 1
        for (int k = 0; k < STEPS; k++)
            own[k] = k < count ? (typename Kind::Value)rf_load_element(&job.x, first + k, line) : 0;
#pragma unroll
        for (int k = 0; k < STEPS; k++)
            x[k] = own[k];
    }
    Kind::skip_nan(job, x);
}

/* A thread's room for the steps at hand. The gap avoids bank conflicts. */
template <typename Value> RF_INLINE Value *own_steps() {
    return rf_dynamic_shared<Value>() + threadIdx.x * (STEPS + 1);
}

template <typename Kind> RF_INLINE void sum_tails_across(const rf_scan_arguments &args) {
    using Value = typename Kind::Value;
    const int64_t span = rf_grid_thread() / args.job.width,
                  line = rf_grid_thread() % args.job.width;
    if (!rf_can_scan(args.job, args.status) || span >= args.spans - 1)
        return;
    const rf_steps tail = rf_tail_of(args, span);
    ScanPrefix sum;
    for (int64_t first = tail.first; first < tail.end; first += STEPS) {
        Value x[STEPS];
        load_steps<Kind>(args.job, line, first, (int)rf_min(tail.end - first, STEPS),
                         own_steps<Value>(), x);
        Kind::add_all(args.job, sum, x);
    }
    rf_carry_after(args, span, line) = sum;
}

RF_SCAN_KERNELS(rf_sum_tails_across, 8, 8, sum_tails_across)

template <typename Kind> RF_INLINE void scan_across(const rf_scan_arguments &args) {
    using Value = typename Kind::Value;
    const rf_scan_job &job = args.job;
    const int64_t span = rf_grid_thread() / job.width, line = rf_grid_thread() % job.width;
    if (!rf_can_scan(job, args.status) || span >= args.spans)
        return;
    const int64_t end = rf_min((span + 1) * args.span, job.segments.total);
    Value *own = own_steps<Value>();
    ScanPrefix sum = rf_carry_into(args, span, line);
    rf_heads heads = rf_heads_from(&job.segments, span * args.span);
    bool settled = true;
    for (int64_t first = span * args.span; first < end; first += STEPS) {
        const int count = (int)rf_min(end - first, STEPS);
        Value x[STEPS];
        load_steps<Kind>(job, line, first, count, own, x);
        const unsigned head_bits = rf_head_bits<STEPS>(job.segments, heads, first);
        settled &= Kind::results(job, sum, x, head_bits, own);
        Kind::pass(job, sum, x, head_bits);
        sum.normalise();
        Kind::template store<STEPS>(
            job, first * job.width + line, [=](int k) { return k < count; },
            [&](int k) { return k * job.width; }, [=](int k) { return own[k]; });
    }
    if (!settled)
        *args.unsettled = 1;
}

RF_SCAN_KERNELS(rf_scan_across, 7, 5, scan_across)
