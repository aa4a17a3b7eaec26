"""A fitted forest with many classes stores its node values sparsely, and gives the same results as a dense one."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import explainers as ex
from explainers.models.training.model_spec import ModelSpec
from explainers.models.tree_model import TreeModel
from explainers.models.trees.sparse_values import SparseValues
from tests.support.helpers import make_numeric_dataset

TREE_COUNT = 23


@pytest.fixture(scope="module")
def sparse_and_dense():
    """Studies of the same forest: fitted by Limewood in batches (sparse), and by scikit-learn in one call (dense)."""
    features, target = make_numeric_dataset()
    labels = np.array(list("abcdefghijklmnopqrst"))[np.argsort(np.argsort(np.asarray(target))) % 20]
    options = {"n_estimators": TREE_COUNT, "min_samples_leaf": 2}
    dense_forest = RandomForestClassifier(**options, random_state=0).fit(features, labels)
    return [
        ex.Study(model, features, features[:6], target=labels) for model in (ModelSpec(options=options), dense_forest)
    ]


def test_sparse_forest_matches_dense_forest_in_less_memory(sparse_and_dense):
    sparse, dense = (study.model.trees for study in sparse_and_dense)
    np.testing.assert_array_equal(np.asarray(sparse.forest.value), dense.forest.value)
    np.testing.assert_array_equal(sparse.bag.in_bag_mask, dense.bag.in_bag_mask)
    assert sparse_and_dense[0].model_fingerprint == sparse_and_dense[1].model_fingerprint
    assert sum(array.nbytes for array in sparse.forest.stored_values.values()) < dense.forest.value.nbytes / 2


@pytest.mark.parametrize(
    "measure",
    [
        lambda study: study.scores,
        lambda study: ex.explain_lime(study).weights,
        lambda study: ex.explain_shap(study, label="c").weights,
        lambda study: ex.explain_floor(study, reference=True).weights,
        lambda study: ex.explain_floor(study, leaves="votes").weights,
        lambda study: ex.sufficiency(ex.explain_floor(study), 2),
        lambda study: ex.tree_path(study, study.ids[0], 3).value,
    ],
)
def test_sparse_and_dense_results_are_identical(sparse_and_dense, measure):
    np.testing.assert_array_equal(*map(measure, sparse_and_dense))


def test_tied_votes_go_to_first_class(sparse_and_dense):
    study = sparse_and_dense[0]
    leaves = [ex.tree_votes(study, study.ids[0], label=label).to_numpy() for label in study.classes]
    fractions = np.bincount(np.argmax(leaves, axis=0), minlength=len(study.classes)) / TREE_COUNT
    votes = [ex.explain_floor(study, study.ids[:1], label=label, leaves="votes") for label in study.classes]
    assert [result.parts.score[0] for result in votes] == pytest.approx(fractions)


def test_digest_depends_on_sparse_values(sparse_and_dense):
    model = sparse_and_dense[0].model.trees
    doubled = SparseValues.from_dense(2 * np.asarray(model.forest.value))
    assert replace(model, forest=replace(model.forest, value=doubled)).digest != model.digest


@pytest.mark.parametrize("name", ["first_entry", "entry_output"])
def test_out_of_bounds_entries_are_rejected(sparse_and_dense, name):
    arrays = sparse_and_dense[0].model.trees.to_arrays()
    with pytest.raises(ex.InputError, match="damaged"):
        TreeModel.from_arrays(arrays | {name: arrays[name] + 1})
