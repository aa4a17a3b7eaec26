"""Groups of land-pair features that are nearly redundant."""

from explainers.studies.study import Study

FEATURE_GROUPS = {
    "correlation": ["ccf", "rough_cor"],
    "distance": ["D", "sd_D"],
    "striae": ["matches", "mismatches", "cms", "non_cms", "sum_peaks"],
}


def get_bullet_feature_groups(study: Study) -> dict[str, list[str]]:
    """Return `FEATURE_GROUPS` if `study` has exactly the nine land-pair features, and otherwise an empty dict."""
    grouped_features = {feature for features in FEATURE_GROUPS.values() for feature in features}
    return FEATURE_GROUPS if set(study.features) == grouped_features else {}
