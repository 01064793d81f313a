"""Delimited text as people save it: the right numbers, or a message that says what to do."""

import csv
import io

import numpy as np
import pytest

NAN = np.nan
SMALL = [[1234.5, -2, 3e-3], [4, 5.25, 6]]
PLAIN = "1234.5,-2,3e-3\n4,5.25,6\n"
TABLE = "name,a,b,c\nx,1234.5,-2,3e-3\ny,4,5.25,6\n"

# The file, and a word of the one line that says what was skipped or guessed.
SPELLINGS = {
    "plain": (PLAIN, None),
    "no last line end": (PLAIN[:-1], None),
    "CR LF": (PLAIN.replace("\n", "\r\n"), None),
    "CR": (PLAIN.replace("\n", "\r"), None),
    "CR CR LF": (PLAIN.replace("\n", "\r\r\n"), None),
    "BOM": ("\ufeff" + PLAIN, None),
    "DOS end mark": (PLAIN + "\x1a", None),
    "padded": (" 1234.5 , -2,\t3e-3 \n4,\u00a05.25, +6\n", None),
    "quoted": ('"1234.5","-2"," .003"\n"4", "5.25" ,"6."\n', None),
    "trailing separators": (PLAIN.replace("\n", ",\n"), "empty cells"),
    "one trailing separator": (PLAIN[:-1] + ",\n", None),
    "other notations": ("1.2345D+03,\u22122,3E-3\n0x1p2,5.250,06\n", None),
    "comments after numbers": ("1234.5,-2,3e-3 # first\n4,5.25,6\t#second\n", None),
    "UTF-16": (TABLE.encode("utf-16"), "UTF-16"),
    "UTF-32": (TABLE.encode("utf-32"), "UTF-32"),
    "Latin-1": (TABLE.replace("x", "caf\xe9").encode("latin-1"), "row names"),
    "tabs": (TABLE.replace(",", "\t"), "tabs"),
    "bars": (TABLE.replace(",", "|"), "bars"),
    "blanks": ("  1234.5   -2\t3e-3 \n 4 5.25 6 # last\n", "blanks"),
    "tabs and spaces": ("1234.5 -2\t3e-3\n4 5.25\t6\n", "blanks"),
    "decimal commas": ("1234,5;-2;0,003\n4;5,25;6\n", "decimal commas"),
    "decimal commas, blanks": ("x 1234,5 -2 0,003\ny 4 5,25 6\n", "decimal commas"),
    "decimal commas, quoted": ('"1234,5",-2,"0,003"\n4,"5,25",6\n', "decimal commas"),
    "thousands commas": ('"1,234.5",-2,3e-3\n4,5.25,6\n', "thousands"),
    "thousands points": ("1.234,5;-2;0,003\n4;5,25;6\n", "thousands"),
    "thousands spaces": ("1\u202f234,5\t-2\t0,003\n4\t5,25\t6\n", "thousands"),
    "thousands apostrophes": ("1'234.5;-2;0.003\n4;5.25;6\n", "thousands"),
    "sep line": ("sep=:\n" + PLAIN.replace(",", ":"), "line 1"),
    "header": ("a,b,c\n" + PLAIN, "header on line 1"),
    "header with digits": ("x1,25%,mass (kg)\n" + PLAIN, "header on line 1"),
    "title": ("Run 5 of May\n" + PLAIN, "1 title line"),
    "title, blanks": ("Run 5\n" + PLAIN.replace(",", " "), "1 title line"),
    "padded title": ("Results,,\n,,\n" + PLAIN, "1 title line"),
    "export details": ("Sales, May\nRows,2,,\nBy,me\n\n" + TABLE, "3 title lines"),
    "details with numbers": ("Year: 2024\nRows: 2\nRun: 7\n" + PLAIN, "3 title lines"),
    "comments": ("# a,b,c\n% 1,2,3\n" + PLAIN + "// end\n", "3 comment lines"),
    "comment among names": (TABLE + "# z is missing,,,\n", "1 comment line"),
    "code fence": ("```csv\n" + TABLE + "```\n", "2 comment lines"),
    "blank lines": ('\n,,\n1234.5,-2,3e-3\n  \n4,5.25,6\n"","",""\n', "4 blank lines"),
    "names": ("x 1,1234.5,-2,3e-3\nx 2,4,5.25,6\n", "row names"),
    "dates as names": ("2024-01-05 10:00\t1234.5\t-2\t3e-3\n2024-01-06 10:00\t4\t5.25\t6", "names"),
    "names with semicolons": (TABLE.replace("x", "k;p;c"), "row names"),
    "name over two lines": (TABLE.replace("x", '"x,\n""1"""'), "runs on from line 2"),
    "pandas index": (",a,b,c\n0,1234.5,-2,3e-3\n1,4,5.25,6\n", "row names"),
    "pandas without labels": (",0,1,2\n0,1234.5,-2,3e-3\n1,4,5.25,6\n", "header on line 1"),
    "R's write.table": ('"a" "b" "c"\n"1" 1234.5 -2 3e-3\n"2" 4 5.25 6\n', "row names"),
    "GloVe": ('" 1234.5 -2 3e-3\n# 4 5.25 6\n', "line 2 starts like a comment"),
    "word2vec": ("2 3\nthe 1234.5 -2 3e-3 \n, 4 5.25 6 \n", "word2vec"),
}


