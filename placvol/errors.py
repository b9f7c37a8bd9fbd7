"""Errors that are the user's to mend. Each message names the file, the cause and the remedy."""


class PlacvolError(Exception):
    """Bad input or settings. The command line shows the message, with no traceback."""


class ScanError(PlacvolError):
    """An image file that cannot be used. `code` is its `reason` in volumes.csv."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
