import trio

from swank_bridge.errors import BridgeError
from swank_bridge.protocol.person import Mode
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import InImage, tool
from swank_bridge.toolkit.reply import Reply


@tool(read_only=True)
async def ping_lisp(call: Call, arguments: InImage) -> Reply:
    """Check that the Lisp answers. Tells which Lisp it is, its package and who else is in it."""
    image = call.workspace.image(arguments.image)
    with trio.move_on_at(call.deadline):
        status = await image.status()
        assert image.identity is not None
        facts = [image.identity.lisp, image.identity.server]
        facts += image.origin.other_routes()
        facts += [f"pid {image.identity.pid}"] * bool(image.identity.pid)
        facts += [f"package {status.package}"] * bool(status.package and image.profile.package)
        facts += ["a person is attached"] * bool(status.people)
        facts += [f"mode: {image.pairing.mode}"] * (image.pairing.mode is not Mode.FREE)
        facts += [f"{status.agents} agents are attached"] * (status.agents > 1)
        return Reply(f"pong: image {image.name}, {', '.join(facts)}")
    doing = "is still starting" if image.link.starting else "is connected but has not answered"
    raise BridgeError("timeout", f"Image {image.name} {doing} after {call.timeout:g} s. Try again.")
