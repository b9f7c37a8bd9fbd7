"""Placental volume from first-trimester 3D ultrasound."""

__version__ = "0.1.0"
