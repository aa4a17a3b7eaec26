"""The loading of Jinja templates."""

import pytest
from jinja2 import UndefinedError

from limewood.markup.blocks import load_template
from limewood.markup.lands import LandCell


@pytest.mark.parametrize("source", ["{{ renamed }}", "{{ cell.renamed }}", "{% if cell.renamed %}x{% endif %}"])
def test_template_raises_for_undefined_name(tmp_path, source):
    path = tmp_path / "template.html"
    path.write_text(source)
    with pytest.raises(UndefinedError, match="renamed"):
        load_template(path).render(cell=LandCell("title", "absent"))
