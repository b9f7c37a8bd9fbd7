"""How well each view matches the others where they overlap, and a rigid refinement that must improve on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, optimize
from scipy.spatial.transform import Rotation

from placvol.fuse.transform import index_to_mm, moved, rigid
from placvol.fuse.view import View

_POINTS = 30_000  # of each view
_LEAST_POINTS = 100
_LEAST_OVERLAP_KEPT = 0.75  # sliding off is the easiest way to match better
_LEVER_MM = 50  # a turn is measured by how far it moves a point this far away


@dataclass(frozen=True)
class Match:
    overlap_ml: float
    correlation: float | None  # None where the overlap is too small or too flat to tell
    refinement: str = ""
    moved_mm: float = 0


@dataclass(frozen=True, eq=False)
class _Detail:
    """A view without its slow changes of brightness, which follow the probe and not the anatomy."""

    view: View
    array: np.ndarray  # NaN out of view
    points_mm: np.ndarray
    values: np.ndarray
    ml_each: float

    @classmethod
    def of(cls, view: View) -> "_Detail":
        grey, seen = view.coarse.array, (view.coarse.array > 0).astype(np.float32)
        with np.errstate(invalid="ignore", divide="ignore"):
            fine, slow = (ndimage.uniform_filter(grey, side) / ndimage.uniform_filter(seen, side) for side in (3, 11))
            array = np.where(seen, fine - slow, np.nan)
        places = np.argwhere(seen)
        chosen = places[np.random.default_rng(0).permutation(len(places))[:_POINTS]]
        points = moved(index_to_mm(view.coarse.grid), chosen[:, ::-1])
        return cls(view, array, points, array[*chosen.T], view.coarse.grid.voxel_ml * len(places) / len(chosen))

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
        shared = np.isfinite(own)
        pair = np.array([own[shared], self.values[shared]])
        telling = shared.sum() >= _LEAST_POINTS and pair.std(axis=1).min() > 0.05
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
        target = _Target.of([details[other] for other in others if other != index])
        return target.match(details[index], details[index].view.to_view)

    everyone = range(len(views))
    anchor = max(everyone, key=lambda index: against(everyone, index).overlap_ml)
    matches = {anchor: Match(0, None)}
    while waiting := {index: against(list(matches), index) for index in everyone if index not in matches}:
        index = max(waiting, key=lambda index: waiting[index].overlap_ml)
        match = waiting[index]
        if most_mm:
            target = _Target.of([details[other] for other in matches])
            to_view, match = _refined(details[index], target, match, most_mm)
            details[index] = replace(details[index], view=replace(views[index], to_view=to_view))
        matches[index] = match
    matches[anchor] = replace(against(everyone, anchor), refinement="held still" if most_mm else "")
    return [detail.view for detail in details], [matches[index] for index in everyone]


def _refined(detail: _Detail, target: _Target, before: Match, most_mm: float) -> tuple[np.ndarray, Match]:
    start = detail.view.to_view
    if before.correlation is None:
        return start, replace(before, refinement="refused: nothing to match")
    shared = np.isfinite(detail.at(target.points_mm, start))
    points = target.points_mm[shared]
    found = start @ _best_motion(detail, points, target.values[shared])
    after = target.match(detail, found)
    moved_mm = float(np.linalg.norm(moved(found - start, points), axis=1).max())
    refusals = {
        "the match is no better": after.correlation is None or after.correlation <= before.correlation,
        "the overlap shrinks": after.overlap_ml < _LEAST_OVERLAP_KEPT * before.overlap_ml,
        "it moves too far": moved_mm > most_mm,
    }
    if why := next((text for text, applies in refusals.items() if applies), None):
        return start, replace(before, refinement=f"refused: {why}")
    return found, replace(after, refinement="applied", moved_mm=moved_mm)


def _best_motion(detail: _Detail, points_mm: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Robust least squares, since a shadow lies in one view only. It sees some of the points; all judge it."""
    every = max(len(values) // 6000, 2)
    points_mm, values = points_mm[::every], values[::every] / values.std()
    centre, scale = points_mm.mean(axis=0), np.nanstd(detail.at(points_mm, detail.view.to_view)) or 1

    def motion(step: np.ndarray) -> np.ndarray:
        turn = Rotation.from_rotvec(step[:3] / _LEVER_MM).as_matrix()
        return rigid(turn, centre - turn @ centre + step[3:])

    def sampled(step: np.ndarray) -> np.ndarray:
        return detail.at(points_mm, detail.view.to_view @ motion(step)) / scale

    def slopes(step: np.ndarray) -> np.ndarray:  # over a millimetre, since linear interpolation has corners
        return np.nan_to_num(np.transpose([sampled(step + half) - sampled(step - half) for half in np.eye(6) / 2]))

    def residuals(step: np.ndarray) -> np.ndarray:
        return np.nan_to_num(sampled(step)) - values

    return motion(optimize.least_squares(residuals, np.zeros(6), slopes, loss="soft_l1", xtol=1e-3, max_nfev=40).x)
