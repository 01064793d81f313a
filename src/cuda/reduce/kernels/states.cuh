/* The accumulators that walkers are templated on. T is the type that elements are read as.
 *
 * Every state has a narrow form, which takes the elements of a tile or a short segment, and a wide
 * form, which only merges:
 *
 *     State::empty()
 *     state.add(rule, x, y, place)            `place` orders the elements
 *     state.may_hold_nan()                    if so, start again with:
 *     state.add_carefully(rule, x, y, place)
 *     state.merge(other)                      in any order
 *     state.widened(index_of)                 `index_of` turns a place into an index
 *     state.finish(task, segment, length, terms)
 *     State::finish_zeros(task, segment, length)     for a reduction of nothing but +0 */
#ifndef RF_CUDA_REDUCE_KERNELS_STATES_CUH
#define RF_CUDA_REDUCE_KERNELS_STATES_CUH

#include <type_traits>

#include "cuda/reduce/kernels/formulas.cuh"
#include "cuda/reduce/kernels/results.cuh"

template <typename T> constexpr rf_type TYPE_OF = sizeof(T) == sizeof(double) ? RF_F64 : RF_F32;

/* What all parts of a segment must agree on. */
template <typename T> struct Rule {
    T direction;   /* extremes: 1 for a maximum, -1 for a minimum */
    double pivot;  /* moments: any finite number; the segment's first element does best */
    bool skip_nan; /* weighted means; the other states count NaNs */
};

template <typename T> RF_INLINE Rule<T> rule_for(const rf_fold_task &task, T first) {
    return {task.maximum ? T(1) : T(-1), first - first == 0 ? first : T(0), task.skip_nan};
}

/* The balls for Sums::narrowed. A call keeps them from the registers of the usual path. */
template <typename Kind>
RF_COLD rf_rounded narrow_by_balls(const rf_fold_task &task, DoubleWord first, DoubleWord second,
                                   double count) {
    return rf_finish_as(Kind::of(task), task.result, first.ball(true), second.ball(true), count,
                        (double)task.ddof);
}

