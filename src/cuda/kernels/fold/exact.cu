/* The exact pass: every segment that a fast path left unsettled, and sums that are wanted whole.
 *
 * A warp takes a segment, or a piece of a long one, and adds it to a tally in shared memory.
 * Atomic additions to the same limbs would queue, so two things stand before the tally: each lane
 * first keeps what fits in three doubles, and the lanes spread the rest over several copies. */
#include "cuda/kernels/fold/load.cuh"
#include "cuda/kernels/fold/terms.cuh"

/* A warp's shared memory. Copies of a tally are cut short after the sums that the formula uses,
 * and lie where the rounding's scratch space will be. */
constexpr int TALLY_WORDS = 1 + RF_LIMBS, DESK_WORDS = 8 * TALLY_WORDS;

union Desk {
    int64_t words[DESK_WORDS];
    struct {
        rf_tally tally;
        rf_scratch scratch;
    };
};

/* Sums without error what fits in three doubles, by TwoSum, and passes the rest on. */
struct Buffer {
    /* Between these, a product's residual is a double, and 2^63 terms cannot overflow. */
    static constexpr double LEAST = RF_SAFE_SIZE, MOST = 0x1p900;
    double word[3];

    RF_METHOD void add(double x, int level, rf_fixed *rest) {
#pragma unroll
        for (; level < 3; level++) {
            if (x == 0)
                return;
            const rf_ball sum = rf_two_sum(word[level], x);
            word[level] = sum.hi;
            x = sum.lo;
        }
        if (x != 0)
            spill(x, 1, 0, rest);
    }

    /* Adds x * y * 2^scale, for finite x and y. */
    RF_METHOD void add_product(double x, double y, int scale, rf_fixed *rest) {
        const rf_ball product = rf_ball_scale(rf_two_product(x, y), 1 + scale);
        if (fabs(product.hi) >= LEAST && fabs(product.hi) <= MOST) {
            add(product.hi, 0, rest);
            add(product.lo, 1, rest);
        } else if (x != 0 && y != 0) {
            spill(x, y, scale, rest);
        }
    }

    RF_METHOD void flush(rf_fixed *rest) const {
#pragma unroll
        for (const double part : word)
            if (part != 0)
                spill(part, 1, 0, rest);
    }

    RF_COLD void spill(double x, double y, int scale, rf_fixed *rest) {
        if (y == 1)
            rf_fixed_add_scaled(rest, x, scale);
        else
            rf_fixed_add_product(rest, x, y, scale);
    }
};

/* rf_tally_add and rf_tally_add_pair, with buffers in front. */
struct BufferedTally {
    rf_tally *tally;
    rf_formula formula;
    Buffer cross, left, right; /* of x y or x alone, x^2 and y^2 */

    RF_METHOD rf_fixed *target(int preferred) const {
        return tally->sum + (rf_tally_sums(formula) > 1 ? preferred : 0);
    }

    RF_METHOD void add(double x, double y) {
        const bool paired = formula >= RF_FORMULA_DOT, distance = formula >= RF_FORMULA_SQEUCLIDEAN;
        if (!rf_is_finite(x) || !rf_is_finite(y))
            return rf_tally_add(tally, formula, paired ? rf_nan() : x * rf_infinity());
        if (formula != RF_FORMULA_NORM)
            cross.add_product(distance ? -x : x, paired ? y : 1, distance, target(0));
        if (formula >= RF_FORMULA_VAR && formula != RF_FORMULA_DOT)
            left.add_product(x, x, 0, target(1));
        if (formula > RF_FORMULA_DOT)
            right.add_product(y, y, 0, target(2));
    }

    RF_METHOD void flush() const {
        cross.flush(target(0));
        left.flush(target(1));
        right.flush(target(2));
    }
};

constexpr int BATCH = 8;

/* Reads `count` terms, a warp apart, from term k on. */
RF_INLINE void load_terms(const rf_fold_task &task, const Terms &terms, int64_t k, int count,
                          double (&x)[BATCH], double (&y)[BATCH]) {
    if (!terms.straight) {
        for (int j = 0; j < count; j++) {
            const Term term = crooked_term(task, terms, k + j * RF_WARP);
            x[j] = term.x;
            y[j] = term.y;
        }
        return;
    }
    const Stretch &a = terms.a, &b = terms.b;
    load_strided<true>(x, task.a, a.first + k * a.step, RF_WARP * a.step, count);
    if (task.paired)
        load_strided<true>(y, task.b, b.first + k * b.step, RF_WARP * b.step, count);
}

