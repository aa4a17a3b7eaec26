"""The app under Shiny's concurrent reactive model."""

import pytest

from tests.browser.upload_helpers import TABLE_VIEW, upload_file

pytestmark = pytest.mark.slow


def test_columns_card_recovers_after_invalid_table(app, tmp_path):
    """Row 90: a valid table, an invalid one and a valid one again."""
    app.open(**TABLE_VIEW)

    def upload_table(name, content):
        (tmp_path / name).write_bytes(content)
        upload_file(app, "table", tmp_path / name)

    upload_table("first.csv", b"a,b\n" + b"1,2\n3,4\n" * 20)
    assert [row[0] for row in app.get_rows("editor")] == ["a", "b"]
    upload_table("invalid.xlsx", b"This is no workbook.")
    assert app.error_messages
    upload_table("second.csv", b"x,y,z\n" + b"1,2,3\n4,5,6\n" * 20)
    assert [row[0] for row in app.get_rows("editor")] == ["x", "y", "z"]
    assert app.error_messages == []
    assert app.set_input("Column to predict", "z").page.get_by_role("button", name="Open this study").first.is_enabled()
