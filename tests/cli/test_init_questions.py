"""`simshard init` asks what the files cannot settle: on a terminal, or in the file."""

import json
import os
import re
import select
import signal
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import yaml
from in_process import invoke
from samples import write_run, write_runs
from vtk_files import cube, write

import simshard
from simshard.cli.init.survey import survey
from simshard.cli.init.template import config_text
from simshard.cli.init.terminal import Terminal
from simshard.config.loader import load_config
from simshard.model.errors import Choice


def angles(runs):
    for wing in (1, 2):
        for angle in (2, 4):
            write(cube(wing + angle / 10), runs / f"wing_{wing}/alpha_{angle}.vtu")


def two_tables(runs):
    write_runs(runs, [1, 2])
    (runs.parent / "new.csv").write_text("run,mach,aoa\nrun_1,0.5,1\nrun_2,0.6,2\n")
    (runs.parent / "old.csv").write_text("case,mach\nrun_1,0.1\nrun_2,0.2\n")


def two_tasks(runs):
    write_runs(runs, [1, 2, 3])
    lists = {"a_train": [1, 2], "a_test": [3], "b_train": [1], "b_test": [2, 3]}
    (runs / "manifest.json").write_text(json.dumps(lists))


def dashes(runs):
    for number, name in enumerate(["Re-100_aoa-5", "Re-200_aoa-10"]):
        write_run(runs, name, number)


def no_ids(runs):
    write_runs(runs, [2, 3])
    (runs.parent / "plan.csv").write_text("blades,pitch\n3,0.5\n2,0.7\n")


def russian(runs):
    write_runs(runs, [1, 2])
    (runs.parent / "plan.csv").write_text("run,metal\nrun_1,сталь\nrun_2,медь\n", "cp1251")


def stacks(runs):
    for seed in (1, 2):
        np.savez(runs / f"batch_{seed}.npz", u=np.random.default_rng(seed).random((3, 4, 4)))


def first_volume(runs):
    np.savez(runs / "run_1.npz", u=np.random.default_rng(0).random((3, 4, 5)))


def loose_arrays(runs):
    for seed, name in enumerate("xy"):
        np.save(runs / f"{name}.npy", np.random.default_rng(seed).random(5))


def loose_steps(runs):
    for step in (1, 2):
        write(cube(float(step)), runs / f"step_{step}.vtu")


def text_lists(runs):
    write_runs(runs, [1, 2])
    (runs.parent / "test.txt").write_text("run_2\n")


def picked(text, *meanings):
    """The file with the # removed before the answer that has each of these words."""
    for meaning in meanings:
        text, count = re.subn(rf"(?m)# (answer: .*# .*{meaning})", r"\1", text, count=1)
        assert count, text
    return text


def stored(tmp_path):
    dataset = simshard.open_dataset(tmp_path / "dataset")
    return {sample.run: (name, sample) for name in dataset for sample in dataset[name]}


def test_ingest_refuses_a_question_that_init_left(runs, tmp_path):
    two_tasks(runs)
    (question,) = json.loads(invoke("init", "runs", "--json", cwd=tmp_path).stdout)["questions"]
    refusal = invoke("ingest", cwd=tmp_path, status=2).stderr
    assert (question["ask"] in refusal, refusal.count("\n  answer: {")) == (True, 3)
    assert not (tmp_path / "dataset").exists()


@pytest.mark.parametrize("campaign", [angles, dashes, no_ids, russian, stacks, text_lists])
def test_the_file_loads_with_any_one_answer_and_not_without(campaign, runs, tmp_path):
    campaign(runs)
    file, configs = tmp_path / "simshard.yaml", set()
    found = survey(runs, file)
    file.write_text(text := config_text(found), "utf-8")
    with pytest.raises(simshard.UsageError, match="questions without an answer"):
        load_config(file)
    for line in re.findall(r"(?m)# answer: .*", text):
        file.write_text(text.replace(line, line[2:]), "utf-8")
        configs.add(repr(load_config(file)))
    assert [len(question.answers) for question in found.questions] == [len(configs)]


