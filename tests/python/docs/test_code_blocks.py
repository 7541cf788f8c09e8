"""Runs every fenced block of every page: a page's in order, in one namespace and empty folder.

    pycon    is a doctest
    python   runs
    diff     runs as Python, before the change and after it
    sh       runs, with this interpreter's `python`, `hotrow` and `torchrun`
    text     holds lines that the `sh` block above it printed
    cpp      compiles

One of two comments may stand above a block instead:

    <!-- from examples/FILE -->   it is a piece of that example, which has a test of its own
    <!-- not run: REASON -->      only the targets, files and flags of its commands are checked
"""

import doctest
import os
import re
import shlex
import socket
import subprocess
import sys
import textwrap

import pytest
import torch

from support.manual import PAGES, ROOT, Page, project_files

pytestmark = pytest.mark.slow

COMMANDS = """
python() { "$PYTHON" "$@"; }
hotrow() { python -m hotrow "$@"; }
torchrun() { python -m torch.distributed.run --master-addr=127.0.0.1 --master-port="$PORT" "$@"; }
"""


def run(command, **arguments):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def words(line):
    return [float(word) if re.fullmatch(r"[-+]?\d+\.\d+", word) else word for word in line.split()]


class Reader:
    """Does what a page says. It has a method for each kind of block."""

    def __init__(self):
        self.names = {"__name__": "__manual__"}
        self.printed = ""

    def pycon(self, text):
        test = doctest.DocTestParser().get_doctest(text, self.names, "block", None, 0)
        report = []
        result = doctest.DocTestRunner(verbose=False).run(
            test, out=report.append, clear_globs=False
        )
        assert result.attempted > 0, "it has no >>> line"
        assert result.failed == 0, "".join(report)
        self.names = test.globs

    def python(self, text):
        exec(text, self.names)

    def diff(self, text):
        for other_side in "+-":
            lines = (line[1:] for line in text.splitlines() if not line.startswith(other_side))
            exec("\n".join(lines), {})

    def sh(self, text):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        variables = {"PYTHON": sys.executable, "PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
        self.printed = run(
            ["bash", "-eu", "-o", "pipefail", "-c", COMMANDS + text], env=os.environ | variables
        )

    def text(self, text):
        printed = map(words, self.printed.splitlines())
        for line in filter(None, text.splitlines()):
            # Results differ a little among instruction sets.
            expected = pytest.approx(words(line), abs=0.02)
            assert expected in printed, f"{line!r} is not next in:\n{self.printed}"

    def cpp(self, text):
        flags = ["-std=c++20", "-Wall", "-Werror", "-fsyntax-only", f"-I{ROOT / 'include'}"]
        run([*shlex.split(os.environ.get("CXX", "c++")), *flags, "-xc++", "-"], input=text)


def check_excerpt(text, path):
    assert path.startswith("examples/"), f"{path} is not an example"
    lines, size = (ROOT / path).read_text().splitlines(keepends=True), text.count("\n")
    pieces = (textwrap.dedent("".join(lines[i : i + size])) for i in range(len(lines)))
    assert text in pieces, f"it is not a piece of {path}"


def check_flags(arguments, sources):
    text = "".join(path.read_text() for path in sources)
    for flag in re.findall(r"(?<![\w-])--[\w-]+", arguments):
        assert flag == "--help" or f'"{flag}"' in text, f"there is no {flag}"


def check_make(target, arguments):
    makefile = (ROOT / "Makefile").read_text()
    rule = re.search(rf"^(?:[\w-]+ )*{target}(?: [\w-]+)*:.*\n((?:\t.*\n)*)", makefile, re.M)
    assert rule, f"there is no target {target}"
    if module := re.search(r"python -m (benchmarks\S*)", rule[1]):
        path = ROOT / module[1].replace(".", "/")
        check_flags(arguments, [path / "__main__.py" if path.is_dir() else path.with_suffix(".py")])
    elif script := re.search(r"scripts/\S+", rule[1]):
        for step in arguments.removeprefix("ARGS=").split():
            assert f" {step})" in (ROOT / script[0]).read_text(), f"there is no step {step}"


def check_commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        match shlex.split(line, comments=True):
            case ["make", target, *arguments]:
                check_make(target, " ".join(arguments))
            case ["python", script, *arguments]:
                check_flags(" ".join(arguments), [ROOT / script])
            case ["pip", *_]:
                for extra in re.findall(r"\.\[(\w+)\]", line):
                    extras = (ROOT / "pyproject.toml").read_text()
                    assert f"\n{extra} = [" in extras, f"there is no extra {extra}"
            case ["cmake", *_] | []:
                pass
            case _:
                raise AssertionError(f"{line!r} can be run, or else needs a check here")
    options = "".join(path.read_text() for path in project_files("CMakeLists.txt"))
    for option in re.findall(r"HOTROW_\w+(?==)", text):
        assert f"({option} " in options, f"there is no option {option}"


def follow(page):
    reader = Reader()
    for block in page.blocks():
        print(f"{page.path}:{block.line}")  # After a failure, the last one is the place.
        if source := re.fullmatch(r"from (\S+)", block.marker):
            check_excerpt(block.text, source[1])
        elif re.match(r"not run: \S", block.marker):
            assert block.kind == "sh", "only commands may be left out"
            check_commands(block.text)
        else:
            assert not block.marker, f"{block.marker!r} is no marker"
            assert block.kind in vars(Reader), f"nothing runs a block of the kind {block.kind!r}"
            getattr(reader, block.kind)(block.text)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if any(page.blocks())])
def test_a_page_does_what_it_says(name):
    torch.manual_seed(0)
    follow(PAGES[name])


@pytest.mark.parametrize(
    ("marker", "kind", "text", "complaint"),
    [
        ("", "", "anything", "nothing runs"),
        ("", "rust", "fn main() {}", "nothing runs"),
        ("", "pycon", ">>> 1 + 1\n3", "Expected"),
        ("", "pycon", "1 + 1", "no >>> line"),
        ("", "python", "assert 0, 'it ran'", "it ran"),
        ("", "diff", "-assert 0, 'before'\n+pass", "before"),
        ("", "diff", "-pass\n+assert 0, 'after'", "after"),
        ("", "sh", "ls absent | cat\ntrue", "absent"),
        ("", "text", "never printed", "is not next"),
        ("", "cpp", "int x = undeclared;", "undeclared"),
        ("from examples/cpp/lookup.cpp", "cpp", "int absent;", "not a piece"),
        ("not run:", "sh", "true", "no marker"),
        ("not run: why", "python", "pass", "only commands"),
        ("not run: why", "sh", "hotrow info", "can be run"),
        ("not run: why", "sh", "make absent", "no target"),
        ("not run: why", "sh", "make bench ARGS=--absent", "no --absent"),
        ("not run: why", "sh", "make gpu ARGS=absent", "no step"),
        ("not run: why", "sh", "python examples/sharded.py --absent", "no --absent"),
        ("not run: why", "sh", "pip install .[absent]", "no extra"),
        ("not run: why", "sh", "cmake -DHOTROW_ABSENT=ON", "no option"),
    ],
)
def test_a_wrong_block_fails(tmp_path, marker, kind, text, complaint):
    path = tmp_path / "page.md"
    path.write_text((f"<!-- {marker} -->\n" if marker else "") + f"```{kind}\n{text}\n```\n")
    with pytest.raises(AssertionError, match=complaint):
        follow(Page(path))
