"""The built-in studies `toy` and `iris`."""

import numpy as np
import pandas as pd

from explainers.models.training.model_spec import ModelSpec
from explainers.runtime.cache import SHARED_CACHE, Arrays
from explainers.studies.metadata import load_builtin_metadata
from explainers.studies.study import Study

TOY_ROW_COUNT = 5500
TOY_REFERENCE_ROW_COUNT = 5000  # The remaining rows are the cases.


def load_toy(model: str | None = None) -> Study:
    """Return the study of a random forest on simulated data with y = x1² + sin(π x2) + 2 x3 x4 + noise.

    x5 and x6 are irrelevant. `model` is as in `load_builtin_metadata`.
    """
    metadata, glossary = load_builtin_metadata("toy", model)
    rng = np.random.default_rng(0)
    names = [f"x{j}" for j in range(1, 7)]
    index = range(1, TOY_ROW_COUNT + 1)
    table = pd.DataFrame(rng.standard_normal((TOY_ROW_COUNT, len(names))), index, names)
    noise = 0.5 * rng.standard_normal(TOY_ROW_COUNT)
    table["y"] = table.x1**2 + np.sin(np.pi * table.x2) + 2 * table.x3 * table.x4 + noise
    options = {"n_estimators": 500, "max_samples": 1500, "max_features": 2}
    options |= {"min_samples_leaf": 1, "min_samples_split": 6}
    reference = table[:TOY_REFERENCE_ROW_COUNT]
    cases = table[TOY_REFERENCE_ROW_COUNT:]
    return Study(ModelSpec(options=options), reference, cases, target="y", glossary=glossary, metadata=metadata)


def load_iris(model: str | None = None) -> Study:
    """Return the study of a random forest on Fisher's iris data, with every fifth flower held out as a case.

    `model` is as in `load_builtin_metadata`.
    """
    metadata, glossary = load_builtin_metadata("iris", model)

    def read_dataset() -> Arrays:
        from sklearn import datasets

        iris = datasets.load_iris()
        return {"rows": iris.data, "species": iris.target_names[iris.target]}

    # The disk cache avoids importing scikit-learn at later starts.
    arrays = SHARED_CACHE.get_or_compute(("iris",), read_dataset, always_persist=True)
    table = pd.DataFrame(arrays["rows"], range(1, 151), list(glossary)).assign(species=arrays["species"])
    reference, cases = table[table.index % 5 != 0], table[table.index % 5 == 0]
    model_spec = ModelSpec(options={"n_estimators": 500})
    return Study(model_spec, reference, cases, target="species", glossary=glossary, metadata=metadata)
