"""What every result must be, worked out in integers and fractions. It shares nothing with rowfold.

Values come in as Python floats, and go out as Python floats that the result type holds exactly.
"""

import math
from fractions import Fraction

# Significant bits, the exponent of the least subnormal, and the exponent at which it overflows.
FORMATS = {
    "float16": (11, -24, 16),
    "bfloat16": (8, -133, 128),
    "float32": (24, -149, 128),
    "float64": (53, -1074, 1024),
}
HIGHER_IS_NEARER = ("dot", "cosine", "pearson")


def exponent(x):
    """floor(log2(x)) of a positive fraction."""
    guess = x.numerator.bit_length() - x.denominator.bit_length()
    return guess if x >= Fraction(2) ** guess else guess - 1


def last_place(leading, dtype):
    """The exponent of the last bit of a number whose first has the exponent `leading`."""
    bits, least, _ = FORMATS[dtype]
    return max(leading - bits + 1, least)


def assemble(units, place, negative, dtype):
    overflows = units and units.bit_length() + place > FORMATS[dtype][2]
    size = math.inf if overflows else math.ldexp(units, place)
    return -size if negative else size


def rounded(x, dtype):
    """A fraction to the nearest float; Python's `round` sends ties to even."""
    if x == 0:
        return 0.0
    place = last_place(exponent(abs(x)), dtype)
    return assemble(round(abs(x) / Fraction(2) ** place), place, x < 0, dtype)


def rounded_root(square, dtype, negative=False):
    if square == 0:
        return 0.0
    place = last_place(exponent(square) // 2, dtype)
    scaled = square / Fraction(4) ** place
    units = math.isqrt(math.floor(scaled))
    midpoint = (units + Fraction(1, 2)) ** 2
    up = scaled > midpoint or (scaled == midpoint and units % 2 == 1)
    return assemble(units + up, place, negative, dtype)


def narrowed(x, dtype):
    """A double that the caller passes, such as a cut-off, in the result type."""
    return rounded(Fraction(x), dtype) if math.isfinite(x) and x else x


def choice(name, xs, skip_nan=False):
    """The index that argmin or argmax gives."""
    sign = 1 if name.endswith("min") else -1
    nans = [i for i, x in enumerate(xs) if math.isnan(x)]
    if nans and not skip_nan:
        return nans[0]
    return min(((sign * x, i) for i, x in enumerate(xs) if not math.isnan(x)), default=(0, -1))[1]


def reduction(name, xs, dtype, skip_nan=False, ddof=0):
    if name in ("argmin", "argmax"):
        return choice(name, xs, skip_nan)
    if name in ("min", "max"):
        at = choice(name, xs, skip_nan)
        return math.nan if at < 0 else xs[at]

    xs = [x for x in xs if not (skip_nan and math.isnan(x))]
    if special := [x for x in xs if not math.isfinite(x)]:
        if name == "norm":
            return sum(map(abs, special))
        return sum(special) if name in ("sum", "mean") else math.nan

    xs, n = [Fraction(x) for x in xs], len(xs)
    if name == "sum":
        return rounded(sum(xs), dtype)
    if name == "norm":
        return rounded_root(sum(x * x for x in xs), dtype)
    if n <= ddof:
        return math.nan
    mean = sum(xs) / n
    if name == "mean":
        return rounded(mean, dtype)
    variance = sum((x - mean) ** 2 for x in xs) / (n - ddof)
    return rounded(variance, dtype) if name == "var" else rounded_root(variance, dtype)


def dot(a, b):
    return sum(Fraction(x) * Fraction(y) for x, y in zip(a, b, strict=True))


def rounded_complement(product, squares, dtype):
    """1 - product / sqrt(squares). An irrational root is no tie, so a fine bracket settles it."""
    if product == 0:
        return 1.0
    square, sign = product**2 / squares, 1 if product > 0 else -1
    bits = 50
    while True:
        bits *= 2
        scaled, scale = (
            square.numerator * square.denominator << 2 * bits,
            square.denominator << bits,
        )
        root = math.isqrt(scaled)
        ends = {
            rounded(1 - sign * Fraction(x, scale), dtype) for x in (root, root + (root**2 < scaled))
        }
        if len(ends) == 1:
            return ends.pop()


def less_mean(row):
    mean = sum(map(Fraction, row)) / max(len(row), 1)
    return [Fraction(x) - mean for x in row]


def score(metric, a, b, dtype):
    if not all(map(math.isfinite, a + b)):
        return math.nan
    if metric == "dot":
        return rounded(dot(a, b), dtype)
    if metric == "pearson":
        a, b = less_mean(a), less_mean(b)
    if metric == "cosine_distance":
        return rounded_complement(dot(a, b), dot(a, a) * dot(b, b), dtype)
    if metric == "jaccard":
        places = [(x != 0) + (y != 0) for x, y in zip(a, b, strict=True) if x or y]
        return rounded(Fraction(places.count(1), max(len(places), 1)), dtype)
    if metric in ("cosine", "pearson"):
        product = dot(a, b)
        square = product and product**2 / (dot(a, a) * dot(b, b))
        return rounded_root(square, dtype, negative=product < 0)
    gaps = [abs(Fraction(x) - Fraction(y)) for x, y in zip(a, b, strict=True)]
    if metric == "hamming":
        return rounded(Fraction(sum(gap != 0 for gap in gaps)), dtype)
    if metric == "manhattan":
        return rounded(sum(gaps), dtype)
    if metric == "chebyshev":
        return rounded(max(gaps, default=0), dtype)
    square = sum(gap**2 for gap in gaps)
    return rounded(square, dtype) if metric == "sqeuclidean" else rounded_root(square, dtype)


def passes(metric, value, cutoff, dtype):
    cutoff = narrowed(cutoff, dtype)
    return value >= cutoff if metric in HIGHER_IS_NEARER else value <= cutoff


def neighbours(metric, scores, candidates, k):
    """The best `k` of the candidates, padded with -1."""
    sign = -1 if metric in HIGHER_IS_NEARER else 1
    ranked = sorted((sign * scores[j], j) for j in candidates if not math.isnan(scores[j]))
    return ([j for _, j in ranked] + [-1] * k)[:k]


def groups(count, matches):
    lowest = {row: row for pair in matches for row in pair}
    for _ in range(count):
        for i, j in matches:
            lowest[i] = lowest[j] = min(lowest[i], lowest[j])
    return [lowest.get(row, -1) for row in range(count)]


def fill(rows, cols, start, step, row_step, dtype):
    start, step, row_step = map(Fraction, (start, step, row_step))
    return [
        [rounded(start + c * step + r * row_step, dtype) for c in range(cols)] for r in range(rows)
    ]
