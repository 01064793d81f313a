"""Row names, and asking for rows by index or name."""

import numpy as np
import pytest

TABLE = b"name,x\nant,0\nbee,1\ncat,3\ndog,7\n"
NEAREST = "-k", 1, "--metric", "euclidean"


def queries(rowfold, table, rows):
    lines = rowfold.lines("nearest", table, *NEAREST, "--rows", rows)[1:]
    return [int(line.partition(",")[0]) for line in lines]


def test_names_are_the_last_columns(rowfold):
    found = rowfold.lines("pairs", TABLE, "--metric", "euclidean", "--cutoff", 1)
    assert found == ["i,j,value,i_name,j_name", "0,1,1,ant,bee"]


def test_labels_replace_the_names_of_each_input(rowfold):
    labels = "--labels", b"query\n", "--labels-b", b"w\nx\ny\nz\n"
    assert rowfold.lines("nearest", b"6", TABLE, *NEAREST, *labels)[1] == "0,3,1,query,z"


def test_id_by_name_passes_over_one_input_whose_columns_have_none(rowfold):
    query, named = np.array([[6.0]]), (*NEAREST, "--id", "name")
    assert rowfold.lines("nearest", query, TABLE, *named)[1].endswith(",dog")
    assert rowfold.lines("nearest", TABLE, query, *named)[1].startswith("0,0,6,ant")
    rowfold("prepare", query, "--metric", "euclidean", "-o", "base.safetensors")
    for inputs in ([query], [query, query], ["base.safetensors", query]):
        assert "no column is called" in rowfold("nearest", *inputs, *named, status=1).stderr
    assert "--id" in rowfold("nearest", query, "base.safetensors", *named, status=2).stderr


def test_labels_must_fit_the_rows(rowfold):
    message = rowfold("pairs", b"1,2,3\n4,5,6", "--labels", b"a\nb\nc\n", status=1).stderr
    assert all(word in message for word in ("3 names", "2 rows", "-T"))


@pytest.mark.parametrize(
    ("rows", "chosen"),
    [("2", [2]), ("3,0,3", [3, 0, 3]), ("1-3", [1, 2, 3]), ("dog, 0-1,cat", [3, 0, 1, 2])],
)
def test_rows_by_index_range_and_name(rowfold, rows, chosen):
    assert queries(rowfold, TABLE, rows) == chosen


def test_a_chosen_row_is_not_its_own_neighbour(rowfold):
    assert rowfold.lines("nearest", TABLE, *NEAREST, "--rows", "cat")[1:] == ["2,1,2,cat,bee"]


def test_names_with_commas_and_repeated_names(rowfold):
    table = b'name,x\n"Lee, A",0\nKim,1\nKim,3\n'
    assert queries(rowfold, table, "Lee, A") == [0]
    assert queries(rowfold, table, 'Kim,"Lee, A"') == [1, 2, 0]


def test_names_that_look_like_indices(rowfold):
    table = b",x\n2,0\n50,1\n7,3\n"
    assert queries(rowfold, table, "50") == [1]
    assert queries(rowfold, table, '"2"') == [0]
    assert queries(rowfold, table, "2-2") == [2]
    assert queries(rowfold, table, "1") == [1]
    assert queries(rowfold, b",x\n0,0\n1,5\n", "1") == [1]
    message = rowfold("nearest", table, *NEAREST, "--rows", "2", status=1).stderr
    assert all(way in message for way in ('"2"', "--rows 2-2"))


def test_names_from_any_column(rowfold):
    table = b",x,title\n0,4,ant\n1,6,bee\n"
    for column in "title", 2:
        assert rowfold.lines("nearest", table, *NEAREST, "--id", column)[1] == "0,1,2,ant,bee"


def test_verbatim_names(rowfold):
    job = "nearest", b',x\n=A1,0\n"-1, 2",1\n', *NEAREST
    assert rowfold.lines(*job)[1] == "0,1,1,'=A1,\"'-1, 2\""
    assert rowfold.lines(*job, "--verbatim-names")[1] == '0,1,1,=A1,"-1, 2"'


@pytest.mark.parametrize(("name", "encoding"), [("Łódź", "cp1250"), ("東京", "shift_jis")])
def test_only_a_name_that_is_written_needs_its_encoding(rowfold, name, encoding):
    table = f"k,x\nant,1\n{name},2\n".encode(encoding)
    assert rowfold.lines("sum", table) == ["3"]
    done = rowfold("nearest", table, *NEAREST, status=1)
    assert done.stdout == ""
    assert all(word in done.stderr for word in ("line 3", "--encoding"))
    found = rowfold.lines("nearest", table, *NEAREST, "--encoding", encoding)
    assert found[1] == f"0,1,1,ant,{name}"


def test_a_mistyped_name_gets_a_suggestion(rowfold):
    assert (
        "did you mean 'cat'?"
        in rowfold("nearest", TABLE, *NEAREST, "--rows", "cta", status=1).stderr
    )
