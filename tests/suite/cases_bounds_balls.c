/* Every operation on balls must hold the exact result for every value that its inputs hold. Each is
 * monotonic in each input, so the inputs' ends are all that need trying. Inputs lean towards the
 * worst roundings, and towards the edges of the range. docs/internals/bounds.md tells how near they
 * come. */
#include "exact/pair.h"
#include "exact/round.h"
#include "exact/weighted.h"
#include "metrics/metrics.h"
#include "suite.h"

/* ---- Exact arithmetic on sums of doubles ---- */

typedef struct real {
    int count;
    double part[18]; /* room for the product of two ends */
} real;

static real real_of(double x) {
    return (real){1, {x}};
}

/* `side` is -1 or 1. */
static real end_of(rf_ball x, int side) {
    return (real){3, {x.hi, x.lo, side * x.radius}};
}

static real plus(real a, real b) {
    for (int k = 0; k < b.count; k++)
        a.part[a.count++] = b.part[k];
    return a;
}

/* For factors whose parts' products are far from underflow. */
static real times(real a, real b) {
    real product = {0};
    for (int k = 0; k < a.count * b.count; k++) {
        const rf_ball term = rf_two_product(a.part[k / b.count], b.part[k % b.count]);
        product.part[product.count++] = term.hi;
        product.part[product.count++] = term.lo;
    }
    return product;
}

static void add_product(rf_fixed *sum, real a, real b, double sign) {
    for (int k = 0; k < a.count * b.count; k++)
        rf_fixed_add_product(sum, sign * a.part[k / b.count], b.part[k % b.count], 0);
}

/* The sign of a b - c d. */
static int compare(real a, real b, real c, real d) {
    rf_fixed sum = {0};
    add_product(&sum, a, b, 1);
    add_product(&sum, c, d, -1);
    uint32_t room[RF_LIMBS + 1];
    bool negative;
    return rf_natural_of_fixed(&sum, room, &negative).length == 0 ? 0 : negative ? -1 : 1;
}

static int sign_of(real x) {
    return compare(x, real_of(1), real_of(0), real_of(0));
}

static double rounded(rf_type type, real x) {
    rf_fixed sum = {0};
    add_product(&sum, x, real_of(1), 1);
    uint32_t room[RF_LIMBS + 1];
    bool negative;
    const double size = rf_round_natural(type, rf_natural_of_fixed(&sum, room, &negative));
    return negative ? -size : size;
}

/* ---- Inputs ---- */

static double either_sign(double x) {
    return one_in(2) ? x : -x;
}

/* From 1 up to 2. A rounding is largest, relative to its result, just above a power of two. */
static double hard_mantissa(void) {
    const double fraction = ldexp(random_unit(), one_in(2) ? 0 : -(int)random_between(1, 52));
    if (one_in(5))
        return 1 + floor(8 * fraction) / 8;
    return one_in(3) ? 2 - fmax(fraction, 0x1p-52) : 1 + fraction / 2 * (one_in(2) ? 1 : 1.99);
}

/* Narrow balls keep to the range of f32 data. Wide ones go wherever a product, a residual or a
 * radius may underflow or overflow. */
static int hard_exponent(bool wide) {
    static const int EDGES[] = {-1050, -1000, -970, -880, -537, -485, -440, 0, 0, 512, 1000};
    if (!wide || one_in(2))
        return (int)(one_in(2) ? random_between(-2, 2) : random_between(-250, 250));
    return RANDOM_OF(EDGES) + (int)random_between(-23, 23);
}

static rf_ball hard_ball(bool wide) {
    static const int RADII[] = {-110, -104, -60, -53, -30, -5, -3, -2, -1, 0};
    const int exponent = hard_exponent(wide);
    const double hi = one_in(40) ? 0 : either_sign(ldexp(hard_mantissa(), exponent));
    const double lo = wide && !one_in(4) ? either_sign(ldexp(hard_mantissa(), exponent - 54)) : 0;
    const double radius = one_in(3) ? ldexp(hard_mantissa(), exponent + RANDOM_OF(RADII)) : 0;
    return rf_ball_normalise(rf_ball_of(hi, hi == 0 ? 0 : lo, radius));
}

static rf_ball positive(rf_ball x) {
    return x.hi < 0 ? rf_ball_scale(x, -1) : x;
}

static double hard_count(void) {
    return floor(ldexp(hard_mantissa(), (int)random_between(0, one_in(2) ? 10 : 52)));
}

/* ---- The operations ---- */

typedef enum ball_operation { ADD, MULTIPLY, DIVIDE, ROOT, INVERSE_ROOT, FLATTEN } ball_operation;

static rf_ball apply(ball_operation op, rf_ball a, rf_ball b, bool wide) {
    switch (op) {
    case ADD:
        return rf_ball_add(a, b, wide);
    case MULTIPLY:
        return rf_ball_multiply(a, b, wide);
    case DIVIDE:
        return rf_ball_divide(a, b.hi, wide);
    case ROOT:
        return rf_ball_sqrt(a, wide);
    case INVERSE_ROOT:
        return rf_ball_inverse_sqrt(a, wide);
    default:
        return rf_ball_flatten(a);
    }
}

