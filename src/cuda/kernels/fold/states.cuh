/* What a walker carries through a segment. T is the result type; elements arrive widened to it.
 *
 * Every state has a narrow form, which takes elements and holds a tile or a short segment, and a
 * wide form, which only merges:
 *
 *     State::empty()
 *     state.add(rule, x, y, place, present)   `place` orders the elements
 *     state.merge(other)                      in any order
 *     state.widened(index_of)                 `index_of` turns a place into an index
 *     state.finish(task, segment, length, terms)
 */
#ifndef RF_CUDA_KERNELS_FOLD_STATES_CUH
#define RF_CUDA_KERNELS_FOLD_STATES_CUH

#include <type_traits>

#include "cuda/kernels/fold/results.cuh"
#include "cuda/kernels/fold/sums.cuh"

template <typename T> constexpr rf_type TYPE_OF = sizeof(T) == sizeof(double) ? RF_F64 : RF_F32;

/* What all parts of a segment must agree on. */
template <typename T> struct Rule {
    T direction; /* extremes: 1 for a maximum, -1 for a minimum */
    T pivot;     /* moments: any finite number; the segment's first element does best */
};

template <typename T> RF_INLINE Rule<T> rule_for(const rf_fold_task &task, T first) {
    return {task.maximum ? T(1) : T(-1), first - first == 0 ? first : T(0)};
}

/* ---- Formulas: which sums they keep, and what an element adds to them ---- */

template <int COUNT, bool TWO, rf_formula PLAIN, rf_formula OTHER = PLAIN> struct Formula {
    static constexpr int SUMS = COUNT;
    static constexpr bool PAIRED = TWO, PIVOTS = PLAIN == RF_FORMULA_VAR;

    /* task.formula, in a form that shows the compiler which finishers to leave out. */
    RF_METHOD static rf_formula of(const rf_fold_task &task) {
        return task.formula == OTHER ? OTHER : PLAIN;
    }
};

struct TotalFormula : Formula<1, false, RF_FORMULA_SUM, RF_FORMULA_MEAN> {
    template <typename Sum> RF_METHOD static void add(Sum *sum, double x, double) {
        sum[0].add(x);
    }
};

struct SquaresFormula : Formula<1, false, RF_FORMULA_NORM> {
    template <typename Sum> RF_METHOD static void add(Sum *sum, double x, double) {
        sum[0].add_product(x, x);
    }
};

/* f32 data is taken relative to the pivot, or an offset in it would cancel the 29 spare bits. f64
 * has 53 to spare, and no time for the exact difference. */
struct MomentsFormula : Formula<2, false, RF_FORMULA_VAR, RF_FORMULA_STD> {
    RF_METHOD static void add(Bracket *sum, double x, double pivot) {
        const Bracket gap = Bracket::difference(x, pivot);
        sum[0].merge(gap);
        sum[1].add_square(gap);
    }

    RF_METHOD static void add(DoubleWord *sum, double x, double) {
        sum[0].add(x);
        sum[1].add_product(x, x);
    }
};

struct DotFormula : Formula<1, true, RF_FORMULA_DOT> {
    template <typename Sum> RF_METHOD static void add(Sum *sum, double x, double y) {
        sum[0].add_product(x, y);
    }
};

struct CosineFormula : Formula<3, true, RF_FORMULA_COSINE> {
    template <typename Sum> RF_METHOD static void add(Sum *sum, double x, double y) {
        sum[0].add_product(x, y);
        sum[1].add_product(x, x);
        sum[2].add_product(y, y);
    }
};

struct DistanceFormula : Formula<1, true, RF_FORMULA_SQEUCLIDEAN, RF_FORMULA_EUCLIDEAN> {
    template <typename Sum> RF_METHOD static void add(Sum *sum, double x, double y) {
        sum[0].add_gap(x, y);
    }
};

/* ---- States ---- */

