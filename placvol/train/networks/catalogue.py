"""Networks by name."""

from placvol.train.networks.blocks import Network
from placvol.train.networks.noort import NoortNet
from placvol.train.networks.oxnnet import OxNNet
from placvol.train.networks.placnet import PlacNet
from placvol.train.networks.zimmer import ZimmerNet
from placvol.train.settings import CLASSIFIERS


def build(name: str, width: int = 16, labels: int = 1) -> Network:
    """A network with random weights; `width` is the number of channels at its first level."""
    doubling = [width << level for level in range(5)]
    match name:
        case "default":
            return PlacNet(3, [width * step for step in (1, 2, 3, 4)], labels)
        case "unet2d":
            return PlacNet(2, [width * step for step in (1, 2, 3, 4, 6, 8)], labels)
        case "noort":
            return NoortNet([width * step for step in (1, 2, 3, 4, 4)], labels)
        case "oxnnet":
            return OxNNet(doubling[:4], labels)
    return ZimmerNet(doubling, labels, segments=name != "encnet", classifies=name in CLASSIFIERS)
