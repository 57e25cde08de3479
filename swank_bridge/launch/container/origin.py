"""A container as the origin of an image."""

from swank_bridge.launch.container.container import Container
from swank_bridge.launch.origin import Origin


class ContainerOrigin(Origin):
    """SWANK in a container, which it ensures, lists for SLIME, and releases."""

    owned = True

    def __init__(self, container: Container) -> None:
        self.container = container
