"""Typical scikit-learn pipelines with small models, fitted to the public tables."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)
from sklearn.tree import DecisionTreeClassifier

import explainers as ex

REFERENCE_ROW_COUNT = 200
BLACK_BOX_ROW_COUNT = 24  # The pages explain every reference row, which is slow for a black box.
CASE_COUNT = 12
ADULT_COLUMN_NAMES = (
    "age workclass fnlwgt education years marital occupation relationship race sex gain loss hours country income"
)
BILL_COLUMNS = ["bill_length_mm", "bill_depth_mm"]
CULMEN_COLUMNS = ["Culmen Length (mm)", "Culmen Depth (mm)"]
NUMERIC_SELECTOR = make_column_selector(dtype_include="number")
TEXT_SELECTOR = make_column_selector(dtype_exclude="number")


@cache
def read_public_table(directory, name):
    if name == "adult":
        return pd.read_csv(
            directory / "adult.data", names=ADULT_COLUMN_NAMES.split(), skipinitialspace=True, na_values="?"
        )
    if name == "penguins_raw":
        return pd.read_csv(directory / "penguins_raw.csv", parse_dates=["Date Egg"])
    if name == "glass":
        return pd.read_csv(directory / "glass_with_header.data")
    return pd.read_csv(directory / f"{name}.csv", sep=";" if name == "bank" else ",")


@dataclass(frozen=True)
class GalleryEntry:
    """A pipeline, its data and its expected treatment.

    `fallback_reason` is part of the expected note for a model that is explained as a black box. `ignored_columns` are
    the columns that are expected to get no attribution.
    """

    table: str
    target: str
    make_model: Callable[[], object]
    columns: list[str] | None = None
    prepare: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame.copy
    unit: str = "mean leaf share"
    fallback_reason: str = ""
    ignored_columns: tuple[str, ...] = ()
    unseen_level_column: str = ""  # In this column, some cases have a level that the reference lacks.


@dataclass(frozen=True)
class FittedGalleryEntry:
    model: object
    reference: pd.DataFrame
    target: pd.Series
    cases: pd.DataFrame
    truth: pd.Series

    def make_study(self):
        return ex.Study(self.model, self.reference, self.cases, target=self.target, truth=self.truth)


def make_forest_classifier():
    return ensemble.RandomForestClassifier(8, max_depth=5, random_state=0)


def make_forest_regressor():
    return ensemble.RandomForestRegressor(8, max_depth=5, random_state=0)


def make_lightgbm_classifier():
    return lightgbm.LGBMClassifier(n_estimators=8, min_child_samples=5, verbose=-1, n_jobs=1)


def make_one_hot_encoder(**options):
    return OneHotEncoder(handle_unknown="ignore", **options)


def make_default_preprocessor(**options):
    """Return a transformer that imputes all columns, scales numbers and one-hot encodes text."""
    numeric_steps = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    text_steps = make_pipeline(SimpleImputer(strategy="most_frequent"), make_one_hot_encoder())
    return make_column_transformer((numeric_steps, NUMERIC_SELECTOR), (text_steps, TEXT_SELECTOR), **options)


def make_text_transformer(encoder):
    return make_column_transformer((encoder, TEXT_SELECTOR), remainder="passthrough")


def make_ordinal_transformer():
    return make_text_transformer(OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1))


def make_target_binarizer(target, positive):
    return lambda frame: frame.assign(**{target: (frame[target] == positive).astype(int)})


def as_categories(frame):
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))


def engineer_bank_features(frame):
    frame = frame.copy()
    frame["balance"] = np.sign(frame.balance) * np.log1p(frame.balance.abs())
    frame["contacted"] = (frame.pdays > 0).astype(int)
    frame["job"] = frame.job.str.rstrip(".")
    return frame.drop(columns="pdays")


def with_ratio(frame):
    return frame.assign(ratio=frame.bill_length_mm / frame.bill_depth_mm)


def extract_date_parts(frame):
    dates = frame["Date Egg"].dt
    return np.column_stack([dates.year, dates.day_of_year])


def make_smote_pipeline():
    imblearn = pytest.importorskip("imblearn")
    return imblearn.pipeline.make_pipeline(
        make_default_preprocessor(), imblearn.over_sampling.SMOTE(random_state=0), make_forest_classifier()
    )


def make_catboost_classifier(**options):
    library = pytest.importorskip("catboost")
    return library.CatBoostClassifier(8, depth=3, verbose=0, allow_writing_files=False, thread_count=1, **options)


BANK_COLUMNS = ["age", "job", "balance", "housing", "duration", "pdays"]
CENSUS_COLUMNS = ["age", "workclass", "years", "occupation", "gain", "hours"]
GLASS_COLUMNS = ["Na", "Mg", "Al", "Ba", "Fe"]
RAW_PENGUIN_COLUMNS = ["Individual ID", "Sample Number", "Date Egg", "Comments", "Island", *CULMEN_COLUMNS]
LOG_ODDS = "log-odds"

GALLERY = {
    "imputed, one-hot, forest": GalleryEntry(
        "penguins", "species", lambda: make_pipeline(make_default_preprocessor(), make_forest_classifier())
    ),
    "sparse one-hot, xgboost": GalleryEntry(
        "adult",
        "income",
        lambda: make_pipeline(
            make_default_preprocessor(sparse_threshold=1), xgboost.XGBClassifier(n_estimators=8, n_jobs=1)
        ),
        CENSUS_COLUMNS,
        make_target_binarizer("income", ">50K"),
        LOG_ODDS,
    ),
    "ordinal, histogram boosting": GalleryEntry(
        "penguins",
        "species",
        lambda: make_pipeline(make_ordinal_transformer(), ensemble.HistGradientBoostingClassifier(max_iter=6)),
        unit=LOG_ODDS,
    ),
    "target encoder, lightgbm": GalleryEntry(
        "adult",
        "income",
        lambda: make_pipeline(make_text_transformer(TargetEncoder(shuffle=False)), make_lightgbm_classifier()),
        CENSUS_COLUMNS,
        unit=LOG_ODDS,
    ),
    "categories, lightgbm": GalleryEntry("bank", "y", make_lightgbm_classifier, BANK_COLUMNS, as_categories, LOG_ODDS),
    "log of every column": GalleryEntry(
        "glass", "Type", lambda: make_pipeline(FunctionTransformer(np.log1p), make_forest_classifier()), GLASS_COLUMNS
    ),
    "a function of the frame": GalleryEntry(
        "bank",
        "y",
        lambda: make_pipeline(
            FunctionTransformer(engineer_bank_features), make_default_preprocessor(), make_forest_classifier()
        ),
        BANK_COLUMNS,
    ),
    "frames between steps, selection": GalleryEntry(
        "bank",
        "y",
        lambda: make_pipeline(
            make_text_transformer(make_one_hot_encoder(sparse_output=False)),
            VarianceThreshold(),
            SelectKBest(k=8),
            make_forest_classifier(),
        ).set_output(transform="pandas"),
        BANK_COLUMNS,
    ),
    "union of splines and blanks": GalleryEntry(
        "penguins",
        "year",
        lambda: make_pipeline(
            make_union(make_pipeline(SimpleImputer(), SplineTransformer(3)), MissingIndicator(features="all")),
            make_forest_regressor(),
        ),
        [*BILL_COLUMNS, "body_mass_g"],
        unit="",
    ),
    "smote": GalleryEntry("bank", "y", make_smote_pipeline, BANK_COLUMNS),
    "search at the end": GalleryEntry(
        "adult",
        "income",
        lambda: make_pipeline(
            make_default_preprocessor(), GridSearchCV(make_forest_classifier(), {"max_depth": [2, 4]}, cv=2)
        ),
        CENSUS_COLUMNS,
    ),
    "log target": GalleryEntry(
        "penguins",
        "body_mass_g",
        lambda: TransformedTargetRegressor(
            make_pipeline(make_default_preprocessor(), make_forest_regressor()), func=np.log1p, inverse_func=np.expm1
        ),
        ["species", "sex", *BILL_COLUMNS],
        unit="log(1 + prediction)",
    ),
    "calibrated folds": GalleryEntry(
        "bank",
        "y",
        lambda: make_pipeline(
            make_ordinal_transformer(), CalibratedClassifierCV(make_lightgbm_classifier(), method="isotonic", cv=2)
        ),
        BANK_COLUMNS,
        unit="log-odds before calibration",
    ),
    "adaboost": GalleryEntry(
        "glass",
        "Type",
        lambda: ensemble.AdaBoostClassifier(n_estimators=8, random_state=0),
        GLASS_COLUMNS,
        unit=LOG_ODDS,
    ),
    "bagging": GalleryEntry(
        "penguins",
        "species",
        lambda: make_pipeline(make_ordinal_transformer(), ensemble.BaggingClassifier(random_state=0)),
    ),
    "soft voting": GalleryEntry(
        "glass",
        "Type",
        lambda: ensemble.VotingClassifier(
            [("forest", make_forest_classifier()), ("tree", DecisionTreeClassifier(max_depth=3, random_state=0))],
            voting="soft",
        ),
        GLASS_COLUMNS,
        unit="probability",
    ),
    "principal components": GalleryEntry(
        "glass",
        "Refractive Index",
        lambda: make_pipeline(StandardScaler(), PCA(2), make_forest_regressor()),
        GLASS_COLUMNS,
        unit="",
        fallback_reason="its PCA step mixes columns",
    ),
    "a ratio of two columns": GalleryEntry(
        "penguins",
        "sex",
        lambda: make_pipeline(FunctionTransformer(with_ratio), make_forest_classifier()),
        [*BILL_COLUMNS, "flipper_length_mm", "body_mass_g"],
        unit="probability",
        fallback_reason="its FunctionTransformer(with_ratio) step mixes columns",
    ),
    "ignored id, name and date": GalleryEntry(
        "penguins_raw",
        "Species",
        lambda: make_pipeline(
            make_column_transformer((SimpleImputer(), CULMEN_COLUMNS), (make_one_hot_encoder(), ["Island"])),
            make_forest_classifier(),
        ),
        RAW_PENGUIN_COLUMNS,
        ignored_columns=("Individual ID", "Sample Number", "Date Egg", "Comments"),
    ),
    "a date in use": GalleryEntry(
        "penguins_raw",
        "Species",
        lambda: make_pipeline(
            make_column_transformer(
                (FunctionTransformer(extract_date_parts), ["Date Egg"]), (SimpleImputer(), CULMEN_COLUMNS)
            ),
            make_forest_classifier(),
        ),
        ["Date Egg", *CULMEN_COLUMNS],
    ),
    "free text in use": GalleryEntry(
        "penguins_raw",
        "Clutch Completion",
        lambda: make_pipeline(
            make_column_transformer((TfidfVectorizer(), "Comments"), (SimpleImputer(), CULMEN_COLUMNS)),
            make_forest_classifier(),
        ),
        ["Comments", *CULMEN_COLUMNS],
        lambda frame: frame.fillna({"Comments": "No comment."}),
        unseen_level_column="Comments",
    ),
    "unseen levels": GalleryEntry(
        "adult",
        "income",
        lambda: make_pipeline(make_default_preprocessor(), make_forest_classifier()),
        ["age", "years", "country"],
        unseen_level_column="country",
    ),
    "logistic": GalleryEntry(
        "bank",
        "y",
        lambda: make_pipeline(make_default_preprocessor(), LogisticRegression()),
        BANK_COLUMNS,
        unit=LOG_ODDS,
    ),
    "ridge on a log target": GalleryEntry(
        "penguins",
        "body_mass_g",
        lambda: make_pipeline(
            make_default_preprocessor(), TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp)
        ),
        ["species", "sex", *BILL_COLUMNS],
        unit="log of the prediction",
    ),
    "catboost with categories": GalleryEntry(
        "bank", "y", lambda: make_catboost_classifier(cat_features=["job", "housing"]), BANK_COLUMNS, unit=LOG_ODDS
    ),
}


@cache
def fit_gallery_entry(directory, name):
    """Fit entry `name` to a seeded sample of its table. The cases are held-out rows, including some with missing
    values.
    """
    entry = GALLERY[name]
    frame = (
        entry.prepare(read_public_table(directory, entry.table))
        .dropna(subset=entry.target)
        .sample(frac=1, random_state=0)
    )
    x = frame[entry.columns] if entry.columns else frame.drop(columns=entry.target)
    y = frame[entry.target]
    reference_size = BLACK_BOX_ROW_COUNT if entry.fallback_reason else REFERENCE_ROW_COUNT
    reference = x.iloc[:reference_size]
    held_out = x.iloc[reference_size:]
    priority_index = held_out[held_out.isna().any(axis=1)].index[:3]
    if entry.unseen_level_column:
        is_unseen = ~held_out[entry.unseen_level_column].isin(reference[entry.unseen_level_column])
        assert is_unseen.any()
        priority_index = priority_index.union(held_out[is_unseen].index[:3])
    cases = priority_index.append(held_out.index.drop(priority_index))[:CASE_COUNT]
    model = entry.make_model().fit(reference, y.iloc[:reference_size])
    return FittedGalleryEntry(model, reference, y.iloc[:reference_size], x.loc[cases], y.loc[cases])
