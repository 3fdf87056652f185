"""Random reruns, purges, commands and crashes, against a simple model of a dataset."""

import itertools
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from crashes import Death, failing_from
from hypothesis import settings, stateful
from hypothesis import strategies as st
from plain import Stages

import simshard
from simshard.maintenance.deletable.find import find_deletable
from simshard.maintenance.restore import restore
from simshard.maintenance.status import status

CRASH = st.none() | st.none() | st.integers(0, 90)
NAMES = st.sampled_from("abcde")
SETTINGS = {"shard_samples": 3, "series": "time"}


def results_in(sample):
    """The model of a sample: the seed of each of its values, by field and time."""
    found = {}
    for field, time in itertools.product(("p", "shear"), sample.times):
        with suppress(KeyError):
            found[field, time] = sample[field, time].flat[0]
    return found


def is_worse(new, old):
    """Whether a sample lacks a field of another, has it at fewer steps, or ends sooner."""

    def steps(results, field):
        return sum(name == field for name, _ in results)

    ends_sooner = max((time for _, time in new), default=-1) < max(time for _, time in old)
    return ends_sooner or any(steps(new, field) < steps(old, field) for field, _ in old)


class Archive(stateful.RuleBasedStateMachine):
    """The model has, for each version, each run's results in the dataset's order."""

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.stages = Stages(self.root / "runs", self.root / "out")
        self.clock = itertools.count(1)
        self.on_disk, self.order, self.removed, self.restored = {}, [], set(), set()
        self.versions, self.version, self.reader = {0: {}}, 0, None

    def teardown(self):
        shutil.rmtree(self.root)

    @property
    def stored(self):
        return self.versions[self.version]

    def dataset_results(self, version=None):
        dataset = simshard.open_dataset(self.stages.out, version)
        return {sample.run: results_in(sample) for sample in dataset["train"]}

    def attempt(self, operation, crash, expected, named=()):
        """Whether it made a version, as it must if it changes a sample and does not crash."""
        with suppress(Death), failing_from(10**9 if crash is None else crash, Death()):
            operation()
            crash = None
        has_manifest = (self.stages.out / "manifest.json").exists()
        version = simshard.open_dataset(self.stages.out).version if has_manifest else 0
        if version == self.version:
            assert crash is not None or expected == self.stored
            return False
        assert version == self.version + 1
        # A stored sample is never made worse unless the user names it.
        now = self.dataset_results()
        for run in self.stored.keys() - set(named):
            assert not is_worse(now[run], self.stored[run])
        self.order += [run for run in expected if run not in self.order]
        self.version = version
        self.versions[version] = {run: expected[run] for run in self.order if run in expected}
        return True

    def file_of(self, run, time):
        return self.stages.runs / run / f"step_{time}.npz"

    @stateful.initialize(names=st.sets(NAMES, min_size=1, max_size=3))
    def begin(self, names):
        for name in sorted(names):
            self.solve(name, 3, has_shear=True, is_older=False)
        self.ingest(set(), None)

    @stateful.rule(
        name=NAMES, steps=st.integers(2, 4), has_shear=st.booleans(), is_older=st.booleans()
    )
    def solve(self, name, steps, has_shear, is_older):
        """Run a simulation, perhaps again, or copy in a result that keeps its older dates."""
        folder, fields = self.stages.runs / name, ["p", "shear"] if has_shear else ["p"]
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        (folder / "log").write_text("done")
        self.on_disk[name] = {}
        for time in range(steps):
            seed = next(self.clock)
            values = {field: np.full(5, float(seed)) for field in fields}
            np.savez(self.file_of(name, time), points=np.eye(5, 2), **values)
            os.utime(self.file_of(name, time), (10**6 + (-seed if is_older else seed),) * 2)
            self.on_disk[name] |= {(field, time): seed for field in fields}

    @stateful.precondition(lambda self: self.stored.keys() & self.on_disk.keys())
    @stateful.rule(data=st.data(), lost=st.sampled_from(["first", "last", "results", "folder"]))
    def purge(self, data, lost):
        name = data.draw(st.sampled_from(sorted(self.stored.keys() & self.on_disk.keys())))
        times = sorted({time for _, time in self.on_disk[name]})
        # A lone file is no series, and so has no time.
        gone = {"first": times[:1], "last": times[-1:]}.get(lost, times) if times[2:] else times
        for time in gone:
            self.file_of(name, time).unlink()
        self.on_disk[name] = {key: v for key, v in self.on_disk[name].items() if key[1] not in gone}
        if lost == "folder":
            shutil.rmtree(self.stages.runs / name)
            del self.on_disk[name]

    @stateful.rule()
    def delete_what_status_lists(self):
        """The dataset holds all that a listed run has, and no ingest misses its files."""
        listed = {Path(path).name: path for path in find_deletable(self.stages.out).paths}
        whole = {run for run, results in self.on_disk.items() if results == self.stored.get(run)}
        assert listed.keys() <= whole
        for run, path in listed.items():
            shutil.rmtree(path)
            del self.on_disk[run]
        before = {run: self.stored[run] for run in listed}
        self.ingest(set(), None)
        assert before.items() <= self.dataset_results().items()
        # After an ingest, nothing else keeps a run from being listed.
        whole = {run for run, results in self.on_disk.items() if results == self.stored.get(run)}
        assert {Path(path).name for path in find_deletable(self.stages.out).paths} == whole

    @stateful.rule()
    def touch_everything(self):
        now = 2 * 10**6 + next(self.clock)
        for path in self.stages.runs.rglob("*"):
            os.utime(path, (now, now))

    @stateful.rule(named=st.just(set()) | st.sets(NAMES, max_size=2), crash=CRASH)
    def ingest(self, named, crash):
        named = named & self.stored.keys() & self.on_disk.keys()
        expected, held = dict(self.stored), set()
        for run in sorted(self.on_disk.keys() - self.removed):
            new, old = self.on_disk[run], self.stored.get(run)
            may_replace = not old or not (run in self.restored or is_worse(new, old))
            if new and (may_replace or run in named or new == old):
                expected[run] = new
            else:
                held.add(run)
        reports = []

        def operation():
            reports.append(self.stages.ingest(replace=sorted(named), **SETTINGS))

        if self.attempt(operation, crash, expected, named):
            self.restored -= named | (self.on_disk.keys() - held)
        for report in reports:
            assert ({entry.run for entry in report.held}, report.quarantined) == (held, [])
            # It has left nothing to do, and status says the same.
            states = {own.run: own.state for own in status(self.stages.out).runs}
            assert {run for run in states if states[run] == "held"} == held
            assert {*states.values()} <= {"stored", "held", "gone", "removed"}

    @stateful.precondition(lambda self: len(self.stored) > 1)
    @stateful.rule(data=st.data(), crash=CRASH)
    def remove(self, data, crash):
        name = data.draw(st.sampled_from(sorted(self.stored)))
        expected = {run: results for run, results in self.stored.items() if run != name}
        if self.attempt(lambda: self.stages.remove(name), crash, expected, [name]):
            self.removed.add(name)
            self.restored.discard(name)

    @stateful.precondition(lambda self: self.version > 1)
    @stateful.rule(data=st.data(), crash=CRASH)
    def restore(self, data, crash):
        version = data.draw(st.sampled_from(self.kept_versions()))
        old = self.versions[version]
        runs = sorted(data.draw(st.sets(st.sampled_from(sorted(old)), max_size=2)))
        changed = {run: old[run] for run in runs or old if old[run] != self.stored.get(run)}

        def operation():
            restore(self.stages.saved_config(), version, runs)

        if self.attempt(operation, crash, self.stored | changed, changed):
            self.removed -= changed.keys()
            self.restored |= changed.keys()

    @stateful.rule(keep=st.integers(1, 4), crash=CRASH)
    def compact(self, keep, crash):
        options = {"retention": {"versions": keep}, **SETTINGS}
        self.attempt(lambda: self.stages.compact(**options), crash, self.stored)

    @stateful.rule()
    def open_a_reader(self):
        self.reader = simshard.open_dataset(self.stages.out)

    def kept_versions(self):
        return sorted({*(int(f.stem) for f in self.stages.out.glob("versions/*")), self.version})

    @stateful.invariant()
    def every_kept_version_is_its_model(self):
        assert self.stages.audit().ok
        for version in self.kept_versions():
            assert [*self.dataset_results(version).items()] == [*self.versions[version].items()]
        if self.reader:
            read = {sample.run: results_in(sample) for sample in self.reader["train"]}
            assert read == self.versions[self.reader.version]


@pytest.mark.hypothesis
def test_random_changes_and_crashes_match_a_simple_model():
    quick = settings(max_examples=15, stateful_step_count=25)
    stateful.run_state_machine_as_test(Archive, settings=quick)
