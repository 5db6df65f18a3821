"""One job: check its config, play each seed with checkpoints, and write its folder."""

import signal
import sys
import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from dbtorch import storage
from dbtorch.cli.training.folder import RunFolder
from dbtorch.cli.training.former import with_former_defaults
from dbtorch.cli.training.run_config import RunConfig
from dbtorch.cli.training.signals import awaits_requeue, deferred_signals
from dbtorch.cli.training.summary import closing_lines, curves_csv, record_of, summarise
from dbtorch.cli.training.tracking import Tracker
from dbtorch.data.text.embedders import as_option, embedding_on
from dbtorch.errors import Terminated
from dbtorch.learners import OracleLearner
from dbtorch.learners.saving import pin_source
from dbtorch.loop import Simulation
from dbtorch.storage import State

# A checkpoint follows each epoch. Long epochs, and learners without epochs, get one this often.
CHECKPOINT_SECONDS = 60


class Job:
    """All the seeds of one config.

    A single run writes to `out`. A sweep's job writes to a folder inside it: `subdir` if that is
    given, or else `RunConfig.job_name`.
    `typed` are the keys that the command line set.
    """

    def __init__(
        self, config: RunConfig, in_sweep: bool, subdir: str | None, typed: Collection[str]
    ) -> None:
        self.in_sweep, self.env = in_sweep, config.make_env()
        self.policies = config.make_policies()
        self.horizon = config.horizon = config.horizon or self.env.default_horizon

        def folder_of(chosen: RunConfig) -> RunFolder:
            name = subdir or (chosen.job_name() if in_sweep else "")
            return RunFolder(Path(chosen.out, name), chosen.instance())

        resumes = (config.resume or in_sweep) and not config.overwrite
        former = with_former_defaults(config, typed) if resumes else None
        if former and folder_of(former).began_with(former.resolved()):
            print("This run began under earlier defaults, and keeps them.")
            config = former
        self.config, self.folder = config, folder_of(config)
        self.learner = config.make_learner(self.folder.path / "lightning")

    def run(self) -> float:
        """Play what is left of the job, and return its mean regret."""
        with embedding_on(self.config.device):
            return self._run()

    def _run(self) -> float:
        config = self.config
        if config.overwrite or not (self.folder.path / "config.yaml").exists():
            # Whatever is wrong with the config shows here, before a file is written or removed.
            self._simulation(config.seed)
        resume = config.resume or self.in_sweep
        with self.folder.claimed(config.resolved(), resume, config.overwrite, self.in_sweep):
            if summary := self.folder.summary():
                print("Already finished, so not run again.")
            else:
                self._keep_embedder()
                self.source = pin_source(self.learner, self.folder.any_checkpoint().get("source"))
                summary = self._play_seeds()
        print(closing_lines(summary, self.folder.path), end="\n\n" if self.in_sweep else "\n")
        return summary["regret"]

    def _embedder(self) -> str | None:
        encoders = filter(None, (self.env.encoder, self.env.candidate_encoder))
        return next((text.embedder for encoder in encoders for text in encoder.texts), None)

    def _keep_embedder(self) -> None:
        """Make a resumed run embed its texts with the embedder that its checkpoints used."""
        if self._embedder() is None or "text" not in self.config.env:
            return
        if (saved := self.folder.any_checkpoint()) and saved.get("embedder") != self._embedder():
            text = as_option(saved.get("embedder"), self.config.env["text"])
            self.env = replace(self.config, env=self.config.env | {"text": text}).make_env()

    def _save(self, seed: int, **state: Any) -> None:
        self.folder.save_checkpoint(seed, embedder=self._embedder(), source=self.source, **state)

    def _simulation(self, seed: int) -> Simulation:
        return Simulation(self.env, self.learner, self.horizon, seed, self.policies)

    def _play_seeds(self) -> dict[str, Any]:
        config = self.config
        seeds = range(config.seed, config.seed + config.seeds)
        group = Path(config.out).resolve().name if self.in_sweep else None
        with Tracker(config.resolved(), self.folder.path, group) as tracker:
            bar = tqdm(
                total=self.horizon * len(seeds),
                unit=" rounds",
                unit_scale=True,
                disable=not config.progress,
                mininterval=0.1 if sys.stderr.isatty() else 10,
            )
            with bar:
                records = {seed: self._record(seed, bar, tracker) for seed in seeds}
            summary = summarise(records, config.learner["name"], self.env.problem)
            self.folder.finish(curves_csv(records), summary)
            tracker.summarise(records, summary, self.folder.path / "regret.png")
        return summary

    def _record(self, seed: int, bar: tqdm, tracker: Tracker) -> State:
        saved = self.folder.checkpoint(seed)
        if "record" in saved:
            bar.update(self.horizon)
            return saved["record"]
        simulation = self._simulation(seed)
        if saved:
            with storage.decoding(f"The checkpoint in {self.folder.path}"):
                simulation.restore(saved["simulation"])
        with deferred_signals() as received:
            while simulation.played < self.horizon and not received:
                try:
                    self._play(simulation, seed, bar, tracker, received)
                except Terminated:  # Lightning abandons a fit on SIGTERM, despite our handler
                    if not awaits_requeue():
                        break
                    self._save(seed, simulation=simulation.state())
        if received or simulation.played < self.horizon:
            self._save(seed, simulation=simulation.state())
            bar.close()
            how = (
                "Run the sweep again"
                if self.in_sweep
                else f"Add resume=true out={self.folder.path}"
            )
            print(
                f"Stopped at round {simulation.played:,} of seed {seed}. {how} to go on.",
                file=sys.stderr,
            )
            raise SystemExit(128 + (received[0] if received else signal.SIGTERM))
        result = simulation.result()
        if seed == self.config.seed:
            result.policy.save(self.folder.path)
        self._save(seed, record=record_of(result))
        return record_of(result)

    def _play(
        self, simulation: Simulation, seed: int, bar: tqdm, tracker: Tracker, received: list[int]
    ) -> None:
        before, logged, saved_at = (seed - self.config.seed) * self.horizon, 0, time.monotonic()
        oracle = getattr(self.learner, "oracle", None)
        for event in simulation.play():
            if received:
                return
            played = simulation.played
            bar.update(before + played - bar.n)
            if event == "epoch" or time.monotonic() > saved_at + CHECKPOINT_SECONDS:
                self._save(seed, simulation=simulation.state())
                saved_at = time.monotonic()
            if event == "epoch" or played == self.horizon or played - logged >= self.horizon / 20:
                tracker.log_round(seed, played, simulation.meter.latest() | self.learner.metrics())
                logged = played
            if isinstance(self.learner, OracleLearner) and self.learner.oracle is not oracle:
                oracle = self.learner.oracle
                tracker.log_fit(seed, played, oracle.history)
