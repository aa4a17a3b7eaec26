"""The editable list of uploaded bullets and scans, without a browser."""

import asyncio
import io
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from shiny import reactive

import explainers as ex
from explainers.bullets.scans.settings import Adjustment
from explainers.bullets.scans.study_adapter import require_scan_set
from limewood.app.data.scan_upload.list_markup import get_scan_problem
from limewood.app.uploads.limits import BYTES_PER_MB, UploadLimits
from limewood.app.uploads.scan_edits import NEW_BULLET, apply_edit, apply_upload
from limewood.app.uploads.scan_import import import_uploads
from limewood.app.uploads.scan_list import UNASSIGNED
from limewood.app.uploads.store import UploadStore
from limewood.app.uploads.workspace import Workspace
from tests.support.scans import make_striae, make_surface, write_scan

LANDS = [1, 2, 3, 4, 5, 6]
# As release 0.2.0 wrote it, without `[[bullets]]`.
RELEASED_MANIFEST = """
format = 1
title = "Case 7"
credit = "Our laboratory"
caveats = []
model = "simulated"
threshold = 0.3

[scans]
definition = "training"
grooves = "middle"
crosscut_from = 75.0
folder = "scans"

[adjustments]
land_count = 6

[adjustments.scans."Known/Land 1.x3p"]
crosscut = 120.0
left = 900.0

[adjustments.scans."Questioned/Land 2.x3p"]
damaged = true
"""


class ListDriver:
    """Uploads to a workspace and edits its list, as the page does."""

    def __init__(self, directory):
        self.directory = directory
        self.workspace = Workspace()

    @property
    def scan_list(self):
        with reactive.isolate():
            return self.workspace.scan_list()

    def upload(self, contents_by_name, target=""):
        staging_directory = Path(tempfile.mkdtemp(dir=self.directory))
        files = [(name, staging_directory / str(index)) for index, name in enumerate(contents_by_name)]
        for name, file in files:
            file.write_bytes(contents_by_name[name])
        result = apply_upload(self.scan_list, import_uploads(files, staging_directory, lambda _: None), target)
        self.workspace.set_scan_list(result.scan_list, staging_directory)
        return result

    def edit(self, action, target_id="", value=""):
        self.workspace.set_scan_list(apply_edit(self.scan_list, action, target_id, value).scan_list)

    def get_bullet(self, name):
        return next(bullet for bullet in self.scan_list.bullets.values() if bullet.name == name)

    def get_scan(self, bullet_name, land):
        return self.scan_list.find_only_scan(self.get_bullet(bullet_name).id, land)

    def get_lands(self):
        names = {id: bullet.name for id, bullet in self.scan_list.bullets.items()} | {UNASSIGNED: None}
        lands = {name: [scan.land for scan in self.scan_list.get_scans(id)] for id, name in names.items()}
        return {name: value for name, value in lands.items() if name or value}

    def adjust(self, path, **changes):
        study = self.workspace.prepare_scan_study()
        adjustments = study.get_adjustments(self.scan_list).with_scan(path, **changes)
        self.workspace.set_scan_list(study.apply_adjustments(self.scan_list, adjustments))

    def load_study(self):
        return self.workspace.prepare_scan_study().source.get_study()


