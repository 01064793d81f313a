"""A base that has ids, changes, and is saved."""

import json
import multiprocessing
import os
import pickle
import signal
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from bits import assert_same

import rowfold

ROWS = np.random.default_rng(0).integers(0, 4, (400, 12)).astype("float32")  # with many ties
IDS = 3 * np.random.default_rng(1).permutation(len(ROWS))
FORMS = [np.asarray, scipy.sparse.csr_array]


def assert_holds(base, rows, ids):
    """Every result is that of the plain rows, named by the ids."""
    named, metric = np.append(ids, -1), base.metric
    assert (len(base), base.shape) == (len(rows), rows.shape)
    assert_same(base.ids, ids, "int64")
    for a, plain, based in (ROWS[:9], rows, base), (rows, None, None):
        first = base if based is None else a
        found, values = rowfold.nearest(a, plain, 5, metric)
        assert_same(rowfold.nearest(first, based, 5), (named[found], values))
        assert_same(rowfold.pairs(first, based), rowfold.pairs(a, plain, metric))
    i, j, values = rowfold.pairs(rows, None, metric, cutoff=cutoff_for(metric))
    assert_same(rowfold.pairs(base, cutoff=cutoff_for(metric)), (named[i], named[j], values))
    assert_same(
        rowfold.groups(base, cutoff_for(metric)),
        named[rowfold.groups(rows, cutoff_for(metric), metric)],
    )


def cutoff_for(metric):
    return 0.95 if metric == "cosine" else 6


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("metric", ["cosine", "sqeuclidean"])
def test_changes_give_the_bits_of_a_fresh_base(form, metric, device):
    base = rowfold.prepare(form(ROWS[:300]), metric, IDS[:300], device=device)
    assert_holds(base, ROWS[:300], IDS[:300])
    assert_same(base.add(ROWS[300:390], IDS[300:390]), IDS[300:390])
    rowfold.nearest(ROWS[0], base)
    first = IDS[:390].max() + 1
    assert_same(base.add(scipy.sparse.coo_array(ROWS[390:])), np.arange(first, first + 10))
    ids = np.append(IDS[:390], np.arange(first, first + 10))
    assert_holds(base, ROWS, ids)
    base.remove(ids[::3])
    kept = np.arange(len(ids)) % 3 != 0
    assert_holds(base, ROWS[kept], ids[kept])
    assert_same(base.add(ROWS[0]), [first + 10])  # though the highest was removed


def test_a_base_may_start_and_end_empty(device):
    base = rowfold.prepare(ROWS[:0], device=device)
    base.add(ROWS[:3].tolist())
    assert_holds(base, ROWS[:3], [0, 1, 2])
    base.remove(1), base.remove({0}), base.remove(np.int64(2)), base.remove([])
    assert_same(rowfold.nearest(ROWS[0], pickle.loads(pickle.dumps(base)), 1)[0], [[-1]])


def test_a_change_leaves_borrowed_rows_alone():
    rows = np.asfortranarray(ROWS)
    base = rowfold.prepare(rows, copy=False)
    assert_holds(pickle.loads(pickle.dumps(base)), ROWS, np.arange(400))
    base.remove([0])
    assert_same(rows, ROWS)
    rows[:] = 0
    assert_holds(base, ROWS[1:], np.arange(1, 400))


def test_ids_serve_other_settings_and_the_first_side():
    base = rowfold.prepare(ROWS, "dot", IDS)
    found, values = rowfold.nearest(ROWS[:5], ROWS, 3, "dot")
    assert_same(rowfold.nearest(ROWS[:5], base, 3, threads=1), (IDS[found], values))
    i, j, values = rowfold.pairs(ROWS, ROWS[:5], "dot", cutoff=45)
    assert_same(rowfold.pairs(base, ROWS[:5], cutoff=45), (IDS[i], j, values))


def test_filters_go_by_position(device):
    base, allow = rowfold.prepare(ROWS[:390], "dot", IDS[:390], device=device), IDS % 2 == 0
    base.add(ROWS[390:], IDS[390:])
    found, values = rowfold.nearest(ROWS[:5], ROWS, 3, "dot", allow=allow)
    assert_same(rowfold.nearest(ROWS[:5], base, 3, allow=allow), (IDS[found], values))


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda base: base.add(ROWS[:2], [1, IDS[7]]), ValueError, "already in the base"),
        (lambda base: base.add(ROWS[:2], [1, 1]), ValueError, "given twice"),
        (lambda base: base.add(ROWS[:2], [1]), ValueError, "1 ids for 2 rows"),
        (lambda base: base.add(ROWS[:2], [1.5, 2]), TypeError, "integers"),
        (lambda base: base.add(ROWS[:2], {1, 2}), TypeError, "set"),
        (lambda base: base.add(ROWS[:2, 1:]), ValueError, "differ in length"),
        (lambda base: base.add(np.full(12, 0.1)), ValueError, "does not hold"),
        (lambda base: base.remove([IDS[0], 1]), ValueError, "1 is not in the base"),
        (lambda base: base.remove(IDS > 9), TypeError, "integers"),
    ],
)
def test_a_refused_change_changes_nothing(change, error, words):
    base = rowfold.prepare(ROWS, ids=IDS)
    with pytest.raises(error, match=words):
        change(base)
    assert_holds(base, ROWS, IDS)
    assert_same(base.add(ROWS[0]), [IDS.max() + 1])