@pytest.mark.parametrize(("text", "word"), SPELLINGS.values(), ids=SPELLINGS)
def test_spellings(write, reads_as, text, word):
    said = reads_as(SMALL, write(text))
    assert word in said if word else said == ""
    assert said.count("\n") <= 1
    assert "warning" not in said


# The file, then each flag that the refusal names, with the numbers that it gives.
TWO_WAYS = [
    ("1,234\n5,678\n", {"--delimiter ,": [[1, 234], [5, 678]], "--decimal ,": [[1.234], [5.678]]}),
    ("1,234\n5,678\n", {"--delimiter space --decimal .": [[1234], [5678]]}),
    ("1,05\n2,5\n", {"--delimiter ,": [[1, 5], [2, 5]], "--decimal ,": [[1.05], [2.5]]}),
    ("mass\n1,5\n2,5\n", {"--decimal ,": [[1.5], [2.5]]}),
    ("1,5\n2\n3\n4\n", {"--decimal ,": [[1.5], [2], [3], [4]]}),
    ("a 1,5\nb 2,5\n", {"--delimiter ,": [[5], [5]], "--decimal ,": [[1.5], [2.5]]}),
    ("1,234;5\n", {"--decimal .": [[1234, 5]], "--decimal ,": [[1.234, 5]]}),
    ("1.234;5\n", {"--decimal .": [[1.234, 5]], "--decimal ,": [[1234, 5]]}),
    ('"1,234",5\n', {"--decimal .": [[1234, 5]], "--decimal ,": [[1.234, 5]]}),
    (",7\n1,2\n", {"--header": [[2]], "--no-header": [[NAN, 7], [1, 2]]}),
    ("0,1\n.5,2.5\n", {"--header": [[0.5, 2.5]], "--no-header": [[0, 1], [0.5, 2.5]]}),
    ("n,2019,2020\nx,1,2\n", {"--header": [[1, 2]], "--no-header": [[2019, 2020], [1, 2]]}),
    ("n,7\n1,2\n3,4\n", {"--header": [[1, 2], [3, 4]], "--row-names": [[7], [2], [4]]}),
    (
        "a,b\n1,2,3\n4,5,6\n",
        {"--no-header": [[1, 2, 3], [4, 5, 6]], "--row-names": [[2, 3], [5, 6]]},
    ),
    ("   a  b\n0  7  8\n1  5  6\n", {"--row-names": [[7, 8], [5, 6]]}),
    ("gene,0,10\nx,1,2\n", {"--header": [[1, 2]], "--no-header": [[0, 10], [1, 2]]}),
    ("400,500\n" + "0.5,1.5\n" * 5, {"--header": [[0.5, 1.5]] * 5}),
    ("n,a\n#1,5\n#2,6\n", {"--comments keep": [[5], [6]]}),
    ("1,234.5\n22.5\n", {"--delimiter space": [[1234.5], [22.5]]}),
    ("5%,1\n10%,2\n", {"--row-names": [[1], [2]]}),
    ("mass\nkg\n1\n2\n", {"--header": [[1], [2]]}),
    ("a,when,b,c\n1,2024-01-05,2,3\n", {"--columns 0,2-3": [[1, 2, 3]]}),
]


