import ast
from pathlib import Path

import pytest

import hotrow
from support.process import run_python

# A part of the package may import only from its own layer and those before it.
LAYERS = [
    {"_core", "_gpu_arrays", "_interrupts", "_numbers", "_pickles", "_runtime", "_typing", "cuda"},
    {"ops", "_storage"},
    {"optim", "tables", "vocabulary"},
    {"disk_tables"},
    {"distributed", "torch"},
    {"_trainer", "_trainer.input", "_trainer.ranks"},
    {"_trainer.model"},
    {"_trainer.training"},
    {"_trainer.report"},
    {"_trainer.command", "_trainer.estimators"},
    {"cli", "__main__"},
]
PACKAGE, ROOT = Path(hotrow.__file__).parent, Path(__file__).parents[3]
WITH_TORCH = ("model/deep.py", "model/network.py", "ranks/processes.py")


def part_of(names):
    return ".".join(names[: 2 if names[0] == "_trainer" and "__init__" not in names[1:2] else 1])


def imported_modules(path):
    package = path.relative_to(PACKAGE.parent).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            module = node.module.split(".") if node.module else []
            yield from ([*base, *module, alias.name] for alias in node.names)


def test_dependencies_point_one_way():
    layer_of = {part: number for number, layer in enumerate(LAYERS) for part in layer}
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        part = part_of(path.relative_to(PACKAGE).with_suffix("").parts)
        own = layer_of[part]
        for top, *rest in imported_modules(path):
            needs_torch = top == "torch" or [top, *rest[:1]] == ["hotrow", "torch"]
            may_use_torch = part in ("distributed", "torch") or str(path).endswith(WITH_TORCH)
            assert may_use_torch or not needs_torch, f"{path} imports torch"
            if top == "hotrow" and rest:
                assert layer_of.get(part_of(rest), 0) <= own, f"{path} imports {rest}"
                is_trainers = rest[:2] in (["_core", "trainer"], ["_core", "reading"])
                assert part.startswith("_trainer") or not is_trainers, f"{path} imports {rest}"


def test_the_library_never_loads_the_trainer():
    sources = [p for top in ("bindings", "include", "src") for p in (ROOT / top).rglob("*.*")]
    assert len(sources) > 100
    assert [path for path in sources if '#include "trainer/' in path.read_text()] == []
    printed = run_python("""
        import sys, hotrow.distributed
        print([name for name in sys.modules if name.startswith(("hotrow._trainer", "msgspec"))])
    """)
    assert printed == "[]"


def test_a_program_has_the_tables_before_it_asks_for_them():
    """An import on one thread would hang the child of a fork on another."""
    printed = run_python("""
        import hotrow
        print(sorted(set(hotrow.__all__) - set(vars(hotrow))))
    """)
    assert printed == "['Classifier', 'Regressor']"


def test_the_operators_need_only_numpy():
    printed = run_python("""
        import sys
        for name in ("torch", "ml_dtypes", "pyarrow", "rich", "safetensors", "typer"):
            sys.modules[name] = None
        from support.calls import valid_calls
        print(all(call() for call in valid_calls().values()))
    """)
    assert printed == "True"


def test_the_layers_say_that_they_need_torch():
    printed = run_python("""
        import sys
        sys.modules["torch"] = None
        try:
            import hotrow.torch
        except ImportError as error:
            print(error)
    """)
    assert printed == "hotrow.torch needs PyTorch 2.4 or later"


@pytest.mark.parametrize("order", ["hotrow, torch", "torch, hotrow"])
@pytest.mark.slow
def test_shares_one_openmp_with_torch_in_either_order(order):
    printed = run_python(f"""
        import {order}
        hotrow.set_num_threads(2)
        torch.set_num_threads(3)
        table, ids = torch.rand(1000, 64), torch.randint(1000, (100_000,))
        print(torch.equal(hotrow.lookup_table(table, ids), table.index_select(0, ids)))
        print(hotrow.get_num_threads(), torch.get_num_threads())
        print(len({{line.split()[-1] for line in open("/proc/self/maps") if "libgomp" in line}}))
    """)
    assert printed.split() == ["True", "2", "3", "1"]


def test_everything_public_has_a_docstring_and_the_package_is_typed():
    assert (PACKAGE / "py.typed").exists()
    assert [name for name in hotrow.__all__ if not getattr(hotrow, name).__doc__] == []