@pytest.mark.parametrize(
    ("campaign", "meaning", "run", "values"),
    [
        (two_tables, "old.csv", "run_2", {"mach": 0.2}),
        (dashes, "a minus", "Re-100_aoa-5", {"Re": 100, "aoa": -5}),
        (no_ids, "in this order", "run_2", {"blades": 3, "pitch": 0.5}),
        (russian, "сталь", "run_1", {"metal": "сталь"}),
        (angles, "run", "wing_2/alpha_4", {"alpha": 4}),
        (stacks, "one sample", "batch_2", {}),
        (first_volume, "one sample", "run_1", {}),
        (loose_arrays, "together", "runs", {}),
    ],
)
def test_an_answer_brings_all_that_follows_from_it(campaign, meaning, run, values, init, runs):
    campaign(runs)
    assert init(lambda text: picked(text, meaning))[1].quarantined == []
    catalog = simshard.open_dataset(runs.parent / "dataset")["train"].catalog
    assert catalog.set_index("run").loc[run, list(values)].to_dict() == values


def test_steps_at_the_top_are_not_taken_for_runs_silently(init, runs, tmp_path):
    loose_steps(runs)
    init(lambda text: picked(text, "steps"))
    assert [sample.times for _, sample in stored(tmp_path).values()] == [[1, 2]]


def test_independent_questions_are_answered_one_by_one(init, runs, tmp_path):
    two_tasks(runs)
    for name in ("new", "old"):
        (tmp_path / f"{name}.csv").write_text(f"run,k\nrun_1,1\nrun_2,2\nrun_3,{ord(name[0])}\n")
    with pytest.raises(simshard.UsageError, match="Which lists of runs") as refusal:
        init(lambda text: picked(text, "old.csv"))
    assert "old.csv" not in str(refusal.value)
    assert init(lambda text: picked(text, "old.csv", "b_test"))[1].num_samples["test"] == 2
    assert stored(tmp_path)["run_3"][1]["k"] == ord("o")


def test_the_dashes_of_a_name_are_one_question(init, runs, tmp_path):
    for number, name in enumerate(["a-1_b-2", "a-3_b-4"]):
        write_run(runs, name, number)
    init(lambda text: picked(text, "a is -1, and a hyphen"))
    sample = stored(tmp_path)["a-3_b-4"][1]
    assert (sample["a"], sample["b"]) == (-3, 4)


def pasted_until_stored(init, stages, pick):
    """Ingest as a user does who appends the line with the words `pick` from each refusal."""
    with pytest.raises(simshard.UsageError) as refusal:
        init()
    file, text = Path("simshard.yaml"), str(refusal.value)
    for words in pick:
        line = next(line for line in text.splitlines() if re.search(f"  # .*{words}", line))
        file.write_text(f"{file.read_text('utf-8')}{line.strip()}\n", "utf-8")
        try:
            return stages.ingest(**load_config(file).model_dump(exclude_unset=True))
        except simshard.UsageError as error:
            text = str(error)
    raise AssertionError(text)


def test_each_line_that_a_refusal_shows_can_be_pasted(init, stages, runs, tmp_path):
    angles(runs)
    (tmp_path / "plan.csv").write_text("длина,k\n1.5,0.5\n2.5,0.7\n", "cp1251")
    assert pasted_until_stored(init, stages, ["длина", "parts", "this order"]).added == 2
    assert stored(tmp_path)["wing_2"][1]["длина"] == 2.5


def test_a_choice_of_several_keys_is_one_line(runs, tmp_path):
    line = Choice("", {"parameters": {"run_name": "*_{set}"}, "splits": {"column": "set"}}).line
    (file := tmp_path / "simshard.yaml").write_text(f"runs: runs\noutput: out\n{line}\n")
    assert load_config(file).splits.column == "set"


def test_nothing_that_was_assumed_stops_a_key_that_is_set_by_hand(init, runs, tmp_path):
    write_runs(runs, [1, 2])
    (tmp_path / "plan.csv").write_text("имя,сила\nrun_1,1.5\nrun_2,2.5\n", "cp1251")
    init(lambda text: text + "parameters: {encoding: cp1251}\n")
    assert stored(tmp_path)["run_2"][1]["сила"] == 2.5