@pytest.fixture
def driver(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return ListDriver(tmp_path)


@pytest.fixture(scope="module")
def small_scans(tmp_path_factory):
    """The contents of 30 distinct, readable scans."""
    path = tmp_path_factory.mktemp("small") / "scan.x3p"
    heights = make_surface(make_striae(1), length=5)[:, :400]
    return [write_scan(path, heights + index).read_bytes() for index in range(30)]


@pytest.fixture
def make_files(small_scans):
    """Return a function from name patterns to files, all with new content."""
    contents = iter(small_scans)
    return lambda *patterns, lands=LANDS: {
        pattern.format(land): next(contents) for pattern in patterns for land in lands
    }


def make_zip(contents_by_name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in contents_by_name.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def read_bullet(scan_directory, name, prefix=""):
    return {f"{prefix}{name}/{path.name}": path.read_bytes() for path in (scan_directory / name).iterdir()}


@pytest.fixture
def released_zip(scan_directory):
    files = read_bullet(scan_directory, "Known", "study/scans/") | read_bullet(
        scan_directory, "Questioned", "study/scans/"
    )
    files["study/scans/truth.csv"] = "bullet,barrel,first_land\nKnown,Glock A,1\nQuestioned,Glock A,3\n"
    return make_zip(files | {"study/study.toml": RELEASED_MANIFEST})


@pytest.mark.parametrize("is_zipped", [False, True], ids=["directory", "zip"])
@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["c/K/a/b/c/d/e/L{}.x3p", "c/Q/a/b/c/d/e/L{}.x3p"], ["K a b c d e", "Q a b c d e"]),
        (["c/10:15/L{}.x3p", "c/10_15/L{}.x3p"], ["10:15", "10_15"]),
        (["c/Ukn Bullet L-{}.x3p", "c/Ukn Bullet M-{}.x3p"], ["Ukn Bullet L", "Ukn Bullet M"]),
        (["c/Cleveland 1 L{}.x3p", "c/Cleveland 2 L{}.x3p"], ["Cleveland 1", "Cleveland 2"]),
        (["c/B1/B1-{} (1).x3p", "c/B1/._B1-{}.x3p", "__MACOSX/c/B1/B1-{}.x3p"], ["B1"]),
        (["../../A/L{}.x3p", "/B\\L{}.x3p"], ["A", "B"]),
    ],
    ids=["deep", "colliding", "letter", "word", "copy", "escaping"],
)
def test_bullets_are_inferred_from_uploaded_paths(driver, make_files, patterns, expected, is_zipped):
    """Rows 85 and 86: the rules for directories on disk hold in uploads, and no scan overwrites another."""
    files = make_files(*patterns)
    driver.upload({"case.zip": make_zip(files)} if is_zipped else files)
    assert driver.get_lands() == dict.fromkeys(expected, LANDS)
    directory = driver.workspace.prepare_scan_study().directory
    assert len({path.read_bytes() for path in directory.rglob("*.x3p")}) == len(LANDS) * len(expected)


@pytest.mark.parametrize("pattern", ["Land {}.x3p", "scans/Land {}.x3p"])
def test_zip_names_its_bullet(driver, make_files, pattern):
    """Row 86: the bullets are named after the zips, not "Bullet 1" and "Bullet 2"."""
    driver.upload({f"{name}.zip": make_zip(make_files(pattern)) for name in ("Known", "Questioned")})
    assert driver.get_lands() == {"Known": LANDS, "Questioned": LANDS}


def test_zips_with_equal_inner_directories_are_named_by_both(driver, make_files):
    driver.upload({f"{name}.zip": make_zip(make_files("B1/L{}.x3p")) for name in ("Known", "Questioned")})
    assert driver.get_lands() == {"Known B1": LANDS, "Questioned B1": LANDS}


def test_land_directories_number_scans_of_equal_name(driver, make_files):
    driver.upload(make_files("A/Land {}/scan.x3p", lands=[1, 2, 3, 4]))
    driver.upload(make_files("A/Land {}/scan.x3p", lands=[5, 6]))
    assert driver.get_lands() == {"A": LANDS}


@pytest.mark.parametrize(
    ("batches", "expected"),
    [
        ([["L{}.x3p"], ["L{}.x3p"]], ["Bullet 1", "Bullet 2"]),
        ([["Ukn Bullet L-{}.x3p"], ["A_L{}.x3p", "B_L{}.x3p"]], ["Ukn Bullet L", "A", "B"]),
        ([["scan {}.x3p"], ["scan {}.x3p"]], ["scan", "scan (2)"]),
        ([["A/L{}.x3p"], ["A/L{}.x3p", "A (2)/L{}.x3p"]], ["A", "A (2)", "A (3)"]),
        ([["Barrel 1/B1/L{}.x3p"], ["Barrel 2/B1/L{}.x3p"]], ["B1", "Barrel 2 B1"]),
    ],
)
def test_complete_bullets_never_overwrite_each_other(driver, make_files, batches, expected):
    for patterns in batches:
        driver.upload(make_files(*patterns))
    assert driver.get_lands() == dict.fromkeys(expected, LANDS)


@pytest.mark.parametrize(
    ("pattern", "uploaded_name"),
    [
        ("Land {}.x3p", "B/Land 6.x3p"),
        ("Q7_L{}.x3p", "Q7_L6.x3p"),
        ("{}_2026-03-04.x3p", "B/6_2026-03-04.x3p"),
    ],
)
def test_scan_uploaded_later_is_added_to_its_bullet(driver, make_files, pattern, uploaded_name):
    """Row 92: the scan does not become a new bullet, even after its bullet is renamed."""
    driver.upload(make_files("c/A/Land {}.x3p") | make_files(f"c/B/{pattern}", lands=LANDS[:5]))
    driver.edit("rename_bullet", driver.get_bullet("B").id, "Item 7")
    result = driver.upload(make_files(uploaded_name, lands=[6]))
    assert driver.get_lands() == {"A": LANDS, "Item 7": LANDS}
    assert result.message == "Added 1 scan to Item 7."


