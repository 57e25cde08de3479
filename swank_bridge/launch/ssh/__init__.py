"""A Lisp on another machine, through the system's ssh and the user's configuration."""

from swank_bridge.launch.ssh.host import Host
from swank_bridge.launch.ssh.origin import RemoteProcess
from swank_bridge.launch.ssh.tunnel import AttachedThere

__all__ = ["AttachedThere", "Host", "RemoteProcess"]
