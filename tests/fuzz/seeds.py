"""Writes each fuzz target's first inputs under the folder given: `seeds.py FOLDER`."""

import gzip
import io
import sys
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse

DEFAULT_OPTIONS = b"\0\0"
SCIPY_MEMBERS = ["format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets"]
MATRIX = np.array([[1.5, 0, -2, 0], [0, 3e-3, 0, 7], [-2, 0, 0, 1], [0, 7, 1, 6]])
BASES = Path(__file__).parent.parent / "compatibility/base-1"
HEADER = b'{"b":{"dtype":"BF16","shape":[2,1,2],"data_offsets":[0,8]}}'
TENSOR = len(HEADER).to_bytes(8, "little") + HEADER + bytes(range(8))
TEXTS = [
    "1.5,-2,3e-3\n4,5.25,6\n",
    "\ufeffa;b;c\r\n1,5;-2;1.000,5\r\n4;NA;6;\r\n",
    'Title\n\nname,a,b\n"x, ""y""\nz",1.5,\n# note\n#1, +4 ,"1,234.5"\n,,\nTotal,1,2\n',
    ",0,1\n0,1.5,2\n1,#N/A,9007199254740993\n",
    '2 2\n" 0.5 1\n% 1e999 \u22122\n',
    '"a" "b"\n"1" 1 2 # note\n"2" 0x1p-3 inf\n',
    "sep=|\nname|a|b\n|kg|m\nx|1|$2\r",
    "name\t2019\t2020\nx\t1\u00a0234\t2\ny\t3\t2024-01-05\n",
    "1,05\n2,500\n",
    "Title,,\n#,a,b\n1,CHF 5.00,2\n2,3,4\n\nSource: x,,\n",
    "k,a\nAll,6e0\nx,1\ny,2\n,\nz,3\n",
    "2 2\nWindows 7 1.5 2\n# of staff 3 4.5\n",
    "i,j,value,i_name\n0,1,-9007199254740993,x\n",
    "3 3 2\n0 1 2\n1 0 2\n",
]


def saved(save, *arguments, **options):
    save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def short_npy(array):
    """Without the padding, so that it fits the scipy target's 255 bytes."""
    header = repr({"descr": array.dtype.str, "fortran_order": False, "shape": array.shape})
    return b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header.encode() + array.tobytes()


def members(archive):
    arrays = np.load(io.BytesIO(archive))
    parts = [short_npy(arrays[name]) if name in arrays else b"" for name in SCIPY_MEMBERS]
    return b"".join(bytes([len(part)]) + part for part in parts)


def seeds():
    sparse = scipy.sparse.coo_matrix(MATRIX.astype("f4"))
    forms = [sparse, sparse.tocsr(), sparse.tocsc(), sparse.todia(), sparse.tobsr((2, 2))]
    archives = [saved(scipy.sparse.save_npz, form) for form in forms]
    cube = {"format": b"coo", "shape": [2, 2, 4], "data": [True, True]}
    archives.append(saved(np.savez, coords=[[1, 1], [0, 0], [3, 3]], **cube))
    arrays = [MATRIX.astype(t) for t in ("<f2", ">f4", "f8", "g", "i1", ">i8", "?")]
    arrays += [np.asfortranarray(MATRIX.reshape(2, 2, 4)), MATRIX[0], MATRIX[0, 0], MATRIX[:0]]
    npy = [saved(np.save, array) for array in arrays]
    texts = [text.encode(code) for text in TEXTS for code in ("utf-8", "utf-16")]
    triangle = np.tril(MATRIX, -1)
    mtx = [
        saved(scipy.io.mmwrite, form(matrix))
        for form in (np.array, scipy.sparse.coo_matrix)
        for matrix in (MATRIX, MATRIX[:3].astype(int), triangle - triangle.T)
    ]
    return {
        "text": [*texts, b"caf\xe9,1,2\n"],
        "mtx": [*mtx, saved(scipy.io.mmwrite, sparse, field="pattern")],
        "npy": npy,
        "npz": [*archives, saved(np.savez, a=MATRIX), saved(np.savez, a=MATRIX, b=MATRIX[0])],
        "scipy": [members(archive) for archive in archives],
        "vecs": [np.array([[2, 5, 6], [2, 7, 8]], "i4").tobytes()],
        "safetensors": [*(path.read_bytes() for path in BASES.glob("*.safetensors")), TENSOR],
        "fbin": [np.array([2, 2, 5, 6, 7, 8], "i4").tobytes()],
        "word2vec": [
            b"2 2\na \0\0\x80?\1\2\3\4" + end + b"\xc3\xa9 12345678" + end for end in (b"", b"\n")
        ],
        "svmlight": [
            b"1 1:0.5 3:0.25\n-1 2:2\n",
            b"# note\n1,2 qid:3 0:1e-3\t40:9007199254740993 # a:b\r\n\n qid:4 2:-inf\n+1 qid:4",
        ],
        "raw": [MATRIX.tobytes()],
        "gzip": [gzip.compress(data) * n for data in (texts[0], npy[1], mtx[0]) for n in (1, 2)],
        "labels": [b"one\r\ncaf\xe9\n\ntwo", "one\ntwo\n".encode("utf-16")],
        "number": [
            b"-1.5e-7",
            b"9007199254740993",
            b"0x1.8p1",
            b"2.47032822920623272e-324",
            b"inf",
            b"-12,345678901234567e-05;" * 4,
        ],
    }


if __name__ == "__main__":
    for target, inputs in seeds().items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for number, data in enumerate(inputs):
            (folder / f"seed-{number}").write_bytes(DEFAULT_OPTIONS + data)
