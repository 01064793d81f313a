"""The code and commands of docs/walk-through.md, run in order as they are printed."""

import os
import re
import subprocess

import numpy as np
import pytest
import scipy.sparse.csgraph

import rowfold


def test_the_walk_through(root, build, tmp_path, monkeypatch):
    parquet = pytest.importorskip("pyarrow.parquet")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{build}:{os.environ['PATH']}")
    names = {}
    page = (root / "docs/walk-through.md").read_text()
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.S):
        if language == "python":
            exec(code, names)
            continue
        for session in code.split("$ ")[1:]:
            line, shown, *_ = session.split("\n")
            printed = subprocess.check_output(line, shell=True, text=True)
            assert printed.partition("\n")[0] == shown  # the rows vary with Python's version

    vectors = np.array([row["vector"] for row in names["rows"]])
    matches = rowfold.pairs(vectors) >= np.float32(0.9)
    _, group = scipy.sparse.csgraph.connected_components(matches)
    distinct = vectors[np.unique(group, return_index=True)[1]]
    assert 500 < len(distinct) < len(vectors)
    assert np.array_equal(names["docs"]["vector"].to_pylist(), distinct)

    labels = parquet.read_table("clusters.parquet")["label"].to_numpy()
    assert np.array_equal(labels, rowfold.kmeans(distinct, 40)[1])
    assert np.array_equal(names["ids"], rowfold.nearest(names["query"], distinct, k=3)[0])
    found, _ = rowfold.nearest(names["query"], rowfold.load("docs.safetensors"), k=1)
    assert found[0].tolist() == names["new_ids"].tolist() == [len(distinct)]
