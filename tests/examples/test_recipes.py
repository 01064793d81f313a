"""The code of docs/recipes.md, run as it is printed."""

import re

import numpy as np
import pytest
import scipy.sparse

import rowfold

RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.standard_normal((80, 16), np.float32)


@pytest.fixture
def recipe(root, tmp_path, monkeypatch):
    """Runs the code under a heading, and gives its variables."""
    monkeypatch.chdir(tmp_path)

    def run(heading, **given):
        section = (root / "docs/recipes.md").read_text().split(f"## {heading}\n")[1]
        names = {"np": np, "rowfold": rowfold, "scipy": scipy, **given}
        for code in re.findall(r"```python\n(.*?)```", section.split("\n## ")[0], re.S):
            exec(code, names)
        return names

    return run


def test_removing_duplicates(recipe):
    vectors = np.vstack([VECTORS[:60], 2 * VECTORS[5:15], VECTORS[:3] + np.float32(1e-5)])
    found = recipe("Removing duplicates", vectors=vectors, arrivals=VECTORS[50:])
    assert found["distinct"].tolist() == VECTORS[:60].tolist()
    assert found["new_ids"].tolist() == list(range(60, 80))
    assert len(rowfold.load("base.safetensors")) == 80


def test_mining_hard_negatives(recipe):
    labels, in_training = np.array(["cat", "dog", "eel", "fox"] * 20), np.arange(80) < 50
    found = recipe("Mining hard negatives", vectors=VECTORS, labels=labels, in_training=in_training)
    cosines, other = rowfold.pairs(VECTORS, diagonal=-2), labels[:, None] != labels
    ranked = np.argsort(-np.where(other & in_training, cosines, -2), kind="stable")
    assert found["negatives"].tolist() == ranked[:, :5].tolist()
    nearer = other & (cosines >= np.where(other, -2, cosines).max(1, keepdims=True))
    assert np.column_stack([found["i"], found["j"]]).tolist() == np.argwhere(nearer).tolist()


def test_neighbours_in_point_clouds(recipe):
    clouds, start = [RANDOM.random((size, 3), np.float32) for size in (200, 7, 90)], 0
    found = recipe("Neighbours in point clouds", clouds=clouds)["neighbours"]
    for cloud in clouds:
        alone, _ = rowfold.nearest(cloud, k=16, metric="euclidean", cutoff=0.3)
        assert (
            found[start:][: len(cloud)].tolist() == np.where(alone < 0, -1, alone + start).tolist()
        )
        start += len(cloud)


def test_dbscan(recipe):
    sklearn = pytest.importorskip("sklearn")
    cluster, points = pytest.importorskip("sklearn.cluster"), RANDOM.random((150, 2))
    found = recipe("DBSCAN", points=points, sklearn=sklearn)["clusters"]
    assert found.tolist() == cluster.DBSCAN(0.1).fit_predict(points).tolist()
