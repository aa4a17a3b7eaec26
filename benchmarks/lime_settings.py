"""The measurements that docs/choosing-a-setting.md reports."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import explainers as ex
from benchmarks.datasets import iter_public_tables
from benchmarks.timing import TableRow
from explainers import LimeSettings
from explainers.methods.lime.diagnostics import get_wrong_side_mask
from explainers.methods.lime.settings import BINNED_SAMPLINGS

CLASSIC = LimeSettings(neighbours="classic")
SETTINGS_BY_TITLE = {
    "The default: `tree-score` 3": LimeSettings(),
    "`tree-score` 5": LimeSettings(bins=5),
    "`tree-score` `auto`": LimeSettings(bins="auto"),
    "`quantile` 4": LimeSettings("quantile", 4),
    "`equal` 3": LimeSettings("equal"),
    "Classic `tree-score` 3": CLASSIC,
    "Classic `quantile` 4": replace(CLASSIC, sampling="quantile", bins=4),
    "`SHARP`": ex.SHARP,
    "`kde`": LimeSettings("kde"),
    "`local` with `tree`": ex.LOCAL_TREE,
}
KEEP_RATES = (0.5, 0.75, 0.9, 0.97)
MAX_CASE_COUNT = 200  # Per public table.
SEED_COUNT = 5
STABILITY_CASE_COUNT = 40


def _compute_mse(result: ex.Explanation) -> float:
    return float(((result.prediction - result.score) ** 2).mean())


def _summarize_fit(result: ex.Explanation) -> TableRow:
    verdicts = ex.verdicts(result)
    return {
        "Poor": f"{np.mean(verdicts == 'poor'):.1%}",
        "Good": f"{np.mean(verdicts == 'good'):.0%}",
        "MSE": f"{_compute_mse(result):.5f}",
        "R²": f"{result.r2.mean():.2f}",
    }


def measure_settings() -> Iterator[TableRow]:
    """Measure the fit and sufficiency of each of `SETTINGS_BY_TITLE` on the corrected Hamby study."""
    study = ex.load_study("hamby-corrected")
    for name, settings in SETTINGS_BY_TITLE.items():
        result = ex.explain_lime(study, None, settings)
        yield {
            "Setting": name,
            **_summarize_fit(result),
            "Wrong side": str(get_wrong_side_mask(result).sum()),
            "Sufficiency": f"{ex.sufficiency(result):.4f}",
        }


def measure_studies() -> Iterator[TableRow]:
    """Compare the default setting with classic LIME and TreeSHAP on each built-in study."""
    for name in ("hamby-corrected", "hamby", "bullets", "toy", "iris"):
        study = ex.load_study(name)
        near = ex.explain_lime(study)
        classic = ex.explain_lime(study, None, CLASSIC)
        sufficiencies = (ex.sufficiency(result) for result in (near, classic, ex.explain_shap(study)))
        yield {
            "Study": f"`{name}`",
            **{
                measure: f"{text} ({_summarize_fit(classic)[measure]})"
                for measure, text in _summarize_fit(near).items()
            },
            "Wrong side": f"{get_wrong_side_mask(near).sum()} ({get_wrong_side_mask(classic).sum()})",
            "Sufficiency": f"{next(sufficiencies):.3g} ({next(sufficiencies):.3g})",
            "TreeSHAP's": f"{next(sufficiencies):.3g}",
        }


def _make_boosted_study(study: ex.Study) -> ex.Study:
    """Return a study of a gradient boosting model on the same features, except dates, which it does not accept."""
    features = study.reference[study.features].select_dtypes(exclude=["datetime", "datetimetz"]).columns
    categories = [feature for feature in study.schema if feature.levels is not None and feature.name in features]
    levels = {feature.name: pd.CategoricalDtype(feature.levels) for feature in categories}
    reference = study.reference[features].astype(levels)
    model = HistGradientBoostingClassifier(random_state=0).fit(reference, study.target)
    return ex.Study(model, reference, study.cases.loc[study.scorable_mask, features].astype(levels))


def _measure_seed_stability(study: ex.Study, cases: pd.Index) -> str:
    """Return the percentage of `cases` whose top three features are the same for all seeds, or "exact"."""
    if study.model.has_additive_trees:
        return "exact"
    results = [
        ex.explain_lime(study, cases[:STABILITY_CASE_COUNT], LimeSettings(seed=seed)) for seed in range(SEED_COUNT)
    ]
    top_features = np.array([result.order[:, :3] for result in results])
    return f"{(top_features == top_features[0]).all(axis=(0, 2)).mean():.0%}"


def measure_public_tables() -> Iterator[TableRow]:
    """Measure the default setting on each public table, with a forest, a booster and a logistic regression."""
    for name, source in iter_public_tables():
        forest = source.get_study("forest")
        for model, study in {
            "forest": forest,
            "booster": _make_boosted_study(forest),
            "logistic": source.get_study("logistic"),
        }.items():
            cases = study.select().subsample(MAX_CASE_COUNT).ids
            result = ex.explain_lime(study, cases)
            yield {
                "Table": name,
                "Model": model,
                **_summarize_fit(result),
                "Sufficiency / SHAP's": f"{ex.sufficiency(result) / ex.sufficiency(ex.explain_shap(study, cases)):.2f}",
                "Same top three": _measure_seed_stability(study, cases),
            }


def _sample_stratified_rows(study: ex.Study) -> pd.Index:
    """Return the ids of up to 40 reference rows from each fifth of the score range."""
    stratum = np.minimum(study.reference_scores[:, 1] * 5, 4).astype(int)
    rng = np.random.default_rng(0)
    return study.reference.index[np.concatenate([rng.permutation(np.flatnonzero(stratum == k))[:40] for k in range(5)])]


def measure_keep_rates() -> Iterator[TableRow]:
    """Measure each of `KEEP_RATES` on reference rows, averaged over the forests of bullets and public tables."""
    studies = [
        ex.load_study("hamby"),
        ex.load_study("bullets"),
        *(source.get_study() for _, source in iter_public_tables()),
    ]
    row_ids = [_sample_stratified_rows(study) for study in studies]
    shap_sufficiencies = [
        ex.sufficiency(ex.explain_shap(study, ids, reference=True)) for study, ids in zip(studies, row_ids)
    ]
    for rate in KEEP_RATES:
        results = [
            ex.explain_lime(study, ids, LimeSettings(keep=rate), reference=True) for study, ids in zip(studies, row_ids)
        ]
        ratios = [
            ex.sufficiency(result) / shap_sufficiency for result, shap_sufficiency in zip(results, shap_sufficiencies)
        ]
        yield {
            "Keep": str(rate),
            "Poor": f"{np.mean([np.mean(ex.verdicts(result) == 'poor') for result in results]):.1%}",
            "Good": f"{np.mean([np.mean(ex.verdicts(result) == 'good') for result in results]):.0%}",
            "R²": f"{np.mean([result.r2.mean() for result in results]):.2f}",
            "Sufficiency / TreeSHAP's": f"{np.exp(np.log(ratios).mean()):.2f}",
        }


def check_goode_conclusions() -> Iterator[TableRow]:
    """Measure the evidence for Goode's conclusions by sampling method, with her settings and cases."""
    hamby = ex.load_study("hamby")
    comparison = ex.compare_settings(hamby, ex.settings_grid(neighbours=["classic"]), with_sufficiency=False)
    top_features = {name: result.order[:, 0] for name, result in comparison.results.items()}
    for sampling, group in comparison.to_frame().groupby("sampling", sort=False):
        repeats = ex.across_seeds(hamby, LimeSettings(sampling, 4, samples=5000, draws="random")).to_frame().iloc[1]
        other_settings = [
            name for name in top_features if name.startswith(BINNED_SAMPLINGS) and not name.startswith(sampling)
        ]
        agreement = np.mean([top_features[a] == top_features[b] for a in group.setting for b in other_settings])
        bin_count_consistency = f"{group.consistency_first.mean():.0%}" if sampling in BINNED_SAMPLINGS else ""
        yield {
            "Sampling": f"`{sampling}`",
            "Best MSE": f"{group.mse.min():.4f}",
            "Best R²": f"{group.r2.max():.3f}",
            "Same first feature at another bin count": bin_count_consistency,
            "…as other kinds of bins": f"{agreement:.0%}",
            "Same first and second, 10 repeats": f"{repeats['first']:.0%}, {repeats.second:.0%}",
        }