/* The state of a formula. */
template <typename Kind, typename T, bool WIDE = false> struct Sums {
    static constexpr bool PAIRED = Kind::PAIRED, PIVOTS = Kind::PIVOTS, EXTREME = false;
    static constexpr bool F64 = TYPE_OF<T> == RF_F64, BRACKETS = !F64 && !WIDE;
    static constexpr int SUMS = Kind::SUMS;
    static constexpr bool ESTIMATES = BRACKETS && SUMS < 3;
    using Element = T;
    using Wide = Sums<Kind, T, true>;
    using Sum = std::conditional_t<BRACKETS, Bracket, DoubleWord>;

    Sum sum[SUMS];
    std::conditional_t<WIDE, int64_t, int> nans;
    /* f64 moments: the bits of each element's rounded difference from the pivot, all ORed. That
     * shows two things which no interval around a rounded sum of squares could: that a segment is
     * constant, and the gap within a segment of two. */
    std::conditional_t<PIVOTS && F64, uint64_t, uint32_t> gaps;

    RF_METHOD static Sums empty() {
        return {};
    }

    RF_METHOD void add(const Rule<T> &rule, T x, T y, int) {
        Kind::add(sum, x, PAIRED ? y : rule.pivot);
        if constexpr (PIVOTS && F64)
            gaps |= rf_bits(x - rule.pivot);
    }

    RF_METHOD bool may_hold_nan() const {
        return rf_is_nan(rough());
    }

    RF_METHOD void add_carefully(const Rule<T> &rule, T x, T y, int place) {
        if (x != x || y != y)
            nans++;
        else
            add(rule, x, y, place);
    }

    RF_METHOD void merge(const Sums &other) {
#pragma unroll
        for (int i = 0; i < SUMS; i++)
            sum[i].merge(other.sum[i]);
        nans += other.nans;
        if (PIVOTS && F64)
            gaps |= other.gaps;
    }

    /* f32 moments square the lower end of each difference. Where the first sum shows that some may
     * have been rounded, by 2^-52 at most, the squares may be out by a little over 2^-51. */
    RF_METHOD Sum sealed(int i) const {
        if constexpr (PIVOTS && BRACKETS)
            if (i == 1 && sum[0].down != sum[0].up)
                return {__dmul_rd(sum[1].down, 1 - 0x1p-50), __dmul_ru(sum[1].up, 1 + 0x1p-50)};
        return sum[i];
    }

    template <typename Index> RF_METHOD Wide widened(Index) const {
        Wide wide = {{}, nans, gaps};
#pragma unroll
        for (int i = 0; i < SUMS; i++)
            wide.sum[i] = sealed(i).widened();
        return wide;
    }

    /* The sums added plainly. */
    RF_METHOD double rough() const {
        double all = sum[0].rough();
#pragma unroll
        for (int i = 1; i < SUMS; i++)
            all += sum[i].rough();
        return all;
    }

    template <typename Length>
    RF_METHOD static bool are_too_few(const rf_fold_task &task, Length count) {
        return PIVOTS ? count <= task.ddof : Kind::of(task) == RF_FORMULA_MEAN && count == 0;
    }

    /* For `count` elements. If that is too few, or too many for a double, the divisor is NaN. */
    template <typename Length>
    RF_METHOD static Scale scale_for(const rf_fold_task &task, Length count) {
        const rf_formula formula = Kind::of(task);
        const bool root = formula == RF_FORMULA_STD || formula == RF_FORMULA_NORM ||
                          formula == RF_FORMULA_EUCLIDEAN;
        if (!PIVOTS && formula != RF_FORMULA_MEAN)
            return {1, 1, root};
        const double n = (double)count, product = PIVOTS ? n * (n - (double)task.ddof) : n;
        const double divisor = product > 0 && product < 0x1p53 ? product : rf_nan();
        return {divisor, 1 / divisor, root};
    }

    /* Settles most results of finite elements without balls. */
    RF_METHOD rf_rounded estimate(double count, const Scale &scale) const {
        static_assert(ESTIMATES);
        return numerator(count).estimate(scale);
    }

    RF_METHOD Sum numerator(double count) const {
        return PIVOTS ? sealed(SUMS - 1).spread(sum[0], count) : sum[0];
    }

    /* The result if f32 elements were not all finite. In f64 that may be an overflow instead. */
    RF_METHOD double unbounded(rf_formula formula) const {
        return formula <= RF_FORMULA_MEAN || formula == RF_FORMULA_NORM ? rough() : rf_nan();
    }

    /* rf_finish for var and std, with a cheaper spread and, where it can be, a single division. */
    template <typename Length>
    RF_METHOD rf_rounded deviation(const rf_fold_task &task, Length count) const {
        constexpr int SQUARES_EXACTLY = 1 << 26;
        const double gap = fabs(rf_from_bits(gaps));
        const bool two = count == 2 && nans == 0 && task.ddof == 0 && !rf_is_sparse(&task.a);
        if (F64 && two && task.formula == RF_FORMULA_STD && is_plain_gap(gap))
            return {gap / 2, true};
        if (F64 ? gap == 0 : rf_ball_is_zero(sum[1].ball(false)))
            return {0, true};
        const double n = (double)count, freedom = (double)(count - (Length)task.ddof);
        const bool once = count < SQUARES_EXACTLY;
        rf_ball x = sealed(1).spread(sum[0], n).ball(F64);
        x = F64 ? rf_ball_normalise(x) : x;
        x = rf_ball_divide(once ? x : rf_ball_divide(x, n, F64), once ? n * freedom : freedom, F64);
        return rf_ball_round(task.formula == RF_FORMULA_STD ? rf_ball_sqrt(x, F64) : x, F64);
    }

    template <typename Length>
    RF_METHOD rf_rounded rounded(const rf_fold_task &task, int64_t segment, Length length) const {
        constexpr int64_t EXACT_COUNTS = (int64_t)1 << 53;
        const rf_formula formula = Kind::of(task);
        const Length count = length - nans;
        if ((nans && !task.skip_nan) || are_too_few(task, count))
            return {rf_nan(), true};
        if constexpr (ESTIMATES)
            if (const rf_rounded quick = estimate((double)count, scale_for(task, count));
                quick.settled)
                return quick;
        if (!F64 && !rf_is_finite(rough()))
            return {unbounded(formula), true};
        if (count >= EXACT_COUNTS && (PIVOTS || formula == RF_FORMULA_MEAN))
            return {0, false};
        if (F64 && formula == RF_FORMULA_EUCLIDEAN && length == 1)
            if (const rf_rounded gap = gap_between(task, segment); gap.settled)
                return gap;
        if constexpr (PIVOTS)
            return deviation(task, count);
        else
            return rf_finish(formula, F64, sum[0].ball(F64), sum[SUMS / 2].ball(F64),
                             sum[SUMS - 1].ball(F64), (double)count, 0);
    }

    /* Whether results have the type T. If not, they have a narrower one. */
    RF_METHOD static bool keeps_type(const rf_fold_task &task) {
        return PAIRED || task.result == TYPE_OF<T>;
    }

    /* What `rounded` is, for such a type. */
    template <typename Length>
    RF_METHOD rf_rounded narrowed(const rf_fold_task &task, Length count) const {
        if ((nans && !task.skip_nan) || are_too_few(task, count))
            return {rf_nan(), true};
        if constexpr (ESTIMATES)
            if (const rf_rounded quick =
                    numerator((double)count).estimate_as(task.result, scale_for(task, count));
                quick.settled)
                return quick;
        if (!F64 && !rf_is_finite(rough()))
            return {unbounded(Kind::of(task)), true};
        if (PIVOTS && F64 && fabs(rf_from_bits(gaps)) == 0)
            return {0, true};
        return narrow_by_balls<Kind>(task, sum[0].widened(), sealed(SUMS - 1).widened(),
                                     (double)count);
    }

    /* Stores the result if its rounding is proved. `length` counts the segment's elements. */
    template <typename Length>
    RF_METHOD bool try_to_store(const rf_fold_task &task, int64_t segment, Length length) const {
        if (!keeps_type(task)) {
            const rf_rounded narrow = narrowed(task, length - nans);
            if (narrow.settled)
                rf_store_result(task.values, task.result, segment, narrow.value);
            return narrow.settled;
        }
        const rf_rounded result = rounded(task, segment, length);
        if (result.settled)
            rf_store(task.values, TYPE_OF<T>, segment, result.value);
        return result.settled;
    }

    /* Otherwise the segment is left to the exact pass, which will have `terms` to read. */
    template <typename Length>
    RF_METHOD void finish(const rf_fold_task &task, int64_t segment, Length length,
                          Length terms) const {
        if (!try_to_store(task, segment, length))
            defer(task, segment, terms);
    }

    RF_METHOD static void finish_zeros(const rf_fold_task &task, int64_t segment, int64_t length) {
        store_value(task, TYPE_OF<T>, segment, are_too_few(task, length) ? rf_nan() : 0);
    }
};

