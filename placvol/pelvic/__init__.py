"""The pelvic floor in the plane of minimal hiatal dimensions, after van den Noort et al. (2019)."""
