/* A warp adds terms exactly to a superaccumulator in shared memory.
 *
 * Atomics on the same limbs would serialise. So each lane first keeps what fits in a floating-point
 * expansion of three doubles, and spills the rest to one of several copies. */
#ifndef RF_CUDA_REDUCE_KERNELS_WARP_SCRATCH_CUH
#define RF_CUDA_REDUCE_KERNELS_WARP_SCRATCH_CUH

#include "cuda/reduce/kernels/load.cuh"
#include "cuda/reduce/kernels/terms.cuh"

/* A warp's shared memory. The copies of the superaccumulator hold only the sums that the formula
 * uses, and overlay the space that rounding needs later. */
constexpr int WARP_SCRATCH_WORDS = RF_WARP_SCRATCH_BYTES / sizeof(int64_t);

union WarpScratch {
    int64_t words[WARP_SCRATCH_WORDS];
    struct {
        rf_superacc superacc;
        rf_scratch scratch;
    };
};

static_assert(sizeof(WarpScratch) == RF_WARP_SCRATCH_BYTES, "the host gives each warp this much");

RF_INLINE WarpScratch &own_warp_scratch() {
    return rf_dynamic_shared<WarpScratch>()[rf_warp()];
}

/* rf_fixed_add for a number in shared memory, where only 32-bit additions are atomic without a
 * loop. The low half of a limb tells whether it wrapped, and the high half takes that and the sign.
 */
RF_INLINE void spill(rf_fixed *sum, double x) {
    const rf_unpacked term = rf_unpack(x);
    const int position = term.exponent - RF_FIXED_EXPONENT, shift = position & 31;
    const uint64_t upper = term.mantissa >> (32 - shift);
    const unsigned digits[] = {(unsigned)term.mantissa << shift, (unsigned)upper,
                               (unsigned)(upper >> 32)};
    unsigned *halves = (unsigned *)(sum->limb + (position >> 5));
#pragma unroll
    for (int k = 0; k < 3; k++) {
        const unsigned low = term.negative ? 0 - digits[k] : digits[k];
        if (low && (atomicAdd(halves + 2 * k, low) > ~low) != term.negative)
            atomicAdd(halves + 2 * k + 1, term.negative ? ~0U : 1U);
    }
}

/* A floating-point expansion: TwoSum keeps what fits in three doubles, and the rest is spilled. */
struct Buffer {
    /* Between these, a product's residual is a double, and no share of terms can overflow. */
    static constexpr double LEAST = RF_SAFE_SIZE, MOST = 0x1p900;
    double word[3];

    /* Gives what did not fit in that word. */
    RF_METHOD double absorb(int level, double x) {
        const rf_ball sum = rf_two_sum(word[level], x);
        word[level] = sum.hi;
        return sum.lo;
    }

    /* Adds a finite x. */
    RF_METHOD void add(double x, rf_fixed *rest) {
        const bool in_range = fabs(x) <= MOST;
        const double left = absorb(1, absorb(0, in_range ? x : 0));
        if (!in_range || left != 0)
            spill(rest, in_range ? left : x);
    }

    /* Adds x * y * 2^scale, for finite x and y. */
    RF_METHOD void add_product(double x, double y, int scale, rf_fixed *rest) {
        const rf_ball product = rf_ball_scale(rf_two_product(x, y), 1 + scale);
        if (fabs(product.hi) >= LEAST && fabs(product.hi) <= MOST) {
            add(product.hi, rest);
            const double left = product.lo == 0 ? 0 : absorb(2, absorb(1, product.lo));
            if (left != 0)
                spill(rest, left);
        } else if (x != 0 && y != 0) {
            rf_fixed_add_product(rest, x, y, scale);
        }
    }

    RF_METHOD void flush(rf_fixed *rest) {
#pragma unroll 1
        for (int k = 0; k < 3; k++) {
            spill(rest, word[0]);
            *this = {{word[1], word[2], 0}};
        }
    }
};

/* rf_superacc_add and rf_superacc_add_pair, with buffers in front. */
struct BufferedSuperacc {
    rf_superacc *superacc;
    rf_formula formula;
    Buffer cross, left, right; /* of x y or x alone, x^2 and y^2 */

    RF_METHOD rf_fixed *target(int preferred) const {
        return superacc->sum + (rf_superacc_sums(formula) > 1 ? preferred : 0);
    }

    RF_METHOD void add(double x, double y) {
        const bool paired = rf_is_paired(formula), distance = rf_sums_differences(formula);
        if (!rf_is_finite(x) || !rf_is_finite(y))
            return rf_superacc_add(superacc, formula, paired ? rf_nan() : x * rf_infinity());
        if (formula != RF_FORMULA_NORM)
            cross.add_product(distance ? -x : x, paired ? y : 1, distance, target(0));
        if (formula >= RF_FORMULA_VAR && formula != RF_FORMULA_DOT)
            left.add_product(x, x, 0, target(1));
        if (paired && formula != RF_FORMULA_DOT)
            right.add_product(y, y, 0, target(2));
    }

    RF_METHOD void flush() {
        cross.flush(target(0));
        left.flush(target(1));
        right.flush(target(2));
    }
};

constexpr int BATCH = 8;

