"""Lines and columns that parse as numbers but may be no data: read rightly, or refused."""

import numpy as np
import pytest

NAN = np.nan
ROWS = [[1.5, 2], [3, 4.5]]
NAMED = "north,1.5,2\nsouth,3,4.5\n"
THREE = "k,a,b\nx,1.26,5\ny,2.31,7\nz,3.14,1\n"
TERMS = [[1.26, 5], [2.31, 7], [3.14, 1]]

# The file, then its numbers, or None for the numbers that it spells between commas.
READ = {
    "rows that count up": ("0,1,2\n0.1,1.1,2.1\n7,8,9\n", None),
    "one row that counts": ("0,1,2,3\n", None),
    "distances": ("0,1,2\n1,0,1.5\n2,1.5,0\n", None),
    "edges": ("0,1\n0,2\n5,2\n", None),
    "a list": ("0\n10\n5\n", None),
    "a saved index": ("Unnamed: 0,a,b\n0,1.5,2\n1,3,4.5\n", ROWS),
    "ids": ("ID,a,b\n101,1.5,2\n205,3,4.5\n", ROWS),
    "an index": ('"index";"a";"b"\n7;1,5;2\n9;3;4,5\n', ROWS),
    "numbered rows": ("#,a,b\n1,1.5,2\n2,3,4.5\n", ROWS),
    "numbered rows, under a title": ("Report\n#\ta\tb\n1\t1.5\t2\n2\t3\t4.5\n", ROWS),
    "ids in a commented header": ("# id,a,b\n1,1.5,2\n2,3,4.5\n", ROWS),
    "NumPy's header, with our own words": ("# index,value\n0,1.5\n1,3\n", [[1.5], [3]]),
    "another commented header": ("# a,b\n1.5,2\n3,4.5\n", ROWS),
    "R's table of one column": ('"x"\n"1" 1.5\n"2" 3\n', [[1.5], [3]]),
    "R's printed matrix": ("     [,1] [,2]\n[1,]  1.5  2.0\n[2,]  3.0  4.5\n", ROWS),
    "quotes around every number": ('"1","2"\n"2","4.5"\n', [[1, 2], [2, 4.5]]),
    "Markdown": ("| a | b |\n|--:|----:|\n| 1.5 | 2 |\n| 3 | 4.5 |\n", ROWS),
    "a database's table": (" a | b\n---+---\n 1.5 | 2\n 3 | 4.5\n---+---\n", ROWS),
    "a title over counted rows": ("My runs\n1\t2\n2\t4.5\n", [[1, 2], [2, 4.5]]),
    "ids alone": ("id\n4\n7\n", [[4], [7]]),
    "one, two, three": ("k,v\na,1\nb,2\nc,3\n", [[1], [2], [3]]),
    "nearly a total": (THREE + "w,6.72,13\n", [*TERMS, [6.72, 13]]),
    "a padded title over a header": ("Output,,\nk,a,b\n" + NAMED, ROWS),
    "a padded title, set off": ("Output,,\n,,\n" + NAMED, ROWS),
    "groups over a header": (",2 sites,\nk,a,b\n" + NAMED, ROWS),
    "a padded footer, set off": ("k,a,b\n" + NAMED + ",,\nSource: survey,,\nDraft,,\n", ROWS),
    "a footer, set off": ("a,b\n1.5,2\n3,4.5\n\nSource: survey, May, by hand\n", ROWS),
    "a last row with no values": ("k,a,b\n" + NAMED + "west,,\n", [*ROWS, [NAN, NAN]]),
    "a last day with no values": ("t,a\n2024-01-05,1\n2024-01-06,\n", [[1], [NAN]]),
    "a commented-out row of numbers": ("1.5,2\n# 7,8\n3,4.5\n", ROWS),
    "names that hold numbers": ("Run 5,1.5,2\nx[0],3,4.5\n", ROWS),
    "dates with points": ("05.01.2024;1,5;2\n06.01.2024;3;4,5\n", ROWS),
    "points between tabs, with no header": ("1.234\t7\n950\t8\n", [[1.234, 7], [950, 8]]),
    "points in every cell": ("a\tb\n1.234\t7.125\n", [[1.234, 7.125]]),
    "word vectors named by numbers": ("2 2\n7 1.5 2\n0.5 3 4.5\n", ROWS),
    "word vectors with blanks in names": ("2 2\nWindows 7 1.5 2\n# of staff 3 4.5\n", ROWS),
    "the same without their sizes": (". . . 1.5 2\nx 3 4.5\ny 3 4.5\n", [*ROWS, ROWS[1]]),
    "word vectors that end in a total": ("2 2\nthe 1.5 2\ntotal 3 4.5\n", ROWS),
}


