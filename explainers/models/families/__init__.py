"""The built-in model families, in order of precedence."""

from explainers.models.families.boosters.catboost import CatBoost
from explainers.models.families.boosters.lightgbm import LightGBM
from explainers.models.families.boosters.xgboost import XGBoost
from explainers.models.families.builtin import InternalModel, PredictionFunction
from explainers.models.families.delegating import EstimatorWrapper
from explainers.models.families.r.random_forest import RRandomForest
from explainers.models.families.r.ranger import Ranger
from explainers.models.families.sklearn.ensembles import AdaBoost, Bagging, MulticlassStrategy, Stacking, Voting
from explainers.models.families.sklearn.gradient_boosting import GradientBoosting, HistGradientBoosting
from explainers.models.families.sklearn.linear import SklearnLinear
from explainers.models.families.sklearn.outlier_detection import OutlierDetector
from explainers.models.families.sklearn.output_wrappers import (
    CalibratedClassifier,
    ThresholdClassifier,
    TransformedTarget,
)
from explainers.models.families.sklearn.pipeline import Pipeline
from explainers.models.families.sklearn.trees import SklearnTrees
from explainers.models.family import FAMILIES, Family

# The first family whose `takes` accepts a model handles it. `register` inserts a user's family before all of these.
BUILTIN_FAMILIES: tuple[type[Family], ...] = (
    XGBoost,
    Voting,
    TransformedTarget,
    ThresholdClassifier,
    SklearnLinear,
    HistGradientBoosting,
    GradientBoosting,
    InternalModel,
    Ranger,
    RRandomForest,
    Pipeline,
    EstimatorWrapper,
    OutlierDetector,
    LightGBM,
    PredictionFunction,
    CatBoost,
    CalibratedClassifier,
    MulticlassStrategy,
    Stacking,
    Bagging,
    AdaBoost,
    SklearnTrees,
)
FAMILIES.extend(BUILTIN_FAMILIES)
