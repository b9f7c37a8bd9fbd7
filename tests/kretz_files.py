"""Builders of Voluson files for tests. They share no code with the reader or the simulator."""

import io
import math
import struct
from dataclasses import dataclass, field

import numpy as np

MAGIC = b"KRETZFILE 1.0   "
END = struct.pack("<HHI", 0xFFFF, 0xFFFF, 0)
STEP, OFFSET1, OFFSET2 = (0xC100, 1), (0xC200, 1), (0xC200, 2)
PHI, THETA = (0xC300, 1), (0xC300, 2)
GREY, CINE = (0xD000, 1), (0xD600, 1)


@dataclass(frozen=True)
class Ellipsoid:
    centre_mm: tuple = (0, 0, 90)
    radii_mm: tuple = (20, 20, 20)
    value: int = 200

    @property
    def volume_ml(self):
        return 4 / 3 * math.pi * math.prod(self.radii_mm) / 1000

    def contains(self, *xyz):
        return sum(((p - c) / r) ** 2 for p, c, r in zip(xyz, self.centre_mm, self.radii_mm, strict=True)) <= 1


SPHERE = Ellipsoid()


@dataclass(frozen=True, eq=False)
class Probe:
    """Offsets are in samples, as in the file. Angles are radians from straight down, in the file's order."""

    samples: int = 96
    step_mm: float = 1.0
    offset1: float = 41.6
    offset2: float = -19.17
    theta: np.ndarray = field(default_factory=lambda: np.linspace(-0.6, 0.6, 48))
    phi: np.ndarray = field(default_factory=lambda: np.linspace(-0.7, 0.7, 40))

    def positions_mm(self):
        """x, y and z of every sample, to broadcast as [frame, beam, sample]."""
        r = (self.offset1 + np.arange(self.samples)) * self.step_mm
        theta, phi, b = self.theta[:, None], self.phi[:, None, None], -self.offset2 * self.step_mm
        q = r * np.cos(theta) - b
        return r * np.sin(theta), q * np.sin(phi), b + q * np.cos(phi)


BASE_PROBE = Probe()
# The one published geometry of a real scan, from the tests of github.com/plooney/kretz.
REAL_PROBE = Probe(
    samples=580,
    step_mm=0.20533333718776703,
    offset1=41.599998474121094 / 0.20533333718776703,
    offset2=-19.170000076293945 / 0.20533333718776703,
    theta=(np.arange(180) - 89.5) * 0.00689,
    phi=(np.arange(142) - 70.5) * 0.010463256131856,
)


def paint(xyz, ellipsoids, background=20):
    voxels = np.full(np.broadcast_shapes(*(axis.shape for axis in xyz)), background, np.uint8)
    for ellipsoid in ellipsoids:
        voxels[ellipsoid.contains(*xyz)] = ellipsoid.value
    return voxels


def doubles(*values):
    return np.array(values, "<f8").tobytes()


def volume_records(voxels, step_mm, sub_volume=0):
    records = {(0xC000, sub_volume + n): struct.pack("<H", voxels.shape[-n]) for n in (1, 2, 3)}
    return records | {
        (0xC100, sub_volume + 1): doubles(step_mm / 1000),
        (0xD000, sub_volume + 1): voxels.tobytes(),
    }


def base_records(probe=BASE_PROBE, ellipsoids=(SPHERE,), background=20, sub_volume=0):
    """The records of a beam-space file as {(group, element): payload}, to edit and pass to `stream`."""
    voxels = paint(probe.positions_mm(), ellipsoids, background)
    return volume_records(voxels, probe.step_mm, sub_volume) | {
        (0xC200, sub_volume + 1): doubles(probe.offset1),
        (0xC200, sub_volume + 2): doubles(probe.offset2),
        (0xC300, sub_volume + 1): doubles(*probe.phi + math.pi / 2),
        (0xC300, sub_volume + 2): doubles(*probe.theta + math.pi / 2),
    }


def cartesian_records(size=(70, 64, 60), step_mm=0.8, ellipsoids=None, background=20):
    """A Cartesian export with its first voxel at (0, 0, 0); by default a 20 mm sphere lies in the middle."""
    z, y, x = (axis * step_mm for axis in np.ogrid[: size[2], : size[1], : size[0]])
    if ellipsoids is None:
        ellipsoids = [Ellipsoid(tuple(count * step_mm / 2 for count in size))]
    return volume_records(paint((x, y, z), ellipsoids, background), step_mm)


def record(tag, payload):
    return struct.pack("<HHI", *tag, len(payload)) + payload


def stream(records):
    """The bytes of a Kretz file. A payload of None leaves its record out."""
    kept = (record(tag, records[tag]) for tag in sorted(records) if records[tag] is not None)
    return MAGIC + b"".join(kept) + END


def base_file(probe=BASE_PROBE, ellipsoids=(SPHERE,), background=20):
    """The bytes of a .vol file: by default a sphere of 33.51 mL at (0, 0, 90)."""
    return stream(base_records(probe, ellipsoids, background))


def compressed_file():
    return stream(base_records() | {GREY: None, (0xD100, 1): b"WTCompression", (0xD100, 2): bytes(range(256))})


def wrapper(payload, *, creator="KRETZ_US", block=0x11, syntax="1.2.840.10008.1.2.1", frames=1, **attributes):
    """The bytes of an ultrasound DICOM file with a screenshot, and `payload` unless that is None."""
    import pydicom

    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.SOPClassUID = "1.2.840.10008.5.1.4.1.1.6.1" if frames == 1 else "1.2.840.10008.5.1.4.1.1.3.1"
    dataset.SOPInstanceUID = "1.2.3.4"
    dataset.Modality = "US"
    dataset.Rows, dataset.Columns, dataset.NumberOfFrames, dataset.BitsAllocated = 48, 64, frames, 8
    dataset.PixelSpacing = [0.3, 0.3]
    picture = bytes(range(64)) * 48
    encapsulated = pydicom.uid.UID(syntax).is_encapsulated
    dataset.PixelData = pydicom.encaps.encapsulate([picture] * frames) if encapsulated else picture * frames
    dataset.update(attributes)
    if payload is not None:
        dataset.add_new((0x7FE1, block), "LO", creator)
        dataset.add_new((0x7FE1, block << 8 | 1), "OB", payload + bytes(len(payload) % 2))
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()