@pytest.mark.parametrize(("text", "ways"), TWO_WAYS)
def test_refusal_names_the_flag_that_settles_it(write, refused, reads_as, text, ways):
    refused(write(text), "line ", *ways)
    for flags, expected in ways.items():
        reads_as(expected, write(text), *flags.split())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,2\n3\n", ["line 2", '"3"', "1 cell"]),
        ("1,2\n3,4,5\n6,7\n", ["line 2", '"3,4,5"', "3 cells"]),
        ("1,2\n3,4,5\n6,7,8\n", ["line 1", '"1,2"']),
        ("a,1\nb,2,3\nc,4,5\n", ["line 1", '"a,1"']),
        ("a,b\n1,oops\n3,4\n", ["line 2, column 2", '("b")', '"oops"']),
        ("1,oops\n3,4\n", ["line 1, column 2", '"oops"']),
        ("n,a,b\nx,$1,$2\ny,3,4\nz,5,6\n", ["line 2, column 2", '"$1"']),
        ("name,mass\nx,1,5\ny,2,5\n", ["line 1", "2 cells", "--row-names"]),
        ("a,b\n1,5,2,5\n3,5,4,5\n", ["line 1", "2 cells"]),
        ("1,2,3\nthe end\n", ["line 2", "the end", "#"]),
        ("a,b\n1,000,2\n3,4\n", ["line 2", "3 cells"]),
        ("1.5;2\n3;4,5\n", ["line 2, column 2", "mixes"]),
        ("1;2\n12,34,567;4\n", ['"12,34,567"']),
        ('1,2\n"3,4\n5,6\n', ["line 2"]),
        ('"a\nb",1\nc,x1\nd,2\n', ["line 3, column 2"]),
        ("1,2\r3,x\r", ["line 2, column 2"]),
        ("1,2\n3,\x1b[2J\n", [r'"\x1b[2J"']),
        ("3 2\na 1 2\nb 3 4\n", ["promises 3 rows"]),
        ("1.5,-1e999\n", ["line 1, column 2", "infinite"]),
        ('"a,1,2\nb",3,4\nx,5,6\n', ["line 1, column 1", "quote"]),
        ("", ["empty"]),
        ("\n# nothing\n", ["blank lines and comments"]),
        ("a,b\n", ["no row follows"]),
        ("1:2\n3:4\n", ["--delimiter"]),
        (b"\x00\x00\x80\x3f" * 4, ["--raw"]),
        ("1,2\n".encode("utf-16")[:-1], ["UTF-16"]),
        (b"\x80\x04\x95\x10", ["pickle"]),
    ],
)
def test_faults_are_placed_and_quoted(write, refused, text, words):
    refused(write(text), *words)


@pytest.mark.parametrize(
    ("text", "expected", "words"),
    [
        ("1,,3\n4,5,\n", [[1, NAN, 3], [4, 5, NAN]], ["line 1, column 2", "empty", "1 more"]),
        ("1\t2\n\t4\n", [[1, 2], [NAN, 4]], ["line 2, column 1"]),
        ("a,b\n1,\n2,\n", [[1, NAN], [2, NAN]], ['"b"']),
        ("n,a,b\nx,,\ny,1,2\n", [[NAN, NAN], [1, 2]], ["line 2"]),
        ('1\n""\n3\n', [[1], [NAN], [3]], ["line 2"]),
        ("#N/A,NA\n1,#DIV/0!\nnull,2\n", [[NAN, NAN], [1, NAN], [NAN, 2]], ["#N/A", "3 more"]),
        ("a,b\n1.5,2\n-,\u2013\n", [[1.5, 2], [NAN, NAN]], ["line 3, column 1", "missing"]),
        ("1,2\n,\n3,4.5\n", [[1, 2], [3, 4.5]], ["line 2", "--keep-empty-rows"]),
        ("1\n\n3\n", [[1], [3]], ["line 2", "--keep-empty-rows"]),
    ],
)
def test_warnings_outlast_quiet(write, reads_as, text, expected, words):
    said = reads_as(expected, write(text), "--quiet")
    assert all(word in said for word in ["warning", *words])


def test_exact_values_get_no_warning(write, reads_as):
    text = f"{2**53},{2**80},nan,-inf,9007199254740993.0\n"
    assert reads_as([[2**53, 2**80, NAN, -np.inf, 2**53]], write(text)) == ""


def test_f32_goes_by_way_of_f64(write, reads_as, refused):
    just_past_a_tie = "1.00000005960464477539062500001"
    path = write(f"{just_past_a_tie},16777217,-inf\n")
    said = reads_as(np.array([[1, 2**24, -np.inf]], "f4"), path, "--dtype", "f32")
    assert 'column 2: the number "16777217"' in said
    refused(write("1,1e39\n"), 'column 2: the finite number "1e39"', flags=["--dtype", "f32"])


def test_ordinary_first_rows_are_rows(write, reads_as):
    reads_as([[1, 2], [3.5, 4.5]], write("a,1,2\nb,3.5,4.5\n"))
    reads_as([[0, 1, 2], [0, 1, 2]], write("0,1,2\n0,1,2\n"))
    reads_as([[1999, 2001], [2003, 2005]], write("1999;2001\n2003;2005\n"))
    assert "--decimal ," in reads_as([[1, 2], [3, 4]], write("1,2\n3,4\n"))
    reads_as([[2], [4]], write("1,2\n3,4\n"), "--row-names")


