/* Spans of steps, their heads, and the sums that they carry on from. */
#ifndef RF_CUDA_SCAN_KERNELS_SPANS_CUH
#define RF_CUDA_SCAN_KERNELS_SPANS_CUH

#include "cuda/scan/kernels/arguments.h"
#include "cuda/scan/kernels/prefix.cuh"

/* Broken offsets have been reported, and must not be followed. */
RF_INLINE bool rf_can_scan(const rf_scan_job &job, rf_device_status *status) {
    const rf_segments &segments = job.segments;
    if ((segments.offsets || rf_is_sparse(&job.x.matrix)) && rf_faulted(status))
        return false;
    if (!segments.offsets ||
        (segments.offsets[0] == 0 && segments.offsets[segments.count] == segments.total))
        return true;
    if (rf_grid_thread() == 0)
        rf_report_notice(status, RF_NOTICE_UNCOVERED, 0);
    return false;
}

/* Bit k is set if step `first` + k is a head, for N steps. `heads` moves on past them. */
template <int N>
RF_INLINE unsigned rf_head_bits(const rf_segments &segments, rf_heads &heads, int64_t first) {
    unsigned bits = 0;
    for (const int64_t end = rf_min(first + N, segments.total); heads.next < end;
         rf_pass_head(&segments, &heads))
        bits |= 1U << (int)(heads.next - first);
    return bits;
}

/* Where the segment starts that a span starts in. */
RF_INLINE int64_t rf_head_before(const rf_scan_arguments &args, int64_t span) {
    return rf_segment_around(&args.job.segments, span * args.span).first;
}

/* The steps of a span whose sum the next span starts from. */
RF_INLINE rf_steps rf_tail_of(const rf_scan_arguments &args, int64_t span) {
    return {rf_max(span * args.span, rf_head_before(args, span + 1)), (span + 1) * args.span};
}

RF_INLINE ScanPrefix &rf_carry_after(const rf_scan_arguments &args, int64_t span, int64_t line) {
    static_assert(sizeof(ScanPrefix) == RF_CARRY_BYTES, "the host allocates them");
    return static_cast<ScanPrefix *>(args.carries)[span * args.job.width + line];
}

/* As in a Fenwick tree, each digit of the span's number, in base 32, names a sum of the spans
 * before. */
RF_INLINE ScanPrefix rf_carry_into(const rf_scan_arguments &args, int64_t span, int64_t line) {
    ScanPrefix carry;
    if (!args.carries)
        return carry;
    const int64_t head = rf_head_before(args, span);
    for (int64_t group = RF_CARRY_RADIX; span * args.span > head; group *= RF_CARRY_RADIX)
        if (span & (group - 1)) {
            carry.merge(rf_carry_after(args, span - 1, line));
            span &= -group;
        }
    carry.normalise();
    return carry;
}

#endif