def test_a_key_that_is_set_by_hand_keeps_the_layout(init, runs, tmp_path):
    for load in (1, 2):
        angles(runs / f"geometry_1/load_{load}")
    text = config_text(survey(runs, Path("simshard.yaml")))
    assert yaml.safe_load(text)["pattern"] == "geometry_*/load_*"


def test_the_key_itself_answers_a_question_too(init, runs, tmp_path):
    angles(runs)
    init(lambda text: text + "series: time\n")
    assert stored(tmp_path)["wing_1"][1].times == [2, 4]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda text: text.replace("# answer", "answer"), 'the key "answer" appears twice'),
        (lambda text: text.replace("# answer: {", "answer: 1 # ", 1), "questions: expected a list"),
    ],
)
def test_a_wrong_edit_is_explained(edit, words, init, runs):
    two_tasks(runs)
    with pytest.raises(simshard.UsageError, match=words):
        init(edit)


def test_names_in_a_question_stay_text(init, runs, tmp_path):
    write_runs(runs, [1, 2])
    for name in ("a\noutput: x", 'b" #\x1b[2J\u2028c'):
        (tmp_path / f"{name}.csv").write_text("run,k\nrun_1,1\nrun_2,2\n")
    assert init(lambda text: picked(text, 'b" #'))[1].added == 2
    assert yaml.safe_load((tmp_path / "simshard.yaml").read_text())["output"] == "dataset"


@pytest.fixture
def on_terminal(runs, tmp_path, monkeypatch):
    """Survey on a real terminal, at whose prompts each of `keys` is typed. None is Ctrl-C."""
    monkeypatch.chdir(tmp_path)

    def run(*keys):
        keyboard, device = os.openpty()
        screen, main = bytearray(), threading.get_ident()

        def type_keys():
            for count, key in enumerate(keys, 1):
                while screen.count(b"Your choice") < count:
                    if not select.select([keyboard], [], [], 30)[0]:
                        key = None
                        break
                    screen.extend(os.read(keyboard, 10_000))
                os.write(keyboard, key) if key else signal.pthread_kill(main, signal.SIGINT)

        typist = threading.Thread(target=type_keys)
        with ExitStack() as stack, monkeypatch.context() as patch:
            stack.callback(os.close, keyboard)
            stack.callback(os.close, device)
            previous = signal.signal(signal.SIGINT, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGINT, previous)
            for name, mode in (("stdin", "r"), ("stderr", "w")):
                patch.setattr(sys, name, stack.enter_context(os.fdopen(os.dup(device), mode)))
            typist.start()
            stack.callback(typist.join)
            found = survey(runs, Path("simshard.yaml"), Terminal().ask)
        found.config.write_text(config_text(found))
        return screen.decode(errors="replace"), found

    return run


def test_a_terminal_shows_the_evidence_and_asks_again_after_a_wrong_answer(on_terminal, runs):
    two_tables(runs)
    screen, found = on_terminal(b"7\n", b"\n", b"old \xff\n", b" 2\n")
    assert ("1. new.csv, with mach, aoa" in screen, screen.count("Type one of")) == (True, 3)
    assert load_config(found.config).parameters.file.name == "old.csv"
    assert "You chose: old.csv" in " ".join(found.config.read_text().replace("##", "").split())


def test_a_readers_question_is_asked_once_and_its_answer_applied(on_terminal, runs):
    angles(runs)
    screen, found = on_terminal(b"2\n")
    assert ("alpha_" in screen, found.questions) == (True, [])
    assert list(load_config(found.config).series.values()) == ["parts"]


@pytest.mark.parametrize(("keys", "num_open"), [([b"\x04"], 2), ([b"3\n", b"1\n"], 1)])
def test_what_is_not_answered_is_left_in_the_file(keys, num_open, on_terminal, runs, tmp_path):
    two_tasks(runs)
    for name in ("new", "old"):
        (tmp_path / f"{name}.csv").write_text("run,k\nrun_1,1\nrun_2,2\nrun_3,3\n")
    _, found = on_terminal(*keys)
    assert len(found.questions) == num_open
    with pytest.raises(simshard.UsageError, match="Which holds their parameters"):
        load_config(found.config)


def test_an_interrupt_at_a_question_stops_init(on_terminal, runs):
    two_tables(runs)
    with pytest.raises(KeyboardInterrupt):
        on_terminal(None)
