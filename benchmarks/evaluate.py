"""Score a full-size pair of masks with placvol, and with ITK's filters on the whole grid.

python benchmarks/evaluate.py [--threads N] [--repeats N]
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import astuple
from typing import Any

import numpy as np
import SimpleITK as sitk

from placvol.evaluate.score import score
from placvol.image import Grid, Image

GRID = Grid((310, 318, 218), (0.6, 0.6, 0.6), (-93.0, -95.0, -80.0))


def placenta(shift_mm: float, half_thickness_mm: float) -> Image:
    """About 80 mL: an oblique cap of a sphere, which thins towards its rim."""
    x, y, z = GRID.coordinates_mm()
    x, y, z = x - shift_mm, y[:, None], z[:, None, None]
    radius = np.sqrt(x**2 + y**2 + z**2)
    height = ((0.3 * x + 0.3 * y - 0.9 * z) / radius - 0.62) / 0.38
    return Image((abs(radius - 48) < half_thickness_mm * np.sqrt(height.clip(0))).view(np.uint8), GRID)


def with_placvol(predicted: Image, reference: Image) -> list[float]:
    result = score(predicted, reference)
    return [result.dice, result.iou, *astuple(result.distances)]


def itk_volume_metrics(predicted: sitk.Image, reference: sitk.Image) -> list[float]:
    overlap, hausdorff = sitk.LabelOverlapMeasuresImageFilter(), sitk.HausdorffDistanceImageFilter()
    overlap.Execute(predicted, reference)
    hausdorff.Execute(predicted, reference)
    return [
        overlap.GetDiceCoefficient(),
        overlap.GetJaccardCoefficient(),
        hausdorff.GetHausdorffDistance(),
        hausdorff.GetAverageHausdorffDistance(),
    ]


def itk_surface_metrics(predicted: sitk.Image, reference: sitk.Image) -> list[float]:
    directed = []
    for source, target in (predicted, reference), (reference, predicted):
        distance = sitk.SignedMaurerDistanceMap(target, squaredDistance=False, useImageSpacing=True)
        surface = sitk.LabelContour(source)
        directed.append(sitk.GetArrayViewFromImage(distance)[sitk.GetArrayViewFromImage(surface) > 0])
    pooled = abs(np.concatenate(directed))
    return [float(np.percentile(pooled, 95)), float(pooled.mean())]


def timed(repeats: int, function: Callable[..., list[float]], *masks: Any) -> tuple[float, list[float]]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        values = function(*masks)
        times.append(time.perf_counter() - start)
    return min(times), values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1, help="for both sides; a worker has one")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(arguments.threads)

    masks = placenta(3, 10), placenta(0, 11)
    itk_masks = [mask.to_itk() for mask in masks]
    ours_s, ours = timed(arguments.repeats, with_placvol, *masks)
    volume_s, volume = timed(arguments.repeats, itk_volume_metrics, *itk_masks)
    surface_s, surface = timed(arguments.repeats, itk_surface_metrics, *itk_masks)
    np.testing.assert_allclose(ours, volume + surface, rtol=1e-5)

    itk_s = volume_s + surface_s
    print(f"{GRID.size} voxels, {masks[1].volume_ml():.0f} mL, Dice {ours[0]:.3f}; the metrics agree")
    print(f"placvol, every metric            {ours_s:6.2f} s")
    print(f"ITK, every metric                {itk_s:6.2f} s   {itk_s / ours_s:.1f} times as long")
    print(f"ITK, overlap and Hausdorff only  {volume_s:6.2f} s   {volume_s / ours_s:.1f} times as long")


if __name__ == "__main__":
    main()
