"""The HTML of the editable list of bullets and scans. www/scan_list.js sends each `data-action` to the server."""

from collections.abc import Mapping, Sequence
from typing import Any

from htmltools import Tag, TagChild, tags

from explainers.bullets.lands import DEFAULT_LAND_COUNT, MAX_LAND_COUNT
from explainers.core.formatting import format_count, join_with_and
from limewood.app.uploads.scan_edits import NEW_BULLET
from limewood.app.uploads.scan_list import UNASSIGNED, ListedBullet, ListedScan, ScanList
from limewood.markup.blocks import render_row

ADJUSTMENT_LABELS = {
    "land": "renumbered",
    "turn": "turn set",
    "flip": "flip set",
    "mirror": "mirroring set",
    "invert": "height sign set",
    "reverse": "land order set",
    "crosscut": "crosscut set",
    "left": "left groove set",
    "right": "right groove set",
    "damaged": "marked as damaged",
}


def render_scan_list(scan_list: ScanList, selected_id: str, show_truth: bool) -> list[TagChild]:
    """Render a summary of each bullet, and the scans of the bullet `selected_id`.

    The barrels are omitted unless `show_truth` is true.
    """
    bullets = scan_list.get_sorted_bullets()
    if not bullets and not scan_list.scans:
        return [tags.p("No scans yet. The bullets that you add above appear here, for you to check.", class_="note")]
    summaries = [_render_summary(scan_list, bullet, bullet.id == selected_id, show_truth) for bullet in bullets]
    sidebar = tags.div(
        _render_field("Study name", _render_input("rename_study", "", scan_list.title)),
        tags.div(summaries, role="group", aria_label="Bullets", class_="bullet-summaries"),
        _render_button("Add an empty bullet", "add_bullet"),
        class_="bullet-sidebar",
    )
    selected = scan_list.bullets.get(selected_id)
    detail = _render_detail(scan_list, selected, show_truth) if selected else None
    return [_render_unassigned(scan_list), tags.div(sidebar, detail, id="bullet-editor")]


def get_scan_problem(scan: ListedScan, siblings: Sequence[ListedScan]) -> str:
    """Return why `scan` would be left out of the scores, or an empty string. `siblings` are its bullet's scans."""
    if scan.error:
        return scan.error
    if scan.adjustment.damaged or scan.bullet_id == UNASSIGNED:
        return ""
    if scan.land is None:
        return "Choose its land number."
    if sum(other.land == scan.land and not other.adjustment.damaged for other in siblings) > 1:
        return f"Another scan is land {scan.land} too. Renumber, move or remove one."
    return ""


def _get_land_count(scan_list: ScanList, scans: Sequence[ListedScan]) -> int:
    """Return the list's land count or its default, or the highest land number in `scans` if that is larger."""
    highest_land = max((scan.land or 0 for scan in scans), default=0)
    return max(scan_list.land_count or DEFAULT_LAND_COUNT, highest_land)


def _render_summary(scan_list: ScanList, bullet: ListedBullet, is_selected: bool, show_truth: bool) -> Tag:
    scans = scan_list.get_scans(bullet.id)
    problem_lands = [scan.land for scan in scans if get_scan_problem(scan, scans)]
    lands = {scan.land for scan in scans}
    chips = [
        tags.span(land, class_="problem-chip" if land in problem_lands else None if land in lands else "missing-chip")
        for land in range(1, _get_land_count(scan_list, scans) + 1)
    ]
    barrel = f" · barrel {bullet.barrel}" if bullet.barrel and show_truth else ""
    return tags.button(
        _get_action_attributes("select_bullet", bullet.id),
        tags.strong(bullet.name),
        tags.span(chips, aria_hidden="true", class_="land-chips"),
        tags.span(f"{format_count(len(scans), 'scan')}{barrel}", class_="note"),
        tags.span(f"⚠ {len(problem_lands)} to fix", class_="scan-problem") if problem_lands else None,
        type="button",
        aria_pressed="true" if is_selected else "false",
    )


def _render_detail(scan_list: ScanList, bullet: ListedBullet, show_truth: bool) -> Tag:
    scans = scan_list.get_scans(bullet.id)
    land_count = _get_land_count(scan_list, scans)
    fields = [_render_field("Bullet name", _render_input("rename_bullet", bullet.id, bullet.name))]
    if show_truth:
        first_lands = {"": "not known"} | _get_land_choices(max(land_count, bullet.first_land or 0))
        fields += [
            _render_field("Barrel, if known", _render_input("set_barrel", bullet.id, bullet.barrel)),
            _render_field(
                "Land made by the barrel's land 1",
                _render_select("set_first_land", bullet.id, first_lands, bullet.first_land, disabled=not bullet.barrel),
            ),
        ]
    missing_lands = [str(land) for land in range(1, land_count + 1) if land not in {scan.land for scan in scans}]
    other_bullets = _get_bullet_choices(scan_list, bullet.id)
    merge_choices = {"": "Move all scans to…"} | other_bullets
    actions = render_row(
        _render_upload_button("Add scans…", f"add:{bullet.id}"),
        _render_upload_button("Replace all scans…", f"bullet:{bullet.id}") if scans else None,
        _render_select("merge_bullet", bullet.id, merge_choices, aria_label="Move all scans to")
        if scans and other_bullets
        else None,
        _render_button("Remove this bullet", "remove_bullet", bullet.id),
        css_class="bullet-actions",
    )
    return tags.div(
        tags.div(fields, class_="bullet-fields"),
        _render_scans(scans, f"Scans of {bullet.name}", other_bullets) if scans else None,
        tags.p(f"No scan of land {join_with_and(missing_lands)}.", class_="note") if missing_lands else None,
        actions,
        id=f"bullet-{bullet.id}",
        class_="bullet-detail",
    )


