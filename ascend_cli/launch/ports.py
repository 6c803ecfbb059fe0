"""The server's address."""

import socket

LOOPBACK = "127.0.0.1"


def _listening_socket(host: str) -> socket.socket:
    probe = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    # As the server does, so that the last run's closing connections do not count as a listener.
    probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return probe


def free_port() -> int:
    with _listening_socket(LOOPBACK) as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def try_port(host: str, port: int) -> None:
    """Raises OSError where the server could not listen there.

    vLLM sets SO_REUSEPORT, so two of them on one port would both start, and each get some of the requests.
    """
    with _listening_socket(host) as probe:
        probe.bind((host, port))


def is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or host.startswith("127.")


def url_of(host: str, port: int, secure: bool) -> str:
    """Where a client on this machine finds a server that listens on `host`."""
    reachable = {"": LOOPBACK, "0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"{'https' if secure else 'http'}://{f'[{reachable}]' if ':' in reachable else reachable}:{port}"
