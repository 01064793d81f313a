/* The rounded value of a pair from its two rows, for a metric that follows from a dot product.
 *
 * A few lanes add its terms as exact/refine.h does, and measure the sizes of what they round: in
 * f64 if that is likely to do, then in double-double. Summaries are not needed. Where both panels
 * have them, they spare a cosine its sums of squares, and a sparse product the columns of one row
 * alone.
 */
#ifndef RF_CUDA_SEARCH_KERNELS_VALUE_CUH
#define RF_CUDA_SEARCH_KERNELS_VALUE_CUH

#include "cuda/search/kernels/rows.cuh"
#include "exact/pair_sums.h"
#include "exact/superacc.h"

/* A plain array of any type of one or two bytes, however aligned. Its loads take no branch, so a
 * batch of them can be in flight. */
struct rf_narrow_row {
    const uint8_t *data;
    int64_t count;
    rf_type type;

    __device__ rf_narrow_row(const rf_matrix &x, int64_t row)
        : data(static_cast<const uint8_t *>(rf_element_address(&x, row, 0))), count(x.cols),
          type(x.type) {}

    static __device__ bool suits(const rf_matrix &a, const rf_matrix &b) {
        return rf_type_size(a.type) <= 2 && rf_are_plain(a, b, a.type);
    }
    __device__ uint32_t load(int64_t n) const {
        return rf_type_size(type) == 2 ? __ldg(reinterpret_cast<const uint16_t *>(data) + n)
                                       : __ldg(data + n);
    }
    __device__ double widen(uint32_t bits) const {
        const uint32_t sign_bit = (uint32_t)(rf_type_kind(type) == RF_SIGNED)
                                  << (8 * rf_type_size(type) - 1);
        return type == RF_F16    ? rf_convert_f16((uint16_t)bits)
               : type == RF_BF16 ? rf_widen_bf16((uint16_t)bits)
                                 : (float)(int32_t)((bits ^ sign_bit) - sign_bit);
    }
    __device__ void prefetch(int64_t n) const {
        rf_prefetch(data + n * rf_type_size(type));
    }
};

/* Two rows as `count` pairs of matching elements, in which some may be zeros and either row may
 * come first. Unless `whole`, columns in which one row is zero may be left out. */
template <typename Row> struct rf_row_pair {
    Row lead, other;
    int64_t count;

    __device__ rf_row_pair(const Row &a, const Row &b, bool whole)
        : lead(b.count < a.count ? b : a), other(b.count < a.count ? a : b),
          count(lead.count + (whole && lead.sparse() ? other.count : 0)) {}

    __device__ void prefetch(int64_t n) const {
        lead.prefetch(n);
        other.prefetch(n);
    }

    __device__ double2 operator()(int64_t n) const {
        if (!lead.sparse())
            return {lead.value(n), other.at(n)};
        if (n < lead.count) {
            const double x = lead.value(n);
            return {x, x != 0 ? other.at(lead.column(n)) : 0};
        }
        n -= lead.count;
        return {0, lead.at(other.column(n)) != 0 ? 0 : other.value(n)};
    }
};

/* Two panels, the one whose `lane_bits` say how many lanes share a pair, and the job. */
struct rf_comparison {
    const rf_cuda_panel &a, &b, &lanes;
    const rf_pairs_job &job;

    __device__ bool has_summaries() const {
        return a.summaries && b.summaries;
    }
};

/* A lane's share of the plain sums of two aligned rows. Under a correlation each is shifted by its
 * first element, as moments.h allows. */
template <typename Row>
RF_INLINE rf_pair_sums rf_aligned_sums(const rf_cuda_panel &lanes, rf_metric metric, const Row &a,
                                       const Row &b, rf_metric_traits kind) {
    struct fours {
        typename Row::stored_four a, b;
        bool present;
    };
    const bool shifts = rf_is_moments_kind(kind) && rf_subtracts_means(metric) && b.count > 0;
    const double a_shift = shifts ? a.four(0).x : 0, b_shift = shifts ? b.four(0).x : 0;
    rf_pair_sums sums = {};
    const auto add = [&](double x, double y) {
        rf_add_elements(&sums, x - a_shift, y - b_shift, kind, false);
    };
    rf_read_row<4, RF_ROW_AHEAD, 4>(
        lanes, b, b.count,
        [&](int64_t col) {
            return fours{a.load(col), b.load(col), true};
        },
        [&](const fours &stored) {
            if (rf_is_moments_kind(kind) && !stored.present)
                return;
            const float4 x = a.widen(stored.a), y = b.widen(stored.b);
            add(x.x, y.x);
            add(x.y, y.y);
            add(x.z, y.z);
            add(x.w, y.w);
        });
    return sums;
}

/* The depth of sums that lanes share. A lane takes columns by fours at most, and a squared
 * difference adds 2. */
