"""Serve explainerdashboard for the Hamby cases on loopback: python peer_dashboard.py DIRECTORY PORT.

It needs an older NumPy than Limewood pins, so it runs in a separate environment. The first start fits a forest like
`refit` and saves the explainer; later starts load it.
"""

import sys
from pathlib import Path

import pandas as pd
from explainerdashboard import ClassifierExplainer, ExplainerDashboard
from sklearn.ensemble import RandomForestClassifier

directory, port = Path(sys.argv[1]), int(sys.argv[2])
if is_saved := (directory / "explainer.joblib").exists():
    explainer = ClassifierExplainer.from_file(directory / "explainer.joblib")
else:
    reference, cases = (pd.read_csv(directory / f"{name}.csv", index_col=0) for name in ("reference", "cases"))
    labels = reference.pop("label")
    model = RandomForestClassifier(300, random_state=0).fit(reference, labels)
    explainer = ClassifierExplainer(model, cases.drop(columns="label"), cases.label)
dashboard = ExplainerDashboard(explainer, shap_interaction=False)  # Interactions add minutes to the first start.
if not is_saved:
    explainer.dump(directory / "explainer.joblib")
dashboard.app.run(host="127.0.0.1", port=port, dev_tools_disable_version_check=True)
