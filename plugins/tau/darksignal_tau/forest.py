"""Extra trees as plain arrays, since scikit-learn can store them only as a pickle, which may run code."""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from darksignal_cli.plugin import Array
from darksignal_tau.network import Weights

MAX_LEAVES = 1024
LEAF = -1


def grow_forest(features: Array, tau: Array, trees: int, seed: int) -> Weights:
    """`features` has axes (cube, feature)."""
    return as_arrays(ExtraTreesRegressor(trees, max_leaf_nodes=MAX_LEAVES, random_state=seed).fit(features, tau))


def as_arrays(forest: ExtraTreesRegressor) -> Weights:
    """Every tree's nodes, end to end. A child's number is greater than its parent's, and a leaf's children are −1."""
    trees = [each.tree_ for each in forest.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    pairs = (np.column_stack([tree.children_left, tree.children_right]) for tree in trees)
    children = [np.where(pair == LEAF, LEAF, pair + root) for pair, root in zip(pairs, roots, strict=True)]
    return {
        "roots": roots.astype(np.int32),
        "children": np.concatenate(children).astype(np.int32),
        "feature": np.concatenate([np.maximum(tree.feature, 0) for tree in trees]).astype(np.uint8),
        # A leaf needs no threshold, and a branch no value.
        "number": np.concatenate([np.where(t.children_left == LEAF, t.value[:, 0, 0], t.threshold) for t in trees]),
    }


def predict_from_forest(forest: Weights, features: Array) -> Array:
    children, feature, number = forest["children"], forest["feature"], forest["number"]
    if not ((children > np.arange(len(children))[:, None]) | (children[:, :1] == LEAF)).all():
        raise ValueError("a tree has a loop")
    if not len(children) == len(feature) == len(number) > children.max() or feature.max() >= features.shape[1]:
        raise ValueError("a tree points outside its arrays")
    nodes, rounded = np.tile(forest["roots"], (len(features), 1)), features.astype(np.float32)
    while (branching := children[nodes, 0] != LEAF).any():
        right = np.take_along_axis(rounded, feature[nodes], axis=1) > number[nodes]
        nodes = np.where(branching, children[nodes, right.astype(int)], nodes)
    return number[nodes].mean(axis=1)
