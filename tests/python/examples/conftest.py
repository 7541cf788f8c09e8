import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def example(request):
    """The example that the test file is named after."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    name = request.path.name.removeprefix("test_")
    yield SimpleNamespace(**runpy.run_path(str(EXAMPLES / name)))
    torch.set_num_threads(threads)


@pytest.fixture
def run(example, monkeypatch, capsys):
    """Runs the example, and returns the figures of each printed line, by its label."""

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["example", *map(str, arguments)])
        example.main()
        rows = re.findall(r"^(\S.*?)((?: +-?\d+\.\d+)+)\.?$", capsys.readouterr().out, re.MULTILINE)
        return {name: [float(x) for x in figures.split()] for name, figures in rows}

    return run
