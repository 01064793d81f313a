"""Each formula as a hand-written loop computes it: in the data's own type, rounding every step."""

import numpy as np


def forward(terms):
    return terms.cumsum(-1, terms.dtype)[..., -1]


def backward(terms):
    return forward(terms[..., ::-1])


def largest_first(terms):
    return forward(np.take_along_axis(terms, np.argsort(-np.abs(terms), -1), -1))


def tree(terms):
    while terms.shape[-1] > 1:
        if terms.shape[-1] % 2:
            terms = np.concatenate([terms, np.zeros_like(terms[..., :1])], -1)
        terms = terms[..., ::2] + terms[..., 1::2]
    return terms[..., 0]


ORDERS = [forward, backward, largest_first, tree]


def reduction(name, x, add=forward):
    """Of each row."""
    n = x.dtype.type(x.shape[-1])
    if name == "sum":
        return add(x)
    if name == "mean":
        return add(x) / n
    if name == "norm":
        return np.sqrt(add(x * x))
    variance = add((x - (add(x) / n)[..., None]) ** 2) / n
    return variance if name == "var" else np.sqrt(variance)


def metric(name, a, b, add=forward):
    """Of matching rows, after broadcasting."""
    if name == "dot":
        return add(a * b)
    if name == "cosine":
        return add(a * b) / (np.sqrt(add(a * a)) * np.sqrt(add(b * b)))
    if name == "manhattan":
        return add(np.abs(a - b))
    square = add((a - b) ** 2)
    return square if name == "sqeuclidean" else np.sqrt(square)


def samples(dtype, shape, seed):
    """Data on which rounding errors are ordinary, one-sided, amplified, or out of range."""
    random, limits = np.random.default_rng(seed), np.finfo(dtype)
    normal = random.standard_normal(shape)
    one_sided = np.full(shape, float(limits.eps) / 2)
    one_sided[:, 0] = 1
    squares_one_sided = np.sqrt(one_sided) * 0.999
    kinds = [
        normal,
        normal + 2.0 ** (limits.nmant - 6),
        np.full(shape, 0.1),
        one_sided,
        squares_one_sided,
        np.ldexp(normal, random.integers(-20, 20, shape)),
        random.integers(1, 2 ** (limits.nmant // 2), shape),
        random.integers(-9, 9, shape) | 1,
        normal * np.sqrt(float(limits.tiny)) / 300,
        normal * float(limits.tiny) / 300,
        normal * np.sqrt(float(limits.max)) / 4,
        normal / 8 * float(limits.max),
    ]
    return np.vstack(kinds).astype(dtype)