@pytest.mark.parametrize(("text", "expected"), READ.values(), ids=READ)
def test_the_file_shows_what_it_is(write, reads_as, text, expected):
    reads_as(expected or [line.split(",") for line in text.splitlines()], write(text))


# The file, flags that it is given with, then each way out that the refusal names, with its numbers.
REFUSED = {
    "pandas' header": (
        "0,1,2\n10,20,30\n",
        "",
        {"--header": [[10, 20, 30]], "--no-header": [[0, 1, 2], [10, 20, 30]]},
    ),
    "pandas' header under a title": ("Title\n0,1,2\n1,2,4\n", "", {"--header": [[1, 2, 4]]}),
    "a Series": ("0\n10.5\n", "", {"--header": [[10.5]], "--no-header": [[0], [10.5]]}),
    "pandas' header, in part": ("0,1\n5,2.5\n", "--columns 0", {"--header": [[5]]}),
    "pandas' header over names": ("word,0,1\n" + NAMED, "", {"--header": ROWS}),
    "pandas' printed frame": (
        "   0  1\n0  1.5  2\n1  3  4.5\n",
        "",
        {"--header --row-names": ROWS},
    ),
    "pandas' two levels of rows": (
        ",,a,b\nx,0,1.5,2\nx,1,3,4.5\n",
        "",
        {"--id 1": ROWS, "--columns 1-3": [[0, 1.5, 2], [1, 3, 4.5]]},
    ),
    "pandas' reset index": (",index,a,b\n0,7,1.5,2\n1,9,3,4.5\n", "", {"--id 1": ROWS}),
    "pandas' Markdown": (
        "|   | a | b |\n|---:|---:|---:|\n| 0 | 1.5 | 2 |\n| 1 | 3 | 4.5 |\n",
        "",
        {"--id 1": ROWS},
    ),
    "pandas' two levels of columns": (
        ",a,a\n,2019,2020\n" + NAMED,
        "",
        {"--comments drop": ROWS, "--comments keep": [[2019, 2020], *ROWS]},
    ),
    "numbers above a rule": (
        "| 7 | 4 |\n|---|---|\n| 1.5 | 2 |\n| 3 | 4.5 |\n",
        "",
        {"--header": ROWS},
    ),
    "text under labels that are indices": (
        ",3,t,1\n0,1.5,u,2\n1,3,w,4.5\n",
        "--header",
        {"--columns 1-1,3-3": ROWS},
    ),
    "pandas' margins": ("k,a,b\n" + NAMED + "All,2.25,3.25\n", "", {"--totals drop": ROWS}),
    "R's table with no header": (
        '"1" 1.5 2\n"2" 3 4.5\n',
        "",
        {"--row-names": ROWS, "--no-row-names": [[1, 1.5, 2], [2, 3, 4.5]]},
    ),
    "R's one column with no quotes": (
        "x\n1\t1.5\n2\t3\n",
        "",
        {"--row-names": [[1.5], [3]], "--no-header": [[1, 1.5], [2, 3]]},
    ),
    "a quoted header": (
        '"9","5"\n1.5,2\n3,4.5\n',
        "",
        {"--header": ROWS, "--no-header": [[9, 5], *ROWS]},
    ),
    "falling years": ("k,2020,2019\n" + NAMED, "", {"--header": ROWS}),
    "one year": ("k,2020\nx,5\ny,6\n", "", {"--header": [[5], [6]]}),
    "a padded title over years": ("Output,,\nregion,2019,2020\n" + NAMED, "", {"--header": ROWS}),
    "a padded title": (
        "Output,,\n" + NAMED,
        "",
        {"--comments drop": ROWS, "--keep-empty-rows": [[NAN, NAN], *ROWS]},
    ),
    "a line under the header": ("k,a,b\nin tonnes,,\n" + NAMED, "", {"--comments drop": ROWS}),
    "a padded footer": (
        "k,a,b\n" + NAMED + "Source: survey,,\n",
        "",
        {"--comments drop": ROWS, "--keep-empty-rows": [*ROWS, [NAN, NAN]]},
    ),
    "names like comments": (
        "k,a\nx,1\n# of staff,2\n% change,4\ny,9\n",
        "",
        {"--comments keep": [[1], [2], [4], [9]], "--comments drop": [[1], [9]]},
    ),
    "a comment over row numbers": (
        "# a b\n1 1.5 2\n2 3 4.5\n",
        "",
        {"--row-names": ROWS, "--no-row-names": [[1, 1.5, 2], [2, 3, 4.5]]},
    ),
    "units": ("k,a,b\n,kg,m\n" + NAMED, "", {"--header": ROWS}),
    "dashes": (
        "a,b\n-,-\n1.5,2\n3,4.5\n",
        "",
        {"--comments drop": ROWS, "--keep-empty-rows": [[NAN, NAN], *ROWS]},
    ),
    "a line of signs": ("?,?\n1.5,2\n3,4.5\n", "", {"--header": ROWS}),
    "a total": (
        "k,a\nx,1\ny,2\nTotal (all),3\n",
        "",
        {"--totals drop": [[1], [2]], "--totals keep": [[1], [2], [3]]},
    ),
    "a total between blanks": ("x 1\ny 2\ntotal 3\n", "", {"--totals drop": [[1], [2]]}),
    "a rounded sum": (THREE + "All,6.7,13\n", "", {"--totals drop": TERMS}),
    "a sum with a gap": (THREE + ",6.71,\n", "--dtype f64", {"--totals drop": TERMS}),
    "a sum that comes first": (
        THREE.replace("x", "World,671e-2,13\nx"),
        "",
        {"--totals drop": TERMS},
    ),
    "two totals": (THREE + "Subtotal,1,1\nTotal,1,1\n", "", {"--totals drop": TERMS}),
    "a total over a footer": (THREE + "Sum,1,1\n\nSource,,\n", "", {"--totals drop": TERMS}),
    "ids in a later column": (
        "a,id,b\n1.5,7,2\n3,8,4.5\n",
        "",
        {"--id 1": ROWS, "--columns 0-2": [[1.5, 7, 2], [3, 8, 4.5]]},
    ),
    "thousands between tabs": (
        "a\tb\n1.234\t7\n950\t8\n",
        "",
        {"--decimal ,": [[1234, 7], [950, 8]], "--decimal .": [[1.234, 7], [950, 8]]},
    ),
    "a short first line": (
        "2,red\n7,1.5,2\n8,3,4.5\n",
        "--header",
        {"--row-names": ROWS, "--no-row-names": [[7, 1.5, 2], [8, 3, 4.5]]},
    ),
    "a word above --header": ("mass\n9,7\n1.5,2\n3,4.5\n", "--header", {"--comments drop": ROWS}),
    "a comment above --header": (
        "# a,b\n9,7\n1.5,2\n3,4.5\n",
        "--header",
        {"--comments drop": ROWS},
    ),
    "coordinates with no banner": (
        "% by hand\n3 3 2\n1 1 0.5\n2 3 4\n",
        "",
        {"--no-header": [[3, 3, 2], [1, 1, 0.5], [2, 3, 4]]},
    ),
    "a large integer among fractions": (f"0.5,{2**53 + 1}\n", "", {"--dtype f64": [[0.5, 2**53]]}),
    "UTF-16 with no mark": ("1.5,2\n3,4.5\n".encode("utf-16-be"), "", {"--encoding": None}),
}


