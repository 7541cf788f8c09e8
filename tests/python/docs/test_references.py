"""What the manual names exists, and what is public is in the manual."""

import importlib
import inspect
import re
from operator import attrgetter

import numpy as np
import pytest
import typer

import hotrow
import hotrow.distributed
import hotrow.torch
from hotrow._trainer.command.commands import app
from support.manual import FOLDERS, PAGES, ROOT, project_files

PUBLIC = {
    "hotrow": "operators",
    "hotrow.optim": "operators",
    "hotrow.cuda": "gpus-and-machines",
    "hotrow.distributed": "gpus-and-machines",
    "hotrow.torch": "pytorch",
    "hotrow.torch.optim": "pytorch",
}
every_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)


def leads_somewhere(source, link):
    file, _, anchor = link.partition("#")
    path = (source.parent / file if file else source).resolve()
    if not (anchor and path.exists()):
        return path.exists()
    return PAGES[str(path.relative_to(ROOT.resolve()))].anchors().count(anchor) == 1


@every_page
def test_links_lead_to_files_and_headings(page):
    assert [link for link in page.links() if not leads_somewhere(page.path, link)] == []


@every_page
def test_paths_and_make_targets_exist(page):
    code = " ".join([*page.code_spans(), *(block.text for block in page.blocks())])
    paths = re.findall(rf"(?<![\w/.-])(?:{'|'.join(FOLDERS)})/[\w./*-]*[\w*]", code)
    assert [path for path in paths if not any(ROOT.glob(path))] == []
    rules = " ".join(re.findall(r"^([\w -]+):(?!=)", (ROOT / "Makefile").read_text(), re.M)).split()
    commands = re.findall(r"^make((?: [a-z][\w-]*)+)", "\n".join(page.code_spans()), re.M)
    assert set(" ".join(commands).split()) <= set(rules)


def test_the_readme_leads_to_every_page():
    linked = {link.partition("#")[0] for link in PAGES["README.md"].links()}
    assert {name for name in PAGES if name.startswith("docs/")} <= linked


def test_the_pages_that_the_code_names_exist():
    sources = [path for path in project_files("*") if path.suffix not in (".md", ".pyc", ".so")]
    text = "\n".join(path.read_text(errors="replace") for path in sources)
    named = set(re.findall(r"(?<![\w/])docs/[\w-]+\.md(?:#[\w-]+)?", text))
    assert named
    assert [link for link in named if not leads_somewhere(ROOT / "Makefile", link)] == []


def test_the_architectures_functions_are_in_the_files_beside_them():
    rows = re.findall(r"^\|.*\]\(\.\./.*", PAGES["docs/architecture.md"].text, re.M)
    assert rows
    for row in rows:
        paths = [ROOT / path for path in re.findall(r"\]\(\.\./(.*?)\)", row)]
        source = "".join(path.read_text() for path in paths if path.is_file())
        named = re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", row)))
        assert set(named) <= set(re.findall(r"\w+", source)), row


def test_the_operators_signatures_are_the_real_ones():
    text = "".join(PAGES["docs/operators.md"].indented())
    signatures = re.findall(r"^([\w.]+)\((.*?)\)$", text, re.M | re.S)
    assert len(signatures) > 15
    for name, parameters in signatures:
        real = inspect.signature(attrgetter(name)(hotrow))
        bare = [each.replace(annotation=each.empty) for each in real.parameters.values()]
        written = eval(f"(lambda {parameters}: None)", {"np": np})
        assert list(inspect.signature(written).parameters.values()) == bare, name


@pytest.mark.parametrize(
    ("page", "owners"),
    [
        ("operators", [hotrow, hotrow.Tables, hotrow.Vocabulary]),
        ("pytorch", [hotrow.torch]),
        ("command", [hotrow, hotrow.Classifier]),
        ("gpus-and-machines", [hotrow.distributed]),
    ],
)
def test_the_calls_that_tables_define_take_those_arguments(page, owners):
    cells = re.findall(r"^\| (`.*?) \|", PAGES[f"docs/{page}.md"].text, re.M)
    calls = re.findall(r"`([\w.]+)\(([^`]*)\)`", " ".join(cells))
    assert calls
    for name, arguments in calls:
        written = re.findall(r"(?:^|, )\**(\w+)", arguments)
        found = [attrgetter(name)(owner) for owner in owners if hasattr(owner, name.split(".")[0])]
        real = [[each for each in inspect.signature(f).parameters if each != "self"] for f in found]
        assert written in real, f"{name} takes {real}"


@pytest.mark.parametrize(("module", "page"), PUBLIC.items())
def test_every_public_name_is_on_its_page(module, page):
    package = importlib.import_module(module)
    names = {name for name in package.__all__ if not inspect.ismodule(getattr(package, name))}
    assert names <= set(re.findall(r"\w+", PAGES[f"docs/{page}.md"].text))


def test_the_commands_page_has_every_flag_and_no_other():
    commands = typer.main.get_command(app).commands
    options = [option for each in commands.values() for option in each.params]
    flags = {flag for option in options for flag in option.opts if flag.startswith("--")}
    code = "\n".join(PAGES["docs/command.md"].code_spans())
    assert set(re.findall(r"--[a-z-]+", code)) == flags
    assert set(re.findall(r"^hotrow (\w+)", code, re.M)) == set(commands)
