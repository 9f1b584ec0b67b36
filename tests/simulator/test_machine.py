"""Hypothesis drives a live simulation, and shrinks what fails to a file that `run` replays."""

import asyncio
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
from hypothesis import HealthCheck, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from simulator import virtual_time
from simulator.fuzz.campaign import run_quietly
from simulator.fuzz.generators import GENERATORS, StepGenerator
from simulator.fuzz.quarantine_generators import NODE_GENERATORS
from simulator.fuzz.schedules import GAPS, small_cluster
from simulator.run.logs import daemon_logs
from simulator.run.simulation import Simulation
from simulator.scenario.loading import load
from simulator.scenario.writing import dump
from superpod.topology.membership import model as membership
from superpod.topology.membership import placement

FAILURE = Path("failure-hypothesis.yaml")
SETTINGS = settings(
    max_examples=settings().max_examples // 10 + 10,
    stateful_step_count=20,
    suppress_health_check=list(HealthCheck),
    report_multiple_bugs=False,
)


class Cluster(RuleBasedStateMachine):
    simulation = None

    @initialize(seed=st.integers(0, 1000))
    def start(self, seed):
        async def enter():
            return await Simulation(self.scenario).__aenter__()

        self.scenario = small_cluster(seed, Random(seed))
        self.runner = asyncio.Runner(loop_factory=virtual_time.new_loop)
        self.simulation = self.runner.run(enter())
        self.generator = StepGenerator(self.simulation.target, Random())
        self.at = 0.0

    @rule(
        gap=st.sampled_from(sorted(set(GAPS))),
        generate_steps=st.sampled_from(list(GENERATORS | NODE_GENERATORS)),
        seed=st.integers(0, 50),
    )
    def act(self, gap, generate_steps, seed):
        self.wait(gap)
        self.generator.random.seed(seed)
        for delay, step in generate_steps(self.generator):
            self.at = round(self.at + delay, 3)
            timeline = (*self.scenario.timeline, replace(step, at=self.at))
            self.scenario = replace(self.scenario, timeline=timeline)
            self.simulation.add(self.at, timeline[-1])
        self.wait(0)

    def wait(self, seconds):
        self.at = round(self.at + seconds, 3)
        self.runner.run(self.simulation.play_until(self.at))

    @invariant()
    def is_safe(self):
        if violations := self.simulation.journal.violations:
            # Hypothesis plays the smallest failure last.
            FAILURE.write_text(dump(self.scenario))
            note(f"superpod-sim run {FAILURE}")
        assert violations == []

    def teardown(self):
        if self.simulation is None:
            return
        with self.runner:
            try:
                if not self.simulation.journal.violations:
                    self.runner.run(self.simulation.finish(self.scenario.end))
                    self.is_safe()
            finally:
                self.runner.run(self.simulation.__aexit__())


@pytest.mark.timeout(3600)
def test_no_sequence_of_faults_breaks_an_invariant():
    with daemon_logs(None):
        run_state_machine_as_test(Cluster, settings=SETTINGS)


def test_a_failure_becomes_a_small_file_that_replays(monkeypatch, tmp_path):
    def fails_on_a_move(label, report, previous, *times):
        assert not (previous and label and label != previous.superpod_id)
        return placement.place(label, report, previous, *times)

    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as planted, daemon_logs(None):
        planted.setattr(membership, "place", fails_on_a_move)
        short = settings(SETTINGS, max_examples=100, stateful_step_count=3, derandomize=True)
        with pytest.raises(AssertionError, match="no-crash"):
            run_state_machine_as_test(Cluster, settings=short)
        scenario = load(str(FAILURE))
        assert run_quietly(scenario).first_failure == "no-crash"
    assert len(scenario.timeline) <= 3
    assert run_quietly(scenario).passed
