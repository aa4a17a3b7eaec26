"""LIME: draw samples, score them, weight and encode them for a case, select features and fit a surrogate."""
