"""A few greedy answers, kept as JSON, by which a search compares one start's output with another's."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter

from ascend_cli.accuracy.checks import Judged, Result, at_most
from ascend_cli.accuracy.comparison import compare_by_prompt
from ascend_cli.accuracy.endpoint import Endpoint, NotNumbers
from ascend_cli.accuracy.limits import limits_for, rounding_noise
from ascend_cli.accuracy.prompts import choose_texts
from ascend_cli.accuracy.traces import Trace
from ascend_cli.load.server import Server

Sample = Mapping[str, Any]
_PROMPTS, _TOKENS = 4, 16
_TRACES = TypeAdapter(list[Trace])


def take_sample(server: Server, stall_timeout: float | None = None) -> Sample:
    """Raises ServerFailed on a hang or crash."""
    endpoint = Endpoint(server, stall_timeout)
    first, *others = (endpoint.tokenize(*named) for named in list(choose_texts(0).items())[:_PROMPTS])
    try:
        traces = endpoint.generate([first], _TOKENS // 4) + endpoint.generate(others, _TOKENS)
    except NotNumbers as error:
        return {"traces": [], "fault": error.message}
    return {"traces": _TRACES.dump_python(traces, mode="json"), "fault": None}


def traces_of(sample: Sample) -> list[Trace]:
    return _TRACES.validate_python(sample["traces"])


def compare_samples(candidate: Sample, reference: Sample, tolerance: float = 1.0) -> Result:
    """Up to the first divergence of each answer. A sample with NaN agrees with none."""
    if fault := candidate["fault"] or reference["fault"]:
        return Result(others=[at_most("answers.finite", 1, 0, fault)])
    ours, theirs = traces_of(candidate), traces_of(reference)
    noise = rounding_noise(ours) | rounding_noise(theirs)
    judged = Judged("reference", compare_by_prompt(ours, theirs), limits_for(noise, tolerance))
    return Result([judged], noise=noise)
