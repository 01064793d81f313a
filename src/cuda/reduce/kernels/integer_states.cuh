/* Storing the results of integers, and their exact states (exact/integer.h) in the form that
 * walkers take. KEEP is a constant there, so that a state has only the words that it needs. */
#ifndef RF_CUDA_REDUCE_KERNELS_INTEGER_STATES_CUH
#define RF_CUDA_REDUCE_KERNELS_INTEGER_STATES_CUH

#include "cuda/reduce/kernels/results.cuh"
#include "cuda/reduce/kernels/sums.cuh"
#include "exact/integer.h"

RF_INLINE rf_integer_rule rule_of(const rf_fold_task &task) {
    return rf_integer_rule_for(task.a.type, task.formula, task.extreme, task.maximum);
}

RF_INLINE void report_unless(bool fits, const rf_fold_task &task, int64_t segment) {
    if (!fits)
        rf_report_notice(task.status, RF_NOTICE_OVERFLOW, task.first_result + segment);
}

RF_INLINE void store_integers(const rf_fold_task &task, int64_t segment,
                              const rf_integer_state &state, int64_t length) {
    report_unless(rf_store_integers(&state, task.formula, task.result, length, task.ddof,
                                    task.values, segment),
                  task, segment);
}

/* What is `chosen` is the state's best element, or else a zero that CSR implies. */
RF_INLINE void store_integer_extreme(const rf_fold_task &task, int64_t segment,
                                     const rf_integer_state &state, rf_extreme chosen) {
    const double rest = chosen.value != 0 ? rf_extreme_remainder(&state, rule_of(task)) : 0;
    if (task.values)
        report_unless(rf_store_term(task.values, task.result, segment, {chosen.value, rest}), task,
                      segment);
    if (task.indices)
        task.indices[segment] = chosen.index;
}

template <rf_keep KEEP> struct Integers {
    using Wide = Integers;
    static constexpr bool PAIRED = false, EXTREME = KEEP == RF_KEEP_EXTREME, ESTIMATES = false;

    uint64_t words[RF_SUM_WORDS + (KEEP == RF_KEEP_SQUARES ? RF_SQUARES_WORDS : 0)];

    RF_METHOD static Integers empty() {
        return {};
    }

    RF_METHOD static rf_integer_rule rule(const rf_fold_task &task) {
        const rf_integer_rule any = rule_of(task);
        return {KEEP, any.sign_bit, any.to_rank};
    }

    RF_METHOD rf_integer_state state() const {
        rf_integer_state whole = {};
        memcpy(&whole, words, sizeof words);
        return whole;
    }

    RF_METHOD void add(rf_integer_rule by, uint64_t word, int64_t index) {
        rf_integer_state whole = state();
        rf_integer_add(&whole, by, word, index);
        memcpy(words, &whole, sizeof words);
    }

    RF_METHOD void merge(const Integers &other) {
        rf_integer_state whole = state();
        const rf_integer_state more = other.state();
        rf_integer_merge(&whole, &more, KEEP);
        memcpy(words, &whole, sizeof words);
    }

    RF_METHOD Integers widened(int) const {
        return *this;
    }

    RF_METHOD void finish(const rf_fold_task &task, int64_t segment, int64_t length,
                          int64_t) const {
        const rf_integer_state whole = state();
        __builtin_assume((task.formula >= RF_FORMULA_VAR) == (KEEP == RF_KEEP_SQUARES));
        if (EXTREME)
            store_integer_extreme(task, segment, whole, rf_integer_extreme(&whole, rule(task)));
        else
            store_integers(task, segment, whole, length);
    }
};

/* The kernels of one walker for integers. */
#define RF_INTEGER_KERNELS(walker, threads, blocks, Arguments)                                     \
    RF_KERNEL(rf_##walker##_integer_total, threads, blocks, Arguments) {                           \
        walk_##walker<Integers<RF_KEEP_SUM>>(args);                                                \
    }                                                                                              \
    RF_KERNEL(rf_##walker##_integer_squares, threads, blocks, Arguments) {                         \
        walk_##walker<Integers<RF_KEEP_SQUARES>>(args);                                            \
    }                                                                                              \
    RF_KERNEL(rf_##walker##_integer_extreme, threads, blocks, Arguments) {                         \
        walk_##walker<Integers<RF_KEEP_EXTREME>>(args);                                            \
    }

#endif
