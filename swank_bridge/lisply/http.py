"""HTTP requests to one host and port, and to no other."""

import math
import re
import ssl
from collections.abc import Mapping
from http.cookiejar import CookieJar, DefaultCookiePolicy
from urllib.parse import quote

import httpx2
import trio

from swank_bridge.errors import BridgeError
from swank_bridge.lisply.address import HttpAddress
from swank_bridge.lisply.response import BODY_BYTES, HttpResponse, NotListening
from swank_bridge.surrogates import scrub

_CONNECT_SECONDS = 5
_STALL_SECONDS = 10
_REDIRECTS = 5
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_OUR_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "upgrade")


class HttpClient:
    def __init__(self, address: HttpAddress) -> None:
        self._address = address
        try:
            self._root = httpx2.URL(scheme=address.scheme, host=address.host, port=address.port)
            self._client = httpx2.AsyncClient(
                verify=address.tls and ssl.create_default_context(cafile=address.ca_file),
                # Ignore cookies: we send none back, and a non-ASCII one would break a redirect.
                cookies=CookieJar(DefaultCookiePolicy(netscape=False)),
                trust_env=not address.is_loopback,
                timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
                # A server that writes its reply in pieces stalls 40 ms on a connection that is
                # used again. A new one costs less, and leaves nothing here to close.
                limits=httpx2.Limits(max_keepalive_connections=0),
            )
        except (httpx2.InvalidURL, OSError, ValueError, ImportError) as error:
            raise BridgeError(
                "bad-argument",
                f"{address} cannot be used: {error}. Check the host, --ca-file and any proxy.",
            ) from None

    async def fetch(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes | None
    ) -> HttpResponse:
        """Make a request, and follow its redirects while they stay on the server."""
        if not _TOKEN.fullmatch(method) or method == "CONNECT":
            raise BridgeError("bad-argument", f"The method cannot be {method!r}. Try GET or POST.")
        url, fields = self._url(path), self._fields(headers)
        for _ in range(_REDIRECTS + 1):
            response = await self._send(httpx2.Request(method, url, headers=fields, content=body))
            location = response.headers.get("location")
            if response.status not in (301, 302, 303, 307, 308) or location is None:
                return response
            if (onward := self._on_server(url, location)) is None:
                raise BridgeError(
                    "unsupported",
                    f"{url} redirects to {location[:300]}, which was not followed: "
                    f"requests go only to {self._address}.",
                )
            if response.status < 307 and method != "HEAD":
                method, body = "GET", None
            url = onward
        raise BridgeError("limit", f"{path[:300]} redirects more than {_REDIRECTS} times.")

    def _url(self, path: str) -> httpx2.URL:
        if not re.match(r"[a-zA-Z][\w+.-]*://", path):
            path = quote(path.partition("#")[0], safe="/?%:@!$&'()*+,;=", errors="replace")
            path = f"{self._address}/{path.removeprefix('/')}"
        if (url := self._on_server(self._root, path)) is None:
            raise BridgeError(
                "bad-argument",
                f"{path[:300]} is not a path on {self._address}, and requests go only there.",
            )
        return url

    def _on_server(self, base: httpx2.URL, reference: str) -> httpx2.URL | None:
        try:
            url, root = base.join(reference), self._root
            same = (url.scheme, url.host, url.port) == (root.scheme, root.host, root.port)
        except (httpx2.InvalidURL, ValueError):
            return None
        return url if same and not url.userinfo else None

    def _fields(self, given: Mapping[str, str]) -> dict[bytes, bytes]:
        fields = {"accept": "*/*", "user-agent": "swank-bridge"}
        for name, value in given.items():
            if name.lower() in _OUR_HEADERS:
                raise BridgeError("bad-argument", f"The bridge sets {name} itself. Leave it out.")
            fields[name.lower()] = value
        if self._address.secret:
            fields[self._address.secret_header.lower()] = self._address.secret
        for name, value in fields.items():
            if not _TOKEN.fullmatch(name) or _CONTROL.search(value):
                raise BridgeError(
                    "bad-argument",
                    f"The header {name[:80]!r} needs one word as its name, and one line as value.",
                )
        return {k.encode(): v.strip().encode(errors="replace") for k, v in fields.items()}

    async def _send(self, request: httpx2.Request) -> HttpResponse:
        try:
            return await _read(await self._client.send(request, stream=True))
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise self._unreachable(error) from None
        except trio.TooSlowError:
            fault = f"sent part of a response, then nothing for {_STALL_SECONDS} s"
        except (
            httpx2.HTTPError,
            httpx2.InvalidURL,
            ssl.SSLError,
            LookupError,
            UnicodeError,
        ) as error:
            fault = f"hung up, or does not speak HTTP ({str(error)[:200] or type(error).__name__})"
        raise BridgeError(
            "connection-lost",
            f"{self._address} {fault}. The request may have had effect. "
            "Check the port and the backend's log before you try again.",
        )

    def _unreachable(self, error: BaseException) -> BridgeError:
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLError):
            cause = cause.__cause__ or cause.__context__
        if cause:
            return BridgeError(
                "connect-failed",
                f"TLS with {self._address} failed: {cause}. --ca-file names whom to trust.",
            )
        return NotListening("connect-failed", f"Nothing accepts connections at {self._address}.")


async def _read(response: httpx2.Response) -> HttpResponse:
    body = bytearray()
    # A body of known length is ready to be sent. Any other may still be in the making.
    patience = _STALL_SECONDS if "content-length" in response.headers else math.inf
    try:
        with trio.fail_after(patience) as waiting:
            async for piece in response.aiter_bytes():
                waiting.deadline = trio.current_time() + patience
                body += piece
                if len(body) > BODY_BYTES:
                    break
    finally:
        with trio.CancelScope(shield=True):
            await response.aclose()
    return HttpResponse(
        response.status_code,
        dict(response.headers),
        str(response.url),
        bytes(body[:BODY_BYTES]),
        scrub(body[:BODY_BYTES].decode(response.encoding or "utf-8", "replace")),
        whole=len(body) <= BODY_BYTES,
    )
