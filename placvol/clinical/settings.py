"""The `[clinical]` section of a preset."""

from placvol.settings import Settings


class ClinicalSettings(Settings):
    pass
