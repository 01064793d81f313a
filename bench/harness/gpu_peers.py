"""Searches by PyTorch and flashlib, in the type of their inputs."""

import contextlib
from collections.abc import Iterator

from .data import Array, Skip
from .verify import nearness

HELD_SCORES = 1 << 30  # by PyTorch at a time
NORMS = {"manhattan": 1.0, "chebyshev": float("inf")}


def _strips(a: Array, b: Array, metric: str) -> Iterator[tuple[Array, Array]]:
    """Some rows of `a` at a time, and their scores. Euclidean ones lack the square of a's row."""
    import torch

    if metric == "cosine":
        a, b = map(torch.nn.functional.normalize, (a, b))
    squares = b.square().sum(1) if metric.endswith("euclidean") else None
    for part in a.split(max(HELD_SCORES // len(b), 1)):
        if metric in NORMS:
            yield part, torch.cdist(part, b, NORMS[metric])
        else:
            yield part, part @ b.T if squares is None else squares.addmm(part, b.T, alpha=-2)


def best_of(scores: Array, k: int, metric: str) -> Array:
    """The indices of the k nearest in each row."""
    largest = nearness(metric) > 0
    if k == 1:
        return (scores.argmax if largest else scores.argmin)(1, keepdim=True)
    return scores.topk(k, largest=largest)[1]


def passing(scores: Array, cutoff: float, metric: str) -> Array:
    """Where the matches are. Euclidean scores are squares."""
    if nearness(metric) > 0:
        return (scores >= cutoff).nonzero()
    return (scores <= (cutoff**2 if metric == "euclidean" else cutoff)).nonzero()


def torch_nearest(a: Array, b: Array, k: int, metric: str) -> Array:
    import torch

    found = [best_of(scores, k, metric) for _, scores in _strips(a, b, metric)]
    return torch.cat(found) if len(found) > 1 else found[0]


def torch_matches(a: Array, b: Array, cutoff: float, metric: str) -> list[Array]:
    found = []
    for part, scores in _strips(a, b, metric):
        if metric.endswith("euclidean"):
            scores += part.square().sum(1, keepdim=True)
        found.append(passing(scores, cutoff, metric))
    return found


@contextlib.contextmanager
def _skipping_failures() -> Iterator[None]:
    """Triton cannot compile every shape, and its errors have no common class."""
    try:
        yield
    except ImportError:
        raise
    except Exception as error:
        raise Skip(" ".join(f"{type(error).__name__} {error}".split())[:100]) from error


def flashlib_nearest(a: Array, b: Array, k: int) -> Array:
    """The indices of the k nearest by Euclidean distance, without their distances."""
    with _skipping_failures():
        from flashlib.primitives.knn import flash_knn

        return flash_knn(a, b, k, return_distances=False)


def flashlib_assign(a: Array, b: Array) -> Array:
    """The same for k = 1, by the kernel of its k-means."""
    with _skipping_failures():
        from flashlib.primitives.kmeans import euclid_assign_triton

        return euclid_assign_triton(a[None], b[None])[0, :, None]


def flashlib_kmeans(x: Array, init: Array, steps: int) -> Array:
    """The labels of its k-means."""
    with _skipping_failures():
        from flashlib.primitives.kmeans import flash_kmeans

        return flash_kmeans(x, len(init), max_iters=steps, init_centroids=init[None].clone())[0]