/* Adds this lane's share of terms from .. to - 1, and gives the number of NaNs that it skipped. */
RF_INLINE int add_share(const rf_fold_task &task, const Terms &terms, int64_t from, int64_t to,
                        rf_tally *tally) {
    BufferedTally buffered = {tally, task.formula, {}, {}, {}};
    double x[BATCH], y[BATCH] = {};
    int nans = 0;
    for (int64_t k = from + rf_lane_index(); k < to; k += BATCH * RF_WARP) {
        const int count = (int)rf_min(BATCH, (to - k + RF_WARP - 1) / RF_WARP);
        load_terms(task, terms, k, count, x, y);
#pragma unroll 1
        for (int j = 0; j < count; j++)
            if (task.skip_nan && rf_is_nan(x[j]))
                nans++;
            else
                buffered.add(x[j], y[j]);
    }
    buffered.flush();
    return nans;
}

RF_INLINE int tally_words(const rf_fold_task &task) {
    return 1 + rf_tally_sums(task.formula) * RF_LIMBS;
}

/* Sets the desk's tally to terms from .. to - 1, and gives the number of NaNs skipped. */
RF_COLD int64_t tally_terms(const rf_fold_task &task, const Terms &terms, int64_t from, int64_t to,
                            Desk &desk) {
    const int lane = rf_lane_index(), words = tally_words(task), copies = DESK_WORDS / words;
    int64_t nans = 0;
    int kept = 0; /* words that hold earlier terms */
    do {
        const int64_t end = rf_min(to, from + RF_CARRY_INTERVAL);
        __syncwarp();
        for (int w = kept + lane; w < copies * words; w += RF_WARP)
            desk.words[w] = 0;
        __syncwarp();
        nans += add_share(task, terms, from, end, (rf_tally *)(desk.words + lane % copies * words));
        __syncwarp();
        for (int w = lane; w < words; w += RF_WARP) {
            int64_t merged = desk.words[w];
            for (int copy = 1; copy < copies; copy++) {
                const int64_t other = desk.words[copy * words + w];
                merged = w ? merged + other : merged | other; /* word 0 is `seen` */
            }
            desk.words[w] = merged;
        }
        __syncwarp();
        if (end < to && lane == 0)
            rf_tally_carry(&desk.tally, task.formula);
        kept = words;
        from = end;
    } while (from < to);
    return rf_warp_sum(nans);
}

/* Adds one of a segment's `pieces` to its shared tally. Each limb goes in as two digits, so the
 * shared limbs have room for 2^30 pieces. The top limb is too small to need that. */
RF_INLINE void contribute(const rf_fold_task &task, const Terms &terms, int64_t piece,
                          int64_t pieces, Desk &desk, rf_shared_tally *shared) {
    const int64_t length = rf_divide_up(terms.count, pieces), from = piece * length;
    const int64_t nans = tally_terms(task, terms, from, rf_min(from + length, terms.count), desk);
    for (int s = 0; s < rf_tally_sums(task.formula); s++)
        for (int k = rf_lane_index(); k < RF_LIMBS; k += RF_WARP) {
            const int64_t *own = desk.tally.sum[s].limb;
            const int64_t digit = k < RF_LIMBS - 1 ? own[k] & 0xffffffff : own[k];
            rf_limb_add(&shared->tally.sum[s].limb[k], digit + (k ? own[k - 1] >> 32 : 0));
        }
    if (rf_lane_index() == 0) {
        rf_limb_add(&shared->nans, nans);
        if (desk.tally.seen)
            rf_tally_note(&shared->tally, desk.tally.seen);
    }
}

RF_INLINE void round_desk(const rf_fold_task &task, int64_t segment, int64_t count, Desk &desk) {
    if (rf_lane_index() == 0)
        rf_store(
            task.values, task.type, segment,
            rf_tally_round(&desk.tally, task.formula, task.type, count, task.ddof, &desk.scratch));
}