template <typename Kind, typename T, bool WIDE = false> struct Sums {
    using Element = T;
    using Wide = Sums<Kind, T, true>;
    using Count = std::conditional_t<WIDE, int64_t, int>;
    static constexpr bool PAIRED = Kind::PAIRED, PIVOTS = Kind::PIVOTS, EXTREME = false;
    static constexpr bool F64 = TYPE_OF<T> == RF_F64;

    /* NaNs, and for f64 moments the elements that are not the pivot: a constant segment's variance
     * is 0, which no interval around a rounded sum of squares could show. */
    enum { NANS, UNLIKE, COUNTS = PIVOTS && F64 ? 2 : 1 };

    std::conditional_t<WIDE || F64, DoubleWord, Bracket> sum[Kind::SUMS];
    Count counts[COUNTS];

    RF_METHOD static Sums empty() {
        return {};
    }

    /* An absent pair is two zeros. In f32, a metric's sums show a NaN without counting. */
    RF_METHOD void add(const Rule<T> &rule, T x, T y, int, bool present = true) {
        if constexpr (PAIRED) {
            counts[NANS] += F64 && (x != x || y != y);
            Kind::add(sum, x, y);
        } else {
            const bool usable = present && x == x;
            const T neutral = PIVOTS && !F64 ? rule.pivot : T(0);
            counts[NANS] += present && !usable;
            if constexpr (COUNTS > UNLIKE)
                counts[UNLIKE] += usable && x != rule.pivot;
            Kind::add(sum, usable ? x : neutral, rule.pivot);
        }
    }

    RF_METHOD void merge(const Sums &other) {
#pragma unroll
        for (int i = 0; i < Kind::SUMS; i++)
            sum[i].merge(other.sum[i]);
#pragma unroll
        for (int i = 0; i < COUNTS; i++)
            counts[i] += other.counts[i];
    }

    template <typename Index> RF_METHOD Wide widened(Index) const {
        Wide wide;
#pragma unroll
        for (int i = 0; i < Kind::SUMS; i++)
            wide.sum[i] = sum[i].widened();
#pragma unroll
        for (int i = 0; i < COUNTS; i++)
            wide.counts[i] = counts[i];
        return wide;
    }

    RF_METHOD void finish(const rf_fold_task &task, int64_t segment, Count length, Count terms) const {
        constexpr int SECOND = Kind::SUMS > 1, THIRD = Kind::SUMS - 1;
        Evidence<Count> seen = {sum[0].ball(F64), sum[SECOND].ball(F64), sum[THIRD].ball(F64),
                         sum[0].rough(),   counts[NANS],          false};
#pragma unroll
        for (int i = 1; i < Kind::SUMS; i++)
            seen.rough += sum[i].rough();
        if constexpr (PIVOTS)
            seen.constant = F64 ? counts[COUNTS - 1] == 0 : rf_ball_is_zero(seen.second);
        settle<T>(task, Kind::of(task), seen, segment, length, terms);
    }
};

/* The first of the largest numbers, a minimum being the maximum of -x, and the first NaN. */
template <typename T, bool WIDE = false> struct Extreme {
    using Element = T;
    using Wide = Extreme<T, true>;
    using Place = std::conditional_t<WIDE, uint64_t, uint32_t>;
    static constexpr bool PAIRED = false, PIVOTS = false, EXTREME = true;
    static constexpr Place NONE = ~(Place)0;

    T best;
    Place place, first_nan;

    RF_METHOD static Extreme empty() {
        return {-(T)rf_infinity(), NONE, NONE};
    }

    RF_METHOD void add(const Rule<T> &rule, T x, T, int at, bool present = true) {
        const Place where = present ? (Place)at : NONE;
        merge({present ? x * rule.direction : empty().best, where, x != x ? where : NONE});
    }

    RF_METHOD void merge(const Extreme &other) {
        const bool beaten = (other.best > best) | ((other.best == best) & (other.place < place));
        best = beaten ? other.best : best;
        place = beaten ? other.place : place;
        first_nan = other.first_nan < first_nan ? other.first_nan : first_nan;
    }

    template <typename Index> RF_METHOD Wide widened(Index index_of) const {
        const auto index = [&](Place p) {
            return p == NONE ? Wide::NONE : (uint64_t)index_of((int)p);
        };
        return {best, index(place), index(first_nan)};
    }

    RF_METHOD rf_extreme chosen(const rf_fold_task &task) const {
        if (first_nan != NONE && !task.skip_nan)
            return {rf_nan(), (int64_t)first_nan};
        if (place == NONE)
            return rf_no_extreme();
        return {task.maximum ? best : -best, (int64_t)place};
    }

    RF_METHOD void finish(const rf_fold_task &task, int64_t segment, int64_t, int64_t) const {
        store_extreme(task, TYPE_OF<T>, segment, chosen(task));
    }
};

template <typename T> using Total = Sums<TotalFormula, T>;
template <typename T> using Squares = Sums<SquaresFormula, T>;
template <typename T> using Moments = Sums<MomentsFormula, T>;
template <typename T> using Dot = Sums<DotFormula, T>;
template <typename T> using Cosine = Sums<CosineFormula, T>;
template <typename T> using Distance = Sums<DistanceFormula, T>;

/* Gives each lane the merge of its group of `lanes` neighbours. */
template <typename State> RF_INLINE State merge_lanes(State state, int lanes = RF_WARP) {
    const auto merge = [](State a, const State &b) {
        a.merge(b);
        return a;
    };
    return rf_warp_merge(state, merge, lanes);
}

/* The two kernels of one state under one walker: rf_WALKER_NAME_f32 and _f64. `blocks` is a
 * variable template that says how many blocks of them should share a multiprocessor. */
#define RF_WALKER_KERNELS(name, State, sums, walker, threads, blocks, Arguments)                   \
    static_assert(sizeof(State<double>::Wide) <= RF_PARTIAL_BYTES(sums), "a partial must fit");    \
    RF_KERNEL(rf_##walker##_##name##_f32, threads, blocks<State<float>>, Arguments) {              \
        walk_##walker<State<float>>(args);                                                         \
    }                                                                                              \
    RF_KERNEL(rf_##walker##_##name##_f64, threads, blocks<State<double>>, Arguments) {             \
        walk_##walker<State<double>>(args);                                                        \
    }

#endif
