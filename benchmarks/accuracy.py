"""Held-out accuracy on real tables of the default selection, the textbook Lasso and gradient boosting.

python benchmarks/accuracy.py [--tables further|fresh] [--only ames,Auto] [--models default,textbook,boosting]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from real_tables import DECOY_PREFIX, TrainTestSplit, add_split_arguments, generate_splits
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss

import shortlist

SETTINGS_BY_MODEL = {"default": {}, "textbook": {"penalty": "lasso", "rule": "1se", "shapes": False}}
MIN_PROBABILITY = 1e-5
BOOSTING_SEED_COUNT = 3
BOOSTING_PARAMETERS = {
    "max_leaf_nodes": 8,
    "learning_rate": 0.06,
    "max_features": 0.5,
    "early_stopping": True,
    "max_iter": 1000,
}
# scikit-learn's boosting accepts no more levels than this, and cannot bin a column with no observed value.
MAX_BOOSTING_LEVELS = 255
MIN_OBSERVED_VALUES = 10


def get_event_level(split: TrainTestSplit) -> object:
    """Return the greater level of a binary outcome in `split`; None if the outcome is continuous."""
    values = split.train[split.outcome].unique()
    return max(values) if len(values) == 2 else None


def compute_deviance_explained(split: TrainTestSplit, predictions: np.ndarray) -> float:
    """Return the fraction of test deviance that `predictions` explain, relative to the training mean of `split`."""
    y_train = split.train[split.outcome]
    y_test = split.test[split.outcome]
    event = get_event_level(split)
    if event is None:
        return 1 - np.mean((y_test - predictions) ** 2) / np.mean((y_test - y_train.mean()) ** 2)
    null_probabilities = np.full(len(y_test), np.mean(y_train == event))
    probabilities = predictions.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return 1 - log_loss(y_test == event, probabilities) / log_loss(y_test == event, null_probabilities)


def evaluate_boosting(split: TrainTestSplit) -> dict[str, float]:
    """Return the deviance explained on `split` by gradient boosting, averaging `BOOSTING_SEED_COUNT` models."""
    train_row_count = len(split.train)
    x = pd.concat([split.train, split.test]).drop(columns=split.outcome)
    x = x.drop(columns=[name for name in x.select_dtypes(exclude="number") if x[name].nunique() > MAX_BOOSTING_LEVELS])
    x = x.loc[:, x[:train_row_count].count() >= MIN_OBSERVED_VALUES]
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    x_train = x[:train_row_count]
    x_test = x[train_row_count:]
    y_train = split.train[split.outcome]
    event = get_event_level(split)

    predictions = []
    for seed in range(BOOSTING_SEED_COUNT):
        if event is None:
            regressor = HistGradientBoostingRegressor(**BOOSTING_PARAMETERS, random_state=seed)
            predictions.append(regressor.fit(x_train, y_train).predict(x_test))
        else:
            classifier = HistGradientBoostingClassifier(**BOOSTING_PARAMETERS, random_state=seed)
            predictions.append(classifier.fit(x_train, y_train == event).predict_proba(x_test)[:, 1])
    return {"explained": compute_deviance_explained(split, np.mean(predictions, axis=0))}


def evaluate_selection(split: TrainTestSplit, model: str) -> dict[str, float]:
    """Return the deviance explained on `split`, and counts of what is selected, under `SETTINGS_BY_MODEL[model]`."""
    result = shortlist.select(split.train, split.outcome, event=get_event_level(split), **SETTINGS_BY_MODEL[model])
    return {
        "explained": compute_deviance_explained(split, result.predict(split.test)),
        "variables": len(result.selected),
        "decoys": sum(name.startswith(DECOY_PREFIX) for name in result.selected),
        "interactions": len(result.interactions),
        "empty": not result.selected,
    }


def main() -> None:
    """Print the deviance explained by table and model, then each model's mean metrics."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_split_arguments(parser)
    parser.add_argument("--models", default="default,textbook,boosting", help="comma-separated model names")
    parser.add_argument("--csv", help="save the metrics of every run to this file")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # about levels that occur only in the test rows

    records = []
    for split in generate_splits(options.tables, options.seeds, options.only):
        for model in options.models.split(","):
            start = time.perf_counter()
            metrics = evaluate_boosting(split) if model == "boosting" else evaluate_selection(split, model)
            records.append({"table": split.name, "model": model, **metrics, "seconds": time.perf_counter() - start})
    runs = pd.DataFrame(records)
    if options.csv:
        runs.to_csv(options.csv, index=False)
    print(runs.pivot_table("explained", "table", "model", sort=False).round(3).to_string(), end="\n\n")
    print(runs.drop(columns="table").groupby("model", sort=False).mean().astype(float).round(3).to_string())


if __name__ == "__main__":
    main()
