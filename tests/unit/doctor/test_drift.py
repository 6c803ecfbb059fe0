import textwrap

import pytest
from packaging.version import Version

from ascend_cli.doctor.drift.compare import compare

ENGINE = {
    "__init__": "def __getattr__(name):\n    return {'LLM': 1}[name]",
    "sample": "def draw(logits, seed=None): pass\ndef step(x):\n    return draw(x, seed=1)",
    "exports": "from .sample import *\nif TYPE_CHECKING:\n    from .sample import step as typed_only",
    "worker": """
        class Worker:
            def execute(self, batch, dry=False): pass
            def _inner(self, a, b): pass
            def offload(self, prefix=""): pass
            def run(self):
                self._inner(1, 2)
        def drive(worker):
            worker.execute(1, dry=True)
            if worker.can_offload:
                worker.offload(prefix="tower")
    """,
}
OLD_DRAW = "import vllm.sample as s\ndef draw(logits): pass\n"
SUBCLASS = "from vllm.worker import Worker\nclass Ours(Worker):\n"


def differences(folder, plugin, **more_modules):
    modules = {"__init__": "", "platform": plugin, **more_modules}
    for package, files in (("vllm", ENGINE), ("vllm_ascend", modules)):
        (folder / package).mkdir()
        for name, text in files.items():
            (folder / package / f"{name}.py").write_text(textwrap.dedent(text) + "\nraise_if_imported()\n")
    found = compare(folder / "vllm_ascend", folder / "vllm", Version("0.5.0"))
    return [(d.name, d.certain, d.misfit[1] if d.misfit else None) for d in found.differences]


@pytest.mark.parametrize(
    ("plugin", "name", "detail"),
    [
        ("import vllm.gone", "vllm.gone", None),
        ("from vllm.sample import gone", "vllm.sample.gone", None),
        ("from vllm import Gone", "vllm.Gone", None),
        ("from vllm.exports import typed_only", "vllm.exports.typed_only", None),
        ("def later():\n    from vllm.gone import x", "vllm.gone", None),
        ("if vllm_version_is('0.5.0'):\n    import vllm.gone", "vllm.gone", None),
        ("if vllm_version_is('0.4.0'):\n    pass\nelse:\n    import vllm.gone", "vllm.gone", None),
        ("try:\n    import vllm.gone\nexcept KeyError:\n    pass", "vllm.gone", None),
        (OLD_DRAW + "s.draw = draw", "vllm.sample.draw", "seed"),
        (OLD_DRAW + "setattr(s, 'draw', draw)", "vllm.sample.draw", "seed"),
        (
            "import vllm.sample\ndef f(logits, more, seed): pass\nvllm.sample.draw = f",
            "vllm.sample.draw",
            "more",
        ),
        (SUBCLASS + "    def execute(self, batch): pass", "vllm.worker.Worker.execute", "dry"),
        (SUBCLASS + "    def _inner(self, a): pass", "vllm.worker.Worker._inner", "2 > 1"),
        (
            "from vllm.worker import Worker\ndef f(self, batch): pass\nWorker.execute = f",
            "vllm.worker.Worker.execute",
            "dry",
        ),
    ],
)
def test_drift_is_found(tmp_path, plugin, name, detail):
    assert differences(tmp_path, plugin) == [(name, True, detail)]


@pytest.mark.parametrize(
    "plugin",
    [
        "from vllm import LLM, sample\nfrom vllm.exports import draw",
        "try:\n    import vllm.gone\nexcept ImportError:\n    pass",
        "with contextlib.suppress(ImportError):\n    import vllm.gone",
        "if TYPE_CHECKING:\n    import vllm.gone",
        "if vllm_version_is('0.4.0') or vllm_version_is('0.4.1'):\n    import vllm.gone",
        "OLD = not vllm_version_is('0.5.0')\nif OLD:\n    import vllm.gone",
        "def f():\n    if vllm_version_is('0.5.0'):\n        return\n    import vllm.gone",
        "if Version(vllm.__version__) < Version('0.4'):\n    import vllm.gone",
        "HAS = find_spec('vllm.gone') is not None\nif HAS:\n    import vllm.gone",
        "import vllm.sample as s\ns.added = 1\nfrom vllm.sample import added",
        OLD_DRAW + "if vllm_version_is('0.4.0'):\n    s.draw = draw",
        "import vllm.sample as s\ndef draw(logits, **rest): pass\ns.draw = draw",
        "import vllm.sample as s\n@adapt\ndef draw(logits): pass\ns.draw = draw",
        OLD_DRAW + "def step(x): pass\ns.draw = draw\ns.step = step",
        SUBCLASS + "    def _inner(self, a): pass\n    def run(self):\n        self._inner(1)",
        SUBCLASS + "    def __init__(self, more): pass",
    ],
)
def test_guards_and_fitting_code_raise_no_alarm(tmp_path, plugin):
    assert differences(tmp_path, plugin) == []


@pytest.mark.parametrize(
    ("condition", "certain"), [("True", [True]), ("wanted", [False]), ("vllm_version_is('0.4.0')", [])]
)
def test_a_module_counts_as_far_as_it_is_loaded(tmp_path, condition, certain):
    found = differences(tmp_path, f"if {condition}:\n    from . import part", part="import vllm.gone")
    assert [is_certain for _, is_certain, _ in found] == certain


def test_a_call_that_asks_its_receiver_first_is_not_certain(tmp_path):
    plugin = SUBCLASS + "    def offload(self): pass"
    assert differences(tmp_path, plugin) == [("vllm.worker.Worker.offload", False, "prefix")]


@pytest.mark.parametrize(("second_call", "certain"), [("", False), ("patch()", True)])
def test_an_import_is_not_certain_if_every_caller_expects_it_to_fail(tmp_path, second_call, certain):
    plugin = f"def patch():\n    import vllm.gone\nwith suppress(ImportError):\n    patch()\n{second_call}"
    assert differences(tmp_path, plugin) == [("vllm.gone", certain, None)]
