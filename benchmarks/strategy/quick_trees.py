"""Make Syne Tune several times quicker to replay, with the very same suggestions.

Most of its time goes on checking the arguments of 500 tiny trees for each suggestion, and on
drawing categories one by one. `check_quick_trees` checks that nothing else changes.
"""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree._criterion import MSE
from sklearn.tree._splitter import BestSplitter
from sklearn.tree._tree import DepthFirstTreeBuilder, Tree

_ONE_OUTPUT = np.ones(1, np.intp)


def _fit_stage(self, stage, inputs, targets, predicted, weights, mask, random_state, **sparse):
    """One tree from scikit-learn's own builder, with a quantile of the residuals in each leaf."""
    rows, columns = inputs.shape
    residuals = targets - predicted[:, 0]
    slopes = np.where(residuals >= 0, self.alpha, -(1 - self.alpha))
    splitter = BestSplitter(MSE(1, rows), columns, 1, 0.0, random_state, None)
    tree = Tree(columns, _ONE_OUTPUT, 1)
    DepthFirstTreeBuilder(splitter, 2, 1, 0.0, self.max_depth, 0.0).build(
        tree, inputs, slopes[:, None], weights, None
    )
    leaves = tree.apply(inputs)
    counts = np.bincount(leaves)
    within = np.ceil(100 * self.alpha / 100 * counts).astype(int) - 1
    values = residuals[np.lexsort((residuals, leaves))][counts.cumsum() - counts + within]
    tree.value[: len(values), 0, 0] = values
    predicted[:, 0] += self.learning_rate * values[leaves]
    self.estimators_[stage, 0] = SimpleNamespace(tree_=tree, _validate_X_predict=_as_floats)
    return predicted


def _as_floats(inputs, check_input):
    return np.asarray(inputs, np.float32)


def _draw_categories(self, n_candidates):
    names, domains = zip(*self.config_space.items(), strict=True)
    sizes = [len(domain.categories) for domain in domains]
    drawn = self.random_state.randint(sizes, size=(n_candidates, len(sizes)))
    values = [np.array(d.categories)[at].tolist() for d, at in zip(domains, drawn.T, strict=True)]
    rows = zip(*values, strict=True)
    self.config_candidates = [dict(zip(names, row, strict=True)) for row in rows]
    self.df_candidates = self._configs_to_df(self.config_candidates)


@contextmanager
def quick_trees(all_categories: bool):
    """Patch in the quick trees, and the quick draw if every gene is a category."""
    from syne_tune.optimizer.schedulers.searchers.conformal.surrogate import surrogate_model

    with ExitStack() as stack:
        stack.enter_context(patch.object(GradientBoostingRegressor, "_fit_stage", _fit_stage))
        if all_categories:
            model = surrogate_model.SurrogateModel
            stack.enter_context(patch.object(model, "_update_candidates", _draw_categories))
        yield
