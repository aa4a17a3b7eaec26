"""The notes of chunks merge into those of one call, and count every row that a result excludes."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from explainers.core.notes import Note, NoteKind, describe_outside_reference, merge_notes
from explainers.methods import batch
from explainers.models.training.model_spec import ModelSpec
from tests.support.helpers import EXPLAIN_FUNCTIONS, fit_forest, make_mixed_dataset, make_numeric_dataset

FAST_SETTINGS = ex.LimeSettings(samples=256)
CHUNK_SIZE = 128


@pytest.fixture(autouse=True)
def minimum_chunk_size(monkeypatch):
    monkeypatch.setattr(batch, "CHUNK_CELL_COUNT", 1)


@pytest.fixture
def outlier_study():
    """Two chunks of scorable cases plus one. Each chunk is outside the reference range in an earlier feature."""
    x, y = make_numeric_dataset(2 * CHUNK_SIZE + 2)
    cases = x.copy()
    cases.loc[0] = np.inf
    cases.loc[[1, 2], "x3"] = 50
    cases.loc[CHUNK_SIZE + 5, "x1"] = 50
    cases.loc[2 * CHUNK_SIZE + 1, "x0"] = 50
    return ex.Study(fit_forest(x, y, 3), x, cases)


@pytest.fixture
def two_tree_study():
    """A study with two trees, the ids of the rows that are in both bags, and the ids of the other rows."""
    x, y = make_mixed_dataset(600)
    study = ex.Study(ModelSpec(options={"n_estimators": 2}), x, target=y)
    in_bag_ids = study.model.bag.in_bag_mask.all(axis=0)
    return study, study.reference.index[in_bag_ids].tolist(), study.reference.index[~in_bag_ids].tolist()


def get_unchunked_notes(study, cases=None, reference=False):
    results = [
        ex.explain_lime(study, cases, FAST_SETTINGS, reference=reference),
        ex.explain_shap(study, cases, reference=reference),
        ex.explain_floor(study, cases, reference=reference),
    ]
    return list(dict.fromkeys(note for result in results for note in result.notes))


def test_note_keeps_attributes_when_pickled():
    note = pickle.loads(pickle.dumps(describe_outside_reference(2, {3: "size", 0: "age"})))
    assert note == (
        "2 cases lie outside the reference range in age, size. The model gets the true value; bins use the outer one."
    )
    assert (note.kind, note.row_count, note.feature_titles) == (NoteKind.OUTSIDE_REFERENCE, 2, {0: "age", 3: "size"})


def test_merging_counted_notes_without_rule_raises():
    note = Note.from_text(NoteKind.SELF_COMPARISON, "Left out: 1 case.", 1)
    with pytest.raises(NotImplementedError, match="SELF_COMPARISON"):
        merge_notes([note, note])


def test_chunked_notes_equal_unchunked_notes(outlier_study):
    notes = ex.write_explanations(outlier_study, io.BytesIO(), settings=FAST_SETTINGS)
    assert notes == get_unchunked_notes(outlier_study)
    assert notes[1].startswith("4 cases lie outside the reference range in x0, x1, x3.")


def test_single_case_wording_depends_on_whole_result(outlier_study):
    cases = [*range(3, CHUNK_SIZE + 3), 2 * CHUNK_SIZE + 1]
    notes = ex.write_explanations(outlier_study, io.BytesIO(), ["lime"], cases, settings=FAST_SETTINGS)
    assert notes[0].startswith("1 case lies outside")
    assert ex.write_explanations(outlier_study, io.BytesIO(), ["lime"], cases[-1:], settings=FAST_SETTINGS)[
        0
    ].startswith("This case")


@pytest.mark.slow
def test_black_box_notes_with_numbers_are_merged():
    x, _ = make_numeric_dataset(70, 2)
    study = ex.Study(lambda rows: np.ones(len(rows)), x)
    notes = ex.write_explanations(study, io.BytesIO(), ["lime", "LIME", "shap"], settings=FAST_SETTINGS)
    assert notes == [
        "The model is constant on the samples around 70 cases, so every weight is zero.",
        "Estimated by shap's permutation explainer; the base is the mean over 100 seeded draws from the reference.",
    ]


@pytest.mark.slow
def test_notes_are_merged_on_cluster(outlier_study):
    distributed = pytest.importorskip("distributed")

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        notes = ex.write_explanations(
            outlier_study, io.BytesIO(), settings=FAST_SETTINGS, scheduler=cluster.scheduler_address
        )
    assert notes == get_unchunked_notes(outlier_study)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("methods", [["floor"], None])
def test_run_continues_after_chunk_without_out_of_bag_rows(two_tree_study, tmp_path, suffix, methods):
    study, in_bag_ids, out_of_bag_ids = two_tree_study
    assert len(in_bag_ids) > CHUNK_SIZE
    cases = in_bag_ids + out_of_bag_ids
    path = tmp_path / f"out.{suffix}"
    notes = ex.write_explanations(
        study, path, methods, cases, settings=None if methods else FAST_SETTINGS, reference=True
    )
    unchunked = ex.explain_floor(study, cases, reference=True)
    assert notes == (list(unchunked.notes) if methods else get_unchunked_notes(study, cases, True))
    assert f"Left out: {len(in_bag_ids)} rows never out of bag." in notes
    table = pd.read_parquet(path) if suffix == "parquet" else pd.read_csv(path, float_precision="round_trip")
    np.testing.assert_array_equal(table.weight[table.method == "floor"], unchunked.to_frame().weight)


def test_no_out_of_bag_rows_raises_before_writing(two_tree_study):
    study, in_bag_ids, _ = two_tree_study
    buffer = io.BytesIO()
    with pytest.raises(ex.InputError, match="in the bag of every tree"):
        ex.write_explanations(study, buffer, cases=in_bag_ids, reference=True)
    assert buffer.getvalue() == b""


@pytest.mark.parametrize("explain", EXPLAIN_FUNCTIONS)
def test_missing_value_stays_missing_in_long_table(two_tree_study, explain):
    study, *_ = two_tree_study
    case = study.cases.index[study.cases["size"].isna()][0]
    table = explain(study, [case]).to_frame().set_index("feature")
    assert table.value.isna().to_dict() == {name: name == "size" for name in table.index}
    assert "size" in table.index


@pytest.fixture
def incomplete_study():
    """A study of 100 cases, of which 3 cannot be scored and 10 have no label. One case is in both groups."""
    x, y = make_numeric_dataset(100)
    labels = pd.Series(np.where(y > 0, "yes", "no"))
    cases = x.assign(side=np.where(x.x3 > 0, "left", "right"))
    cases.loc[:2, x.columns] = np.inf
    truth = labels.mask(labels.index.isin(range(2, 12)))
    return ex.Study(fit_forest(x, labels), x, cases, target=labels, truth=truth)


def test_performance_counts_each_excluded_case_once(incomplete_study):
    result = ex.performance(incomplete_study)
    assert result.notes == (
        "Left out: 3 cases that cannot be scored. In case 0, x0 is 'inf', which is not a finite number.",
        "Left out: 9 cases whose truth is not known.",
    )
    assert len(result.ids) + sum(note.row_count for note in result.notes) == 100


def test_performance_accounts_for_every_hamby_case(hamby):
    result = ex.performance(hamby)
    assert {note.kind: note.row_count for note in result.notes} == {
        NoteKind.UNSCORABLE: 68,
        NoteKind.SELF_COMPARISON: 33,
    }
    assert len(result.ids) == 432 - 68 - 33


def test_out_of_bag_performance_counts_unlabelled_rows():
    x, y = make_numeric_dataset(100)
    study = ex.Study(fit_forest(x, y, 40), x, target=y.mask(y.index < 7))
    result = ex.performance(study, out_of_bag=True)
    assert "Left out: 7 rows whose truth is not known." in result.notes
    assert len(result.ids) == 93


def test_fairness_and_lab_report_excluded_cases(incomplete_study):
    (unscorable,) = incomplete_study.select().notes
    assert ex.fairness(incomplete_study, "side").notes == (
        unscorable,
        "Left out of the figures that need the truth: 9 cases whose truth is not known.",
    )
    assert ex.across_seeds(incomplete_study, FAST_SETTINGS, seeds=2).notes == (unscorable,)
    assert ex.logistic_check(incomplete_study, [FAST_SETTINGS]).notes == (unscorable,)
