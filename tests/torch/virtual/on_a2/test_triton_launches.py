import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra.cann import extension

from ascend_virtual import injection
from ascend_virtual.streams import NO_DELAY, Stream
from ascend_virtual.triton_writes import written_parameters


@triton.jit
def put(pointer, values, mask):
    tl.store(pointer, values, mask)


@triton.heuristics({"BLOCK": lambda arguments: arguments["size"] // 2 + 1})
@triton.autotune([triton.Config({"STEP": 1}), triton.Config({"STEP": 100})], key=["size"])
@triton.jit
def accumulate(source, total, size, scale, BLOCK: tl.constexpr, STEP: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside, target = places < size, total + places
    put(target, tl.load(target, inside) + tl.load(source + places, inside) * scale * STEP, inside)


@triton.jit
def count_through(table):
    counter = tl.load(table).to(tl.pointer_type(tl.int32))
    tl.store(counter, tl.load(counter) + 1)


@triton.jit
def round_the_largest(values, place):
    block = tl.load(values + tl.arange(0, 3))
    _, index = tl.max(block, axis=0, return_indices=True)
    tl.store(values + index, tl.extra.cann.libdevice.nearbyint(extension.get_element(block, (index,))))
    tl.store(place, index)


def run(source, total):
    accumulate[lambda meta: (triton.cdiv(meta["size"], meta["BLOCK"]),)](
        source, total, 5, 0.5, multibuffer=True
    )
    return total


@pytest.fixture
def arm():
    yield lambda fault: injection.arm([fault], ["triton::accumulate"])
    injection.arm([], [])
    for stream in list(Stream.live):
        stream.delay = NO_DELAY


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_kernel_runs_once_on_the_devices_memory(dtype):
    total = torch.ones(6, dtype=dtype, device="npu")
    assert run(torch.arange(5).to(dtype).npu(), total).tolist() == [1, 1.5, 2, 2.5, 3, 1]


def test_the_language_has_ascends_additions():
    values, place = torch.tensor([0.5, 2.75, 1.5]).npu(), torch.zeros(1, dtype=torch.int32).npu()
    round_the_largest[(1,)](values, place)
    assert (values.tolist(), place.item()) == ([0.5, 3, 1.5], 1)


def test_capture_changes_nothing_and_a_replay_reads_new_values():
    source, total, counter = (
        torch.zeros(5).npu(),
        torch.zeros(5).npu(),
        torch.zeros(1, dtype=torch.int32).npu(),
    )
    table, graph = torch.tensor([counter.data_ptr()]).npu(), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        run(source + 1, total)
        count_through[(1,)](table)
    assert (total.sum().item(), counter.item()) == (0, 0)
    source.fill_(3)
    graph.replay()
    graph.replay()
    assert (total.tolist(), counter.item()) == ([4] * 5, 2)


def test_written_arguments_are_found_through_helpers_but_not_through_loads():
    assert {"source", "total"} & written_parameters(accumulate.fn.fn.fn) == {"total"}
    assert written_parameters(count_through.fn) == set()


def test_a_hang_stalls_the_stream(arm):
    source, total = torch.ones(5).npu(), torch.ones(5).npu()
    arm("hang=triton::accumulate")
    run(source, total)
    assert not torch.npu.current_stream().query()


@pytest.mark.parametrize("kind", ["nan", "wrong"])
def test_damage_reaches_only_what_is_written(arm, kind):
    source = torch.ones(5).npu()
    arm(f"{kind}=accumulate")
    assert (run(source, torch.ones(5).npu()) != 1.5).all()
    assert source.tolist() == [1] * 5