def test_scan_that_names_no_bullet_is_not_assigned_by_guess(driver, make_files):
    """Row 92: "Land 6.x3p" may be the one that B lacks, or a replacement for A's."""
    driver.upload(make_files("c/A/Land {}.x3p") | make_files("c/B/Land {}.x3p", lands=LANDS[:5]))
    driver.upload(make_files("Land {}.x3p", lands=[6]))
    assert driver.get_lands() == {"A": LANDS, "B": LANDS[:5], None: [6]}
    driver.edit("assign_scan", driver.scan_list.get_scans(UNASSIGNED)[0].id, driver.get_bullet("B").id)
    assert driver.get_lands() == {"A": LANDS, "B": LANDS}


def test_loose_scans_are_assigned_to_bullets_by_name(driver, make_files):
    driver.upload(make_files("A_L{}.x3p", "B_L{}.x3p", lands=[1, 2, 3]))
    driver.upload(make_files("A_L4.x3p", "B_L5.x3p", lands=[1]))
    assert driver.get_lands() == {"A": [1, 2, 3, 4], "B": [1, 2, 3, 5]}


@pytest.mark.parametrize("names", [["L2.x3p"], ["B/L2.x3p"], ["B/L1.x3p", "B/L2.x3p"], ["c/A/L1.x3p", "c/B/L2.x3p"]])
def test_broken_scan_is_marked_and_replaced_by_new_copy(driver, make_files, names):
    files = make_files("c/A/L{}.x3p", "c/B/L{}.x3p", lands=[1, 2])
    driver.upload(files | {"c/B/L2.x3p": files["c/B/L2.x3p"][:999]})
    broken_scan = driver.get_scan("B", 2)
    assert "is cut short" in get_scan_problem(broken_scan, [broken_scan])
    driver.upload({name: files[f"c/{'A' if 'A' in name else 'B'}/{name[-6:]}"] for name in names})
    assert driver.get_lands() == {"A": [1, 2], "B": [1, 2]}
    assert (driver.get_scan("B", 2).id, driver.get_scan("B", 2).error) == (broken_scan.id, "")


def test_ambiguous_replacement_waits_for_choice_of_bullet(driver, make_files):
    """Row 92: a readable scan is only replaced on request, which discards the old file's adjustments."""
    driver.upload(make_files("c/A/Land {}.x3p", "c/B/Land {}.x3p"))
    driver.adjust("B/Land 3.x3p", crosscut=120)
    old_scan = driver.get_scan("B", 3)
    driver.upload(make_files("Land {}.x3p", lands=[3]))
    assert driver.get_lands() == {"A": LANDS, "B": LANDS, None: [3]}
    assert driver.get_scan("B", 3) == old_scan
    (new_scan,) = driver.scan_list.get_scans(UNASSIGNED)
    driver.edit("assign_scan", new_scan.id, driver.get_bullet("B").id)
    assert driver.get_lands() == {"A": LANDS, "B": LANDS}
    scan = driver.get_scan("B", 3)
    assert (scan.id, scan.sha256, scan.adjustment) == (old_scan.id, new_scan.sha256, Adjustment())


def test_targeted_uploads_keep_identities(driver, make_files):
    driver.upload(make_files("c/A/L{}.x3p", "c/B/L{}.x3p", lands=[1, 2, 3]))
    driver.edit("set_barrel", driver.get_bullet("B").id, "7")
    bullet, old_scan = driver.get_bullet("B"), driver.get_scan("A", 2)
    driver.upload(make_files("rescan 9.x3p", lands=[1]), f"scan:{old_scan.id}")
    assert (driver.get_scan("A", 2).id, driver.get_scan("A", 2).file_name) == (old_scan.id, "rescan 9.x3p")
    driver.upload(make_files("other L{}.x3p", lands=[4, 5]), f"bullet:{bullet.id}")
    driver.upload(make_files("L{}.x3p", lands=[5, 6]), f"add:{bullet.id}")
    assert driver.get_lands() == {"A": [1, 2, 3], "B": [4, 5, 5, 6]}
    assert driver.get_bullet("B") == bullet
    scans = driver.scan_list.get_scans(bullet.id)
    assert ["land 5 too" in get_scan_problem(scan, scans) for scan in scans] == [False, True, True, False]


