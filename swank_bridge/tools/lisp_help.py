from typing import Annotated

from swank_bridge.errors import CODES, BridgeError, suggest
from swank_bridge.profile import Profile, list_profiles
from swank_bridge.toolkit.call import Call
from swank_bridge.toolkit.declaration import Arguments, about, tool
from swank_bridge.toolkit.manual import guide, tool_page
from swank_bridge.toolkit.reply import Reply


class HelpArguments(Arguments):
    topic: Annotated[str, about("An error code, a profile or a tool")] = "guide"


@tool(read_only=True)
async def lisp_help(call: Call, arguments: HelpArguments) -> Reply:
    """Read the guide to these tools, with notes on the current Lisp; or about one topic."""
    topic = arguments.topic.strip().lower()
    tools = call.built_in
    profiles = {name.lower(): profile for name, profile in list_profiles().items()}
    current = call.workspace.current
    # An image's Lisp may be able to do less than its profile allows.
    for image in filter(None, (*call.workspace.images.values(), current)):
        narrowed = image.profile.model_copy(update={"capabilities": image.capabilities})
        profiles[image.profile.name.lower()] = narrowed
    if topic == "guide":
        own = current and profiles[current.profile.name.lower()]
        here = f"\n\n{profile_text(own)}" if isinstance(own, Profile) else ""
        return Reply(f"{guide()}\nProfiles: {', '.join(profiles)}.{here}")
    if (code := topic.replace("_", "-")) in CODES:
        return Reply(f"{code}: {CODES[code]}")
    if found := tools.get(topic) or tools.get(f"lisp_{topic}"):
        return Reply(tool_page(found))
    match profiles.get(topic):
        case Profile() as profile:
            return Reply(profile_text(profile))
        case BridgeError() as error:
            raise error
    topics = ["guide", *tools, *profiles, *CODES]
    raise BridgeError("bad-argument", f"There is no topic {topic}. {suggest(topic, topics)}")


def profile_text(profile: Profile) -> str:
    able = ", ".join(["eval", *sorted(profile.capabilities)])
    lines = [f"Profile {profile.name}: {profile.description}", f"It can do: {able}.", profile.notes]
    return "\n".join(lines).strip()
