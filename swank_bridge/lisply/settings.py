"""The settings and the plan that lisply-mcp's flags stand for."""

import re
from dataclasses import replace
from functools import partial

from swank_bridge.backends.interface import SwankAddress
from swank_bridge.images.settings import Settings
from swank_bridge.launch.container.options import SERVICES, ContainerOptions
from swank_bridge.lisply.address import HttpAddress, read_secret
from swank_bridge.lisply.flags import STARTED, Flags
from swank_bridge.lisply.plan import Plan, repl_profile
from swank_bridge.profile import load_profile

_NAMES_BY_PORT = {9081: "gendl", 7080: "emacs"}


def lisply_settings(flags: Flags, plan: Plan, settings: Settings) -> Settings:
    options = replace(settings.container, profile=plan.profile.name.lower())
    return replace(
        settings,
        profile=settings.profile or plan.profile.name,
        container=_container_options(flags, options),
        tool_prefix=_prefix(flags),
        default_timeout=flags.given.get("request-timeout-ms"),
        eval_timeout=flags.given.get("eval-timeout"),
    )


def make_plan(flags: Flags, profile_name: str | None) -> Plan:
    given, name = flags.given, _prefix(flags)
    host = given.get("backend-host", "127.0.0.1").strip("[]")
    local = HttpAddress(host, 0).is_loopback
    port = partial(_host_port if local else _inner_port, flags)
    hints = " ".join([name, given.get("image-base-name", ""), given.get("docker-image", "")])
    is_emacs = "emacs" in hints.lower() or port("http") == 7080
    profile = load_profile(profile_name or ("skewed-emacs" if is_emacs else "gendl"))
    http = HttpAddress(
        host,
        port("http"),
        ca_file=given.get("ca-file"),
        secret=given.get("admin-secret") or read_secret(given.get("admin-secret-file")),
        secret_header=given.get("admin-secret-header", HttpAddress.secret_header),
        prefix=given.get("endpoint-prefix", HttpAddress.prefix),
        eval_endpoint=given.get("lisp-eval-endpoint", HttpAddress.eval_endpoint),
        ping_endpoint=given.get("ping-endpoint", HttpAddress.ping_endpoint),
    )
    addresses = [http] if given.get("start-http", True) or not given.get("start-https") else []
    if given.get("start-https"):
        addresses.append(replace(http, port=port("https"), tls=True))
    # Beside an HTTP port that is not the usual one, the usual SWANK port is another Lisp's.
    usual = all(port(one.scheme) == SERVICES[one.scheme] + local for one in addresses)
    has_swank = usual or "swank-port" in given or (local and "swank-host-port" in given)
    implementation = given.get("lisp-impl", "ielm" if is_emacs else "ccl")
    repl = repl_profile(profile, implementation, given.get("repl-prompt"))
    return Plan(
        name=name[:30].lower(),
        profile=profile,
        http=tuple(addresses),
        swank=SwankAddress(host, port("swank")) if has_swank else None,
        is_local=local or host == name,  # On a Compose network, a service goes by its name.
        repl=None if given.get("no-use-stdio") else repl,
        container_settings=flags.container_settings(),
    )


def _inner_port(flags: Flags, service: str) -> int:
    return int(flags.given.get(f"{service}-port", SERVICES[service]))


def _host_port(flags: Flags, service: str) -> int:
    return int(flags.given.get(f"{service}-host-port", min(_inner_port(flags, service) + 1, 65535)))


def _prefix(flags: Flags) -> str:
    usual = _NAMES_BY_PORT.get(_host_port(flags, "http"), "lisply-mcp")
    name = re.sub(r"[^\w-]", "-", flags.given.get("server-name", usual), flags=re.ASCII)
    return re.sub(r"^(lisply-mcp-?)?(mcp-?)?|-+$", "", name) or name


def _container_options(flags: Flags, options: ContainerOptions) -> ContainerOptions:
    given = flags.given
    return replace(
        options,
        image=given.get("docker-image", options.image),
        base=given.get("image-base-name", options.base),
        branch=given.get("image-branch", options.branch),
        impl=given.get("lisp-impl", options.impl),
        mounts=flags.mounts,
        ports={service: _inner_port(flags, service) for service in SERVICES},
        host_ports={service: _host_port(flags, service) for service in SERVICES},
        start={service: given.get(f"start-{service}", on) for service, on in STARTED.items()},
        docker_socket=given.get("docker-socket"),
        network=given.get("network-name", options.network),
        auto_start=given.get("auto-start", True),
    )
