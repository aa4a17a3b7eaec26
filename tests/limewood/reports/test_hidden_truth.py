"""Reports distinguish a hidden truth from one that was never known."""

import pytest

import explainers as ex
import limewood

PAIR = "Set A/Known 1/Known 2"


def make_reports(study):
    return [limewood.case_report(study, 40), limewood.bullet_report(ex.explain_bullets(study, PAIR))]


def test_reports_describe_removed_truth_as_hidden(bullets):
    """Row 96: presenter mode passes `without_truth()` to the reports."""
    hidden = bullets.without_truth()
    for report in make_reports(hidden):
        assert "The recorded truth is: hidden." in report
    with pytest.raises(ex.InputError, match="The truth of these cases is hidden"):
        ex.performance(hidden.where("ccf > 0.4"))


def test_reports_describe_absent_truth_as_not_known(iris):
    unlabelled = iris.without_truth().with_cases(iris.cases[iris.features]).without_truth()
    assert "The recorded truth is: not known." in limewood.case_report(unlabelled, unlabelled.ids[0])
    with pytest.raises(ex.InputError, match="not known"):
        ex.performance(unlabelled)
