"""Every public function and class documents its parameters and result, and has an example that runs."""

import doctest
import inspect
import re

import pytest

import limewood
from limewood import figures


def collect_public_objects():
    """Return the exported functions and classes, and the public methods of `Study` and `Explanation`, by name."""
    objects = {name: getattr(limewood, name) for name in limewood.__all__}
    for name, value in vars(figures).items():
        if getattr(value, "__module__", "").startswith("limewood.figures") and not name.startswith("_"):
            objects[f"figures.{name}"] = value
    for owner in (limewood.Study, limewood.Explanation):
        objects |= {f"{owner.__name__}.{name}": value for name, value in vars(owner).items() if name[0] != "_"}
    return {name: value for name, value in objects.items() if inspect.isfunction(value) or inspect.isclass(value)}


def parse_sections(docstring):
    """Return the body of each section of a NumPy-style docstring, by title."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.M)
    return dict(zip(parts[1::2], parts[2::2]))


PUBLIC_OBJECTS = collect_public_objects()


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_documents_parameters_result_and_exceptions(name):
    value = PUBLIC_OBJECTS[name]
    sections = parse_sections(inspect.getdoc(value) or "")
    entries = re.findall(r"^(\S[^:\n]*)", sections.get("Parameters", "") + sections.get("Attributes", ""), re.M)
    documented_names = set(re.findall(r"\w+", " ".join(entries)))
    is_exception = inspect.isclass(value) and issubclass(value, Exception)
    parameter_names = set() if is_exception else set(inspect.signature(value).parameters) - {"self"}
    assert parameter_names - documented_names == set()
    if inspect.isfunction(value):
        assert "Returns" in sections or inspect.signature(value).return_annotation is None
        assert "Raises" in sections or not re.search(r"^ +raise ", inspect.getsource(value), re.M)
    assert ">>> " in sections["Examples"]


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_example_runs(name, scan_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    docstring = inspect.getdoc(PUBLIC_OBJECTS[name])
    example = doctest.DocTestParser().get_doctest(docstring, {"scan_directory": scan_directory}, name, None, 0)
    assert example.examples
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example).failed == 0
