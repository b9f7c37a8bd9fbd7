"""placvol from Python: a function for each command, and the stages that they are made of.

See docs/python.md. Everything that is not named here may change.
"""

from placvol.convert.sonogram import Sonogram, to_sonogram
from placvol.errors import PlacvolError, ScanError
from placvol.image import Grid, Image
from placvol.measure.draft import Draft, make_draft
from placvol.pelvic.simulate import simulate_pelvic_floor
from placvol.preset import Preset, load_preset
from placvol.read.formats import read_scan
from placvol.read.itk import read_mask, write_image
from placvol.segment.model import load_model
from placvol.simulate.cohort import simulate
from placvol.study.analyse import Analysis, analyse
from placvol.study.annotate import annotate
from placvol.study.convert import convert
from placvol.study.demo import demo
from placvol.study.evaluate import evaluate
from placvol.study.fuse import fuse
from placvol.study.inspect import inspect
from placvol.study.masks import measure, postprocess
from placvol.study.outcome import Outcome
from placvol.study.pelvic_floor import PelvicStudy, pelvic_floor
from placvol.study.review import Review, review
from placvol.study.run import Study, run
from placvol.study.segment import segment
from placvol.study.train import train

__all__ = [
    "Analysis", "Draft", "Grid", "Image", "Outcome", "PelvicStudy", "PlacvolError", "Preset", "Review", "ScanError",
    "Sonogram", "Study", "analyse", "annotate", "convert", "demo", "evaluate", "fuse", "inspect", "load_model",
    "load_preset", "make_draft", "measure", "pelvic_floor", "postprocess", "read_mask", "read_scan", "review", "run",
    "segment", "simulate", "simulate_pelvic_floor", "to_sonogram", "train", "write_image",
]  # fmt: skip
