"""Published curves and standards, as data."""
