"""The grey levels under a tint, such as the sepia of a Voluson."""

import numpy as np

_TINTED_SHARE = 0.2  # of the pixels that are not black; coloured text and calipers are far fewer


def untinted(rgb: np.ndarray) -> tuple[np.ndarray, str]:
    """The grey image, and how it was had: "grey", "colour_map" (both exact) or "strongest_channel"."""
    red, green, blue = channels = np.moveaxis(rgb, -1, 0).astype(np.int32)
    brightness = channels.sum(axis=0)
    if np.count_nonzero(np.ptp(channels, axis=0) > 2) <= _TINTED_SHARE * np.count_nonzero(brightness):
        return ((brightness + 1) // 3).astype(np.uint8), "grey"
    colours, firsts, ranks = np.unique(brightness << 16 | red << 8 | green, return_index=True, return_inverse=True)
    if len(colours) == 256 and is_ramp(rgb.reshape(-1, 3)[firsts]):  # every level is there, so each is its rank
        return ranks.reshape(blue.shape).astype(np.uint8), "colour_map"
    return rgb[..., channels.sum(axis=(1, 2)).argmax()], "strongest_channel"


def is_ramp(palette: np.ndarray) -> bool:
    """Whether these are the colours of the 256 grey levels, in order."""
    steps = np.diff(palette.astype(int), axis=0)
    return len(palette) == 256 and bool((steps >= 0).all() and steps.any(axis=1).mean() > 0.9)
