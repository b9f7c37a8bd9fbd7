"""From files to scans and masks."""