@pytest.mark.parametrize(("text", "flags", "ways"), REFUSED.values(), ids=REFUSED)
def test_the_refusal_names_each_way_out(write, refused, reads_as, text, flags, ways):
    refused(path := write(text), *ways, flags=flags.split())
    for way, expected in ways.items():
        value = [] if expected else ["UTF-16BE"]
        reads_as(expected or ROWS, path, *flags.split(), *way.split(), *value)


def test_a_first_line_too_short_for_labels_costs_no_column(write, reads_as):
    reads_as([[1.5, 2, 3, 4]], write("1,red\n1.5,2,3,4\n"), "--header")


@pytest.mark.parametrize(
    "money", ["CHF 5.00", "USD 5", "R$ 5", "Fr. 5.-", "pes 5.50", "₹5", "5.5 litres"]
)
def test_money_is_no_name(write, refused, money):
    refused(write(f"price,n\n{money},1\n{money},2\n"), "line 2, column 1", money)


@pytest.mark.parametrize(
    "text",
    [
        "[0.5, 0.25, 1.0, 3]\n",
        "[[1, 2, 3],\n [4, 5, 6]]\n",
        "tensor([0.5, 0.25, 1.5])\n",
        "a,b\n1,$2\n3,$4\n",
        "a,b\n1,soon\n2,soon\n3,4\n",
        "a,b\n1,2\na,b\n3,4\n",
        "New York 1 2\nParis 3 4\nRome 5 6\n",
        "0.5,oops\n3,4\n",
        "1.5,2\noops,4\n5,6\n",
    ],
)
def test_advice_never_loses_numbers(write, command, text):
    said = command("convert", write(text), status=1).stderr
    assert "line " in said
    assert not any(flag in said for flag in ("--columns", "--header", "--row-names"))