/* The sign of the exact result less `end`. What is under a root is known not to be negative. */
static int side_of(ball_operation op, real a, real b, real end) {
    const real one = real_of(1);
    switch (op) {
    case ADD:
        return compare(plus(a, b), one, end, one);
    case MULTIPLY:
        return compare(a, b, end, one);
    case DIVIDE:
        return compare(a, one, end, b);
    case ROOT:
        return sign_of(end) < 0 ? 1 : compare(sign_of(a) < 0 ? real_of(0) : a, one, end, end);
    case INVERSE_ROOT:
        return sign_of(a) == 0 ? -sign_of(end) : compare(one, one, times(a, end), end);
    default:
        return compare(a, one, end, one);
    }
}

static bool holds(ball_operation op, rf_ball a, rf_ball b, rf_ball result) {
    for (int left = a.radius == 0 ? 1 : -1; left <= 1; left += 2)
        for (int right = b.radius == 0 ? 1 : -1; right <= 1; right += 2)
            for (int side = -1; side <= 1; side += 2)
                if (side_of(op, end_of(a, left), end_of(b, right), end_of(result, side)) == side)
                    return false;
    return true;
}

static rf_ball second_operand(ball_operation op, rf_ball a, bool wide) {
    if (op > MULTIPLY)
        return rf_exactly(hard_count());
    rf_ball b = hard_ball(wide);
    if (op == ADD && one_in(4)) /* so that the high words cancel */
        b.hi = -a.hi;
    return rf_ball_normalise(b);
}

/* A ball that is not finite holds everything, so it must settle nothing and be the exception. */
static void check_operation(ball_operation op, bool wide) {
    const int64_t trials = scaled(40000, 2000);
    int64_t finite = 0;
    for (int64_t trial = 0; trial < trials; trial++) {
        const rf_ball a = op >= ROOT ? positive(hard_ball(wide)) : hard_ball(wide);
        const rf_ball b = second_operand(op, a, wide), result = apply(op, a, b, wide);
        const bool bounded =
            rf_is_finite(result.hi) && rf_is_finite(result.lo) && rf_is_finite(result.radius);
        finite += bounded;
        if (bounded ? !holds(op, a, b, result) : rf_ball_round(result, wide).settled)
            fail("operation %d, wide %d, on %a + %a +- %a and %a + %a +- %a gave %a + %a +- %a", op,
                 wide, a.hi, a.lo, a.radius, b.hi, b.lo, b.radius, result.hi, result.lo,
                 result.radius);
    }
    CHECK(finite > trials / 2);
}

CASE(bounds_ball_operations) {
    for (ball_operation op = ADD; op <= FLATTEN; op++) {
        check_operation(op, true);
        if (op != FLATTEN)
            check_operation(op, false);
    }
}

CASE(bounds_ball_between) {
    for (int64_t trial = 0; trial < scaled(10000, 1000); trial++) {
        const bool wide = one_in(2);
        const double hi = wide ? hard_ball(false).hi : 0;
        const double x = hard_ball(false).hi, y = hard_ball(false).hi;
        const rf_ball result = rf_ball_between(hi, fmin(x, y), fmax(x, y), wide);
        CHECK(holds(ADD, rf_exactly(hi), rf_exactly(x), result));
        CHECK(holds(ADD, rf_exactly(hi), rf_exactly(y), result));
    }
}

/* A divisor that may be 0 gives no bound. Any other keeps its sign, so the ends still suffice. */
CASE(bounds_ball_quotient) {
    const int64_t trials = scaled(40000, 2000);
    int64_t finite = 0;
    for (int64_t trial = 0; trial < trials; trial++) {
        const rf_ball a = hard_ball(true), b = hard_ball(true), result = rf_ball_quotient(a, b);
        const bool bounded = rf_is_finite(result.hi + result.lo) && rf_is_finite(result.radius);
        const double sign = b.hi < 0 ? -1 : 1;
        finite += bounded;
        if (bounded ? fabs(b.hi) <= b.radius ||
                          !holds(DIVIDE, rf_ball_scale(a, sign), positive(b), result)
                    : rf_ball_round_to(result, RF_F64).settled ||
                          rf_ball_round_to(result, RF_F16).settled)
            fail("%a + %a +- %a over %a + %a +- %a gave %a + %a +- %a", a.hi, a.lo, a.radius, b.hi,
                 b.lo, b.radius, result.hi, result.lo, result.radius);
    }
    CHECK(finite > trials / 2);
}

CASE(bounds_ball_add_product) {
    const real one = real_of(1);
    for (int64_t trial = 0; trial < scaled(40000, 2000); trial++) {
        const double a = hard_ball(true).hi, b = hard_ball(true).hi;
        rf_ball before = hard_ball(true);
        before.hi = one_in(4) ? -a * b : before.hi;
        rf_ball after = before;
        rf_ball_add_product(&after, a, b);
        for (int side = -1; rf_is_finite(after.hi + after.lo + after.radius) && side <= 1;
             side += 2) {
            const real gain = plus(end_of(after, side), end_of(rf_ball_scale(before, -1), -side));
            CHECK(compare(real_of(a), real_of(b), gain, one) != side);
        }
    }
}

