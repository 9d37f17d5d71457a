"""Balanced accuracy of the default classifiers and of tuned baselines, over many cohorts.

    python benchmarks/accuracy.py DIRECTORY {development,held-out,simulations} [--jobs N]

The defaults were chosen on `development`, and on `simulations` with other seeds than the ones used here.
"""

import argparse
from pathlib import Path

import cohorts
import pandas as pd
import simulations
from joblib import Parallel, delayed
from sklearn.metrics import balanced_accuracy_score

from omicsint.models import DeepIDA, DeepMKL, MKLClassifier

TASK_GROUPS = {
    "development": cohorts.DEVELOPMENT_TASKS,
    "held-out": cohorts.HELD_OUT_TASKS,
    "simulations": list(simulations.SIMULATIONS),
}
CLASSIFIERS = {"Deep IDA": DeepIDA, "MKL": MKLClassifier, "Deep MKL": DeepMKL}
BASELINES = ("ridge", "svm", "forest")


def score_split(task: str, split: cohorts.Split, seed: int) -> dict[str, object]:
    """Return the test balanced accuracy of each classifier and baseline."""
    predicted_labels = {}
    for name, classifier_class in CLASSIFIERS.items():
        model = classifier_class(random_state=seed, progress=False).fit(*split.select_samples(split.train_mask))
        predicted_labels[name] = model.predict(split.X_test)
    predicted_labels |= {name: cohorts.predict_with_baseline(name, split) for name in BASELINES}
    scores = {name: balanced_accuracy_score(split.y_test, y_pred) for name, y_pred in predicted_labels.items()}
    return {"task": task, **scores}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of cohorts")
    parser.add_argument("tasks", choices=TASK_GROUPS)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    seeds = range(100, 105) if options.tasks == "simulations" else range(100, 101)  # Five draws, or five folds.
    jobs = (
        delayed(score_split)(task, split, seed)
        for task in TASK_GROUPS[options.tasks]
        for seed, split in enumerate(cohorts.iter_splits(options.data, task, seeds))
    )
    table = pd.DataFrame(Parallel(options.jobs)(jobs)).groupby("task", sort=False).mean()
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
