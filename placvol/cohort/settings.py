"""The `[analysis]` section of a preset."""

from placvol.settings import Settings


class AnalysisSettings(Settings):
    pass
