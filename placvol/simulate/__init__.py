"""Simulated scans with known masks."""
