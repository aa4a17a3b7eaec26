"""Compile the numba kernels in advance by explaining a one-split tree, for example while a study is loading."""

import numpy as np

from explainers.methods.forest_floor.explain import explain_floor
from explainers.methods.lime.explain import get_feature_bins
from explainers.methods.lime.near.exact_effects import compute_exact_effects
from explainers.methods.lime.near.sampling import NeighbourSampler
from explainers.methods.lime.settings import LimeSettings
from explainers.methods.shap.explain import explain_shap
from explainers.models.forest import Forest, Tree
from explainers.models.tree_model import TreeModel
from explainers.studies.study import Study

ROW_COUNT = 64


def warm_up_kernels() -> None:
    """Compile or load every kernel that the three methods use for one case of a forest with default settings."""
    study = _make_stump_study()
    settings = LimeSettings()
    sampler = NeighbourSampler.from_rows(study, settings, get_feature_bins(study, settings), study.case_rows)
    compute_exact_effects(sampler, output=0)  # The rest of LIME uses no kernel, and has slow imports.
    explain_floor(study)
    explain_shap(study)


def _make_stump_study() -> Study:
    stump = Tree(
        left=np.array([1, -1, -1]),
        right=np.array([2, -1, -1]),
        column=np.zeros(3),
        threshold=np.zeros(3),
        cover=np.array([2, 1, 1]),
        value=np.array([[0.5], [0], [1]]),
    )
    model = TreeModel(Forest.of([stump]), classes=(), unit="", description="A stump", owner=np.arange(1))
    rows = np.linspace(-1, 1, ROW_COUNT)[:, None]
    return Study(model, rows, rows[:1]).with_private_cache()
