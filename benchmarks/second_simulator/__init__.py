"""A second simulator of first-trimester 3D ultrasound, for measuring how well a model transfers.

It was written without sight of the simulator in `placvol.simulate`, and matched by eye to real scans
before any model saw it. Keep it so: do not train a bundled model on it, or edit it to move a score.
Develop against DEVELOPMENT_SEED, and keep FINAL_SEED for the published figure.
"""

from .cohort import DEVELOPMENT_SEED, FINAL_SEED, simulate

__all__ = ["DEVELOPMENT_SEED", "FINAL_SEED", "simulate"]
