"""Write a fan of samples as a Voluson .vol file."""

import struct
from pathlib import Path

import numpy as np

from placvol.files import replacing
from placvol.read.scan import SIMULATOR, Fan


def write_kretz(voxels: np.ndarray, fan: Fan, path: Path) -> None:
    frames, beams, samples = fan.shape
    step_mm = np.ptp(fan.radius_mm) / (samples - 1)
    records = {
        (0x0150, 0x0029): SIMULATOR.encode() + b"\0",
        (0xC000, 0x0001): struct.pack("<H", samples),
        (0xC000, 0x0002): struct.pack("<H", beams),
        (0xC000, 0x0003): struct.pack("<H", frames),
        (0xC100, 0x0001): struct.pack("<d", step_mm / 1000),
        (0xC200, 0x0001): struct.pack("<d", fan.radius_mm[0] / step_mm),
        (0xC200, 0x0002): struct.pack("<d", -fan.axis_mm / step_mm),
        (0xC300, 0x0001): (fan.phi_rad + np.pi / 2).astype("<f8").tobytes(),
        (0xC300, 0x0002): (fan.theta_rad + np.pi / 2).astype("<f8").tobytes(),
        (0xD000, 0x0001): voxels.tobytes(),
        (0xFFFF, 0xFFFF): b"",
    }
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(b"KRETZFILE 1.0   ")
        for tag, payload in records.items():
            file.writelines([struct.pack("<HHI", *tag, len(payload)), payload])
