import ast
import inspect
import subprocess
import sys
from itertools import pairwise

import pytest

import explainers
import limewood
from explainers.studies.fingerprints import Fingerprints, compute_fingerprints
from tests.support.helpers import FIXTURE_ROOT, PROJECT_ROOT


def get_attribute_docstring(name, module):
    """Return the string literal that follows the assignment of `name` in `module`, which editors show, or None."""
    for statement, next_statement in pairwise(ast.parse(inspect.getsource(module)).body):
        match statement, next_statement:
            case ast.Assign(targets=[ast.Name(id=target)]), ast.Expr(value=ast.Constant(value=text)) if target == name:
                return text
    return None


@pytest.mark.parametrize("name", limewood.__all__)
def test_public_name_has_docstring(name):
    value = getattr(limewood, name)
    if callable(value) or inspect.ismodule(value):
        docstring = value.__doc__
    else:  # A constant's `__doc__` is that of its class.
        docstring = get_attribute_docstring(name, inspect.getmodule(value))
    assert docstring
    assert not docstring.startswith(f"{name}(")  # Dataclasses generate this in place of a docstring.


def test_limewood_reexports_all_of_explainers():
    assert all(getattr(limewood, name) is getattr(explainers, name) for name in explainers.__all__)


@pytest.mark.slow
def test_mypy_resolves_public_names(tmp_path):
    program = "import explainers as ex, limewood\nreveal_type(ex.load_study('iris'))\nreveal_type(limewood.Study(1, 2))"
    path = tmp_path / "program.py"
    path.write_text(program)
    output = subprocess.check_output([sys.executable, "-m", "mypy", path], cwd=PROJECT_ROOT, text=True)
    assert output.count('"explainers.studies.study.Study"') == 2


def test_reports_print_the_hashes_of_the_first_release():
    assert compute_fingerprints(explainers.load_study(FIXTURE_ROOT / "format_1.toml")) == Fingerprints(
        model="59d5718bbbd3165cb3b6ae2f8c8737654cfdf4cabe6e54127768b015905b806d",
        reference="3e3fe47a805b66250aa232d628855bdac8f3d4f23392181b72071659ea7d33d6",
        cases="83eb8a4767c8969118744a0b5a169646f607db120beb8f0f017471bbe7882bdd",
    )
