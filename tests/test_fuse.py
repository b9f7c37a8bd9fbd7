import shutil
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from fusion_phantom import Phantom, fan_of
from scipy.spatial.transform import Rotation

from placvol.convert.sonogram import to_sonogram
from placvol.errors import PlacvolError, ScanError
from placvol.fuse import align as alignment
from placvol.fuse.align import align, out_of_order
from placvol.fuse.blend import Stack, placed_grey
from placvol.fuse.holder import Mount, load_holder
from placvol.fuse.outline import GIVEN, fuse_outlines, fusion_reasons
from placvol.fuse.settings import FusionSettings
from placvol.fuse.transform import moved, read_transform, rigid, to_itk
from placvol.fuse.view import View, in_holder, open_view
from placvol.image import Grid, Image
from placvol.measure.status import NOT_VALIDATED, Stamp, read_stamp
from placvol.preset import load_preset
from placvol.read.itk import read_mask, write_image
from placvol.read.scan import Scan
from placvol.segment.model import Segmentation
from placvol.simulate.population import draw_late_pregnancy
from placvol.simulate.views import simulate_views
from placvol.study.analyse import analyse
from placvol.study.fuse import fuse
from placvol.study.review import review

POSES = [(-22, 4, 15), (0, 0, 0), (22, 4, -15)]
PHANTOM = Phantom(POSES, 28, (30, 10, 8), fan_of((50, 64, 80), 45, 18, 19), shadow_mm=4)
MOUNTS = [Mount(position_mm=(x, 0, z), tilt_degrees=tilt) for x, z, tilt in POSES]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phantom")
    probes = (f"[[probes]]\nposition_mm = [{x}, 0, {z}]\ntilt_degrees = {tilt}\n" for x, z, tilt in POSES)
    (folder / "holder.toml").write_text("".join(probes))
    return folder, *PHANTOM.write(folder)


@pytest.fixture(scope="module")
def views(files):
    return [open_view(path).mounted(mount) for path, mount in zip(files[1], MOUNTS, strict=True)]


def repeated(option, paths):
    return [word for path in paths for word in (option, path)]


def displacement_mm(view, truth):
    return np.linalg.norm(view.fused_mm(truth.points_mm) - truth.fused_mm(truth.points_mm), axis=1).mean()


