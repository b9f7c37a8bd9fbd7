"""From an image to a mask, with a model."""
