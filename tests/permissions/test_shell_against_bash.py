"""bash is the oracle: whatever it runs or writes, the analysis has either listed, or called unclear.

The scripts name only programs that do not exist, which bash reports to a handler, and files in a scratch folder.
"""

import random
import shutil
import subprocess

import pytest

from agentls.permissions.shell import analyse

SHAPES = [
    *("aa bb cc", "aa bb; cc", "aa && bb || cc", "aa | bb > cc", "aa $(bb cc)", 'aa "x $(bb) y"', "aa `bb` cc"),
    *("aa <(bb) cc", "aa > bb cc", "x=1 aa bb", "aa\nbb", "aa 'bb' \"cc\"", "aa <<E\nbb\nE\ncc", "aa <<'E'\nbb\nE\ncc"),
    *("if aa; then bb; fi", "for x in aa; do bb $x; done", "( aa ) > bb", "{ aa; } 2>&1", "aa ${x:-bb} cc"),
    *("case aa in aa) bb;; esac", "aa # bb\ncc", "eval 'aa; bb'", "command aa bb", "[ aa = bb ] || cc", "aa <<< bb"),
    *("aa \\\n bb", "[[ aa == bb ]] || cc", "x=(aa bb); cc", "aa <<-E > cc\n\tbb\n\tE", "! aa bb", "time aa bb"),
]
SPLINTERS = [
    *" \t\n\\'\"`$(){}[]<>|&;#=!-*,2E",
    *(
        "aa",
        " bb",
        "\\\n",
        "$(",
        "$(cc)",
        "`cc`",
        "${x",
        ">&",
        "&>",
        "<<",
        "\nE\n",
        " > cc ",
        "\\ ",
        "$x",
        "\n\\",
        "<(cc)",
    ),
]
# Each run is logged in one write, as the parts of a pipeline run at once.
HARNESS = r"""
command_not_found_handle() { local IFS=$'\x1f'; local line="$*"; printf '%s\n' "${line//$'\n'/$'\x1e'}" >> "$LOG"; }
FUNCNEST=3
for script; do
    folder=$((folder + 1))
    (cd "$folder"; LOG=$OLDPWD/$folder.log; set --; eval "$script"; wait) < /dev/null &> /dev/null
done
"""


def scripts(seed, count):
    chance = random.Random(seed)
    while count:
        text = chance.choice(SHAPES)
        for _ in range(chance.randint(1, 4)):
            at = chance.randint(0, len(text))
            text = text[:at] + chance.choice(SPLINTERS) + text[at + (chance.random() < 0.2) :]
        if not analyse(text).unclear:
            count -= 1
            yield text


def covers(words, run):
    known = [word.value for word in words]
    return run[: known.index(None)] == known[: known.index(None)] if None in known else run == known


def surprises(texts, folder):
    for number in range(1, len(texts) + 1):
        (folder / str(number)).mkdir()
    bash = [shutil.which("bash"), "-c", HARNESS, "bash", *texts]
    subprocess.run(bash, cwd=folder, env={"PATH": str(folder / "none")}, timeout=120)
    runs = 0
    for number, text in enumerate(texts, 1):
        script, log = analyse(text), folder / f"{number}.log"
        for line in log.read_text().split("\n")[:-1] if log.exists() else ():
            runs += 1
            run = line.split("\x1f")
            if not any(
                covers(command.words, [word.replace("\x1e", "\n") for word in run]) for command in script.commands
            ):
                yield text, "ran", run
        written = {word.value for word in script.writes}
        for path in (folder / str(number)).iterdir():
            if None not in written and path.name not in written:
                yield text, "wrote", path.name
    assert runs > len(texts) / 2


def test_nothing_that_bash_does_goes_unseen(tmp_path):
    if subprocess.run(["bash", "-c", "((BASH_VERSINFO >= 4))"]).returncode:
        pytest.skip("this bash has no command_not_found_handle")
    assert list(surprises([*SHAPES, *scripts(seed=1, count=600)], tmp_path)) == []
