"""Convert the query of a bookmarked URL from an earlier format to the current one."""

URL_VERSION = "3"
DEFAULT_SCORE_CLASS = "default"  # As the key `score_class`: `score` in a condition ignores the selected class.


def migrate_query(default_study: str, query: dict[str, str]) -> dict[str, str]:
    """Return `query` in the current format. `default_study` is the key of the study on which the server opens."""
    if query.get("v") == "1":
        # Format 1 had only classic LIME, and no corrected study.
        study = default_study.removesuffix("-corrected")
        query = {"neighbours": "classic", "lab.neighbours": "classic", "study": study} | query | {"v": "2"}
    if query.get("v") == "2":
        # In format 2, `score` in a condition did not follow the selected class.
        uses_score = any("score" in query.get(key, "").casefold() for key in ("cohort", "forest.against"))
        if uses_score and query.get("label"):
            query = query | {"score_class": DEFAULT_SCORE_CLASS}
        query = query | {"v": URL_VERSION}
    return query
