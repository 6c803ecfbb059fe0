"""Matching collectives across ranks, on the recordings of simulated engines."""

import json
import random
from dataclasses import replace

import pytest

from ascend_runtime.recorder import ring
from ascend_runtime.recorder.groups import RankGroup, compact
from ascend_runtime.recorder.matching import GroupKey, Rank, RankPosition, Reason, match
from ascend_runtime.recorder.suspects import State, node_states, rank_states, stuck_collective, suspects
from ascend_runtime.reports import read_reports, write_report
from testkit.simulated_ranks import FAULTS, START, Layout, simulate

REASONS = {
    "stall": Reason.NEVER_ARRIVED,
    "idle": Reason.NEVER_ARRIVED,
    "mismatch": Reason.MISMATCH,
    "skip": Reason.DEADLOCK,
    "lost": Reason.NO_RECORDING,
    "link": Reason.ALL_ARRIVED,
}


def any_layout(seed, **fixed):
    rng = random.Random(seed)
    sizes = {"tensor": rng.choice([3, 4]), "pipeline": rng.choice([1, 2]), "data": rng.choice([2, 3])}
    return Layout(**{**sizes, "per_node": rng.choice([2, 4]), "layers": 2, "steps": 1, **fixed})


def story(folder, layout, fault, seed=0):
    run = simulate(folder, layout, fault, seed)
    states = node_states(run.nodes)
    return run, states, stuck_collective(states)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_rank_at_fault_is_named_with_its_node_and_card(tmp_path, fault):
    for seed in range(4):
        layout = any_layout(seed)
        run, states, stuck = story(tmp_path / str(seed), layout, fault, seed)
        assert stuck.reason is REASONS[fault], seed
        assert stuck.blamed_numbers <= run.culprits, seed
        assert bool(stuck.blamed) == bool(run.culprits), seed
        assert all(rank.node == f"node{rank.number // layout.per_node}" for rank in stuck.blamed)
        at_fault = [state.rank for state in states if state.at_fault]
        if fault in ("lost", "link"):
            assert at_fault == []
        else:
            assert at_fault == [states[0].rank] == list(stuck.blamed)
            assert states[0].rank.card == states[0].rank.number % layout.per_node
        if fault == "stall":
            assert suspects(states) == [run.operator]


@pytest.mark.parametrize("blur", [{"markers": False}, {"share": 3}, {"share": 7, "markers": False}])
def test_coarse_evidence_never_clears_the_rank_at_fault_by_blaming_another(tmp_path, blur):
    for seed in range(12):
        run, _, stuck = story(tmp_path / str(seed), any_layout(seed, **blur), FAULTS[seed % 6], seed)
        if stuck and stuck.blamed:
            assert stuck.blamed_numbers & run.culprits, seed
        if stuck and stuck.reason is Reason.ALL_ARRIVED:
            assert not run.culprits, seed


def test_a_ring_that_the_host_has_overrun_still_names_the_rank(tmp_path):
    run, states, stuck = story(tmp_path, Layout(2, 1, 1, 1, layers=900, steps=0, graphs=0), "stall", 1)
    assert states[0].entry.sequence < states[0].tail[0].sequence
    assert stuck.blamed_numbers == run.culprits


def test_times_are_by_our_clock(tmp_path):
    run, states, stuck = story(tmp_path, Layout(), "stall")
    assert max(abs(node.clock_offset) for node in run.nodes) > 10
    assert all(0 < entry.time - START < 1 for state in states for entry in state.tail)
    assert 0 < stuck.since - START < 1


def test_of_two_faults_the_earlier_is_told_first_whatever_the_clocks_say(tmp_path):
    early = simulate(tmp_path / "a", Layout(2, 1, 1, steps=1, graphs=0), "stall", 3).nodes[0]
    late = simulate(tmp_path / "b", Layout(2, 1, 1, steps=9, graphs=0), "stall", 0).nodes[0]
    assert late.clock_offset < early.clock_offset - 1
    states = node_states([replace(late, name="late", engine="decode"), replace(early, name="early")])
    assert stuck_collective(states).blamed[0].node == "early"
    assert [state.node for state in states if state.blamed] == ["early", "late"]