/* The first of the largest numbers, a minimum being the maximum of -x, and the first NaN. */
template <typename T, bool WIDE = false> struct Extreme {
    using Element = T;
    using Wide = Extreme<T, true>;
    using Place = std::conditional_t<WIDE, uint64_t, uint32_t>;
    static constexpr bool PAIRED = false, PIVOTS = false, EXTREME = true, ESTIMATES = false;
    static constexpr bool F64 = TYPE_OF<T> == RF_F64;
    static constexpr int SUMS = 1;
    static constexpr Place NONE = ~(Place)0;

    T best;
    Place place, first_nan;

    RF_METHOD static Extreme empty() {
        return {-(T)rf_infinity(), NONE, NONE};
    }

    /* This only notes that there is a NaN, not where. */
    RF_METHOD void add(const Rule<T> &rule, T x, T, int at) {
        consider(x * rule.direction, (Place)at);
        first_nan = x != x ? 0 : first_nan;
    }

    RF_METHOD bool may_hold_nan() const {
        return first_nan != NONE;
    }

    RF_METHOD void add_carefully(const Rule<T> &rule, T x, T, int at) {
        merge({x * rule.direction, (Place)at, x != x ? (Place)at : NONE});
    }

    RF_METHOD void consider(T value, Place where) {
        const bool beaten = (value > best) | ((value == best) & (where < place));
        best = beaten ? value : best;
        place = beaten ? where : place;
    }

    RF_METHOD void merge(const Extreme &other) {
        consider(other.best, other.place);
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

    RF_METHOD static void finish_zeros(const rf_fold_task &task, int64_t segment, int64_t length) {
        store_extreme(task, TYPE_OF<T>, segment, length ? rf_extreme{0, 0} : rf_no_extreme());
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
#pragma unroll
    for (int by = RF_WARP / 2; by > 0; by /= 2)
        if (by < lanes)
            state.merge(rf_shuffle_xor(state, by));
    return state;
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
