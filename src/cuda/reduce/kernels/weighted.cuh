/* The state of a weighted mean of dense elements. states.cuh describes its methods. */
#ifndef RF_CUDA_REDUCE_KERNELS_WEIGHTED_CUH
#define RF_CUDA_REDUCE_KERNELS_WEIGHTED_CUH

#include "cuda/reduce/kernels/states.cuh"
#include "exact/weighted.h"

template <typename T, bool WIDE = false> struct Weighted {
    using Element = T;
    using Wide = Weighted<T, true>;
    static constexpr bool PAIRED = true, PIVOTS = false, EXTREME = false, ESTIMATES = false;
    static constexpr bool F64 = TYPE_OF<T> == RF_F64;
    static constexpr int SUMS = 2;

    /* What has been seen. A long integer of 2^53 or more may have been rounded as it was read. */
    enum : unsigned { LARGE_ELEMENT = 1, LARGE_WEIGHT = 2, NOT_FINITE = 4 };

    std::conditional_t<F64 || WIDE, DoubleWord, Bracket> products, weights;
    unsigned seen;

    RF_METHOD static Weighted empty() {
        return {};
    }

    RF_METHOD void add(const Rule<T> &, T x, T weight, int) {
        products.add_product(x, weight);
        weights.add(weight);
        if (F64)
            seen |= (fabs(x) >= 0x1p53 ? LARGE_ELEMENT : 0U) |
                    (fabs(weight) >= 0x1p53 ? LARGE_WEIGHT : 0U);
    }

    /* Or an infinity. */
    RF_METHOD bool may_hold_nan() const {
        return !rf_is_finite(products.rough());
    }

    RF_METHOD void add_carefully(const Rule<T> &rule, T x, T weight, int place) {
        if (x - x == 0 && weight - weight == 0)
            add(rule, x, weight, place);
        else if (x == x || !rule.skip_nan)
            seen |= NOT_FINITE;
    }

    RF_METHOD void merge(const Weighted &other) {
        products.merge(other.products);
        weights.merge(other.weights);
        seen |= other.seen;
    }

    template <typename Index> RF_METHOD Wide widened(Index) const {
        return {products.widened(), weights.widened(), seen};
    }

    RF_METHOD void finish(const rf_fold_task &task, int64_t segment, int64_t, int64_t terms) const {
        rf_rounded result =
            rf_round_weighted(task.result, {products.widened().ball(true),
                                            weights.widened().ball(true), seen & NOT_FINITE});
        const unsigned rounded = (rf_is_long_integer(task.a.type) ? LARGE_ELEMENT : 0U) |
                                 (rf_is_long_integer(task.b.type) ? LARGE_WEIGHT : 0U);
        result.settled &= !(seen & rounded);
        store_or_defer(task, segment, result, terms);
    }
};

#endif
