"""From a raw mask to a checked volume and its status."""