RF_INLINE bool all_finite(const double (&x)[BATCH]) {
    bool finite = true;
#pragma unroll
    for (const double term : x)
        finite &= rf_is_finite(term);
    return finite;
}

/* Reads `count` terms, a warp apart, from term k on. */
RF_INLINE void load_terms(const rf_fold_task &task, const Terms &terms, int64_t k, int count,
                          double (&x)[BATCH], double (&y)[BATCH]) {
    if (!terms.straight) {
#pragma unroll 1
        for (int j = 0; j < BATCH; j++) {
            const Term term = j < count ? indirect_term(task, terms, k + j * RF_WARP) : Term{};
            shift_down(x);
            shift_down(y);
            x[BATCH - 1] = term.x;
            y[BATCH - 1] = term.y;
        }
        return;
    }
    const Stretch &a = terms.a, &b = terms.b;
    load_strided<true, false>(x, task.a, a.first + k * a.step, RF_WARP * a.step, count);
    if (task.paired)
        load_strided<true, false>(y, task.b, b.first + k * b.step, RF_WARP * b.step, count);
}

/* Adds this lane's share of terms from .. to - 1, and gives the number of NaNs that it skipped. */
RF_INLINE int add_share(const rf_fold_task &task, const Terms &terms, int64_t from, int64_t to,
                        rf_superacc *superacc) {
    BufferedSuperacc buffered = {superacc, task.formula, {}, {}, {}};
    int nans = 0;
    for (int64_t k = from + rf_lane_index(); k < to; k += BATCH * RF_WARP) {
        const int count = (int)rf_min(BATCH, (to - k + RF_WARP - 1) / RF_WARP);
        double x[BATCH] = {}, y[BATCH] = {};
        load_terms(task, terms, k, count, x, y);
        if (task.formula <= RF_FORMULA_MEAN && count == BATCH && all_finite(x)) {
#pragma unroll
            for (const double term : x)
                buffered.cross.add(term, superacc->sum);
            continue;
        }
#pragma unroll 1
        for (int j = 0; j < count; j++, shift_down(x), shift_down(y))
            if (task.skip_nan && rf_is_nan(x[0]))
                nans++;
            else
                buffered.add(x[0], y[0]);
    }
    buffered.flush();
    return nans;
}

/* The same for a weighted mean. It gives the sum of rf_not_finite_in. */
RF_COLD int64_t add_weighted_share(const rf_fold_task &task, const Terms &terms, int64_t from,
                                   int64_t to, rf_superacc *superacc) {
    Buffer products = {}, weights = {};
    int64_t not_finite = 0;
    for (int64_t k = from + rf_lane_index(); k < to; k += RF_WARP) {
        const rf_weighted_term term = weighted_term(task, terms, k);
        const rf_term x = term.x, weight = term.weight, times = rf_times_of(term);
        not_finite += rf_not_finite_in(term);
        const int parts = x.rest != 0 || weight.rest != 0 || times.rest != 0 ? 4 : 1;
#pragma unroll 1
        for (int part = 0; part < parts && rf_is_finite(x.value) && rf_is_finite(weight.value);
             part++) {
            const double w = part & 2 ? weight.rest : weight.value;
            products.add_product(part & 1 ? x.rest : x.value, w, 0, superacc->sum);
            weights.add_product(part & 1 ? times.rest : times.value, w, 0, superacc->sum + 1);
        }
    }
    products.flush(superacc->sum);
    weights.flush(superacc->sum + 1);
    return not_finite;
}

RF_INLINE int superacc_words(const rf_fold_task &task) {
    return 1 + rf_superacc_sums(task.formula) * RF_LIMBS;
}

/* Sets the warp's superaccumulator to the sum of terms from .. to - 1. Returns the NaNs skipped or,
 * for a weighted mean, the sum of rf_not_finite_in. */
RF_COLD int64_t accumulate_terms(const rf_fold_task &task, const Terms &terms, int64_t from,
                                 int64_t to) {
    WarpScratch &warp_scratch = own_warp_scratch();
    const int lane = rf_lane_index(), words = superacc_words(task);
    const int copies = to - from > BATCH * RF_WARP ? WARP_SCRATCH_WORDS / words : 1;
    int64_t nans = 0;
    int kept = 0; /* words that hold earlier terms */
    do {
        const int64_t end = rf_min(to, from + RF_CARRY_INTERVAL);
        __syncwarp();
        for (int w = kept + lane; w < copies * words; w += RF_WARP)
            warp_scratch.words[w] = 0;
        __syncwarp();
        rf_superacc *copy = (rf_superacc *)(warp_scratch.words + lane % copies * words);
        nans += rf_is_weighted_mean(&task) ? add_weighted_share(task, terms, from, end, copy)
                                           : add_share(task, terms, from, end, copy);
        __syncwarp();
        for (int w = lane; w < words; w += RF_WARP) {
            int64_t merged = warp_scratch.words[w];
            for (int c = 1; c < copies; c++) {
                const int64_t other = warp_scratch.words[c * words + w];
                merged = w ? merged + other : merged | other; /* word 0 is `seen` */
            }
            warp_scratch.words[w] = merged;
        }
        __syncwarp();
        if (end < to && lane == 0)
            rf_superacc_carry(&warp_scratch.superacc, task.formula);
        kept = words;
        from = end;
    } while (from < to);
    return rf_warp_sum(nans);
}

#endif