def test_a_phantom_too_large_for_one_view_is_measured_whole_and_can_be_reviewed(files, tmp_path, placvol):
    folder, images, masks = files
    assert max(read_mask(mask).volume_ml() for mask in masks) < 0.95 * PHANTOM.volume_ml
    options = "--holder", folder / "holder.toml", "--pipeline", "default", "-o", tmp_path
    placvol("fuse", *images, *repeated("--mask", masks), *options)
    row = pd.read_csv(tmp_path / "volumes.csv").iloc[0]
    assert (row.status, row.volume_ml) == ("ok", pytest.approx(PHANTOM.volume_ml, rel=0.01))
    mask = read_mask(tmp_path / "mask.nii.gz")
    assert mask.volume_ml() == pytest.approx(row.volume_ml, abs=0.001)
    assert mask.grid.matches(Image.from_itk(sitk.ReadImage(tmp_path / "fused.nii.gz")).grid)

    mask.array[:, :, : mask.array.shape[2] // 2] = 0
    write_image(mask, tmp_path / "masks" / "0.nii.gz")
    (tmp_path / "mask.nii.gz").write_text("an edit in the wrong place")
    reviewed = review(tmp_path, reviewer="me").study.volumes.iloc[0]
    assert reviewed.corrected and reviewed.volume_ml == pytest.approx(mask.volume_ml(), abs=0.001)
    assert read_mask(tmp_path / "mask.nii.gz").volume_ml() == pytest.approx(mask.volume_ml())
    assert (tmp_path / "overlays" / "0.jpg").exists()
    assert [path.read_text() for path in (tmp_path / "edited").iterdir()] == ["an edit in the wrong place"]


def test_weighting_fills_a_shadow_better_than_the_mean_and_no_fan_leaves_a_dark_seam(views):
    stack = Stack.of(views)
    x, y, z = stack.grid.coordinates_mm()
    y, z = y[:, None], z[:, None, None]
    truth, shadow = PHANTOM.grey(x, y, z), PHANTOM.inside(x, y, z) & (np.abs(x) < 3)
    weighted, mean, maximum = (stack.image(method).array for method in ("weighted", "mean", "maximum"))
    assert np.abs(weighted - truth)[shadow].mean() < 0.6 * np.abs(mean - truth)[shadow].mean()
    assert (maximum >= weighted).all() and (weighted >= mean * 0.5).all() and ((mean > 0) == (maximum > 0)).all()
    assert np.percentile((mean / truth)[(mean > 0) & (np.abs(x) > 6)], 0.5) > 0.75


@pytest.mark.parametrize("seed", range(4))
def test_the_quick_resampling_of_a_holder_equals_itks(seed):
    rng = np.random.default_rng(seed)
    image = Image(rng.integers(1, 256, (20, 37, 24), np.uint8), Grid((24, 37, 20), (0.6,) * 3, (-7.0, -9.0, 1.0)))
    to_view = rigid(Rotation.from_euler("y", rng.uniform(-1, 1)).as_matrix(), [rng.normal(), 0.6 * (9 * seed - 12), 3])
    grid = Grid((40, 40, 36), (0.6,) * 3, (-12.0, -12.0, -6.0))
    expected = sitk.Resample(image.to_itk(), grid.size, to_itk(to_view), sitk.sitkLinear, grid.origin_mm, (0.6,) * 3)
    difference = placed_grey(image, to_view, grid) - sitk.GetArrayFromImage(expected).astype(int)
    assert sitk.GetArrayFromImage(expected).any() and np.abs(difference).max() <= 1


@pytest.mark.parametrize("extension", ["tfm", "mat", "h5"])
def test_a_transform_file_places_a_view_as_simpleitks_resample_does(views, tmp_path, extension):
    transform = sitk.Euler3DTransform((3, -2, 60), 0.2, -0.4, 0.3, (5, 7, -11))
    transform.WriteTransform(str(tmp_path / f"a.{extension}"))
    fused = Stack.of([replace(views[0], to_view=read_transform(tmp_path / f"a.{extension}"))]).image("mean")
    expected = sitk.GetArrayFromImage(sitk.Resample(views[0].sonogram.image.to_itk(), fused.to_itk(), transform))
    assert np.percentile(np.abs(fused.array - expected.astype(int))[fused.array > 0], 99.9) <= 1
    assert np.count_nonzero(fused.array) > 0.9 * np.count_nonzero(views[0].sonogram.fov)


@pytest.mark.parametrize(
    "transform",
    [
        sitk.ScaleTransform(3, (1, 1, 1.05)),
        sitk.ScaleTransform(3, (-1, 1, 1)),
        sitk.Euler2DTransform(),
        sitk.BSplineTransform(3),
        None,
    ],
)
def test_only_a_rigid_transform_is_read(tmp_path, transform):
    (tmp_path / "a.tfm").write_text("not a transform")
    if transform:
        transform.WriteTransform(str(tmp_path / "a.tfm"))
    with pytest.raises(ScanError, match="a.tfm: .*Save a rigid transform"):
        read_transform(tmp_path / "a.tfm")


@pytest.mark.parametrize(
    ("holder", "probe", "coarse", "fine", "flipped"),
    [
        ("two", 0, (np.pi / 12, 40, 0, 0, -15.169497), (0, 0, 0, -18.45, 79.72), False),
        ("two", 1, (-np.pi / 12, -60, 0, 0, -15.169497), (0.0604407, -3.667218, 5.519589, 19.208238, 71.718209), True),
        ("three", 0, (np.pi / 12, 50, 0, 0, 100.992942), (0.1886104, -5.118718, 3.176965, -48.31883, 113.81368), True),
        ("three", 2, (-np.pi / 12, -50, 0, 0, 100.992942), (-0.1785466, 5.039742, 1.7086, 48.272217, 113.81291), True),
    ],
)
def test_the_authors_holders_equal_their_two_step_calibration(holder, probe, coarse, fine, flipped):
    steps = [sitk.Euler2DTransform((cx, cy), angle, (x, y)) for angle, x, y, cx, cy in (coarse, fine)]
    lateral, depth = sitk.CompositeTransform(steps).TransformPoint((12, 90))
    sign, mount = -1 if flipped else 1, load_holder(f"zimmer-{holder}-probe").probes[probe]
    assert moved(mount.to_probe, np.array([12, 5, 90])) == pytest.approx([sign * lateral, sign * 5, depth], abs=0.02)


@pytest.mark.parametrize("name", ["two-probe", "three-probe"])
def test_the_papers_holders_converge_at_30_degrees(name):
    probes = load_holder(name).probes
    assert np.diff([probe.tilt_degrees for probe in probes]) == pytest.approx(-30)
    for probe in probes:
        assert moved(probe.to_probe, np.array([0, 0, 171.94])) == pytest.approx([0, 0, 171.94], abs=0.02)


def test_a_holder_finds_the_probe_of_a_cartesian_view_whose_depth_is_y():
    truth = View.of(
        to_sonogram(Scan(np.full((30, 40, 60), 99, np.uint8), fan := fan_of((30, 40, 60), 60, 35, 35))), fan
    )
    image = truth.sonogram.image
    turned = Scan(
        image.array.transpose(1, 0, 2)[::-1].copy(), Grid(np.array(image.grid.size)[[0, 2, 1]].tolist(), (0.6,) * 3)
    )
    found, truth = (view.mounted(MOUNTS[0]) for view in (View.of(to_sonogram(turned)), truth))
    ends = [np.percentile(view.fused_mm(view.points_mm), [1, 50, 99], axis=0) for view in (found, truth)]
    assert ends[0] == pytest.approx(ends[1], abs=2.5)


def test_refinement_recovers_a_displacement_and_is_refused_when_it_harms(views, monkeypatch):
    nudge = rigid(Rotation.from_euler("z", 3, degrees=True).as_matrix(), [1.5, -2, 1.5])
    given = [replace(views[0], to_view=views[0].to_view @ nudge), *views[1:]]
    refined, matches = align(given, 15)
    assert matches[0].refinement == "applied"
    assert displacement_mm(refined[0], views[0]) < 0.3 * displacement_mm(given[0], views[0])
    assert align(given, 0.5)[1][0].refinement == "refused: it moves too far"

    monkeypatch.setattr(alignment, "_fitted", lambda detail, target, start: start @ nudge)
    kept, matches = align(views, 15)
    assert matches[0].refinement == "refused: the match is no better" and displacement_mm(kept[0], views[0]) == 0


def test_views_that_are_misplaced_or_apart_are_flagged(views):
    def reasons(placed):
        return fusion_reasons(align(placed)[1], None, FusionSettings())

    def away(view, mm):
        return replace(view, to_view=view.to_view @ rigid(np.eye(3), [0, mm, 0]))

    assert reasons(views) == []
    assert reasons([away(views[0], 10), views[1]]) == ["misaligned"]
    assert reasons([*views[:2], away(views[0], 99), away(views[1], 99)]) == ["misaligned"]
    assert fusion_reasons([alignment.Match(0.4, None)] * 2, None, FusionSettings()) == ["misaligned"]
    with pytest.raises(ScanError, match="over the limit"):
        Stack.of([views[0], away(views[1], 1e7)])


def test_every_wrong_order_of_symmetric_views_is_noticed(files, views):
    holder = load_holder(files[0] / "holder.toml")
    placed = (in_holder(order, holder) for order in permutations(views))
    reasons = [fusion_reasons(align(each)[1], None, FusionSettings(), out_of_order(each, holder)) for each in placed]
    assert reasons == [[]] + [["misaligned"]] * 5


def test_a_folder_shows_the_examination_that_was_last_fused_into_it(files, tmp_path):
    folder, images, masks = files
    options = {"holder": folder / "holder.toml", "pipeline": "default", "jobs": 1}
    first = fuse(images, tmp_path, masks=masks, **options).volumes.iloc[0]
    image = (tmp_path / "fused.nii.gz").read_bytes()
    swapped = fuse(images[::-1], tmp_path, masks=masks[::-1], **options).volumes.iloc[0]
    assert "misaligned" in swapped.reason and "another order" in swapped.message
    assert ";".join(read_stamp(tmp_path / "mask.nii.gz").reasons) == swapped.reason
    assert fuse(images, tmp_path, masks=masks, **options).volumes.iloc[0].equals(first)
    assert (tmp_path / "fused.nii.gz").read_bytes() == image


def test_probabilities_and_attention_are_averaged_over_the_views_that_see_a_voxel(views):
    def constant(share, anterior):
        level = Image(views[1].sonogram.fov * np.float32(share), views[1].sonogram.image.grid)
        positions = {"anterior": anterior, "none": 1 - anterior}
        return Segmentation(Image(level.array > 0.5, level.grid), positions, 0, attention=level, probability=level)

    stack, parts = Stack.of([views[1], views[1]]), [constant(0.6, 0.9), constant(0.2, 0)]
    mean, union = (fuse_outlines(stack, parts, GIVEN, FusionSettings(outlines=rule)) for rule in ("weighted", "union"))
    seen = stack.image().array > 0
    assert set(mean.bytes.array[seen]) == set(mean.segmentation.attention.array[seen]) == {0.4 * 255}
    assert not mean.segmentation.mask.array.any() and union.segmentation.mask.array[seen].all()
    assert mean.segmentation.position == "anterior"
    assert fusion_reasons([], mean.overlap_dice, FusionSettings()) == ["views_disagree"]


def test_headers_place_views_when_nothing_else_does_and_images_need_no_mask(views, tmp_path, placvol):
    for place, view in enumerate(views):
        image, back = view.sonogram.image, np.linalg.inv(view.to_view)
        origin, direction = moved(back, np.array(image.grid.origin_mm)).tolist(), back[:3, :3].ravel().tolist()
        write_image(
            Image(image.array, replace(image.grid, origin_mm=origin, direction=direction)), tmp_path / f"{place}.nii"
        )
    assert "--model" in placvol("fuse", *sorted(tmp_path.glob("*.nii")), "-o", tmp_path / "out")
    fused = Image.from_itk(sitk.ReadImage(tmp_path / "out" / "fused.nii.gz"))
    x, y, z = fused.grid.coordinates_mm()
    assert np.median(np.abs(fused.array - PHANTOM.grey(x, y[:, None], z[:, None, None]))[fused.array > 0]) < 5
    assert pd.read_csv(tmp_path / "out" / "volumes.csv")["reason"].tolist() == ["no_mask"]


def test_a_cohort_accounts_for_every_examination_and_resumes(files, views, tmp_path):
    for place, view in enumerate(views):
        to_itk(view.to_view).WriteTransform(str(tmp_path / f"{place}.tfm"))
    for path in *files[1], *files[2]:
        shutil.copy(path, tmp_path)
    write_image(
        read_mask(tmp_path / "0.nii.gz"),
        tmp_path / "draft.nii.gz",
        Stamp((NOT_VALIDATED, "cut_by_fov"), voxels=1).note(),
    )
    rows = [f"{name},{n}.vol,{n}.nii.gz,{n}.tfm" for name, some in (("whole", "012"), ("cut", "1")) for n in some]
    rows += ["drafted,0.vol,draft.nii.gz,0.tfm", "drafted,2.vol,2.nii.gz,2.tfm", "lost,gone.vol,0.nii.gz,"]
    (tmp_path / "views.csv").write_text("\n".join(["id,image,mask,transform", *rows]))
    (tmp_path / "vocal.csv").write_text("id,volume_ml\nwhole,10\n")
    options = {"pipeline": "default", "reference": tmp_path / "vocal.csv", "jobs": 1}
    study = fuse(tmp_path / "views.csv", tmp_path / "out", **options)
    reasons = {row.id: set(row.reason.split(";")) - {"duplicate", ""} for row in study.volumes.itertuples()}
    assert reasons == {"whole": set(), "cut": {"cut_by_fov"}, "drafted": {NOT_VALIDATED}, "lost": {"missing"}}
    assert study.validation.scans == 1 and len(pd.read_csv(tmp_path / "out" / "alignment.csv")) == 6

    images = [tmp_path / "out" / "fused" / f"{name}.nii.gz" for name in ("whole", "drafted")]
    before = [path.stat().st_mtime_ns for path in images]
    shutil.copy(tmp_path / "0.nii.gz", tmp_path / "draft.nii.gz")
    again = fuse(tmp_path / "views.csv", tmp_path / "out", **options).volumes
    assert [path.stat().st_mtime_ns == time for path, time in zip(images, before, strict=True)] == [True, False]
    assert not again["reason"].str.contains(NOT_VALIDATED).any()


def test_the_first_trimester_model_is_flagged_even_without_a_clinical_table(files, tmp_path):
    study = fuse(files[1], tmp_path, holder=files[0] / "holder.toml", model="default", maps=True)
    assert {"ga_outside_model", NOT_VALIDATED} <= set(study.volumes["reason"][0].split(";"))
    assert "19 to 33" in study.warnings[0] and "placvol train" in study.next_step
    assert len(list((tmp_path / "maps").iterdir())) == 2


def test_wrong_usage_is_refused_and_nothing_of_the_users_is_overwritten(files, tmp_path, placvol):
    _, images, masks = files
    assert "once for each" in placvol("fuse", *images, "--mask", masks[0], "-o", tmp_path, status=2)
    assert "twice" in placvol("fuse", images[0], images[0], "-o", tmp_path, status=2)
    assert "three-probe" in placvol("fuse", *images, "--holder", "four", "-o", tmp_path, status=1)
    assert "wrong_holder" in placvol("fuse", *images, "--holder", "two-probe", "-o", tmp_path / "a", status=1)
    assert "no model is run" in placvol("fuse", *images, "--validated-by", tmp_path, "-o", tmp_path / "a", status=1)
    shutil.copy(masks[0], tmp_path / "mask.nii.gz")
    said = placvol("fuse", *images, "-o", tmp_path, status=1)
    assert "would overwrite" in said and "laid on one another" in said
    (tmp_path / "views.csv").write_text("id,image\n../a,1.vol\nb,1.vol\nb,1.vol\nB,2.vol\nc,\n")
    with pytest.raises(PlacvolError, match="(?s)row 2.*row 4.*row 5.*row 6"):
        fuse(tmp_path / "views.csv", tmp_path / "b")


def test_late_pregnancies_pass_the_presets_limits_and_are_analysed_against_leon(tmp_path):
    rng, limits = np.random.default_rng(0), load_preset("zimmer-2023").quality
    women = pd.DataFrame([vars(draw_late_pregnancy(rng)) for _ in range(60)]).rename_axis("id").reset_index()
    assert women["placenta_ml"].between(limits.min_volume_ml, limits.max_volume_ml).all()
    women.assign(volume_ml=women["placenta_ml"]).to_csv(tmp_path / "women.csv", index=False)
    analysis = analyse(tmp_path / "women.csv", tmp_path / "women.csv", tmp_path / "out", pipeline="zimmer-2023")
    mom = pd.read_csv(tmp_path / "out" / "mom.csv")
    assert analysis.n == 60 and (mom["ga_days"] // 7).between(19, 33).all()
    assert mom["leon_ml"].to_numpy() == pytest.approx(
        np.polyval([-0.02, 1.6, -13.3, 8.3], mom["ga_days"] / 7), rel=1e-3
    )
    assert (mom["volume_ml"] / mom["leon_ml"]).median() == pytest.approx(1, abs=0.1)


def test_simulated_views_show_one_placenta_where_their_transforms_say():
    found = simulate_views(np.random.default_rng(1), 133, 190, load_holder("two-probe").probes, (24, 32, 64))
    whole = found.mask
    points = whole.grid.origin_mm + np.argwhere(whole.array)[::97, ::-1] @ whole.grid.axes.T
    inside = []
    for examination, to_view in zip(found.examinations, found.to_views, strict=True):
        mask = examination.mask
        indices = np.rint((moved(to_view, points) - mask.grid.origin_mm) / 0.6).astype(int)[:, ::-1]
        inside.append(mask.array[*np.clip(indices, 0, np.subtract(mask.grid.shape, 1)).T])
    assert np.any(inside, axis=0).mean() > 0.95 and 150 < whole.volume_ml() < 195
