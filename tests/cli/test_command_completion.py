"""The completion scripts, each run by its shell, and the man page, run by groff."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest

SECONDS = 60

# Prints the offers for the arguments, which are split as bash splits them.
BASH = """source "$0"; compopt() { default=1; }
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) word=${@: -1}
_rowfold rowfold "${word#=}" "${@: -2:1}"
[ "$default" ] && compgen -f -- "$word"; printf '%s\\n' "${COMPREPLY[@]}"
"""

# Makes the tab key print each offer between angle brackets, and then end the shell.
ZSH = """fpath=({folder} $fpath); autoload -U compinit; compinit -u -D
compadd() {{
    [[ " $* " == *" -"[OAD]" "* ]] && {{ builtin compadd "$@"; return }}
    local -a found; builtin compadd -O found "$@"; print -r -- "<"${{^found}}">"
    builtin compadd "$@"
}}
finish() {{ zle complete-word; exit }}; zle -N finish; bindkey '^I' finish; PS1=ready
"""


def output_of(*arguments, cwd=None):
    done = subprocess.run(arguments, cwd=cwd, capture_output=True, text=True, timeout=SECONDS)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def bash(share, folder, line):
    script = share / "bash-completion/completions/rowfold"
    words = line.replace("=", " = ").split(" ")
    return output_of("bash", "-c", BASH, script, *words, cwd=folder).split()


def fish(share, folder, line):
    script = f"source {share}/fish/vendor_completions.d/rowfold.fish; complete -C '{line}'"
    offers = output_of("fish", "--no-config", "-c", script, cwd=folder)
    return [offer.split("\t")[0].split("=")[-1] for offer in offers.splitlines()]


def zsh(share, folder, line):
    (folder / ".zshrc").write_text(ZSH.format(folder=share / "zsh/site-functions"))
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "start_new_session": True}
    environment = os.environ | {"ZDOTDIR": str(folder), "TERM": "dumb"}
    screen, keys = b"", f"{line}\t".encode()
    with subprocess.Popen(["zsh", "-d", "-i"], cwd=folder, env=environment, **streams) as shell:
        os.close(theirs)
        try:
            while select.select([ours], [], [], SECONDS)[0]:
                screen += os.read(ours, 4096)
                if keys and b"ready" in screen:
                    keys = keys[os.write(ours, keys) :]
        except OSError:  # the shell has ended
            pass
        shell.kill()
    os.close(ours)
    return re.findall(r"<([^<>\s]+)>", screen.decode())


@pytest.fixture(params=[bash, zsh, fish])
def offers(request, build, tmp_path):
    if not shutil.which(request.param.__name__):
        pytest.skip(f"no {request.param.__name__}")
    (tmp_path / "x.csv").write_text("1,2\n3,4\n")
    return lambda line: set(request.param(build / "share", tmp_path, f"rowfold {line}"))


def test_commands_options_words_and_files(offers):
    assert offers("pair") == {"paired", "pairs"}
    assert offers("pairs x.csv --cut") == {"--cutoff", "--cutoffs"}
    assert offers("sum x.csv --ce") == set()
    assert offers("kmeans x.csv --cent") == {"--centres", "--centers"}
    assert offers("pairs x.csv --metric cos") == {"cosine", "cosine_distance"}
    assert offers("sum --per=r") == {"row"}
    assert offers("sum x") == offers("sum x.csv -o x") == offers("sum x.csv --by x") == {"x.csv"}
    assert offers("sum x.csv --block x") == set()


def test_every_word_offered_is_accepted(command, build, tmp_path):
    script = (build / "share/bash-completion/completions/rowfold").read_text()
    words = dict(re.findall(r"^    (--[-\w]+)\) offers='(.+)' ;;", script, re.M))
    assert len(words) > 10
    for option, offered in words.items():
        line = ["pairs" if option == "--metric" else "sum", "absent", "--check", "absent"]
        line += ["--shape", "1x1"] if option == "--raw" else []
        assert command(*line, option, "nonsense", status=None).returncode == 2, option
        for word in offered.split():
            command(*line, option, word, status=1)  # for the file, and so not for the usage


def test_groff_has_no_warning(build):
    if not shutil.which("groff"):
        pytest.skip("no groff")
    page = output_of(
        "groff", "-man", "-ww", "-Tascii", "-P-cbou", build / "share/man/man1/rowfold.1"
    )
    assert "sum x.npy --block 512 --check mine.bin --check-raw f32" in page