def _render_unassigned(scan_list: ScanList) -> Tag | None:
    scans = scan_list.get_scans(UNASSIGNED)
    if not scans:
        return None
    rows = []
    for scan in scans:
        choices = {"": "Choose…"}
        for id, name in _get_bullet_choices(scan_list).items():
            effect = "replace its" if scan_list.find_only_scan(id, scan.land) else "add as"
            choices[id] = f"{name}: {effect} land {scan.land}" if scan.land else name
        choices[NEW_BULLET] = "A new bullet"
        rows.append(
            render_row(
                {"id": f"scan-{scan.id}"},
                tags.strong(scan.file_name),
                _render_select("assign_scan", scan.id, choices, aria_label=f"Bullet of {scan.file_name}"),
                _render_button("Remove", "remove_scan", scan.id, aria_label=f"Remove {scan.file_name}"),
                tags.span(f"⚠ Broken. {scan.error}", class_="scan-problem") if scan.error else None,
            )
        )
    explanation = "The names do not settle where these scans belong. Until you choose, they are not compared or saved."
    return tags.div(tags.h3("Which bullet?"), tags.p(explanation), rows, id="unassigned-scans", class_="warning")


def _render_scans(scans: Sequence[ListedScan], label: str, bullets: Mapping[str, str]) -> Tag:
    """Render one editable row per scan. `label` is the ARIA label, and `bullets` names the move targets by id."""
    move_choices = {"": "Move to…", **bullets, NEW_BULLET: "A new bullet"}
    rows = []
    for scan in scans:
        name = scan.file_name
        lands = ({} if scan.land else {"": "?"}) | _get_land_choices(MAX_LAND_COUNT)
        rows.append(
            tags.li(
                _render_select("renumber_scan", scan.id, lands, scan.land, aria_label=f"Land number of {name}"),
                _render_input("rename_scan", scan.id, name, aria_label=f"Name of {name}", title=name),
                _render_status(scan, scans),
                tags.div(
                    _render_upload_button("Replace…", f"scan:{scan.id}", aria_label=f"Replace {name}"),
                    _render_select("move_scan", scan.id, move_choices, aria_label=f"Move {name} to"),
                    _render_button("Remove", "remove_scan", scan.id, aria_label=f"Remove {name}"),
                    class_="scan-actions",
                ),
                id=f"scan-{scan.id}",
                class_="has-problem" if get_scan_problem(scan, scans) else None,
            )
        )
    header = tags.li(
        [tags.span(title) for title in ("Land", "File", "Status")], aria_hidden="true", class_="scan-header"
    )
    return tags.ul(header, rows, aria_label=label, class_="scan-rows")


def _render_status(scan: ListedScan, siblings: Sequence[ListedScan]) -> Tag:
    if problem := get_scan_problem(scan, siblings):
        return tags.span("⚠ ", tags.b("Broken. ") if scan.error else None, problem, class_="scan-status scan-problem")
    labels = [ADJUSTMENT_LABELS.get(name, name) for name in scan.adjustment.dump_non_defaults()]
    if scan.is_by_order and not scan.adjustment.land:
        labels.insert(0, "numbered by the order of the names")
    text = f"✎ {', '.join(labels).capitalize()}" if labels else "✓ Readable"
    return tags.span(text, class_="scan-status note")


def _get_land_choices(land_count: int) -> dict[str, str]:
    return {str(land): str(land) for land in range(1, land_count + 1)}


def _get_bullet_choices(scan_list: ScanList, excluded_id: str = "") -> dict[str, str]:
    return {bullet.id: bullet.name for bullet in scan_list.get_sorted_bullets() if bullet.id != excluded_id}


def _get_action_attributes(action: str, target_id: str) -> dict[str, Any]:
    """Return a control's attributes. Its id lets www/scan_list.js keep the element, and its focus, across renders."""
    return {"id": f"{action}-{target_id}", "data-action": action, "data-target": target_id}


def _render_field(label: str, control: Tag) -> Tag:
    return tags.div(tags.label(label, for_=control.attrs["id"], class_="control-label"), control, class_="list-field")


def _render_button(label: str, action: str, target_id: str = "", **attributes: Any) -> Tag:
    return tags.button(
        _get_action_attributes(action, target_id), label, type="button", class_="secondary", **attributes
    )


def _render_upload_button(label: str, target: str, **attributes: Any) -> Tag:
    """Render a button that opens the file dialog. `target` has the format that `apply_upload` describes."""
    return tags.button(label, type="button", class_="secondary", data_upload_target=target, **attributes)


def _render_input(action: str, target_id: str, value: str, **attributes: Any) -> Tag:
    action_attributes = _get_action_attributes(action, target_id)
    return tags.input(action_attributes, type="text", value=value, class_="form-control", **attributes)


def _render_select(
    action: str, target_id: str, choices: Mapping[str, str], selected: int | None = None, **attributes: Any
) -> Tag:
    options = [tags.option(label, value=key, selected=key == str(selected or "")) for key, label in choices.items()]
    return tags.select(_get_action_attributes(action, target_id), options, class_="form-select", **attributes)