RF_INLINE double rf_shared_depth(int64_t terms, int lane_bits, rf_metric_traits kind) {
    const int shifting = rf_is_moments_kind(kind) ? RF_SHIFT_DEPTH : 0;
    return (double)((terms >> lane_bits) + 4 + 2 + lane_bits + shifting);
}

/* The balls around a pair's sums, in all of its lanes, with `poison` for any metric. Plain sums of
 * f32 numbers cannot overflow, so they are finite exactly if the elements are. Moments are left
 * open, to be closed by their `depth`. */
template <bool DOUBLED>
RF_INLINE rf_pair_sums rf_sums_of(const rf_comparison &rows, bool active, int64_t i, int64_t j,
                                  double &depth, rf_metric_traits kind) {
    const rf_matrix &a = rows.a.x, &b = rows.b.x;
    rf_pair_sums sums = {};
    int64_t terms = a.cols;
    const auto add = [&](double x, double y) {
        rf_add_elements(&sums, x, y, kind, DOUBLED);
        if (DOUBLED)
            sums.poison = fma(x, 0.0, fma(y, 0.0, sums.poison));
    };
    const auto add_rows = [&](auto row_kind) {
        using Row = typename decltype(row_kind)::row;
        const rf_row_pair<Row> pair(Row(a, i), Row(b, j),
                                    kind.term != RF_TERM_PRODUCT || !rows.has_summaries());
        terms = pair.count;
        rf_read_row<(RF_ROW_BATCH<Row> + 1) / 2, RF_ROW_AHEAD>(rows.lanes, pair, pair.count, pair,
                                                               [&](double2 x) { add(x.x, x.y); });
    };
    const auto add_aligned = [&](auto row_kind) {
        using Row = typename decltype(row_kind)::row;
        sums = rf_aligned_sums(rows.lanes, rows.job.metric, Row(a, i), Row(b, j), kind);
    };
    const auto add_unaligned = [&] {
        if (rf_narrow_row::suits(a, b)) {
            const rf_narrow_row x(a, i), y(b, j);
            rf_read_row<DOUBLED ? 4 : 8, RF_ROW_AHEAD>(
                rows.lanes, y, y.count,
                [&](int64_t n) {
                    return uint2{x.load(n), y.load(n)};
                },
                [&](uint2 bits) { add(x.widen(bits.x), y.widen(bits.y)); });
        } else if constexpr (DOUBLED) {
            rf_with_rows(a, b, add_rows);
        } else if (rf_are_plain(a, b, RF_F32)) {
            add_rows(rf_row_kind<rf_plain_row<float>>());
        } else {
            add_rows(rf_row_kind<rf_any_row>());
        }
    };
    if (active && DOUBLED)
        add_unaligned();
    else if (active)
        rf_with_aligned_rows(a, b, add_aligned, add_unaligned);

    depth = rf_shared_depth(terms, rows.lanes.lane_bits, kind);
    const bool wide = rows.job.type == RF_F64;
    const auto add_up = [&](double x) {
        return rf_row_merge(rows.lanes, x, [](double p, double q) { return p + q; });
    };
    const bool left_open = rf_is_moments_kind(kind);
#pragma unroll
    for (int s = 0; s < rf_sums_of_kind(kind); s++) {
        rf_ball &sum = sums.of[s];
        if (DOUBLED) {
            sum = rf_row_merge(rows.lanes, sum, rf_merge_doubled);
        } else { /* a sum of squares is its own size */
            sum.hi = add_up(sum.hi);
            sum.radius = s || kind.term != RF_TERM_PRODUCT ? sum.hi : add_up(sum.radius);
        }
        /* Plain sums for an f64 result are those of bytes. */
        if (!left_open)
            sum = wide && !DOUBLED ? rf_exactly(sum.hi) : rf_close_sum(sum, depth, DOUBLED, wide);
    }
    sums.poison = DOUBLED ? add_up(sums.poison) : sums.of[0].hi * 0;
    return sums;
}

template <bool WIDE> RF_INLINE rf_rounded rf_round_sums(rf_metric metric, rf_pair_sums sums) {
    const auto as = [&](rf_formula formula) {
        return rf_finish(formula, WIDE, sums.of[0], sums.of[1], sums.of[2], 0, 0);
    };
    if (rf_is_nan(sums.poison))
        return {rf_nan(), true};
    return rf_normalises(metric)   ? as(RF_FORMULA_COSINE)
           : rf_takes_root(metric) ? as(RF_FORMULA_EUCLIDEAN)
                                   : as(RF_FORMULA_DOT);
}

/* Rounds a pair from its complete open sums, with no summaries. Plain sums for an f64 result are
 * those of bytes. Sums that are not finite stay open. */
