import re

import pytest

from ascend_cli.knowledge import load as knowledge_base
from ascend_cli.knowledge.load import Language
from ascend_cli.logs.explain import log_findings
from ascend_cli.logs.matching import codes, scanner_for
from testkit.wheels import wheel_site


@pytest.fixture(scope="module", params=Language)
def findings_in(request):
    knowledge = knowledge_base.bundled(request.param)
    scanner = scanner_for(knowledge)
    return lambda text: log_findings([scanner.scan("log", [text.encode()])], knowledge)


def test_every_code_in_the_headers_of_torch_npu_is_explained(findings_in):
    include = wheel_site("torch-npu==2.10.0.post4") / "torch_npu/include"
    names = ("rt_error_codes.h", "ge_error_codes.h", "acl_base_rt.h", "NPUErrorCodes.h")
    text = "".join(path.read_text() for name in names for path in include.rglob(name))
    numbers = set(re.findall(r"(?:ACL_ERROR_\w+[ =]+|\{)([1-5][0-9]{5})U?\b", text))
    assert len(numbers) > 230
    assert numbers <= {str(code.number) for code in codes()}
    for number in numbers:
        first = findings_in(f"RuntimeError: NPU function error: aclrtCall(x), error code is {number}\n")[0]
        assert first.severity == "error"
        assert not first.id.startswith("unknown")
        assert number in first.title + first.evidence
    hccl = re.findall(r"HCCL_E_\w+ = (\d+)", next(include.rglob("hccl_types.h")).read_text())
    assert [findings_in(f"call trace: hcclRet -> {n}\n")[0].id for n in hccl] == [
        f"hccl-error-{n}" for n in hccl
    ]
