"""Where a server is, and how to sign in to it."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ascend_cli.errors import UsageError

_API_PATHS = ("/v1/chat/completions", "/v1/completions", "/v1/models", "/v1")


@dataclass(frozen=True)
class Server:
    root: str
    api_key: str | None = field(default=None, repr=False)
    model: str | None = None
    """The name to send. By default, the first that the server lists."""
    ours: bool = False
    """Our own child, reached by an address that its certificate does not name."""

    @classmethod
    def at(cls, url: str, api_key: str | None = None, model: str | None = None) -> "Server":
        """From `--url` (the root or its `/v1`) and `--api-key`, which defaults to OPENAI_API_KEY."""
        example = "Give the server's root or its /v1, such as http://127.0.0.1:8000."
        url = url.strip()
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if "@" in url or "?" in url:
            raise UsageError(
                "--url must hold no user name, password or query.",
                "Give the key with --api-key or OPENAI_API_KEY.",
            )
        if not usable or any(letter.isspace() for letter in url):
            raise UsageError(f"--url {url!r} is not an HTTP address.", example)
        path = parts.path.rstrip("/")
        path = next((path.removesuffix(end) for end in _API_PATHS if path.endswith(end)), path)
        key = (api_key or os.environ.get("OPENAI_API_KEY") or "").strip()
        if not key.isascii() or not key.isprintable():
            raise UsageError(
                "The API key holds characters that no HTTP header can carry.",
                "Check --api-key or OPENAI_API_KEY.",
            )
        return cls(f"{parts.scheme}://{parts.netloc}{path}", key or None, model)

    def hide_key(self, text: str) -> str:
        """Some gateways quote the key in their errors."""
        return text.replace(self.api_key, "***") if self.api_key and len(self.api_key) >= 4 else text
