"""The placvol commands."""
