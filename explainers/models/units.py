"""The units of scores and attributions. The empty string is the unit of a regression's target."""

VOTE_FRACTION = "share of votes"
LEAF_PROPORTION = "mean leaf share"
PROBABILITY = "probability"
LOG_ODDS = "log-odds"
DECISION_FUNCTION = "decision function"
CLASS_INDICATOR = "predicted class (1) or not (0)"
LOG_PREDICTION = "log of the prediction"
TRANSFORMED_PREDICTION = "transformed prediction"
UNCALIBRATED_SUFFIX = "before calibration"


def get_score_total(unit: str) -> float:
    """Return the sum of two classes' scores in `unit`: 0 for log-odds and decision functions, and otherwise 1."""
    return 0.0 if unit.startswith((LOG_ODDS, DECISION_FUNCTION)) else 1.0


def format_uncalibrated_unit(unit: str) -> str:
    return f"{unit} {UNCALIBRATED_SUFFIX}"


def is_intermediate_unit(unit: str, score_unit: str) -> bool:
    """Return whether attributions in `unit` sum to a value that the model still transforms into `score_unit`."""
    return unit not in (score_unit, VOTE_FRACTION, LEAF_PROPORTION)
