"""No view has overlapping controls, clipped or overlapping labels, horizontal scrolling or an accessibility error."""

import pytest
from axe_playwright_python.sync_playwright import Axe

import limewood
from tests.browser.views import VIEWS, iter_views

pytestmark = pytest.mark.slow


# Only the violations leave the page, because axe's full result is large. Hidden tabs are checked when they are shown.
FIND_VIOLATIONS_SCRIPT = """async () => {
  const options = { resultTypes: ["violations"], preload: false };
  const { violations } = await axe.run({ exclude: [".tab-pane:not(.active)"] }, options);
  return violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .map(({ id, nodes }) => `${id} in ${nodes[0].html.slice(0, 150)}`);
}"""


def find_accessibility_violations(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    return page.evaluate(FIND_VIOLATIONS_SCRIPT)


@pytest.mark.parametrize(("width", "height"), [(1440, 900), (1280, 720), (390, 844)])
def test_all_views_pass_layout_and_accessibility_checks(app, width, height):
    app.page.set_viewport_size({"width": width, "height": height})
    findings = []
    for name in iter_views(app, VIEWS):
        view_findings = app.find_layout_errors()
        if width == 1440:
            violations = find_accessibility_violations(app.page)
            # Shiny's data grid puts aria-multiselectable on a table element.
            view_findings += [violation for violation in violations if "aria-multiselectable" not in violation]
        findings += [f"{name}: {finding}" for finding in view_findings]
    assert not findings, "\n".join(findings)


def test_report_is_accessible(page, bullets):
    page.set_content(limewood.case_report(bullets, 40))
    assert find_accessibility_violations(page) == []


def test_checks_detect_overlap_and_unnamed_button(app):
    app.open().page.add_style_tag(content=".actions { position: relative; top: 3rem; left: -50rem }")
    assert any("overlaps" in error for error in app.find_layout_errors())
    app.page.locator(".card:visible").first.evaluate("card => card.append(document.createElement('button'))")
    assert any("button-name" in violation for violation in find_accessibility_violations(app.page))
