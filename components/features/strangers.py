"""Groups of the target's images that seem to be of no class of the source. NumPy only."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist
from sklearn.preprocessing import normalize

from components.data.teacher import NO_GROUP, embedded
from components.features.committee import TUNED
from components.features.labeling import Task

_MOST_IMAGES, _FEWEST_IMAGES, _SMALLEST_GROUP = 2000, 50, 5
_GROUP_WIDTH = 0.85  # the mean cosine distance within a group
_FAR, _FAR_DEVIATIONS = 0.7, 3.5  # from the source: a share of the usual cosine, and robust deviations
_UNMATCHED, _ALIGNED = 0.55, 0.45  # a share of the usual match with a class; the least usual match
_ELSEWHERE = 0.5  # images of its class in the other groups, for each of its own
_NAMED = 0.5  # the mean probability at which a group is of a class known by its description alone
_CHUNK = 500


def find(task: Task, soft_labels: np.ndarray) -> np.ndarray:
    """For each row of the target, its group or `NO_GROUP`, and whether that group is foreign.

    A foreign group is far from every image of the source. Any other may only be a class that has changed
    its looks, so it must match none of the classes where most groups match one well. The class that the
    teachers give it must also be found elsewhere in the target, or the group is most likely that class.
    """
    found = np.tile(np.array([NO_GROUP, 0], np.int32), (len(task.target.images), 1))
    whole = (key for key in task.weights if all(embedded(x).all() for x in task.embeddings[key].values()))
    keys, source = [key for key in whole if key != TUNED], task.source.evenly(_MOST_IMAGES)
    if not keys or not source or len(sample := task.target[:_MOST_IMAGES]) < _FEWEST_IMAGES:
        return found

    def joined(domain: str, rows: np.ndarray) -> np.ndarray:
        own = task.rows(domain, rows)
        return np.hstack([own[key] for key in keys]) / len(keys) ** 0.5

    known, x = joined("source", source.rows), joined("target", sample.rows)
    placed = normalize(x - x.mean(0))
    tree = linkage(pdist(placed, "sqeuclidean") / 2, "average")
    groups = fcluster(tree, _GROUP_WIDTH, "distance") - 1
    sizes, centers = np.bincount(groups), _means(placed, groups)
    classes = _means(normalize(known - known.mean(0)), source.labels)
    matches = (normalize(centers) @ normalize(classes - classes.mean(0)).T).max(1)
    unmatched = (matches < _UNMATCHED * (usual := np.median(matches[groups]))) & (usual >= _ALIGNED)
    likely = _means(soft := np.asarray(soft_labels[sample.rows], np.float32), groups)
    elsewhere = np.bincount(soft[~unmatched[groups]].argmax(1), minlength=soft.shape[1])
    unmatched &= elsewhere[likely.argmax(1)] >= _ELSEWHERE * sizes
    nearness = np.sort(x @ known.T, 1)[:, -3:].mean(1)
    middle = np.median(nearness)
    limit = min(_FAR * middle, middle - _FAR_DEVIATIONS * 1.48 * np.median(np.abs(nearness - middle)))
    foreign = _means(nearness[:, None], groups)[:, 0] < limit
    strange = (foreign | unmatched) & (sizes >= _SMALLEST_GROUP)
    strange &= np.isin(likely.argmax(1), source.labels) | (likely.max(1) < _NAMED)
    if strange.any():
        for start in range(0, len(found), _CHUNK):
            rows = np.arange(start, min(start + _CHUNK, len(found)))
            nearest = (normalize(joined("target", rows) - x.mean(0)) @ centers.T).argmax(1)
            found[rows] = np.stack([nearest, foreign[nearest]], 1)
        found[sample.rows] = np.stack([groups, foreign[groups]], 1)
        strange[found[task.target.labeled.rows, 0]] = False
        found[~strange[found[:, 0]]] = NO_GROUP, 0
    return found


def _means(x: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.stack([x[groups == each].mean(0) for each in np.unique(groups)])