def test_columns(write, reads_as, refused):
    path = write('name,a,kind,"b, c",7\nx,1,big,2,3\ny,4,small,5,6\n')
    reads_as([[2, 1], [5, 4]], path, "--header", "--columns", '"b, c",a')
    reads_as([[3, 1], [6, 4]], path, "--header", "--columns", "7,1")
    reads_as([[2, 3], [5, 6]], path, "--header", "--columns", "3-")
    for columns, word in ("nope", "nope"), ("9", "0 to 4"), ("a,1", "twice"), ("kind", '"big"'):
        refused(path, word, flags=["--header", "--columns", columns])


@pytest.mark.parametrize(
    "flags",
    [
        "--delimiter ab",
        "--delimiter 5",
        "--decimal ;",
        "--totals no",
        "--encoding elvish",
        "--raw f8 --shape 1x1",
    ],
)
def test_bad_flag_values_are_wrong_usage(command, write, flags):
    assert flags.split()[1] in command("convert", write(PLAIN), *flags.split(), status=2).stderr


def test_transposing_makes_the_header_the_names(command, write):
    printed = command("nearest", write("n,a,b\nx,1,2\ny,3,4\n"), "-T", "-k", 1).stdout
    assert [line.split(",")[3:] for line in printed.splitlines()[1:]] == [["a", "b"], ["b", "a"]]


def test_labels(command, write):
    labels = write("caf\xe9 \r\n\r\n3, 4\r\n\r\n".encode("utf-16"), "labels.txt")
    printed = command("nearest", write("1\n2\n3\n"), "--labels", labels, "-k", 1).stdout
    assert [row[3] for row in csv.reader(io.StringIO(printed))] == ["i_name", "café", "", "3, 4"]


def test_offsets_are_exact(command, write):
    size = 2**59
    x = write(f"%%MatrixMarket matrix coordinate real general\n1 {size} 1\n1 {size} 5\n", "x.mtx")
    message = command("sum", x, "--offsets", write(f"0\n{size + 1}\n"), status=1).stderr
    assert str(size + 1) in message
    assert '"1.5"' in command("sum", x, "--offsets", write("0,1.5\n"), status=1).stderr


@pytest.mark.parametrize("seed", range(24))
def test_random_dialects(write, reads_as, seed):
    random = np.random.default_rng(seed)
    x = random.standard_normal((random.integers(2, 40) if seed else 9000, random.integers(2, 9)))
    x *= 10.0 ** random.integers(-9, 9, x.shape)
    mark, names = random.choice([".", ","]), ["a b", 'c"', "d,e;f", "g\nh", "é", "i\tj"]
    rows = [[repr(value).replace(".", mark) for value in row] for row in x.tolist()]
    if random.integers(2):
        rows.insert(0, [f"c{c}" for c in range(x.shape[1])])
    if seed % 2 == 0:
        rows = [[random.choice(names), *row] for row in rows]
    rows.insert(random.integers(len(rows)), [])
    csv.writer(
        text := io.StringIO(),
        delimiter=str(random.choice([",", ";", "\t"])),
        lineterminator=random.choice(["\n", "\r\n"]),
        quoting=int(random.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])),
    ).writerows(rows)
    reads_as(x, write(text.getvalue().encode(random.choice(["utf-8-sig", "utf-16", "cp1252"]))))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_runs_of_rows_stop_at_any_other_line(write, reads_as, refused, end):
    x = np.arange(150_000.0).reshape(-1, 3) % 1001 - 7
    x[20_000:] /= 8
    x[::997, 1], x[::1499, 2] = np.nan, np.inf
    lines = [f"{a:g},{b:g},{c:g}{end}" for a, b, c in x.tolist()]
    lines[30_000] = f'# "a remark{end}' + lines[30_000].replace(",", " , ")
    reads_as(x, write("".join(lines).rstrip()), "--threads", 3)
    reads_as(x, write("".join(lines).replace(",", "; ").replace(".", ",")))
    for line in ("1,2", "1,2,3,4"):
        refused(write("".join([*lines[:45_000], line + end, *lines[45_000:]])), "line 45002:")


def test_late_lines_count_as_much_as_early_ones(write, reads_as, refused):
    rows = 200_000
    reads_as([[1, 2]] * rows + [[3.5, 4]], write("1;2\n\n" * rows + "3,5;4\n"), "--threads", 3)
    refused(write("1;2\n" * rows + "3;x\n" + "y\n" * rows), f"line {rows + 1}, column 2")
