"""No module imports itself at run time, directly or through others. Imports for type annotations are exempt."""

import ast
from graphlib import CycleError, TopologicalSorter

import pytest

from tests.support.helpers import PROJECT_ROOT


def iterate_imports(node):
    """Yield the dotted name of everything that `node` imports, including inside functions."""
    match node:
        case ast.If(test=ast.Name(id="TYPE_CHECKING")):
            return
        case ast.Import(names=aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases):
            yield from (f"{module}.{alias.name}" for alias in aliases)
    for child in ast.iter_child_nodes(node):
        yield from iterate_imports(child)


def check_acyclic(source_by_module):
    """Raise `CycleError`, which lists the cycle, if the modules import each other."""
    graph = {
        module: {name if name in source_by_module else name.rpartition(".")[0] for name in iterate_imports(tree)}
        for module, tree in zip(source_by_module, map(ast.parse, source_by_module.values()))
    }
    TopologicalSorter(graph).prepare()


def test_packages_have_no_import_cycle():
    paths = [path for package in ("explainers", "limewood") for path in (PROJECT_ROOT / package).rglob("*.py")]
    names = [".".join(path.relative_to(PROJECT_ROOT).with_suffix("").parts).removesuffix(".__init__") for path in paths]
    check_acyclic({name: path.read_text(encoding="utf-8") for name, path in zip(names, paths)})


def test_cycle_through_function_level_import_is_detected():
    with pytest.raises(CycleError):
        check_acyclic({"app.a": "from app.b import load", "app.b": "def load():\n    from app import a"})
