"""Following a vLLM worker through its life: its rank, its stage, its steps and the graph mode in effect."""

import functools
import os
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ascend_runtime.blackbox import Keep
from ascend_runtime.blackbox.hooks import BlackBox, wanted
from ascend_runtime.control import commands
from ascend_runtime.graph_rules import GraphMode
from ascend_runtime.session import Session
from ascend_runtime.switchboard.board import Board

_STAGES = {
    "init_device": "init_device",
    "load_model": "load_model",
    "determine_available_memory": "profile",
    "compile_or_warm_up_model": "warm_up",
}


def attach(board: Board, worker_base: ModuleType) -> None:
    """Wrap the workers' constructor. Plugins load inside `init_worker`, which is too late to wrap that."""
    with board.session.optional("follow vLLM's workers"):
        construct = worker_base.WorkerBase.__init__

        @functools.wraps(construct)
        def construct_and_follow(worker: Any, *args: Any, **kwargs: Any) -> None:
            construct(worker, *args, **kwargs)
            _follow(board, worker)

        worker_base.WorkerBase.__init__ = construct_and_follow


def _follow(board: Board, worker: Any) -> None:
    session = board.session
    with session.optional("read the worker's rank"):
        parallel = worker.vllm_config.parallel_config
        # A dense model's replicas each believe that they are alone; only the index tells them apart.
        replica = getattr(parallel, "data_parallel_index", parallel.data_parallel_rank)
        session.tell(rank=replica * parallel.world_size + worker.rank)
    if session.plan.split:
        with session.optional("cut the graph at the switched operators"):
            cuts = worker.vllm_config.compilation_config.splitting_ops
            # Breakable graphs have no such list. There the operator breaks the graph as it is called.
            if cuts is not None:
                cuts.extend(sorted(session.plan.split - set(cuts)))
    for method, stage in _STAGES.items():
        with session.optional(f"follow the worker's {method}"):
            setattr(worker, method, _staged(board, worker, getattr(worker, method), stage))
    with session.optional("keep a black box of requests"):
        _keep_requests(session, worker)
    with session.optional("count the worker's steps"):
        worker.execute_model = _counted(session, worker.execute_model)
    with session.optional("follow the worker's sample_tokens"):
        worker.sample_tokens = _reported(session, worker.sample_tokens)
        if getattr(worker.vllm_config.parallel_config, "distributed_executor_backend", None) == "uni":
            worker.sample_tokens = _logged(session, worker.sample_tokens)
    setattr(worker, commands.METHOD, functools.partial(commands.answer, worker))
    board.apply()


def _keep_requests(session: Session, worker: Any) -> None:
    if (keep := wanted()) is Keep.OFF:
        return
    box, warm_up = BlackBox(session, worker), worker.compile_or_warm_up_model

    @functools.wraps(warm_up)
    def warm_up_and_open(*args: Any, **kwargs: Any) -> Any:
        result = warm_up(*args, **kwargs)
        with session.optional("open the black box of requests"):
            box.open(keep)
        return result

    worker.compile_or_warm_up_model = warm_up_and_open


def _staged(board: Board, worker: Any, method: Callable[..., Any], stage: str) -> Callable[..., Any]:
    session = board.session

    @functools.wraps(method)
    def staged(*args: Any, **kwargs: Any) -> Any:
        board.apply()
        session.tell(stage=stage)
        result = _reported(session, method)(*args, **kwargs)
        if stage == "init_device":
            device = getattr(getattr(worker, "device", None), "index", None)
            session.tell(device=device, card=_card_of(device))
        if stage == "warm_up":
            board.apply()
            board.refuse_missing()
            with session.optional("read the graph mode in effect"):
                session.tell(graph_mode=graph_mode_in_effect(worker.model_runner, session.graphs_captured))
            session.tell(stage="ready")
        return result

    return staged


def _card_of(device: int | None) -> int | None:
    """vLLM shows each data-parallel replica its own cards alone, so each replica has a device 0."""
    visible = os.environ.get("ASCEND_RT_VISIBLE_DEVICES", "").split(",")
    card = visible[device].strip() if device is not None and device < len(visible) else ""
    return int(card) if card.isdecimal() else None


def _reported(session: Session, method: Callable[..., Any]) -> Callable[..., Any]:
    """Send a report as soon as the method raises, since the worker may be killed before the next is due."""

    @functools.wraps(method)
    def reported(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except BaseException:
            session.send_after_failure()
            raise

    return reported


def _logged(session: Session, sample_tokens: Callable[..., Any]) -> Callable[..., Any]:
    """With one worker, vLLM keeps this error in a future and begins the next step.

    That step then fails for want of its tokens, and only its error is logged.
    """

    @functools.wraps(sample_tokens)
    def logged(*args: Any, **kwargs: Any) -> Any:
        try:
            return sample_tokens(*args, **kwargs)
        except Exception:
            session.note("Sampling raised the error below. vLLM may report a later one in its place.")
            traceback.print_exc()
            raise

    return logged


def _counted(session: Session, execute_model: Callable[..., Any]) -> Callable[..., Any]:
    execute_model = _reported(session, execute_model)

    @functools.wraps(execute_model)
    def counted(scheduler_output: Any, *args: Any, **kwargs: Any) -> Any:
        result = execute_model(scheduler_output, *args, **kwargs)
        # An engine that waits for ever on a cache transfer still takes empty steps.
        if getattr(scheduler_output, "total_num_scheduled_tokens", 1):
            session.steps += 1
        return result

    return counted


def graph_mode_in_effect(runner: Any, graphs_captured: int) -> GraphMode:
    """Read the graph mode from the V1 runner's dispatcher, or from the V2 runner's graph manager."""
    for holder in ("cudagraph_dispatcher", "cudagraph_manager"):
        if (mode := getattr(getattr(runner, holder, None), "cudagraph_mode", None)) is not None:
            return GraphMode[mode.name]
    if not graphs_captured and runner.vllm_config.compilation_config.cudagraph_mode.name == "NONE":
        return GraphMode.NONE
    raise LookupError(f"{type(runner).__name__} has neither a cudagraph_dispatcher nor a cudagraph_manager")
