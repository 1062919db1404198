"""Tune gradient boosting on scikit-learn's breast cancer data. An epoch is ten more trees.

landrace tune examples/scikit-learn/boosting.py --out runs/boosting --epochs 18 --budget 1m
"""

import joblib
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from landrace import Choice, Float, Int

space = {
    "learning_rate": Float(0.01, 1, log=True),
    "max_depth": Int(1, 6),
    "min_samples_leaf": Int(1, 50, log=True),
    "subsample": Float(0.3, 1),
    "max_features": Choice("sqrt", "log2", None),
}

features, labels = load_breast_cancer(return_X_y=True)
train_x, val_x, train_y, val_y = train_test_split(
    features, labels, test_size=0.3, stratify=labels, random_state=0
)


def train(job):
    file = job.folder / "model.joblib"
    if job.start_epoch:
        model = joblib.load(file)
    else:
        model = GradientBoostingClassifier(**job.genes, warm_start=True, random_state=job.seed)
    for epoch in range(job.start_epoch, job.stop_epoch):
        model.set_params(n_estimators=10 * (epoch + 1)).fit(train_x, train_y)
        loss = log_loss(val_y, model.predict_proba(val_x))
        job.report(-loss, val_accuracy=model.score(val_x, val_y))
    joblib.dump(model, file)