RF_INLINE void redo_segment(const rf_fold_task &task, int64_t segment, Desk &desk) {
    const Terms terms = terms_of(task, segment);
    round_desk(task, segment, terms.length - tally_terms(task, terms, 0, terms.count, desk), desk);
}

/* Does one piece of the segments with shared tallies. The warp that completes a tally takes it,
 * leaving zeros, and rounds it. */
RF_INLINE void redo_piece(const rf_fold_task &task, int64_t tallies, uint32_t piece, Desk &desk) {
    rf_shared_tally *shared = task.work.tallies;
    shared +=
        first_where(0, tallies - 1, [&](int64_t t) { return shared[t + 1].first_piece > piece; });
    const Terms terms = terms_of(task, shared->segment);
    const uint32_t pieces = exact_pieces(terms.count);
    contribute(task, terms, piece - shared->first_piece, pieces, desk, shared);

    __threadfence();
    __syncwarp();
    const bool last =
        rf_lane_index() == 0 && atomicInc(&shared->arrivals, pieces - 1) == pieces - 1;
    if (!__any_sync(RF_ALL_LANES, last))
        return;
    __threadfence();
    const auto take = [](void *word) {
        return (int64_t)atomicExch((unsigned long long *)word, 0ULL);
    };
    for (int w = rf_lane_index(); w < tally_words(task); w += RF_WARP)
        desk.words[w] = take((int64_t *)&shared->tally + w);
    __syncwarp();
    round_desk(task, shared->segment, last ? terms.length - take(&shared->nans) : 0, desk);
}

/* For a list that has overflowed: finds the marks in the output. */
RF_INLINE void redo_marked(const rf_fold_task &task, Desk &desk) {
    const int64_t count = task.segments.count, warps = rf_grid_threads() / RF_WARP;
    const int64_t width = rf_min(RF_WARP, rf_divide_up(count, warps));
    for (int64_t first = rf_grid_thread() / RF_WARP * width; first < count;
         first += warps * width) {
        const int64_t own = first + rf_lane_index();
        const bool marked = own < rf_min(first + width, count) && is_unsettled(task, own);
        for (unsigned left = __ballot_sync(RF_ALL_LANES, marked); left; left &= left - 1)
            redo_segment(task, first + __ffs((int)left) - 1, desk);
    }
}

constexpr int THREADS = RF_EXACT_WARPS * RF_WARP, BLOCKS = 6;

/* Empties the backlog, which is mostly empty already. */
RF_KERNEL(rf_redo, THREADS, BLOCKS, rf_fold_task) {
    __shared__ Desk desks[RF_EXACT_WARPS];
    rf_backlog *backlog = args.work.backlog;
    const int64_t listed = (int64_t)backlog->listed, tallies = (int64_t)(backlog->shared >> 32);
    const int64_t pieces = (uint32_t)backlog->shared;
    if (listed + tallies == 0)
        return;

    Desk &desk = desks[rf_warp()];
    const bool overflowed = listed > args.work.list_length;
    const int64_t chores = pieces + (overflowed ? 0 : listed);
    for (int64_t i = rf_grid_thread() / RF_WARP; i < chores; i += rf_grid_threads() / RF_WARP)
        if (i < pieces)
            redo_piece(args, tallies, (uint32_t)i, desk);
        else
            redo_segment(args, args.work.list[i - pieces], desk);
    if (overflowed)
        redo_marked(args, desk);

    __syncthreads();
    if (threadIdx.x == 0 && atomicInc(&backlog->departures, gridDim.x - 1) == gridDim.x - 1) {
        rf_count_fallbacks(args.status, listed + tallies);
        *backlog = {};
    }
}

/* Adds every segment to a tally of its own, and rounds nothing. One warp for each piece. */
RF_KERNEL(rf_add_to_tallies, THREADS, BLOCKS, rf_tally_arguments) {
    __shared__ Desk desks[RF_EXACT_WARPS];
    const int64_t warp = rf_grid_thread() / RF_WARP, count = args.task.segments.count;
    if (warp < count * args.pieces && !is_unsafe(args.task))
        contribute(args.task, terms_of(args.task, warp % count), warp / count, args.pieces,
                   desks[rf_warp()], args.tallies + warp % count);
}
