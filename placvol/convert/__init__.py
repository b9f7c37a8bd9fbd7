"""From a scan to an isotropic image with its field of view."""
