"""The stages in memory: python examples/one_scan.py SCAN"""

import sys
from pathlib import Path

from placvol.api import load_model, load_preset, make_draft, read_scan, to_sonogram

sonogram = to_sonogram(read_scan(Path(sys.argv[1])))
draft = make_draft(sonogram, load_model("default"), load_preset("default"))
print(f"{draft.volume_ml:.1f} mL, {draft.segmentation.position}; to review: {', '.join(draft.stamp.reasons)}")
