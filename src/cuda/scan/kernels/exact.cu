/* The exact pass of a prefix sum, which redoes all of it. A thread takes a piece with an exact
 * running sum. Before that, the pieces' tails are summed likewise, and scanned limb by limb into
 * carries. */
#include "cuda/scan/kernels/spans.cuh"
#include "scan/running.h"

using Arguments = rf_exact_scan_arguments;

RF_INLINE bool is_wanted(const Arguments &args) {
    return (!args.unsettled || *args.unsettled) && rf_can_scan(args.job, args.status);
}

/* Calls step(place, is a head) for each element of a piece. */
template <typename Step>
RF_INLINE void walk_piece(const Arguments &args, int64_t piece, Step step) {
    const rf_scan_job &job = args.job;
    const int64_t total = job.segments.total, first = piece * args.piece;
    int64_t line = first / total, at = first % total;
    rf_heads heads = rf_heads_from(&job.segments, at);
    for (int64_t left = rf_min(args.piece, total * job.width - first); left > 0; left--) {
        const bool head = at == heads.next;
        if (head)
            rf_pass_head(&job.segments, &heads);
        step(at * job.width + line, head && (at > 0 || !args.continues));
        if (++at == total && left > 1) {
            at = 0;
            line++;
            heads = rf_heads_from(&job.segments, 0);
        }
    }
}

/* Leaves each piece's tail in the next one's sum. */
RF_KERNEL(rf_sum_piece_tails, RF_PIECE_THREADS, 8, rf_exact_scan_arguments) {
    const int64_t piece = rf_grid_thread();
    if (!is_wanted(args) || piece >= args.pieces)
        return;
    rf_piece_sum &next = args.sums[piece + 1];
    rf_superacc_clear(&next.sum, RF_FORMULA_SUM);
    rf_running_sum sum = {{}, &next.sum, &next.scratch, 0, 0};
    bool has_head = false;
    walk_piece(args, piece, [&](int64_t place, bool head) {
        if (head)
            rf_running_clear(&sum);
        has_head |= head;
        rf_running_add_term(&sum, rf_scan_term(&args.job, place));
    });
    rf_running_flush(&sum);
    next.has_head = has_head;
}

/* A thread for each limb, and one for the elements that are not finite. Limbs were carried, so they
 * can take 2^30 more of their kind. */
RF_KERNEL(rf_scan_piece_tails, RF_PIECE_THREADS, 8, rf_exact_scan_arguments) {
    const int64_t limb = rf_grid_thread();
    if (!is_wanted(args) || limb > RF_LIMBS)
        return;
    const bool flags = limb == RF_LIMBS;
    int64_t total = 0;
    for (int64_t piece = args.continues ? 0 : 1; piece <= args.pieces; piece++) {
        rf_superacc &sum = args.sums[piece].sum;
        total = piece > 0 && args.sums[piece].has_head ? 0 : total;
        if (flags)
            sum.seen = (uint32_t)(total |= sum.seen);
        else
            sum.sum[0].limb[limb] = total += sum.sum[0].limb[limb];
    }
}

RF_KERNEL(rf_scan_pieces, RF_PIECE_THREADS, 8, rf_exact_scan_arguments) {
    const int64_t piece = rf_grid_thread();
    if (!is_wanted(args) || piece >= args.pieces)
        return;
    rf_piece_sum &own = args.sums[piece];
    rf_running_sum sum = {{}, &own.sum, &own.scratch, 0, 0};
    if (args.carried && (piece > 0 || args.continues))
        rf_running_resume(&sum);
    else
        rf_superacc_clear(&own.sum, RF_FORMULA_SUM);
    walk_piece(args, piece, [&](int64_t place, bool head) {
        if (head)
            rf_running_clear(&sum);
        if (!rf_running_step(&sum, &args.job, rf_scan_term(&args.job, place), place))
            rf_report_notice(args.status, RF_NOTICE_OVERFLOW,
                             args.first_place + place * args.place_stride);
    });
    if (sum.fallbacks)
        rf_count_fallbacks(args.status, sum.fallbacks);
}