/* The short cut for an f32 cosine, whose inverse norms are good to 2^-40. */
CASE(bounds_narrow_cosine) {
    for (int64_t trial = 0; trial < scaled(40000, 2000); trial++) {
        rf_row_summary rows[2] = {0};
        for (int r = 0; r < 2; r++) {
            const double lo = either_sign(ldexp(hard_mantissa(), -54));
            const double radius = one_in(4) ? ldexp(1, -(int)random_between(40, 60)) : 0;
            rows[r].inverse_norm = rf_ball_normalise(rf_ball_of(hard_mantissa(), lo, radius));
        }
        const rf_ball dot = hard_ball(false),
                      result = rf_pair_ball(rf_traits(RF_COSINE), false, dot, &rows[0], &rows[1]);
        for (int size = -1; size <= 1; size += 2) {
            const real scale =
                times(end_of(rows[0].inverse_norm, size), end_of(rows[1].inverse_norm, size));
            for (int side = -1; side <= 1; side += 2)
                CHECK(side_of(MULTIPLY, end_of(dot, side), scale, end_of(result, side)) != side);
        }
    }
}

/* ---- The rounding test ---- */

/* A ball whose centre is a few doubles, or about a radius, from a tie or from zero. */
static rf_ball beside_a_tie(bool wide) {
    const int exponent = (int)(one_in(4) ? random_between(-152, -125) : random_between(-2, 127));
    const double base = one_in(20) ? 0 : ldexp(hard_mantissa(), exponent);
    const double tie = wide ? ldexp(1, exponent - 53)
                            : rf_narrow(base) + ldexp(base != 0, (int)rf_max(exponent, -126) - 24);
    const double offset = ldexp((double)random_between(-4, 4), (tie == 0 ? -200 : ilogb(tie)) - 53);
    const double radius = one_in(4)   ? 0
                          : one_in(2) ? fabs(offset) * hard_mantissa() * 0.6
                                      : ldexp(fabs(offset) + tie, -(int)random_between(50, 110));
    const rf_ball x =
        wide ? rf_ball_of(base, tie + offset, radius) : rf_ball_of(tie + offset, 0, radius);
    return rf_ball_scale(x, either_sign(1));
}

CASE(bounds_ball_rounding) {
    const int64_t trials = scaled(40000, 2000);
    int64_t settled = 0;
    for (int64_t trial = 0; trial < trials; trial++) {
        const rf_type type = one_in(2) ? RF_F64 : RF_F32;
        const rf_ball x = beside_a_tie(type == RF_F64);
        if (!rf_is_finite(x.hi))
            continue;
        const rf_rounded result = rf_ball_round(x, type == RF_F64);
        settled += result.settled;
        for (int side = -1; result.settled && side <= 1; side += 2)
            if (rf_bits(result.value) != rf_bits(rounded(type, end_of(x, side))))
                fail("%a + %a +- %a was rounded to %a", x.hi, x.lo, x.radius, result.value);
    }
    CHECK(settled > trials / 5);
}

/* The same for any type, from a wide ball whose low word alone may decide. */
CASE(bounds_ball_rounding_to_any_type) {
    static const rf_type TYPES[] = {RF_F16, RF_BF16, RF_F32};
    const int64_t trials = scaled(60000, 3000);
    int64_t settled = 0;
    for (int64_t trial = 0; trial < trials; trial++) {
        const rf_type type = RANDOM_OF(TYPES);
        const int64_t last = (int64_t)rf_format_of(type).infinity_rank - 1;
        const int64_t rank = one_in(2)   ? random_between(0, last)
                             : one_in(2) ? random_between(0, 3)
                                         : last;
        const double below = rf_float_of_rank(type, (uint64_t)rank);
        const double unit =
            fabs(rf_float_of_rank(type, (uint64_t)(rank < last ? rank + 1 : rank - 1)) - below);
        const double tie = one_in(20) ? 0 : below + unit / 2;
        const double offset =
            ldexp((double)random_between(-4, 4) * unit, -(int)random_between(20, 120));
        const double radius =
            one_in(3) ? 0 : (fabs(offset) + 0x1p-130 * unit) * hard_mantissa() * 0.6;
        const rf_ball x = rf_ball_scale(rf_ball_of(tie, offset, radius), either_sign(1));
        const rf_rounded result = rf_ball_round_to(x, type);
        settled += result.settled;
        CHECK(result.settled || radius != 0);
        for (int side = -1; result.settled && side <= 1; side += 2)
            if (rf_bits(result.value) != rf_bits(rounded(type, end_of(x, side))))
                fail("%a + %a +- %a was rounded to %a", x.hi, x.lo, x.radius, result.value);
    }
    CHECK(settled > trials / 2);
}
