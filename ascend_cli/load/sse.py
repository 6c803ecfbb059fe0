"""Server-sent events. All work is on bytes, so a read may end inside a UTF-8 character."""

LARGEST_EVENT = 64 << 20


class EventSplitter:
    __slots__ = ("_data", "_held", "_rest")

    def __init__(self) -> None:
        self._rest: list[bytes] = []
        self._data: list[bytes] = []
        self._held = 0

    def feed(self, received: bytes) -> list[bytes]:
        """The data of each event that these bytes complete. Comments and other fields are dropped."""
        line, _, after = received.partition(b"\n")
        if after == b"\n" and not self._held and line[:6] == b"data: " and line[-1] != 13:
            return [line[6:]]  # Nearly every read is one whole event.
        self._held += len(received)
        if self._held > LARGEST_EVENT:
            raise ValueError(f"an event is larger than {LARGEST_EVENT >> 20} MB")
        self._rest.append(received)
        if b"\n" not in received:
            return []
        *lines, rest = b"".join(self._rest).split(b"\n")
        events = []
        for line in lines:
            line = line.removesuffix(b"\r")
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data = []
        self._rest = [rest] if rest else []
        self._held = len(rest) + sum(len(part) + 1 for part in self._data)
        return events
