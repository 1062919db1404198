import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.special import softmax
from sklearn import metrics as reference

from landrace.metrics.calibration import fit_temperature
from landrace.metrics.intervals import intervals, paired_p_value
from landrace.metrics.scores import class_scores, full_metrics, headline


def test_the_pddnet_papers_tables_are_reproduced():
    true, predicted = (
        np.array([2577, 1087, 2189, 2632, 2386]),
        np.array([2500, 1027, 2189, 2880, 2275]),
    )
    correct, eye = np.array([2250, 845, 1850, 2490, 2020]), np.eye(5)
    margins = np.vstack([np.kron(eye, np.ones(5)), np.kron(np.ones(5), eye)])
    errors = linprog(eye.ravel(), A_eq=margins, b_eq=[*(true - correct), *(predicted - correct)]).x
    confusion = errors.reshape(5, 5) + np.diag(correct)
    scores = class_scores(confusion)
    found = [100 * scores[name].mean() for name in ("precision", "recall", "f1")]
    assert found == pytest.approx([86.41, 85.77, 86.02], abs=0.01)
    assert 100 * headline(confusion)["accuracy"] == pytest.approx(86.98, abs=0.01)


@given(st.integers(0, 10**6), st.integers(3, 7))
def test_metrics_match_scikit_learn(seed, classes):
    rng = np.random.default_rng(seed)
    labels = np.concatenate([np.arange(classes), rng.integers(classes, size=30)])
    odds = rng.dirichlet(np.ones(classes), len(labels))
    found, predicted = full_metrics(labels, odds, list("abcdefg"[:classes])), odds.argmax(1)
    expected = reference.precision_recall_fscore_support(
        labels, predicted, average="macro", zero_division=0
    )
    assert [found[f"macro_{name}"] for name in ("precision", "recall", "f1")] == pytest.approx(
        expected[:3]
    )
    assert found["macro_auc"] == pytest.approx(
        reference.roc_auc_score(labels, odds, multi_class="ovr")
    )
    assert found["confusion"] == reference.confusion_matrix(labels, predicted).tolist()
    assert found["per_class"]["a"]["specificity"] == reference.recall_score(
        labels != 0, predicted != 0
    )


def test_a_class_without_images_is_unscored_and_not_zero():
    found = full_metrics(np.array([0, 1]), np.eye(3)[:2], ["a", "b", "c"])
    assert found["per_class"]["c"]["f1"] is None
    assert found["macro_f1"] == 1


def test_intervals_widen_when_images_share_a_group():
    labels = np.arange(200) // 10 % 2
    predicted = np.where(np.arange(200) < 40, 1 - labels, labels)
    alone, grouped = (
        intervals(labels, predicted, np.arange(200) // n, 2)["accuracy"] for n in (1, 10)
    )
    assert grouped[0] < alone[0] < 0.8 < alone[1] < grouped[1]
    assert alone[1] - alone[0] == pytest.approx(2 * 1.96 * (0.8 * 0.2 / 200) ** 0.5, rel=0.1)


def test_a_perfect_score_still_has_an_interval():
    labels = np.arange(30) % 2
    assert intervals(labels, labels, np.arange(30), 2)["accuracy"] == pytest.approx(
        [0.884, 1], abs=1e-3
    )


def test_the_paired_test_is_mcnemars_for_single_images():
    first, second = np.arange(100) >= 2, (np.arange(100) < 2) | (np.arange(100) >= 12)
    assert paired_p_value(first, second, np.arange(100)) == pytest.approx(0.0386, abs=0.006)
    assert paired_p_value(first, first, np.arange(100)) == 1


def test_calibration_finds_the_true_temperature():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 4))
    labels = np.array([rng.choice(4, p=odds) for odds in softmax(logits, 1)])
    assert fit_temperature(labels, 3 * logits) == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("groups", [np.arange(12), np.arange(12) // 2, np.zeros(12, int)])
@pytest.mark.parametrize("shift", [0, 1, np.arange(12) % 2])
def test_an_interval_always_has_a_width(groups, shift):
    labels = np.zeros(12, int)
    low, high = intervals(labels, labels + shift, groups, 2)["accuracy"]
    assert low <= np.mean(labels + shift == labels) <= high and high - low > 0.2


@given(st.integers(0, 999), st.integers(1, 60))
def test_a_confidence_gives_the_accuracy_that_is_stated_for_it(seed, images):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=images)
    odds = rng.integers(1, 4, (images, 3)) + 2 * np.eye(3)[labels]
    odds /= odds.sum(1, keepdims=True)
    found = full_metrics(labels, odds, "abc")
    for point in [*found["answered"], *filter(None, found["confidence_for"].values())]:
        answered = odds.max(1) >= point["confidence"]
        assert point["share"] == answered.mean()
        assert point["accuracy"] == (odds.argmax(1) == labels)[answered].mean()
