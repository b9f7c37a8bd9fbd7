"""How well each view matches the others where they overlap, and a rigid refinement that must improve on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy  # every run imports this module, so optimize and spatial load only when used
from scipy import ndimage

from placvol.fuse.holder import Holder
from placvol.fuse.transform import index_to_mm, moved, rigid
from placvol.fuse.view import View, in_holder

_POINTS = 30_000  # of each view
LEAST_ML = 1  # of overlap, to judge a match by
_SHADOW = 0.3  # a difference in log brightness between two views
_LEAST_OVERLAP_KEPT = 0.75  # sliding off is the easiest way to match better
_LEAST_GAIN = 0.01  # in correlation; a fit to noise gains less
_CLEARLY = 0.05  # in correlation, between two ways of placing the views
_LEVER_MM = 50  # a turn is measured by how far it moves a point this far away


@dataclass(frozen=True)
class Match:
    overlap_ml: float
    correlation: float | None  # None where the overlap is too small or too flat to tell
    refinement: str = ""
    moved_mm: float = 0


def _features(grey: np.ndarray) -> np.ndarray:
    """Without the slow changes of brightness, which follow the probe and not the anatomy."""
    return _local_mean(grey, 3) - _local_mean(grey, 11)


def _level(grey: np.ndarray) -> np.ndarray:
    return _local_mean(np.log(grey + 1), 3)


def _grain(grey: np.ndarray) -> np.ndarray:
    """It reaches less far than the features, but a shadow changes it only at its edge."""
    return np.log(grey + 1) - _level(grey)


def _local_mean(array: np.ndarray, side: int) -> np.ndarray:
    seen = np.isfinite(array).astype(np.float32)
    return ndimage.uniform_filter(np.nan_to_num(array), side) / np.maximum(ndimage.uniform_filter(seen, side), 1e-4)


@dataclass(frozen=True, eq=False)
class _Detail:
    """One aspect of a view, with its values at random points."""

    view: View
    array: np.ndarray  # NaN out of view
    points_mm: np.ndarray
    values: np.ndarray
    ml_each: float

    @classmethod
    def of(cls, view: View, aspect: Callable[[np.ndarray], np.ndarray] = _features) -> "_Detail":
        seen, rng = view.coarse.array > 0, np.random.default_rng(0)
        array = np.where(seen, aspect(np.where(seen, view.coarse.array, np.nan)), np.nan)
        places = np.argwhere(seen)
        # Points on the grid would favour a shift of half a block, where interpolation smooths the speckle most.
        chosen = rng.choice(places, _POINTS) + rng.uniform(-0.5, 0.5, (_POINTS, 3))
        values = ndimage.map_coordinates(array, chosen.T, order=1, cval=np.nan)
        points = moved(index_to_mm(view.coarse.grid), chosen[:, ::-1])
        return cls(view, array, points, values, view.coarse.grid.voxel_ml * len(places) / _POINTS)

    def at(self, fused_mm: np.ndarray, to_view: np.ndarray) -> np.ndarray:
        indices = moved(np.linalg.inv(index_to_mm(self.view.coarse.grid)) @ to_view, fused_mm)
        return ndimage.map_coordinates(self.array, indices.T[::-1], order=1, cval=np.nan)


@dataclass(frozen=True, eq=False)
class _Target:
    """Points of other views, in the fused space."""

    points_mm: np.ndarray
    values: np.ndarray
    ml: np.ndarray

    @classmethod
    def of(cls, details: Sequence[_Detail]) -> "_Target":
        parts = [(d.view.fused_mm(d.points_mm), d.values, np.full(len(d.values), d.ml_each)) for d in details]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def match(self, detail: _Detail, to_view: np.ndarray) -> Match:
        own = detail.at(self.points_mm, to_view)
        shared = np.isfinite(own + self.values)
        pair = np.array([own[shared], self.values[shared]])
        telling = self.ml[shared].sum() >= LEAST_ML and shared.sum() > 50 and pair.std(axis=1).min() > 1e-3
        return Match(float(self.ml[shared].sum()), float(np.corrcoef(pair)[0, 1]) if telling else None)


def align(views: Sequence[View], most_mm: float | None = None) -> tuple[list[View], list[Match]]:
    """The views and their matches. With `most_mm` they are refined, by no more than that.

    The view that overlaps the others most stays put. The rest join it one by one, each matched with those before
    it, so that two groups with nothing in common cannot pass for aligned.
    """
    details = [_Detail.of(view) for view in views]
    if len(views) == 1:
        return list(views), [Match(0, None)]

    def against(others: Sequence[int], index: int) -> Match:
        return _against([details[other] for other in others], details[index])

    everyone = range(len(views))
    anchor = max(everyone, key=lambda index: against(everyone, index).overlap_ml)
    matches = {anchor: Match(0, None)}
    while waiting := {index: against(list(matches), index) for index in everyone if index not in matches}:
        index = max(waiting, key=lambda index: waiting[index].overlap_ml)
        match = waiting[index]
        if most_mm:
            placed = [details[other] for other in matches]
            to_view, verdict, moved_mm = _refined(details[index], placed, most_mm)
            details[index] = replace(details[index], view=replace(views[index], to_view=to_view))
            match = replace(against(list(matches), index), refinement=verdict, moved_mm=moved_mm)
        matches[index] = match
    matches[anchor] = replace(against(everyone, anchor), refinement="held still" if most_mm else "")
    return [detail.view for detail in details], [matches[index] for index in everyone]


def out_of_order(views: Sequence[View], holder: Holder) -> bool:
    """Whether the views' grain matches clearly better reversed, or with two neighbours swapped.

    Symmetric anatomy matches fairly well in any order, so no fixed limit on the correlation would tell.
    """
    details, given = [_Detail.of(view, _grain) for view in views], tuple(range(len(views)))

    def weakest(order: Sequence[int]) -> float:
        mounted = in_holder([views[index] for index in order], holder)
        placed = [replace(details[index], view=view) for index, view in zip(order, mounted, strict=True)]
        return min(_against(placed, each).correlation or 0 for each in placed)

    swaps = {(*given[:place], place + 1, place, *given[place + 2 :]) for place in given[:-1]}
    return max(map(weakest, {given[::-1], *swaps})) > weakest(given) + _CLEARLY


def _against(others: Sequence[_Detail], detail: _Detail) -> Match:
    return _Target.of([each for each in others if each is not detail]).match(detail, detail.view.to_view)


def _refined(broad: _Detail, placed: Sequence[_Detail], most_mm: float) -> tuple[np.ndarray, str, float]:
    """The view's matrix, the verdict, and how far it moved.

    Broad features find a distant fit, but a shadow can pull that astray. So the grain has the last word, where
    neither view is in shadow.
    """
    start, fine = broad.view.to_view, _Detail.of(broad.view, _grain)
    target, levels = (_Target.of([_Detail.of(each.view, aspect) for each in placed]) for aspect in (_grain, _level))
    darker = levels.values - _Detail.of(broad.view, _level).at(levels.points_mm, start)
    if np.isfinite(darker).any():
        target.values[np.abs(darker - np.nanmedian(darker)) > _SHADOW] = np.nan
    before = target.match(fine, start)
    if before.correlation is None:
        return start, "refused: nothing to match", 0
    fits = [_fitted(fine, target, guess) for guess in (start, _fitted(broad, _Target.of(placed), start))]
    found, after = max(((fit, target.match(fine, fit)) for fit in fits), key=lambda pair: pair[1].correlation or -1)
    shared = target.points_mm[np.isfinite(fine.at(target.points_mm, start))]
    moved_mm = float(np.linalg.norm(moved(found - start, shared), axis=1).max())
    refusals = {
        "the match is no better": after.correlation is None or after.correlation < before.correlation + _LEAST_GAIN,
        "the overlap shrinks": after.overlap_ml < _LEAST_OVERLAP_KEPT * before.overlap_ml,
        "it moves too far": moved_mm > most_mm,
    }
    why = next((text for text, applies in refusals.items() if applies), None)
    return (start, f"refused: {why}", 0) if why else (found, "applied", moved_mm)


def _fitted(detail: _Detail, target: _Target, start: np.ndarray) -> np.ndarray:
    """Robust least squares. It sees at most half of the overlap's points, and all of them judge it."""
    if target.match(detail, start).correlation is None:
        return start
    own = detail.at(target.points_mm, start)
    shared = np.flatnonzero(np.isfinite(own + target.values))
    used = shared[:: max(len(shared) // 6000, 2)]
    points_mm, values = target.points_mm[used], target.values[used] / target.values[shared].std()
    centre, scale = points_mm.mean(axis=0), own[shared].std()

    def motion(step: np.ndarray) -> np.ndarray:
        turn = scipy.spatial.transform.Rotation.from_rotvec(step[:3] / _LEVER_MM).as_matrix()
        return start @ rigid(turn, centre - turn @ centre + step[3:])

    def sampled(step: np.ndarray) -> np.ndarray:
        return detail.at(points_mm, motion(step)) / scale

    def slopes(step: np.ndarray) -> np.ndarray:  # over a millimetre, since linear interpolation has corners
        return np.nan_to_num(np.transpose([sampled(step + half) - sampled(step - half) for half in np.eye(6) / 2]))

    def residuals(step: np.ndarray) -> np.ndarray:
        return np.nan_to_num(sampled(step)) - values

    fit = scipy.optimize.least_squares(residuals, np.zeros(6), slopes, loss="soft_l1", xtol=1e-3, max_nfev=40)
    return motion(fit.x)
