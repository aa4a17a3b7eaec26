"""Downloading and installing the Hamby study."""

import os
from pathlib import Path

import pytest

import explainers as ex
from explainers.bullets import hamby
from explainers.bullets.download import install_files
from tests.support.mirror import map_published_files, run_mirror_server


@pytest.mark.slow
def test_download_installs_study(empty_home_directory, public_data_directory, monkeypatch):
    with run_mirror_server(map_published_files(public_data_directory)) as (url, requested_paths):
        monkeypatch.setattr("explainers.bullets.download.HOST", url)
        ex.fetch_hamby()
    assert requested_paths[0] == "/heike/bulletxtrctr/ac422fef9eddb351588c3c88d396f31a2ef1528a/data/rtrees.rda"
    assert len(ex.load_study("hamby").cases) == 432


@pytest.mark.parametrize(
    ("failure", "message"), [("missing", "404"), ("truncated", "IncompleteRead"), ("corrupt", "SHA-256 differs")]
)
def test_failed_download_reports_reason_and_leaves_no_files(
    empty_home_directory, public_data_directory, monkeypatch, failure, message
):
    with run_mirror_server(map_published_files(public_data_directory), {hamby.REFERENCE_FILE: failure}) as (url, _):
        monkeypatch.setattr("explainers.bullets.download.HOST", url)
        with pytest.raises(ex.InputError, match=f"{hamby.REFERENCE_FILE}.*{message}"):
            ex.fetch_hamby()
    assert os.listdir(empty_home_directory / "studies") == []


def test_invalid_source_directory_raises_input_error(empty_home_directory, tmp_path):
    with pytest.raises(ex.InputError, match="does not contain rtrees.rda"):
        ex.fetch_hamby(tmp_path)
    (tmp_path / "rtrees.rda").write_text("something else")
    with pytest.raises(ex.InputError, match="SHA-256 differs"):
        ex.fetch_hamby(tmp_path)
    with pytest.raises(ex.InputError, match="limewood fetch hamby"):
        ex.load_study("hamby")


def test_corrupted_installation_is_detected_and_repaired_by_fetch(empty_home_directory, public_data_directory):
    (ex.fetch_hamby(public_data_directory / "hamby") / hamby.CASES_FILE).write_text("case\n1\n")
    with pytest.raises(ex.InputError, match="Run again"):
        ex.load_study("hamby")
    ex.fetch_hamby(public_data_directory / "hamby")
    assert len(ex.load_study("hamby").cases) == 432


def test_failed_replacement_restores_previous_installation(empty_home_directory, monkeypatch):
    install_files("demo", {}, None, {"a.txt": "old"})
    rename = Path.rename

    def reject_staged_directory(path, target):
        if (path / "a.txt").read_text() == "new":
            raise PermissionError(13, "Permission denied")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", reject_staged_directory)
    with pytest.raises(ex.InputError, match="Permission denied"):
        install_files("demo", {}, None, {"a.txt": "new"})
    assert [path.read_text() for path in empty_home_directory.rglob("a.txt")] == ["old"]
