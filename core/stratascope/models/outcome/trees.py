"""Random forests and gradient boosting on a summary of each patient. The libraries' trees are kept as arrays."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from scipy.special import softmax

from stratascope.data.arrays import Arrays
from stratascope.data.outcomes import Outcome, Survival
from stratascope.models.registry import ModelSpec
from stratascope.models.summaries import SummaryModel, SummarySettings
from stratascope.models.tuning import Learner, fit_library_model, to_outputs


def _nodes(trees: Sequence[Any], values: Sequence[np.ndarray]) -> Arrays:
    """All the trees' nodes in one list. A leaf is its own child. `values` has each tree's [nodes, columns]."""
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = []
    for root, tree in zip(roots, trees, strict=True):
        own = np.c_[tree.children_left, tree.children_right]
        children.append(root + np.where(own < 0, np.arange(len(own))[:, None], own))
    return {
        "roots": roots,
        "children": np.concatenate(children),
        "feature": np.concatenate([np.maximum(tree.feature, 0) for tree in trees]),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "value": np.concatenate(values),
    }


def _sum_of_leaves(nodes: Arrays, design: np.ndarray) -> np.ndarray:
    """[patients, columns]."""
    design = design.astype(np.float32)  # as scikit-learn compares them
    at = np.tile(nodes["roots"], (len(design), 1))
    while True:
        goes_right = np.take_along_axis(design, nodes["feature"][at], axis=1) > nodes["threshold"][at]
        below = nodes["children"][at, goes_right.astype(int)]
        if (below == at).all():
            return nodes["value"][at].sum(axis=1)
        at = below


def _forest_nodes(model: Any) -> Arrays:
    trees = [one.tree_ for one in model.estimators_]
    return _nodes(trees, [tree.value.reshape(tree.node_count, -1) / len(trees) for tree in trees])


def _boosting_nodes(model: Any) -> Arrays:
    """Of survival, log hazards. Of classes, logits: of two, the first's is 0."""
    classes, stages = getattr(model, "classes_", None), model.estimators_
    columns = np.eye(1 if classes is None else len(classes))[-stages.shape[1] :]
    trees = [one.tree_ for one in stages.ravel()]
    values = [model.learning_rate * tree.value[:, 0] * column for tree, column in zip(trees, cycle(columns))]
    nodes = _nodes(trees, values)
    if classes is None:
        return nodes
    origin = np.zeros((1, model.n_features_in_))
    return nodes | {
        "prior_logits": model.decision_function(origin).reshape(1, -1) @ columns - _sum_of_leaves(nodes, origin)
    }


def _learn(
    design: np.ndarray, outcome: Outcome, seed: int, *, make: Callable[..., Any], nodes: Callable[[Any], Arrays]
) -> Arrays:
    if (model := fit_library_model(make, design, outcome, seed)) is None:
        return {"offset": np.zeros(outcome.outputs)}
    placing, offset = to_outputs(model, outcome)
    return nodes(model) | {"placing": placing, "offset": offset}


class Trees(SummaryModel):
    @staticmethod
    def apply(learned: Arrays, design: np.ndarray) -> np.ndarray:
        if "roots" not in learned:
            return np.tile(learned["offset"], (len(design), 1))
        found = _sum_of_leaves(learned, design)
        if "prior_logits" in learned:
            found = softmax(found + learned["prior_logits"], axis=1)
        return found @ learned["placing"] + learned["offset"]


class Forest(Trees):
    @staticmethod
    def candidates(outcome: Outcome) -> list[Learner]:
        from sklearn.ensemble import RandomForestClassifier
        from sksurv.ensemble import RandomSurvivalForest

        forest = (
            partial(RandomSurvivalForest, low_memory=True) if isinstance(outcome, Survival) else RandomForestClassifier
        )
        makers = [partial(forest, n_estimators=60, min_samples_leaf=leaf) for leaf in (3, 10)]
        return [partial(_learn, make=make, nodes=_forest_nodes) for make in makers]


class Boosting(Trees):
    @staticmethod
    def candidates(outcome: Outcome) -> list[Learner]:
        from sklearn.ensemble import GradientBoostingClassifier
        from sksurv.ensemble import GradientBoostingSurvivalAnalysis

        boosting = GradientBoostingSurvivalAnalysis if isinstance(outcome, Survival) else GradientBoostingClassifier
        makers = [partial(boosting, n_estimators=50, max_depth=depth) for depth in (1, 3)]
        return [partial(_learn, make=make, nodes=_boosting_nodes) for make in makers]


FOREST = ModelSpec("forest", "Random forest", SummarySettings, lambda: Forest)
BOOSTING = ModelSpec("boosting", "Gradient boosting", SummarySettings, lambda: Boosting)