def test_searches_see_the_base_before_or_after_a_change():
    base, stop = rowfold.prepare(ROWS[:200], "sqeuclidean"), threading.Event()
    states = [rowfold.pairs(ROWS[:3], rows, "sqeuclidean") for rows in (ROWS[:200], ROWS)]

    def search(settings):
        while not stop.is_set():
            found = rowfold.pairs(ROWS[:3], base, **settings)
            assert_same(found, states[found.shape[1] > 200])

    with ThreadPoolExecutor(2) as pool:
        searches = [pool.submit(search, settings) for settings in ({}, {"threads": 1})]
        try:
            for _ in range(50):
                base.remove(base.add(ROWS[200:]))
        finally:
            stop.set()
    assert [each.result() for each in searches] == [None, None]


# ---- The file ----


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint16"])
def test_all_of_a_base_is_saved(form, dtype, tmp_path, device):
    rows, kept = ROWS.astype(dtype), IDS.max() > IDS
    base = rowfold.prepare(form(rows), "sqeuclidean", IDS, device=device)
    base.remove(IDS.max())
    base.save(path := tmp_path / "base.safetensors")
    for copy in rowfold.load(path, device=device), pickle.loads(pickle.dumps(base)):
        assert_holds(copy, rows[kept], IDS[kept])
        copy.save(again := tmp_path / "again")
        assert again.read_bytes() == path.read_bytes()
        assert_same(copy.add(rows[0]), [IDS.max() + 1])


def test_the_checksum_is_as_documented_over_many_blocks(tmp_path):
    rows = np.random.default_rng(0).integers(0, 256, (10, 1_000_000), np.uint8)
    rowfold.prepare(rows, "hamming").save(path := tmp_path / "base.safetensors")
    blocks = np.arange(10), *np.split(rows.ravel(), range(1 << 20, rows.size, 1 << 20))
    crcs = np.array([zlib.crc32(block) for block in blocks], "<u4").tobytes()
    checksum = zlib.crc32(b"hamming 0 1000000 10 ids I64 10 rows U8 10 1000000" + crcs)
    assert b'"checksum":"%08x"' % checksum in path.read_bytes()[:1000]
    assert len(rowfold.load(path)) == len(rows)


def test_other_tools_read_the_rows(tmp_path):
    safetensors = pytest.importorskip("safetensors.numpy")
    rowfold.prepare(ROWS.astype("float16"), ids=IDS).save(path := tmp_path / "base.safetensors")
    tensors = safetensors.load_file(path)
    assert_same((tensors["rows"], tensors["ids"]), (ROWS.astype("float16"), IDS))
    rowfold.prepare(scipy.sparse.csr_array(ROWS)).save(path)
    tensors = safetensors.load_file(path)
    parts = tuple(tensors[name] for name in ("data", "indices", "indptr"))
    assert_same(scipy.sparse.csr_array(parts, ROWS.shape).toarray(), ROWS)
    safetensors.save_file({"rows": ROWS}, path)
    with pytest.raises(ValueError, match="not a saved base"):
        rowfold.load(path)


@pytest.mark.parametrize("form", FORMS)
def test_any_damage_is_refused_by_name(form, tmp_path):
    rowfold.prepare(form(ROWS[:2, :3])).save(path := tmp_path / "base.safetensors")
    whole = path.read_bytes()
    flipped = (whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in range(len(whole)))
    for damaged in *flipped, *(whole[:n] for n in range(0, len(whole), 5)), whole + b"\0":
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"base\.safetensors"):
            rowfold.load(path)


def test_a_newer_file_is_refused_as_such(tmp_path):
    rowfold.prepare(ROWS).save(path := tmp_path / "base.safetensors")
    header = path.read_bytes()[8 : 8 + int.from_bytes(path.read_bytes()[:8], "little")]
    assert json.loads(header)["__metadata__"]["version"] == "1"
    path.write_bytes(path.read_bytes().replace(b'"version":"1"', b'"version":"2"'))
    with pytest.raises(ValueError, match=r"format version 2.*upgrade"):
        rowfold.load(path)


def save_until_killed(base, path, size):
    """The system ends the process as the file would pass that size."""
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
    base.save(path)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_killed_save_leaves_the_older_file(tmp_path):
    rowfold.prepare(ROWS[:5]).save(path := tmp_path / "base.safetensors")
    older, base = path.read_bytes(), rowfold.prepare(ROWS, device="cpu")
    for size in 0, 5, 100, 3000, ROWS.nbytes, 1 << 30:
        child = multiprocessing.get_context("fork").Process(
            target=save_until_killed, args=(base, path, size)
        )
        child.start(), child.join()
        assert -child.exitcode in (signal.SIGXFSZ, signal.SIGKILL)
        assert path.read_bytes() == older
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this file system has no nameless files, so drafts are left")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("nameless", [True, False])
def test_a_save_keeps_a_link_and_the_permissions(tmp_path, nameless, monkeypatch):
    if not nameless:
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)  # what an old kernel takes it for
    (target := tmp_path / "private").touch(0o600)
    (link := tmp_path / "link").symlink_to(target)
    rowfold.prepare(ROWS).save(link)
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o600)
    assert len(rowfold.load(target)) == len(ROWS)
    with pytest.raises(FileNotFoundError, match="nowhere/base'"):
        rowfold.prepare(ROWS).save(tmp_path / "nowhere" / "base")
    assert sorted(tmp_path.iterdir()) == [link, target]
