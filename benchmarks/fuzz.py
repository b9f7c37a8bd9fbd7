"""Coverage-guided fuzzing of the Kretz and DICOM readers, under a memory cap. Needs Linux and atheris.

    python benchmarks/fuzz.py FOLDER --seconds 600
    python -m coverage run --branch --source placvol/read benchmarks/fuzz.py FOLDER --replay

FOLDER keeps the corpus, so a later run goes on from it, and one input for each kind of finding. --replay
tries each of them once, and exits with 1 if any is still a finding.
"""

import argparse
import contextlib
import io
import resource
import signal
import sys
import traceback
import tracemalloc
import warnings
from pathlib import Path

import atheris
import numpy as np
import PIL.Image

with (
    atheris.instrument_imports(include=["placvol.read", "pydicom"])
    if "--replay" not in sys.argv
    else (contextlib.nullcontext())
):
    import pydicom

    import placvol.read.dicom
    import placvol.read.dicom_frame  # noqa: F401
    from placvol.errors import ScanError
    from placvol.read.formats import read_scan
    from placvol.read.frame import read_frame
    from placvol.read.opening import KRETZ_MAGIC
    from placvol.read.scan import Fan

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import kretz_files as build  # noqa: E402

MEMORY_CAP_BYTES = 3 << 30
LARGE_BYTES = 64 << 20  # for an input of at most MAX_LENGTH
MAX_LENGTH, HANG_CPU_S = 4096, 2


class Hang(BaseException):
    """The readers catch every `Exception` of pydicom's, and must not catch this."""


def seeds() -> list[bytes]:
    probe = build.Probe(6, theta=np.linspace(-0.5, 0.5, 5), phi=np.linspace(-0.5, 0.5, 4))
    names = {(0x0110, 2): b"SECRET\0", (0x0150, 0x0029): b"Voluson\0"}
    fan, flat = build.base_records(probe) | names, build.cartesian_records((4, 4, 4)) | names
    streams = [
        fan,
        flat | {(0x0010, 0x0022): build.doubles(0.9), build.OFFSET1: build.doubles(4)},
        fan | {build.CINE: bytes(240), (0x0001, 0x0100): b"\x10\0\0\0", (0xD000, 0x0101): b"ab"},
        fan | {build.GREY: None, (0xD100, 1): b"WT", (0xD700, 1): b"ab"},
    ]
    region = pydicom.Dataset()
    region.update(
        {"RegionSpatialFormat": 1, "PhysicalUnitsXDirection": 3, "PhysicalUnitsYDirection": 3}
        | {"PhysicalDeltaX": 0.02, "PhysicalDeltaY": 0.02}
        | {f"RegionLocation{corner}": 2 for corner in ("MinX0", "MinY0", "MaxX1", "MaxY1")}
    )
    grey = {"PatientName": "SECRET", "Rows": 4, "Columns": 4, "BitsStored": 8, "PixelRepresentation": 0}
    grey |= {"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2", "PixelData": bytes(range(16))}
    grey |= {"SequenceOfUltrasoundRegions": [region], "PixelAspectRatio": [1, 1]}
    rgb = grey | {"SamplesPerPixel": 3, "PlanarConfiguration": 0, "PhotometricInterpretation": "RGB"}
    rgb["PixelData"] = bytes(range(48))
    palette = grey | {"PhotometricInterpretation": "PALETTE COLOR"}
    segmented = palette.copy()
    for colour in "Red", "Green", "Blue":
        descriptor = f"{colour}PaletteColorLookupTableDescriptor"
        palette[descriptor] = segmented[descriptor] = [16, 0, 16]
        segmented[f"Segmented{colour}PaletteColorLookupTableData"] = np.array([0, 1, 0, 1, 15, 999], "<u2").tobytes()
        palette[f"{colour}PaletteColorLookupTableData"] = bytes(range(32))
    runs = grey | {"PixelData": pydicom.encaps.encapsulate([b"\1\0\0\0\x40".ljust(64, b"\0") + b"\xf1\7"])}
    PIL.Image.new("L", (4, 4)).save(saved := io.BytesIO(), "JPEG")
    jpeg = grey | {"PixelData": pydicom.encaps.encapsulate([saved.getvalue()])}
    implicit, run_length = pydicom.uid.ImplicitVRLittleEndian, pydicom.uid.RLELossless
    return [
        *map(build.stream, streams),
        *(build.wrapper(None, **picture) for picture in (grey, rgb, palette, segmented)),
        build.wrapper(None, syntax=pydicom.uid.JPEGBaseline8Bit, **jpeg),
        build.wrapper(None, syntax=run_length, **runs),
        build.wrapper(build.stream(fan), **grey),
        build.wrapper(build.stream(flat), syntax=implicit, **grey),
    ]


def check_scan(path: Path) -> None:
    scan = read_scan(path)
    geometry = scan.geometry
    assert np.isfinite(geometry.bounds_mm() if isinstance(geometry, Fan) else geometry.axes).all()
    assert scan.voxels.shape == geometry.shape


def check_frame(path: Path) -> None:
    frame = read_frame(path)
    assert frame.grey.ndim == 2 and frame.grey.dtype == np.uint8


def finding(path: Path, content: bytes) -> str:
    """What went wrong in reading `content`, or "" for a sound result or a clean refusal."""
    is_dicom = content[128:132] == b"DICM"
    path.write_bytes(content if is_dicom else KRETZ_MAGIC[:9] + content[9:])  # other formats are not fuzzed here
    for check in (check_scan, check_frame)[: 1 + is_dicom]:
        tracemalloc.start()
        signal.setitimer(signal.ITIMER_VIRTUAL, HANG_CPU_S)
        try:
            check(path)
        except ScanError as error:
            cause: BaseException | None = error
            while cause and not isinstance(cause, MemoryError):
                cause = cause.__context__
            if cause or "SECRET" in error.message:
                return f"{'memory_cap' if cause else 'quoted'}-{check.__name__}"
        except (Exception, Hang) as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            return f"{type(error).__name__}-{place.name}-{place.lineno}"
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        if peak > LARGE_BYTES:
            return f"large_allocation-{check.__name__}"
    return ""


def hang(*_: object) -> None:
    raise Hang


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--replay", action="store_true")
    arguments = parser.parse_args()
    corpus, findings, scratch = (arguments.folder / name for name in ("corpus", "findings", "input"))
    for folder in corpus, findings:
        folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed{number}").write_bytes(seed)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
    signal.signal(signal.SIGVTALRM, hang)
    warnings.simplefilter("error")  # a warning could quote the file

    def fuzz(content: bytes) -> None:
        if (kind := finding(scratch, content)) and not (findings / kind).exists():
            (findings / kind).write_bytes(content)
            print(f"FINDING {kind}", flush=True)

    if arguments.replay:
        inputs = [*corpus.iterdir(), *findings.iterdir()]
        found = [f"{path}: {kind}" for path in inputs if (kind := finding(scratch, path.read_bytes()))]
        print(*found, f"{len(found)} findings in {len(inputs)} inputs", sep="\n")
        sys.exit(bool(found))
    limits = f"-max_total_time={arguments.seconds}", f"-max_len={MAX_LENGTH}", f"-artifact_prefix={findings}/"
    atheris.Setup([sys.argv[0], str(corpus), *limits, "-seed=1", "-print_final_stats=1"], fuzz)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