def test_empty_rows_can_keep_their_place(write, reads_as):
    empty = [NAN, NAN]
    reads_as([empty, *ROWS, empty], write("a,b\n,\n1.5,2\n\n3,4.5\n,\n"), "--keep-empty-rows")
    reads_as([[1], [NAN], [3]], write("1\n\n3\n"), "--keep-empty-rows")
    reads_as(
        [[1] * 9, *[[NAN] * 9] * 50], write("1;" * 8 + "1\n" + ";\n" * 50), "--keep-empty-rows"
    )
    assert reads_as(ROWS, write(NAMED.replace("s", ",,\ns")), "--quiet") == ""


def test_dropping_a_first_total_moves_the_names(write, command):
    path = write("k,a\nTotal,3\nx,1\ny,2\n")
    printed = command("nearest", path, "-k", 1, "--metric", "dot", "--totals", "drop").stdout
    assert printed.splitlines()[1:] == ["0,1,2,x,y", "1,0,2,y,x"]


def test_the_length_that_is_checked_settles_a_first_line(write, command):
    x = write("0,0\n0.25,0.25\n1,0.5\n")
    for found, status in ("0\n0.5\n1.5\n", 0), ("0\n0.5\n1.5\n2\n", 1):
        command("sum", x, "--per", "row", "--check", write(found, "found.csv"), status=status)


@pytest.mark.parametrize("ending", ["csv", "tsv"])
def test_our_own_results_read_back(write, command, reads_as, ending):
    x, out = write(",a,b\n2019,1.234,0\n2020,0,-1\n"), f"out.{ending}"
    for job, expected in [
        (("argmax", x), [[0, 0, 0, 1.234]]),
        (("argmax", x, "--per", "row"), [[0, 1.234], [0, 0]]),
        (("nearest", x, "-k", 1, "--metric", "dot"), [[0, 1, 0], [1, 0, 0]]),
        (("pairs", x, "--cutoff", 0, "--groups"), [[0, 0], [1, 0]]),
        (("pairs", x, "--cutoff", 1), np.empty((0, 3))),
        (("convert", x), [[1.234, 0], [0, -1]]),
        (("fill", "--shape", "7x3", "--row-step", 0.125), np.arange(7)[:, None] / 8 + range(3)),
    ]:
        command(*job, "-o", out)
        reads_as(expected, out)
    labels = write("#1\n2 3 4\n", "labels.txt")
    command("nearest", x, "-k", 1, "--metric", "dot", "--labels", labels, "-o", out)
    reads_as([[0, 1, 0], [1, 0, 0]], out)


def test_a_row_in_another_encoding_is_not_just_called_a_header(write, refused, reads_as):
    refused(path := write("k,a\nx,\u2013\ny,2\n".encode("cp1252")), "--encoding")
    reads_as([[NAN], [2]], path, "--encoding", "windows-1252")
