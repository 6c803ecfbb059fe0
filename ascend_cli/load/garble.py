"""Output that no sound model gives. Small models repeat themselves, so one odd reply proves nothing."""

from collections import deque
from collections.abc import Hashable, Sequence

from ascend_cli.load.reply import Reply
from ascend_cli.load.request import Request

_LEAST_TOKENS = 16
_MOST_CHUNKS = 1_000_000
_WINDOW = 12
_PROMPTS_NEEDED = 4


def most_chunks(request: Request) -> int:
    """Far more than any sound reply has, even from a server that sends a token in several chunks."""
    tokens = request.body.get("max_tokens")
    return 10 * tokens + 100 if isinstance(tokens, int) else _MOST_CHUNKS


class GarbleJudge:
    def __init__(self) -> None:
        self._recent: deque[tuple[Hashable, Reply] | None] = deque(maxlen=_WINDOW)
        self.monotone = 0
        """How many replies were one token over and over."""

    def judge(self, reply: Reply) -> tuple[str, str, list[Reply]] | None:
        """The cause, a sentence and the replies that show it, once the output is surely garbled."""
        if reply.has_nan:
            return "nan_logprobs", "The server gave NaN as a logprob.", [reply]
        if reply.cancelled and len(reply.times) >= most_chunks(reply.request):
            return (
                "endless",
                f"A reply went on for {len(reply.times)} chunks, far past its max_tokens.",
                [reply],
            )
        tokens: Sequence[Hashable] = reply.token_ids or [piece for piece in reply.pieces if piece]
        if len(tokens) < _LEAST_TOKENS:
            return None
        # The first token comes from prefill, which may be sound when decoding is not.
        token = tokens[1]
        if tokens[1:].count(token) < len(tokens) - 1:
            self._recent.append(None)
            return None
        self.monotone += 1
        self._recent.append((token, reply))
        alike = {seen[1].request.text: seen[1] for seen in self._recent if seen and seen[0] == token}
        if len(alike) < _PROMPTS_NEEDED:
            return None
        what = f"token {token}" if reply.token_ids else repr(token)
        sentence = f"{len(alike)} different prompts were answered with nothing but {what}, over and over."
        return "repeated_token", sentence, list(alike.values())
