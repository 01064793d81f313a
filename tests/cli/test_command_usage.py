"""Help, suggestions, the forms that options take, and every kind of wrong usage."""

import re
import shlex

import numpy as np
import pytest
from driving import assert_bits, f32

REDUCTIONS = ["sum", "mean", "var", "std", "norm", "min", "max", "argmin", "argmax"]
COMPARISONS = ["paired", "pairs", "nearest", "prepare"]
COMMANDS = [*REDUCTIONS, "cumsum", *COMPARISONS, "matmul", "kmeans", "fill", "convert", "info"]


@pytest.fixture(autouse=True)
def small_file(tmp_path):
    (tmp_path / "x.csv").write_text("1,2,3\n4,5,6\n")


def test_overview_lists_every_command(command):
    overview = command("--help").stdout
    assert re.findall(r"^  ([a-z]+)  ", overview, re.M) == COMMANDS
    assert command("help").stdout == command("-h").stdout == overview


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_that_are_valid_usage(command, name):
    text = command(name, "--help").stdout
    assert command("help", name).stdout == text
    assert max(map(len, text.splitlines())) <= 100
    examples = re.findall(rf"^  rowfold ({name} .*)", text, re.M)
    assert examples
    for example in examples:
        assert command(*shlex.split(example), status=None).returncode in (0, 1), example


def test_manuals_name_every_command_and_option(command, root, build):
    helps = "".join(command(name, "--help").stdout for name in COMMANDS)
    options = set(re.findall(r"^  (-[-\w]+)", helps, re.M))
    assert len(options) > 30
    for page in (build / "share/man/man1/rowfold.1", root / "docs/command.md"):
        words = set(re.findall(r"[-\w]+", re.sub(r"\\(f.)?", "", page.read_text())))
        assert not {*options, *COMMANDS} - words, page


def test_version_and_info(command):
    version = command("--version").stdout
    assert re.fullmatch(r"rowfold \d+\.\d+\.\d+\n", version)
    info = command("info").stdout
    assert info.startswith(version)
    assert all(word in info for word in ("portable", "exact", "cuda"))


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("smu x.csv", "sum"),
        ("nearst x.csv -k 1", "nearest"),
        ("Pairs x.csv", "pairs"),
        ("variance x.csv", "var"),
        ("pairs x.csv --cutof=1", "--cutoff"),
        ("pairs x.csv --cut-off 1", "--cutoff"),
        ("sum x.csv --skipnan", "--skip-nan"),
        ("sum x.csv -per row", "--per"),
        ("nearest x.csv --k 1", "-k"),
        ("pairs x.csv --metric cos", "cosine"),
        ("sum x.csv --per columns", "column"),
    ],
)
def test_a_slip_gets_a_suggestion(command, line, meant):
    assert f"did you mean '{meant}'?" in command(*line.split(), status=2).stderr


