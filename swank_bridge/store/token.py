"""The token that HTTP clients show. It lasts, so that a client is set up only once."""

import secrets
from pathlib import Path

from swank_bridge.errors import BridgeError
from swank_bridge.folders import state_folder
from swank_bridge.locks import exclusively
from swank_bridge.store import files


class _Token(files.Versioned):
    token: str


async def stored_token() -> tuple[str, Path]:
    path = state_folder() / "http-token.json"
    async with exclusively(state_folder("locks") / "http-token"):
        if not path.exists():
            files.write(path, _Token(token=secrets.token_urlsafe(32)))
    try:
        return files.read(_Token, path).token, path
    except files.Unreadable as why:
        raise BridgeError("storage", f"{path} cannot be read: {why}.") from None
