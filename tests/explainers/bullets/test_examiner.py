"""The tools of a firearms examiner: narratives, counterfactuals, case search and bullet comparisons."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier

import explainers as ex
from explainers.bullets.lands import require_land_pairs
from explainers.cases.search import find_cases, get_default_case
from explainers.narratives.cases import format_case_title
from tests.support.helpers import EXPLAIN_FUNCTIONS, fit_forest, make_mixed_dataset, make_numeric_dataset

NUMBER_PATTERN = r"[-+]?\d+\.?\d*(?:e-\d+)?"


def parse_percentage(text):
    return {"under 1%": 0.003, "over 99%": 0.997}.get(text) or float(text[:-1]) / 100


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hamby", "bullets"])
def test_narrative_agrees_with_explanations(request, name):
    study = request.getfixturevalue(name)
    lime, shap, floor = (explain(study) for explain in EXPLAIN_FUNCTIONS)
    names = {feature.title: feature.name for feature in study.schema}
    top_features = [
        {
            case: {(f, w > 0) for f, w in row.dropna().sort_values(key=abs)[-3:].items()}
            for case, row in r.weights.iterrows()
        }
        for r in (lime, shap, floor)
    ]
    for case, weights in shap.weights.iterrows():
        narrative, score = ex.plain_words(study, case), shap.score[case]
        score_text, predicted_class = re.search(
            rf"score of ({NUMBER_PATTERN}):.*calls this case “(.*)”", narrative["score"][0]
        ).groups()
        assert abs(float(score_text) - score) <= 0.00501
        assert predicted_class == ("match" if score >= 0.5 else "non-match")
        assert (float(score_text) >= 0.5) == (score >= 0.5)
        for sentence, sign, direction in zip(narrative["pushes"], (1, -1), ("towards “match”", "away from “match”")):
            attributions = re.findall(
                rf"(?:: |, | and )([^(]+) = ({NUMBER_PATTERN})[^(]* \(({NUMBER_PATTERN})\)", sentence
            )
            ranked = (weights * sign).sort_values(ascending=False)
            assert direction in sentence
            assert [names[title] for title, _, _ in attributions] == list(ranked.index[: len(attributions)])
            assert attributions or ranked.iloc[0] <= 0.02 * weights.abs().max()
            for title, value, text in attributions:
                assert float(value) == pytest.approx(study.cases[names[title]][case], rel=0.0051)
                assert float(text) * sign > 0
                assert float(text) == pytest.approx(weights[names[title]], rel=0.051)
        for sentence in narrative["values"]:
            title, text, *percentages = re.match(
                rf"(.*) is ({NUMBER_PATTERN}).*higher than in (.*) of known “match” cases and (.*) of known “non",
                sentence,
            ).groups()
            value = study.cases[names[title]][case]
            assert float(text) == pytest.approx(value, rel=0.0051)
            fractions_below = (study.reference[names[title]] < value).groupby(study.target).mean()
            assert list(map(parse_percentage, percentages)) == pytest.approx(
                fractions_below[["TRUE", "FALSE"]].tolist(), abs=0.00501
            )
        agreed_text = re.split("; | \\(|\\.$", narrative["trust"][0].partition("agree on ")[2])[0]
        assert {names[title] for title in re.split(", | and ", agreed_text) if title in names} == {
            f for f, _ in set.intersection(*(top[case] for top in top_features))
        }
        verdict, prediction_text = re.search(
            rf"fit is (\w+).*ends at ({NUMBER_PATTERN})", narrative["trust"][-1]
        ).groups()
        gap = abs(lime.prediction[case] - score)
        is_poor = gap > 0.2 or (lime.prediction[case] >= 0.5) != (score >= 0.5)
        assert verdict == ("poor" if is_poor else "good" if gap <= 0.1 and lime.r2[case] >= 0.5 else "rough")
        assert abs(float(prediction_text) - lime.prediction[case]) <= 0.00501
        text = " ".join(sentence for sentences in narrative.values() for sentence in sentences)
        assert not re.search("probab|identif|chance|likel", text)
        assert bool(narrative["caveats"]) == (name == "hamby") or "Fine-detail" not in text


@pytest.mark.parametrize("name", ["hamby", "iris"])
@pytest.mark.slow
def test_smallest_flip_changes_predicted_class(request, name):
    study = request.getfixturevalue(name)
    low, high = study.reference[study.features].min(), study.reference[study.features].max()
    for case in study.select().ids:
        flip = ex.smallest_flip(study, case)
        edited = ex.what_if(study, case, flip.changes)
        before, after = (
            study.predict_classes(study.scores[[study.cases.index.get_loc(case)]])[0],
            study.predict_classes(edited.scores)[0],
        )
        assert before != after
        output_index = 1 if len(study.classes) == 2 else after
        assert (flip.call, flip.scored) == (study.get_class_title(after), study.get_class_title(output_index))
        assert flip.score == edited.scores[0, output_index]
        assert all(low[feature] <= value <= high[feature] for feature, value in flip.changes.items())


def test_smallest_flip_is_minimal_or_none():
    x, _ = make_mixed_dataset()
    study = ex.Study(
        lambda rows: 1.0 * ((rows["count"] >= 12) & (rows.colour == "red")),
        x,
        x[:1].assign(count=5, colour="blue"),
        target=x.sealed,
    )
    assert ex.smallest_flip(study, "0").changes == {"count": 12, "colour": "red"}
    assert ex.smallest_flip(ex.Study(lambda rows: 1.0 * (rows["count"] > 99), x, target=x.sealed), "0") is None


def test_similar_cases_are_ranked_by_shared_leaves():
    x, y = make_numeric_dataset()
    model, case = fit_forest(x, y > 0), make_numeric_dataset(1, seed=5)[0]
    result = ex.similar_cases(ex.Study(model, x, case, target=y > 0), "0")
    shared = pd.Series((model.apply(x) == model.apply(case)).mean(axis=1)).nlargest(8)
    assert (result.id.tolist(), result.shared.tolist()) == (list(map(str, shared.index)), shared.tolist())
    assert result.truth.tolist() == list(map(str, y[shared.index] > 0))


@pytest.mark.parametrize(("label", "output_index"), [(None, 1), ("FALSE", 0), ("TRUE", 1)])
def test_smallest_flip_reports_score_of_selected_class(bullets, label, output_index):
    match = bullets.cases.index[np.nanargmax(bullets.scores[:, 1])]
    flip = ex.smallest_flip(bullets, match, label=label)
    assert (flip.call, flip.scored) == (bullets.get_class_title(0), bullets.get_class_title(output_index))
    assert flip.score == ex.what_if(bullets, match, flip.changes).scores[0, output_index]


def test_smallest_flip_starts_from_edited_values():
    x, _ = make_mixed_dataset()
    case = x[:1].assign(count=5, colour="blue")
    study = ex.Study(lambda rows: 1.0 * ((rows["count"] >= 12) & (rows.colour == "red")), x, case, target=x.sealed)
    assert ex.smallest_flip(ex.what_if(study, "0", {"colour": "red"}), "0").changes == {"count": 12}


def test_similar_cases_report_score_of_selected_class(iris):
    case = iris.cases.index[0]
    default = ex.similar_cases(iris, case)
    labelled = ex.similar_cases(iris, case, label="virginica")
    assert default.id.tolist() == labelled.id.tolist()
    assert labelled.score.max() < 0.1 < 0.9 < default.score.min()


@pytest.mark.parametrize("name", ["bullets", "iris"])
def test_search_finds_case_by_id_or_title_under_any_filter(request, name):
    study = request.getfixturevalue(name)
    case_index = study.cases.index.get_loc("15")
    assert case_index not in find_cases(study, "wrong")
    for search in ("15", "case 15", " Case 15 ", format_case_title(study, case_index)):
        assert find_cases(study, "all", search).tolist().count(case_index) == 1
        first, *others = find_cases(study, "wrong", search)
        assert first == case_index
        assert set(others) <= set(find_cases(study, "wrong"))


def test_search_prefers_id_with_case_prefix():
    x, y = make_numeric_dataset()
    study = ex.Study(fit_forest(x, y), x, x[:3].set_axis(["7", "Case 7", "b"]))
    assert find_cases(study, search="case 7").tolist() == [1, 0]
    assert find_cases(study, search="Case Case 7").tolist() == [1]


def test_leave_one_out_score_equals_score_without_land(bullets):
    result = ex.explain_bullets(bullets, ("set a", "Known 2", "known 1"))
    for bullet, land, score, phase in result.without.itertuples(index=False):
        cases = bullets.cases
        drop_mask = (cases.bullet1.eq(bullet) & cases.land1.eq(land)) | (
            cases.bullet2.eq(bullet) & cases.land2.eq(land)
        )
        expected = ex.explain_bullets(bullets.with_cases(cases[~drop_mask]), result.pair["name"])
        assert (expected.score, expected.pair.phase) == (pytest.approx(score), phase)
    assert len(result.without) == 12


def test_bullet_words_report_counts_and_no_decision(bullets):
    result, table = ex.explain_bullets(bullets, "Set B/Known 1/Known 2"), ex.bullet_scores(bullets)
    narrative, others = ex.bullet_words(result), table[~table.itself & (table["name"] != "Set B/Known 1/Known 2")]
    for sentence, truth in zip(narrative["others"], ("match", "non-match")):
        other_scores = others.score[others.truth == truth]
        assert re.findall(r"\d+", sentence) == list(
            map(str, (len(other_scores), (other_scores < result.score).sum(), (other_scores >= result.score).sum()))
        )
    assert f"{result.score:.2f}" in narrative["score"][0]
    assert narrative["pushes"][0].startswith("Pushing towards “match”: ")
    assert "no call" in narrative["others"][2]


def test_bullet_scores_are_invariant_to_pair_order(bullets):
    cases = bullets.cases.copy()
    swap_mask = (np.arange(len(cases)) % 2 == 1) & (cases.bullet1 != cases.bullet2)
    cases.loc[swap_mask, ["bullet1", "bullet2"]] = cases.loc[swap_mask, ["bullet2", "bullet1"]].to_numpy()
    cases.loc[swap_mask, ["land1", "land2"]] = cases.loc[swap_mask, ["land2", "land1"]].to_numpy()
    pd.testing.assert_frame_equal(ex.bullet_scores(bullets.with_cases(cases, bullets.truth)), ex.bullet_scores(bullets))


def test_explain_bullets_errors_state_reason(bullets):
    with pytest.raises(ex.InputError, match="no phase with 3"):
        ex.explain_bullets(bullets.with_cases(bullets.cases.query("land1 < 3")), "Set A/Known 1/Known 2")
    with pytest.raises(ex.InputError, match="no single bullet pair"):
        ex.explain_bullets(bullets, "Known 1/Known 2")
    x = bullets.reference[:500]
    boosted = ex.Study(GradientBoostingClassifier(n_estimators=5).fit(x, bullets.target[:500]), x, bullets.cases)
    with pytest.raises(ex.InputError, match="log-odds"):
        _ = ex.explain_bullets(boosted, "Set A/Known 1/Known 2").by_feature


def test_hamby_filters_search_and_default_case(hamby):
    assert hamby.cases.index[find_cases(hamby, "missed")].tolist() == ["16", "27", "69"]
    assert [len(find_cases(hamby, only)) for only in ("all", "right", "wrong", "false")] == [364, 283, 48, 45]
    assert len(find_cases(hamby, "near")) == hamby.cases.rfscore.between(0.4 - 1e-9, 0.6 + 1e-9).sum()
    assert hamby.cases.index[find_cases(hamby, search="33")[0]] == "33"
    assert hamby.cases.index[find_cases(hamby, search="set 1 known 1 land 2 vs known 2 land 2")].tolist() == ["16"]
    assert not require_land_pairs(hamby).itself[get_default_case(hamby)]


@pytest.mark.parametrize(("true_value", "false_value"), [("TRUE", "FALSE"), (True, False), ("yes", "No"), (1.0, 0.0)])
def test_same_barrel_accepts_any_boolean_representation(bullets, true_value, false_value):
    cases = bullets.cases.assign(samesource=None, same_barrel=false_value).astype({"same_barrel": object})
    pair = require_land_pairs(bullets).pair.to_numpy()
    cases.loc[pair == 1, "same_barrel"] = true_value
    cases.loc[pair == 0, "samesource"] = "FALSE"
    truth = ex.bullet_scores(bullets.with_cases(cases, "samesource")).truth
    assert truth.tolist() == ["match" if number == 1 else "non-match" for number in truth.index]