template <bool DOUBLED>
RF_INLINE rf_rounded rf_finish_sums(const rf_pairs_job &job, rf_pair_sums sums, double depth,
                                    rf_metric_traits kind) {
    const bool wide = job.type == RF_F64;
    if (rf_is_moments_kind(kind))
        return rf_finish_moments(rf_traits(job.metric), sums.of, depth, (double)job.b.cols, DOUBLED,
                                 wide);
#pragma unroll
    for (int s = 0; s < 3; s++) {
        rf_ball &sum = sums.of[s];
        if (!DOUBLED && (s > 0 || kind.term != RF_TERM_PRODUCT))
            sum.radius = sum.hi; /* a sum of squares is its own size */
        sum = wide && !DOUBLED ? rf_exactly(sum.hi) : rf_close_sum(sum, depth, DOUBLED, DOUBLED);
    }
    return wide ? rf_round_sums<true>(job.metric, sums) : rf_round_sums<false>(job.metric, sums);
}

template <bool DOUBLED>
RF_INLINE rf_rounded rf_try_pair(const rf_comparison &rows, bool active, int64_t i, int64_t j) {
    rf_metric_traits traits = rf_traits(rows.job.metric);
    if (rows.has_summaries())
        traits.last_step = RF_STEP_NONE;
    double depth;
    rf_pair_sums sums = RF_WITH_SUMS_OF(traits, rf_sums_of<DOUBLED>, rows, active, i, j, depth);
    const bool wide = rows.job.type == RF_F64;
    if (!active)
        return {0, true};
    if (rows.has_summaries()) {
        const rf_row_summary &a = rows.a.summaries[i], &b = rows.b.summaries[j];
        sums.of[1] = wide ? a.squares : rf_ball_flatten(a.squares);
        sums.of[2] = wide ? b.squares : rf_ball_flatten(b.squares);
        sums.poison = a.norm + b.norm;
    }
    return wide ? rf_round_sums<true>(rows.job.metric, sums)
                : rf_round_sums<false>(rows.job.metric, sums);
}

/* The same for the variants of a cosine, which use no summaries. */
template <bool DOUBLED>
RF_COLD rf_rounded rf_try_moments(const rf_cuda_panel &a, const rf_cuda_panel &b,
                                  const rf_cuda_panel &lanes, const rf_pairs_job &job, bool active,
                                  int64_t i, int64_t j) {
    double depth;
    const rf_pair_sums sums =
        rf_sums_of<DOUBLED>({a, b, lanes, job}, active, i, j, depth, rf_moments_kind());
    if (!active || rf_is_nan(sums.poison))
        return {rf_nan(), true};
    return rf_finish_moments(rf_traits(job.metric), sums.of, depth, (double)a.x.cols, DOUBLED,
                             job.type == RF_F64);
}

/* Whether plain sums can settle a pair: they are of floats, or else exact. */
RF_INLINE bool rf_tries_plain_sums(const rf_comparison &rows) {
    return rows.job.type == RF_F32 ||
           (rf_type_size(rows.a.x.type) + rf_type_size(rows.b.x.type) == 2 &&
            rows.a.x.cols <= RF_MOST_WHOLE_COLS);
}

/* Lanes merge doubled sums in orders of their own, so the first one speaks for all. */
RF_COLD rf_rounded rf_doubled_value(const rf_cuda_panel &a, const rf_cuda_panel &b,
                                    const rf_cuda_panel &lanes, const rf_pairs_job &job,
                                    bool active, int64_t i, int64_t j) {
    const rf_rounded mine = rf_needs_moments(job.metric)
                                ? rf_try_moments<true>(a, b, lanes, job, active, i, j)
                                : rf_try_pair<true>({a, b, lanes, job}, active, i, j);
    const bool first = rf_row_lane(lanes) == 0;
    const ulonglong2 agreed =
        rf_row_merge(lanes, ulonglong2{first ? rf_bits(mine.value) : 0, first && mine.settled},
                     [](ulonglong2 p, ulonglong2 q) {
                         return ulonglong2{p.x | q.x, p.y | q.y};
                     });
    return {rf_from_bits(agreed.x), agreed.y != 0};
}

/* The lanes that share a pair call this as they do rf_row_merge, and all get the same answer. It is
 * not settled if only the exact layer can round it. */
RF_INLINE rf_rounded rf_value_of(const rf_comparison &rows, bool active, int64_t i, int64_t j,
                                 bool plain_first = true) {
    rf_rounded result = {0, !active};
    if (plain_first && rf_tries_plain_sums(rows) && rf_any_merging(rows.lanes, active))
        result = rf_needs_moments(rows.job.metric)
                     ? rf_try_moments<false>(rows.a, rows.b, rows.lanes, rows.job, active, i, j)
                     : rf_try_pair<false>(rows, active, i, j);
    if (!rf_any_merging(rows.lanes, !result.settled))
        return result;
    const rf_rounded second =
        rf_doubled_value(rows.a, rows.b, rows.lanes, rows.job, !result.settled, i, j);
    return result.settled ? result : second;
}

#endif