def test_nonsense_gets_no_suggestion(command):
    assert "did you mean" not in command("xyzzy", status=2).stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "command"),
        ("sum", "needs a file"),
        ("sum x.csv x.csv", "too many"),
        ("paired x.csv", "two files"),
        ("paired - -", "standard input"),
        ("info x.csv", "too many"),
        ("info -o out.csv", "-o"),
        ("sum x.csv --block", "needs a value"),
        ("sum x.csv --block=", "needs a value"),
        ("sum x.csv --block 0", "'0'"),
        ("sum x.csv --block -3", "'-3'"),
        ("sum x.csv --block 2.5", "'2.5'"),
        ("sum x.csv --block 2 --per row", "--per and --block"),
        ("sum x.csv --offsets x.csv --per row", "--per and --offsets"),
        ("sum x.csv --offsets x.csv --block 2", "--block and --offsets"),
        ("sum x.csv --skip-nan=yes", "takes no value"),
        ("sum x.csv --ddof 1", "--ddof does not apply to sum"),
        ("var x.csv --ddof -1", "'-1'"),
        ("max x.csv --mask", "--mask does not apply to max"),
        ("sum x.csv --metric dot", "--metric"),
        ("sum x.csv --dtype f16", "'f16'"),
        ("sum x.csv --device gpu", "'gpu'"),
        ("sum x.csv --device cuda:x", "'cuda:x'"),
        ("sum x.csv --threads 0", "'0'"),
        ("sum x.csv --memory lots", "'lots'"),
        ("sum x.csv --memory 0", "'0'"),
        ("sum x.csv --memory 5Q", "'5Q'"),
        ("sum x.csv --raw f32", "--shape"),
        ("sum x.csv --shape 2x3", "--raw"),
        ("sum x.csv --raw f31 --shape 2x3", "f31"),
        ("sum x.csv --header --no-header", "--no-header"),
        ("sum x.csv --check-raw f32", "needs --check"),
        ("sum x.csv --check x.csv --check-raw float", "'float'"),
        ("sum x.csv --check x.csv -o out.npy", "--check and -o"),
        ("paired x.csv x.csv --cutoff 1", "--cutoff"),
        ("pairs x.csv --cutoff nan", "'nan'"),
        ("pairs x.csv --cutoff high", "'high'"),
        ("pairs x.csv --dense", "needs --cutoff"),
        ("pairs x.csv --groups", "needs --cutoff"),
        ("pairs x.csv --cutoff 1 --dense --groups", "--dense and --groups"),
        ("pairs x.csv --cutoff 1 --diagonal 1", "--dense"),
        ("pairs x.csv x.csv --diagonal 1", "one file"),
        ("pairs x.csv x.csv --cutoff 1 --groups", "one file"),
        ("pairs x.csv --labels-b x.csv", "--labels-b"),
        ("pairs x.csv --cutoff 1 --groups --check x.csv", "--check and --groups"),
        ("pairs x.csv --cutoff 1 --check x.csv --check-map map.png", "--dense"),
        ("sum x.csv --check x.csv --check-map map.csv", ".png"),
        ("sum x.csv --check x.csv --order any", "loop or tree"),
        ("sum x.csv --json", "needs --check"),
        ("pairs x.csv --rows 0", "--rows"),
        ("nearest x.csv", "-k"),
        ("nearest x.csv -k 0", "'0'"),
        ("kmeans x.csv -k 1 --check x.csv", "its steps"),
        ("nearest x.csv -k 1 --rows 0,,1", "empty"),
        ("fill", "--shape"),
        ("fill --shape 3", "'3'"),
        ("fill --shape 3x-4", "'3x-4'"),
        ("fill --shape 9999999999x9999999999", "too large"),
        ("fill --shape 2x2 --step inf", "finite"),
        ("fill --shape 2x2 --start nan", "finite"),
        ("sum x.csv -o out.xyz", "out.xyz"),
        ("sum x.csv -o out.png", ".png"),
        ("argmax x.csv -o out.npy", ".npy"),
        ("pairs x.csv -o out.ivecs", ".ivecs"),
        ("pairs missing.csv --cutoff 1 -o out.npy", ".npy"),
    ],
)
def test_wrong_usage_exits_2_and_names_the_cause(command, tmp_path, line, cause):
    done = command(*line.split(), status=2)
    assert cause in done.stderr
    assert done.stdout == ""
    assert [path.name for path in tmp_path.iterdir()] == ["x.csv"]


@pytest.mark.parametrize(
    "line",
    [
        "sum x.csv --per row",
        "sum --per=row x.csv",
        "--per row sum x.csv",
        "sum --per column --per row -- x.csv",
        "sum x.csv -T --per column",
        "sum x.csv --per row --memory 1.5GiB --threads 3 --device=cpu -q",
    ],
)
def test_options_take_every_usual_form(command, line):
    assert command(*line.split()).stdout == "6\n15\n"


def test_values_may_start_with_a_minus(command):
    assert command("fill", "--shape", "1x3", "--start", "-1", "--step=-2").stdout == "-1,-3,-5\n"


def test_files_may_start_with_a_minus(command, tmp_path):
    (tmp_path / "-y.csv").write_text("7\n")
    assert command("sum", "--", "-y.csv").stdout == "7\n"
    assert command("sum", "-", input="1 2\n3 4\n").stdout == "10\n"


def test_options_for_every_command_are_accepted_by_fill(rowfold):
    found = rowfold.array("fill", "--shape", "1x2", "-T", "--tfidf", "--dtype", "f32", "--quiet")
    assert_bits(found, np.array([[0, 1]], f32))


def test_verbose_names_the_engine(command):
    job = "pairs", "x.csv", "--device", "cpu"
    assert command(*job, "--verbose").stderr.rstrip().endswith(", by the engine direct")
    assert "engine" not in command(*job).stderr