def test_adjustments_and_truth_follow_renames_and_moves(driver, make_files):
    """Row 92."""
    driver.upload(make_files("c/A/L{}.x3p", "c/B/L{}.x3p", lands=[1, 2, 3]))
    driver.adjust("A/L3.x3p", crosscut=120)
    scan_id = driver.get_scan("A", 3).id
    driver.edit("rename_bullet", driver.get_bullet("A").id, "Known")
    driver.upload({"truth.csv": b"bullet,barrel,first_land\nA,Glock,2\n"})
    driver.edit("rename_scan", scan_id, "best 5")
    driver.edit("move_scan", scan_id, NEW_BULLET)
    driver.edit("renumber_scan", scan_id, "4")
    driver.edit("merge_bullet", driver.get_bullet("Bullet 1").id, driver.get_bullet("B").id)
    driver.edit("remove_scan", driver.get_scan("B", 1).id)
    assert driver.get_lands() == {"Known": [1, 2], "B": [2, 3, 4]}
    adjustments = driver.workspace.prepare_scan_study().get_adjustments(driver.scan_list)
    assert adjustments.scans == {"B/best 5.x3p": Adjustment(crosscut=120, land=4)}
    assert (driver.get_bullet("Known").barrel, driver.get_bullet("Known").first_land) == ("Glock", 2)


def test_renumbering_exchanges_two_lands(driver, make_files):
    driver.upload(make_files("A/L{}.x3p", lands=[1, 2, 3]))
    driver.edit("renumber_scan", driver.get_scan("A", 1).id, "3")
    assert [driver.get_scan("A", land).file_name for land in (1, 2, 3)] == ["L3.x3p", "L2.x3p", "L1.x3p"]


@pytest.mark.parametrize(("name", "message"), [("b", "already named"), (" ", "1 to 120"), ("a/b", "cannot contain")])
def test_invalid_bullet_name_is_refused(driver, make_files, name, message):
    driver.upload(make_files("c/A/L{}.x3p", "c/B/L{}.x3p", lands=[1]))
    with pytest.raises(ex.InputError, match=message):
        driver.edit("rename_bullet", driver.get_bullet("A").id, name)


@pytest.mark.slow
def test_saved_study_survives_additions_and_round_trips(home_directory, driver, released_zip, scan_directory, tmp_path):
    """Row 91: adding a bullet or truth.csv preserves the adjustments, the truth and the bullet names."""
    zipfile.ZipFile(io.BytesIO(released_zip)).extractall(tmp_path / "released")
    expected = ex.load_study(tmp_path / "released/study")
    driver.upload({"saved.zip": released_zip})
    driver.upload(read_bullet(scan_directory, "Other"))
    driver.upload({"truth.csv": b"bullet,barrel\nOther,Ruger\n"})
    driver.edit("rename_bullet", driver.get_bullet("Questioned").id, "Q: 10:15")
    study = driver.load_study()
    scores = ex.bullet_scores(study).set_index("name")
    assert scores.score["Case 7/Known/Q: 10:15"] == ex.bullet_scores(expected).score.item()
    assert scores.truth.tolist() == ["non-match", "match", "non-match"]
    assert (study.truth_codes == 1).sum() == 6
    assert (study.threshold, require_scan_set(study).metadata.credit) == (0.3, "Our laboratory")

    saved_zip = ex.save_scans(study, tmp_path / "saved.zip")
    zipfile.ZipFile(saved_zip).extractall(tmp_path / "saved")
    pd.testing.assert_frame_equal(ex.load_study(tmp_path / "saved/study").cases, study.cases)
    other = ListDriver(tmp_path)
    other.upload({"saved.zip": saved_zip.read_bytes()})
    assert other.get_bullet("Q: 10:15").barrel == "Glock A"
    assert other.get_scan("Known", 1).adjustment == Adjustment(crosscut=120, left=900)
    pd.testing.assert_frame_equal(other.load_study().cases, study.cases)


