"""Where the server listens, and whose requests it accepts."""

import hmac
import ipaddress
import os
import re
import socket
from dataclasses import dataclass, field
from typing import Annotated, Self

from pydantic import Field
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dbtorch.config.options import checked
from dbtorch.errors import DbtorchError

MAX_BYTES = 8 * 2**20
TOKENS = {"owner": "DBTORCH_OWNER_TOKEN", "rater": "DBTORCH_RATER_TOKEN"}
_TOKEN = re.compile(r"[\w.~-]{16,}", re.ASCII)
_AUTHORITY = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9_.-]+)(:\d+)?")
# The pages hold nothing of the study: they fetch it with the token. All else is the owner's.
_OPEN = re.compile(r"/|/results|/static/[\w.]+")
_RATERS = re.compile(r"/ballots/(next|vote|undo)")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address("127.0.0.1" if name == "localhost" else name.strip("[]"))
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    return (address := _address(name)) is not None and address.is_loopback


@dataclass(frozen=True)
class Auth:
    host: str
    port: int
    names: frozenset[str]  # by which the server is reached, besides its addresses
    tokens: dict[str, str] = field(repr=False)  # by role; with none, everyone is the owner

    @classmethod
    def at(cls, host: str, port: int, allow_host: list[str]) -> Self:
        """The tokens come from the environment, where other users of the machine can't see them."""
        if _address(host) is None:
            raise DbtorchError(f"--host is an address, such as 0.0.0.0, and not {host!r}.")
        for name in allow_host:
            if not (match := _AUTHORITY.fullmatch(name.lower())) or match[2]:
                raise DbtorchError(f"--allow-host is a name with no scheme or port, not {name!r}.")
        tokens = {role: os.environ.get(variable, "") for role, variable in TOKENS.items()}
        if not (any(tokens.values()) or allow_host or not _is_loopback(host)):
            tokens = {}
        elif not all(map(_TOKEN.fullmatch, tokens.values())) or len(set(tokens.values())) < 2:
            raise DbtorchError(
                f"This server needs two different tokens in {' and '.join(TOKENS.values())}, of at "
                "least 16 letters, digits, - or _. Make each with: "
                "python -c 'import secrets; print(secrets.token_urlsafe())'"
            )
        port = checked(port, Annotated[int, Field(ge=0, le=65535)], "--port")
        return cls(host, port, frozenset(map(str.lower, allow_host)), tokens)

    def listen(self) -> socket.socket:
        address = _address(self.host)
        assert address is not None
        family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        try:
            listener = socket.create_server((str(address), self.port), family=family)
        except OSError as error:
            raise DbtorchError(
                f"Can't listen on {self.host}, port {self.port}: {os.strerror(error.errno or 0)}. "
                "Choose another --port or --host."
            ) from None
        # Connections inherit this. Without it a reply's body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    def refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        """A status and its reason, unless the request is allowed."""
        host = headers.get("host", "").lower()
        if not ((match := _AUTHORITY.fullmatch(host)) and self._answers_to(match[1])):
            return 400, "This server doesn't answer to that Host. Its owner can add --allow-host."
        if headers.get("origin", f"http://{host}").lower() not in self._origins(host):
            return 403, "Requests from another site's pages are refused."
        if self.tokens and not _OPEN.fullmatch(path):
            if (role := self._role(headers.get("authorization", ""))) is None:
                return 401, "Send a valid token, as `Authorization: Bearer TOKEN`."
            if role != "owner" and not _RATERS.fullmatch(path):
                return 403, "A rater's token can only vote."
        return None

    def _answers_to(self, name: str) -> bool:
        """Another site can point its name at this machine, but can't pose as an address."""
        if name in self.names or _is_loopback(name):
            return True
        return _address(name) is not None and not _is_loopback(self.host)

    def _origins(self, host: str) -> set[str]:
        """The origins that count as our own. A proxy may have replaced the Host by ours."""
        return {f"{scheme}://{one}" for scheme in ("http", "https") for one in (host, *self.names)}

    def _role(self, authorization: str) -> str | None:
        scheme, _, given = authorization.partition(" ")
        for role, token in self.tokens.items():
            if scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), token.encode()):
                return role
        return None


@dataclass
class AuthMiddleware:
    """Middleware that refuses a request before any of its body is read."""

    app: ASGIApp
    auth: Auth

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self.app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            refusal = self.auth.refusal(scope["path"], headers)
            if not refusal and int(headers.get("content-length", 0)) > MAX_BYTES:
                refusal = 413, f"A request may have up to {MAX_BYTES:,} bytes. Send less at a time."
            if refusal:
                challenge = {"WWW-Authenticate": "Bearer"} if refusal[0] == 401 else None
                app = JSONResponse({"detail": refusal[1]}, refusal[0], challenge)
        await app(scope, receive, send_with_headers)
