"""Operations on individual cases: search, guided tours, edits and counterfactuals."""
