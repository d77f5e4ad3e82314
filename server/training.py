"""A whole run at the base station: rounds, validation, checkpoints and the final test.

Flower's `Strategy.start` always begins at round 1, so the loop over its hooks is here.
"""

import errno
import hashlib
import json
import time
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord
from flwr.serverapp import Grid
from pydantic import TypeAdapter

from airfed.common.arrays import Arrays
from airfed.common.errors import BadInput, Diverged, RunFailed
from airfed.common.learning.weights import (
    get_buffers,
    get_weights,
    model_bytes,
    set_buffers,
    set_weights,
    shared_mask,
)
from airfed.common.protocol import messages
from airfed.common.protocol.records import flatten, from_record, to_record
from airfed.common.scenario import Scenario
from airfed.common.tasks import build_task, initial_model
from airfed.common.tasks.base import Description
from airfed.common.version import VERSION
from airfed.server.allocation import SOLVERS
from airfed.server.federation.replicas import bits_of
from airfed.server.storage.checkpoint import nest, part_of
from airfed.server.storage.run_folder import RunFolder
from airfed.server.strategies import STRATEGIES
from airfed.server.strategies.base import ROUND_METRICS

DESCRIPTIONS = TypeAdapter(dict[int, Description])


class TrainingLoop:
    """Building one checks the scenario's choices, and touches neither devices nor disk."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self.task = scenario, build_task(scenario)
        SOLVERS[scenario.allocation.solver]
        self.strategy = STRATEGIES[scenario.strategy](
            scenario, identically_distributed=self.task.identically_distributed
        )
        self._federation = self.strategy.federation
        self._federation.score = self.task.score
        self._round = self._saved_round = 0
        self._seconds = self._first_loss = 0.0
        self._arrays = ArrayRecord()
        self._scores: dict[str, float] = {}

    def run(self, grid: Grid, folder: RunFolder) -> None:
        """Go on from the folder's checkpoint, if any. The summary tells how the run ended."""
        folder.summary_file.unlink(missing_ok=True)
        try:
            self._start(grid, folder)
            self._train(grid, folder)
            folder.save_summary(self._summary("completed") | self._test(grid, folder))
        except Diverged as error:
            reason = (
                f"Training diverged by round {self._round}: {error}. The checkpoint of round "
                f"{self._saved_round} is kept. Try a smaller training.step."
            )
            folder.save_summary(self._summary("diverged") | {"error": reason})
            raise Diverged(reason) from None
        except (BadInput, RunFailed) as error:
            status = "refused" if isinstance(error, BadInput) else "failed"
            folder.save_summary(self._summary(status) | {"error": str(error)})
            raise
        except OSError as error:
            if error.errno not in {errno.ENOSPC, errno.EDQUOT}:
                raise
            raise RunFailed(
                f"{folder.path} cannot be written: {error.strerror}. Make room, and resume the "
                f"run: it goes on from round {self._saved_round}."
            ) from None
        except KeyboardInterrupt:
            folder.save_summary(self._summary("interrupted"))
            raise

    def _start(self, grid: Grid, folder: RunFolder) -> None:
        if state := folder.load_checkpoint():
            self._restore(state)
        self._federation.roster.wait_for_all(grid)
        self._model = initial_model(self.task, self._federation.shape, self.scenario.seed)
        self.strategy.mask_of = partial(shared_mask, self._model, self.scenario.seed)
        if not state:
            if prepare := getattr(self.task, "prepare", None):
                pooled, bits = self._federation.pool(0, grid, messages.PRIOR)
                self.strategy.ledger.totals["buffer_bits"] += bits
                prepare(self._model, pooled)
            self._federation.replicas.buffers = deepcopy(get_buffers(self._model))
            self._arrays = to_record({"weights": get_weights(self._model)})
            self._first_loss = self._validate(grid)
            self._save(folder)

    def _train(self, grid: Grid, folder: RunFolder) -> None:
        strategy = self.strategy
        columns = ["round", "seconds", *self._scores, *ROUND_METRICS, *strategy.ledger.totals]
        began = time.perf_counter() - self._seconds
        with folder.metrics(columns, self._round) as metrics:
            while self._round < self.scenario.rounds:
                self._round += 1
                asked = strategy.configure_train(self._round, self._arrays, ConfigRecord(), grid)
                replies = grid.send_and_receive(asked, timeout=self.scenario.faults.round_s)
                arrays, record = strategy.aggregate_train(self._round, replies)
                self._arrays = arrays or self._arrays
                row: dict[str, Any] = {"round": self._round, **(record or {})}
                if validates := strategy.validates(self._round):
                    self._check_progress(self._validate(grid))
                    row |= self._scores
                self._seconds = time.perf_counter() - began
                metrics.writerow(
                    row | {"seconds": round(self._seconds, 4)} | strategy.ledger.totals
                )
                if validates:
                    self._save(folder)
        if not strategy.steps:
            raise RunFailed(
                "No update ever arrived: every user is out of the radio's reach, or the scheduler "
                "chose none. Check radio.power_dbm and radio.noise_dbm."
            )

    def _validate(self, grid: Grid) -> float:
        """Renew the scores, and return the loss a sample."""
        asked = self.strategy.configure_evaluate(self._round, self._arrays, ConfigRecord(), grid)
        replies = grid.send_and_receive(asked, timeout=self.scenario.faults.score_s)
        sums: Any = self.strategy.aggregate_evaluate(self._round, replies)
        further: Any = getattr(self.task, "further_scores", lambda sums: {})
        scores = {self.task.score_name: self.task.score(sums)} | further(sums)
        self._scores = {f"validation_{name}": score for name, score in scores.items()}
        return float(sums["loss"] / sums["count"])

    def _save(self, folder: RunFolder) -> None:
        folder.save_checkpoint(self._state(), self._summary("running") | {"rounds": self._round})
        self._saved_round = self._round

    def _check_progress(self, loss: float) -> None:
        """A model has diverged if it is near to knowing nothing, and much worse than at first."""
        if loss > max(0.5, 2 * self._first_loss):
            raise Diverged(f"the validation loss rose from {self._first_loss:.3g} to {loss:.3g}")

    def _test(self, grid: Grid, folder: RunFolder) -> dict[str, Any]:
        strategy, federation = self.strategy, self._federation
        pooled, bits = federation.pool(self._round, grid, messages.STATISTICS)
        strategy.ledger.totals["evaluation_bits"] += bits + bits_of(pooled)
        contents, record = federation.downlink(self._arrays), to_record(pooled)
        for content in contents.values():
            content[messages.POOLED] = record
        asked = federation.roster.address(contents, messages.TEST)
        replies = grid.send_and_receive(asked, timeout=self.scenario.faults.score_s)
        tested = federation.collect_sums(self._round, replies)
        report = self.task.report([tested.get(user) for user in range(self.scenario.user_count)])
        if strategy.link.channel.needs_radio:
            report.setdefault("given", {})["uplink_csi"] = self.scenario.radio.csi

        set_weights(self._model, weights := flatten(self._arrays))
        set_buffers(self._model, federation.replicas.buffers)
        model = model_bytes(self._model, self.scenario.task, self._federation.shape)
        folder.write(folder.model_file, model)
        identity = {"model_sha256": hashlib.sha256(model).hexdigest(), "weights": len(weights)}
        return identity | report | strategy.ledger.summary()

    def _summary(self, status: str) -> dict[str, Any]:
        origins = [one.origin for _, one in sorted(self._federation.roster.descriptions.items())]
        return (
            {
                "status": status,
                "airfed": VERSION,
                "rounds": self._round if status == "completed" else self._saved_round,
                "seconds_per_round": self._seconds / max(self._round, 1),
                "score_name": self.task.score_name,
                "data": list(dict.fromkeys(origins)),
            }
            | self._scores
            | self.strategy.ledger.summary()
            | self.strategy.scheduler.summary()
        )

    def _state(self) -> Arrays:
        run = {
            "round": np.array(self._round),
            "scenario": np.array(json.dumps(self.scenario.flat())),
            "seconds": np.array(self._seconds),
            "first_loss": np.array(self._first_loss),
            "users": np.array(DESCRIPTIONS.dump_json(self._federation.roster.descriptions)),
        }
        model = from_record(self._arrays)
        scores = {name: np.array(score) for name, score in self._scores.items()}
        return nest(run=run, scores=scores, model=model, strategy=self.strategy.whole_state())

    def _restore(self, state: Arrays) -> None:
        run = {name: value.item() for name, value in part_of(state, "run").items()}
        self._round = self._saved_round = run["round"]
        self._seconds, self._first_loss = run["seconds"], run["first_loss"]
        self._scores = {name: score.item() for name, score in part_of(state, "scores").items()}
        self._arrays = to_record(part_of(state, "model"))
        self._federation.roster.descriptions = DESCRIPTIONS.validate_json(run["users"])
        self.strategy.restore_whole(part_of(state, "strategy"))