def test_saved_study_added_to_other_scans_keeps_its_adjustments(driver, make_files, released_zip):
    """Row 91, in the other order. Equal barrel names in two studies are treated as different barrels."""
    driver.upload(make_files("Known/L{}.x3p", lands=[1]))
    driver.edit("set_barrel", driver.get_bullet("Known").id, "glock a")
    assert "same barrel names" in driver.upload({"saved.zip": released_zip}).warnings[0]
    assert driver.upload({"saved.zip": released_zip}).message.endswith("Skipped 12 scans already in the list.")
    assert driver.get_lands() == {"Known": [1], "Case 7 Known": LANDS, "Questioned": LANDS}
    assert driver.get_scan("Case 7 Known", 1).adjustment.crosscut == 120
    assert driver.get_bullet("Case 7 Known").barrel == driver.get_bullet("Questioned").barrel == "Glock A of Case 7"
    assert driver.scan_list.settings.scans.grooves == "middle"


def test_history_reverts_only_its_own_adjustments(driver, make_files):
    driver.upload(make_files("c/A/L{}.x3p", "c/B/L{}.x3p", lands=[1, 2]))
    history = driver.workspace.history
    before = driver.scan_list
    driver.adjust("A/L1.x3p", crosscut=120)
    revision_id = history.add_revision("", before, driver.scan_list)
    driver.edit("renumber_scan", driver.get_scan("A", 1).id, "5")
    driver.edit("rename_bullet", driver.get_bullet("A").id, "Known")
    undone = history.navigate(driver.scan_list, revision_id, "")
    assert undone.scans[driver.get_scan("Known", 5).id].adjustment == Adjustment(land=5)
    assert undone.bullets == driver.scan_list.bullets
    assert history.navigate(undone, "", revision_id) == driver.scan_list


def test_removed_scans_are_deleted_when_undo_expires(driver, make_files):
    driver.upload(make_files("c/A/L{}.x3p", "c/B/L{}.x3p", lands=[1, 2]))
    scan_directory = driver.workspace.prepare_scan_study().directory.parent / "scans"
    driver.edit("remove_bullet", driver.get_bullet("A").id)
    assert len(list(scan_directory.iterdir())) == 4
    driver.edit("rename_study", value="Case 8")
    assert len([path for path in scan_directory.parent.rglob("*") if path.is_file()]) == 2
    assert driver.workspace.stored_bytes == sum(path.stat().st_size for path in scan_directory.iterdir())


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.zip": b"text"}, "a.zip cannot be unpacked"),
        ({"a.zip": make_zip({"a.txt": ""})}, "Nothing in a.zip is an .x3p file"),
        ({"a.txt": b"text"}, "is an .x3p file"),
        ({"truth.csv": b"bullet,barrel\nA,1\n"}, "Add the bullets before truth.csv"),
        ({"d/" * 33 + "L1.x3p": b""}, "limit of 32 directories"),
        ({"study.toml": b"format = 1\n[data]\nreference = 'a.csv'"}, "describes a table"),
    ],
)
def test_invalid_upload_is_refused(driver, files, message):
    with pytest.raises(ex.InputError, match=message):
        driver.upload(files)


def test_uploaded_study_cannot_name_directory_of_server(driver, scan_directory):
    with pytest.raises(ex.InputError, match="not among the files"):
        driver.upload({"study.toml": f"format = 1\n[scans]\nfolder = '{scan_directory}'".encode()})


@pytest.mark.parametrize(("excess_bytes", "expected_status"), [(0, 200), (1, 413)])
def test_only_accepted_upload_clears_undo_list(driver, make_files, excess_bytes, expected_status):
    store = UploadStore(UploadLimits(browser_mb=1))
    driver.workspace = store.connect(SimpleNamespace(id="tab", input={}, on_ended=lambda _: None)).workspace
    driver.upload(make_files("c/A/L{}.x3p", "c/B/L{}.x3p", lands=[1, 2]))
    driver.edit("remove_bullet", driver.get_bullet("A").id)
    with reactive.isolate():
        byte_count = BYTES_PER_MB - driver.workspace.used_bytes() + excess_bytes
    scope = {"type": "http", "method": "POST", "path": "/session/tab/upload/1"}
    scope["headers"] = [(b"content-length", str(byte_count).encode())]
    messages = []

    async def send(message):
        messages.append(message)

    async def accept(scope, receive, send):
        await send({"status": 200})

    with ThreadPoolExecutor(1) as pool:  # Playwright's event loop may be running in this thread.
        pool.submit(asyncio.run, store.limit_request(accept, scope, None, send)).result()
    assert messages[0]["status"] == expected_status
    with reactive.isolate():
        assert (driver.workspace.undo_list() is None) == (expected_status == 200)