@pytest.mark.parametrize("fault", ["mismatch", "skip"])
def test_of_two_ranks_that_disagree_neither_is_blamed(tmp_path, fault):
    _, states, stuck = story(tmp_path, Layout(2, 1, 2, graphs=0), fault)
    assert (stuck.reason, stuck.blamed) == (REASONS[fault], ())
    assert {state.state for state in states} == {State.WAITING}
    assert str(stuck).count("rank ") >= 2


def test_a_lost_nodes_old_files_place_its_ranks_and_are_not_believed(tmp_path):
    run = simulate(tmp_path, Layout(2, 1, 1, per_node=1, graphs=0), "link", 0)
    states = node_states([run.nodes[0], replace(run.nodes[1], lost=True)])
    assert [state.node for state in states] == ["node0"]
    assert stuck_collective(states).blamed == (Rank(1, "node1", 0),)


def test_one_nodes_folder_alone_says_that_the_others_are_not_recorded(tmp_path):
    run = simulate(tmp_path, Layout(4, 1, 1, per_node=2, graphs=0), "link", 0)
    said = str(stuck_collective(rank_states(run.nodes[0].folder)))
    assert said.endswith("but for rank 2 and rank 3, of which there is no recording")


def test_replicas_that_torch_numbers_alike_are_different_groups():
    group = RankGroup.from_json(json.loads(json.dumps(RankGroup("1", "tp", compact([0, 1]), 1).to_json())))
    assert (group.members(1), group.members(3)) == (range(2), range(2, 4))
    assert compact([0, 1, 4]) == (0, 1, 4)


def test_damaged_files_lose_only_their_own_rank(tmp_path):
    run = simulate(tmp_path, Layout(4, 1, 1, graphs=0), "stall", 0)
    rng, files = random.Random(0), sorted(run.nodes[0].folder.iterdir())
    for _ in range(60):
        path = rng.choice(files)
        whole = path.read_bytes()
        data = bytearray(whole[: rng.choice([len(whole), rng.randrange(len(whole))])])
        used = [at for at, byte in enumerate(data[: ring.POOL_START + 4096]) if byte]
        for at in rng.sample(used, min(len(used), 3)):
            data[at] = rng.choice(b'019-,[]"\xff')
        path.write_bytes(data)
        states = node_states(run.nodes)
        assert len(states) >= 3
        assert all(map(str, [*states, stuck_collective(states)]))
        path.write_bytes(whole)


def test_a_rank_that_stands_in_a_collective_which_it_has_yet_to_count_is_no_deadlock():
    key = GroupKey("tp", range(2))
    ranks = (
        RankPosition(Rank(number), {key: 4 + number}, {key: (5, 5)}, exact=True, labels={key: "tp"})
        for number in range(2)
    )
    assert match(ranks) is None


@pytest.mark.parametrize("names_differ", [True, False])
def test_ranks_that_report_to_the_heads_folder_are_placed_by_their_host_names(tmp_path, names_differ):
    layout = Layout(tensor=4, pipeline=1, data=1, per_node=2, layers=2, steps=1)
    head, worker = simulate(tmp_path, layout, "stall", 0).nodes
    before = [(state.rank, state.state, state.entry) for state in node_states([head, worker])]
    for report in read_reports(worker.folder):
        write_report(moved := replace(report, host="far"), head.folder)
        (worker.folder / f"{report.stem}.ring").rename(head.folder / f"{moved.stem}.ring")
        (worker.folder / f"{report.stem}.json").unlink()
    head = replace(head, hostname="near" if names_differ else "far")
    states = node_states([head, replace(worker, hostname="far")])
    if names_differ:
        assert [(state.rank, state.state, state.entry) for state in states] == before
    else:
        assert [state.node for state in states] == ["node0"] * 4
