"""The handlers for MCP's resources and prompts."""

from mcp import types
from mcp.shared.exceptions import MCPError

from swank_bridge.errors import BridgeError
from swank_bridge.images.workspace import Workspace
from swank_bridge.profile import Profile, list_profiles
from swank_bridge.surrogates import scrub
from swank_bridge.toolkit.manual import guide
from swank_bridge.tools.lisp_help import profile_text

_SCHEME = "swank-bridge://"

# A name, its description, its argument with that one's description, and its text.
_PROMPTS = {
    "debug": (
        "Find and mend the cause of an error, in the live debugger",
        ("code", "A form that fails"),
        "Evaluate this with lisp_eval:\n\n{}\n\n"
        "When it stops, read the condition, the top frame and its locals. If they do not show the "
        "cause, use lisp_debug frame and eval, lisp_inspect and lisp_xref. Mend the function "
        "(lisp_edit if it is in a file, lisp_eval if not), then lisp_debug retry_frame to see the "
        "original call succeed. Leave no job stopped. Tell me the cause and the change.",
    ),
    "fix_test": (
        "Take a system's failing tests to green, in the image and on disk",
        ("system", "The ASDF system"),
        "Run lisp_test on this system: {}\n\n"
        "For each failure, read the test and the function with lisp_source read, decide which "
        "is wrong, and change it with lisp_edit, which compiles it too. Never weaken a test to "
        "make it pass. Run lisp_test again, at the end with clean=true, and tell me the counts, "
        "any [drift], and what you changed.",
    ),
}


async def list_prompts(_context: object, _params: object) -> types.ListPromptsResult:
    prompts = [
        types.Prompt(
            name=name,
            description=description,
            arguments=[types.PromptArgument(name=argument, description=meaning, required=True)],
        )
        for name, (description, (argument, meaning), _) in _PROMPTS.items()
    ]
    return types.ListPromptsResult(prompts=prompts)


async def get_prompt(
    _context: object, asked: types.GetPromptRequestParams
) -> types.GetPromptResult:
    name, given = asked.name, asked.arguments or {}
    if name not in _PROMPTS:
        raise MCPError(types.INVALID_PARAMS, f"The prompts are {' and '.join(_PROMPTS)}.")
    description, (argument, _), text = _PROMPTS[name]
    if not given.get(argument):
        raise MCPError(types.INVALID_PARAMS, f"The prompt {name} needs the argument {argument}.")
    content = types.TextContent(type="text", text=text.format(given[argument]))
    return types.GetPromptResult(
        description=description, messages=[types.PromptMessage(role="user", content=content)]
    )


async def list_templates(_context: object, _params: object) -> types.ListResourceTemplatesResult:
    output = types.ResourceTemplate(
        uri_template=f"{_SCHEME}output/{{handle}}",
        name="output",
        description="The whole of a text that was cut from a reply",
        mime_type="text/plain",
    )
    return types.ListResourceTemplatesResult(resource_templates=[output])


async def list_resources(_context: object, _params: object) -> types.ListResourcesResult:
    found = [("guide", "How to work in a live Lisp image")]
    for name, profile in list_profiles().items():
        if isinstance(profile, Profile):
            found.append((f"profiles/{name}", profile.description))
    resources = [
        types.Resource(uri=_SCHEME + name, name=name, description=text, mime_type="text/plain")
        for name, text in found
    ]
    return types.ListResourcesResult(resources=resources)


async def read_resource(
    workspace: Workspace, _context: object, asked: types.ReadResourceRequestParams
) -> types.ReadResourceResult:
    uri = asked.uri
    try:
        match uri.removeprefix(_SCHEME).split("/"):
            case ["guide"]:
                text = guide()
            case ["profiles", name] if isinstance(found := list_profiles().get(name), Profile):
                text = profile_text(found)
            case ["output", handle]:
                text = scrub(workspace.texts.get(handle))
            case _:
                raise BridgeError("bad-argument", f"There is no resource {uri}.")
    except BridgeError as error:
        raise MCPError(types.INVALID_PARAMS, error.message) from None
    contents = types.TextResourceContents(uri=uri, text=text, mime_type="text/plain")
    return types.ReadResourceResult(contents=[contents])
