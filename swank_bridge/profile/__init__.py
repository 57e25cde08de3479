"""Profiles: one YAML file per backend, saying how to start it and what it can do."""

from swank_bridge.profile.catalog import DEFAULT_PROFILE, list_profiles, load_profile, names_a_file
from swank_bridge.profile.install import install_command, install_hint
from swank_bridge.profile.schema import Launch, Patterns, Profile, Transport
from swank_bridge.protocol.capabilities import Capability

__all__ = [
    "DEFAULT_PROFILE",
    "Capability",
    "Launch",
    "Patterns",
    "Profile",
    "Transport",
    "install_command",
    "install_hint",
    "list_profiles",
    "load_profile",
    "names_a_file",
]
