"""Volumes, quality checks and statuses."""
