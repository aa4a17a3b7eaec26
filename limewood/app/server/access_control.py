"""The checks on every request before Shiny receives it: host, origin, token and upload size."""

import ipaddress
import os
import secrets
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from explainers.core.limits import LIMITS, MAX_FILE_BYTES

SECURITY_HEADERS = {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin"}
FILE_TOO_LARGE_MESSAGE = f"A file may have at most {LIMITS['MB']} MB."


def is_loopback(host: str | None) -> bool:
    """Return True if `host` is "localhost" or a loopback IP address."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _get_environment_hosts() -> tuple[str, ...]:
    """Return the hosts in the comma-separated environment variable LIMEWOOD_ALLOW_HOSTS."""
    return tuple(filter(None, os.environ.get("LIMEWOOD_ALLOW_HOSTS", "").replace(" ", "").split(",")))


@dataclass(frozen=True)
class AccessPolicy:
    """The rules that decide which requests are served.

    An Origin header, if present, must match the Host header or one of `hosts`. With a `token`, a request must present
    it in its query or a cookie. Without one, its Host header must be a loopback name or one of `hosts`, and it must
    arrive on a loopback interface unless `behind_proxy` is true.
    """

    token: str | None = None
    hosts: tuple[str, ...] = field(default_factory=_get_environment_hosts)
    behind_proxy: bool = field(default_factory=lambda: os.environ.get("LIMEWOOD_BEHIND_PROXY") == "1")

    @classmethod
    def from_settings(cls, hosts: tuple[str, ...], behind_proxy: bool) -> "AccessPolicy":
        """Return a policy without a token that combines `hosts` and `behind_proxy` with the environment's settings."""
        environment_policy = cls()
        return cls(hosts=hosts + environment_policy.hosts, behind_proxy=behind_proxy or environment_policy.behind_proxy)

    @classmethod
    def from_bind_address(cls, host: str, hosts: tuple[str, ...] = (), behind_proxy: bool = False) -> "AccessPolicy":
        """Return the policy for a server bound to `host`. It has a new token, unless on loopback or behind a proxy."""
        policy = cls.from_settings(hosts, behind_proxy)
        if is_loopback(host) or policy.behind_proxy:
            return policy
        return replace(policy, token=secrets.token_urlsafe(24))

    @property
    def cookie_name(self) -> str:
        """The name of the token's cookie. It differs by server, because browsers share cookies between ports."""
        return f"limewood-{(self.token or '')[:4]}"

    def get_rejection_reason(self, connection: HTTPConnection) -> str | None:
        """Return the message with which `connection` is rejected, or None if it is served."""
        host, origin = connection.headers.get("host", ""), connection.headers.get("origin")
        try:
            hostname, origin_url = urlsplit(f"//{host}").hostname, urlsplit(origin or "")
        except ValueError:
            return "The Host or Origin header is malformed."
        allowed_hosts = {entry.lower() for entry in self.hosts}
        is_public_origin = origin_url.netloc.lower() in allowed_hosts or (
            origin_url.hostname in allowed_hosts and origin_url.netloc == origin_url.hostname
        )
        if origin is not None and origin_url.netloc.lower() != host.lower() and not is_public_origin:
            return "The Origin header names another site."
        if self.token:
            client_tokens = (connection.query_params.get("token", ""), connection.cookies.get(self.cookie_name, ""))
            if not any(secrets.compare_digest(text.encode(), self.token.encode()) for text in client_tokens):
                return "Open the address that the server printed, with its token."
        elif not is_loopback(hostname) and not {hostname, host.lower()} & allowed_hosts:
            return "This host name is not allowed. Name it with --allow-host, or under allow_hosts in app.py."
        elif not self.behind_proxy and not is_loopback((connection.scope.get("server") or ("localhost",))[0]):
            return (
                "Off this machine, start the dashboard with `limewood serve --host`, which asks for a token. "
                "On a Shiny host, set behind_proxy=True in app.py."
            )
        return None


@dataclass(frozen=True)
class AccessMiddleware:
    """ASGI middleware that enforces `access` and the upload limit before `app`, and adds the security headers.

    The response to a request with a token in its query also sets the token's cookie.
    """

    app: ASGIApp
    access: AccessPolicy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        connection = HTTPConnection(scope)
        rejection_reason = self.access.get_rejection_reason(connection)
        if rejection_reason and scope["type"] == "websocket":
            return await send({"type": "websocket.close", "code": 1008})
        if rejection_reason:
            return await PlainTextResponse(rejection_reason, 403)(scope, receive, send)
        if scope.get("method") == "POST" and not _is_within_upload_limit(connection):
            return await PlainTextResponse(FILE_TOO_LARGE_MESSAGE, 413)(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(SECURITY_HEADERS)
                if self.access.token and "token" in connection.query_params:
                    cookie = f"{self.access.cookie_name}={self.access.token}; HttpOnly; SameSite=Lax; Path=/"
                    headers.append("Set-Cookie", cookie)
            await send(message)

        return await self.app(scope, receive, send_with_headers)


def _is_within_upload_limit(connection: HTTPConnection) -> bool:
    """Return True if the request declares a length within the limit. The HTTP server reads no more than that."""
    length = connection.headers.get("content-length", "")
    return length.isdecimal() and int(length) <= MAX_FILE_BYTES and "transfer-encoding" not in connection.headers
