"""Reference masks from what a user draws: a few strokes, or a few slices."""
