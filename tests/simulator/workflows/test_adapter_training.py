"""`mindmeet train --seat`. Most of it needs the extra `train`, and trains a tiny real model."""

import csv
import importlib.util
import json
import re
import shlex
import signal
import sys
from pathlib import Path
from statistics import fmean

import pytest
from safetensors.numpy import load_file

from actors.models import practice_model, weights
from actors.models.adapters import BASE, PeftAdapter, adapter_digest
from actors.models.practice_model import NOTICE
from scenarios.libraries import library
from simulator import InputError, RunStopped, Study, estimate, load, train
from tests.conftest import MINDMEET, column
from tests.jobs import wait_until
from tests.server import Says

GAME = """
import zlib

from mindmeet import Choice, Scenario


class Doors(Scenario):
    rounds: int = 1

    def rules(self, seat):
        return "Open a door."

    def u_star_range(self):
        return 0, 2 * self.rounds

    async def play(self, table):
        for _ in range(self.rounds):
            door, _ = await table.choose("Which door?", Choice("left", "right"))
            table.end_round([int(door == "left")] * 2)
            if door == "right":
                break


def rightward(episode):
    return float(episode.moves[0].action == "right")


def checksum(episode):
    return zlib.crc32(episode.calls[0].reply.encode()) / 2**32
"""
TYPED = ["train", "doors.py:Doors", "--seat", "0", "--player", "random", "--model", "local/tiny", "--out", "out"]


def needs_trl(test):
    skip = pytest.mark.skipif(not importlib.util.find_spec("trl"), reason="it needs the extra train")
    return pytest.mark.slow(skip(pytest.mark.usefixtures("tiny")(test)))


@pytest.fixture(autouse=True)
def game():
    Path("doors.py").write_text(GAME)


@pytest.fixture
def tiny():
    from tests.tiny_policy import save_tiny_policy

    save_tiny_policy(Path("tiny"), [json.dumps({"explanation": "Why not.", "answer": a}) for a in ("left", "right")])


def trained(out="out", set={}, players="random", **others):  # noqa: B006
    study = Study(scenario="doors.py:Doors", players=players, model="local/tiny", set=set)
    return train(study, out, **{"seat": 0, "steps": 2, "games": 2, "progress": False} | others)


def weights_of(adapter):
    return {name: each.tolist() for name, each in load_file(Path(adapter, "adapter_model.safetensors")).items()}


def replies(out="out"):
    return list(map(json.loads, Path(out, "replies.jsonl").read_text().splitlines()))


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--steps 5", "steps is for training an adapter. Add --seat"),
        ("--seat 0 --coach openai/m", "for the search for guidance"),
        ("--seat 0 --samples 1", "samples must be a whole number from 2"),
        ("--seat 7", "has no seat 7"),
        ("--seat 0 --lora 8", "--lora takes KEY=VALUE"),
        ("--seat 0 --model openai/m", "openai/m has no weights here"),
        ("--seat 0 --set model.temperature=0.5,1", "need one model"),
        ("--seat 0", "TRL is not installed.*--extra train"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(cli, monkeypatch, flags, message):
    monkeypatch.setattr(library, "_installed_version", lambda distribution: None)
    status, _, error = cli("train", "doors.py:Doors", *flags.split())
    assert (status, Path("runs").exists()) == (2, False)
    assert re.search(message, error)


@needs_trl
def test_a_planted_reward_is_learnt_under_the_defaults():
    result = trained(reward="doors.py:rightward", penalty=-1, steps=30, games=4)
    chosen = ["right" in each["replies"][0] for each in replies()]
    assert fmean(chosen[:48]) < 0.7 < 0.85 < fmean(chosen[-80:])
    curve = list(csv.DictReader(Path("out/curve.csv").read_text().splitlines()))
    assert [float(row["reward"]) for row in curve] == [point["reward"] for point in result.curve]
    assert [path.name for path in result.checkpoints] == ["checkpoint-10", "checkpoint-20", "checkpoint-30"]
    assert weights_of(result.path) == weights_of(result.checkpoints[-1])
    assert result.compute["episodes"] == len(chosen) == load("out/rollouts").episodes.num_rows == 480
    assert Path("out/curve.svg").read_text().startswith("<svg")


@needs_trl
@pytest.mark.parametrize("seat", [0, "all"])
def test_the_tokens_trained_on_are_the_seats_replies_under_the_prompts_that_the_folder_records(seat, monkeypatch):
    from simulator.workflows.training.grpo import SeatTrainer

    rows, compute_loss = [], SeatTrainer._compute_loss

    def spy(self, model, batch):
        for row in range(len(batch["advantages"])):
            prompt, reply = (batch[f"{p}_ids"][row][batch[f"{p}_mask"][row] > 0] for p in ("prompt", "completion"))
            rows.append(tuple(map(self.processing_class.decode, (prompt, reply))))
        return compute_loss(self, model, batch)

    monkeypatch.setattr(SeatTrainer, "_compute_loss", spy)
    result = trained(seat=seat, set={"rounds": 3}, steps=1, grpo={"beta": 0.1})  # With beta, every turn counts.
    calls = load("out/rollouts").calls.to_pylist()
    recorded = [(call["prompt"] + "\n\n<reply>", call["reply"] + "</s>") for call in calls]
    assert sorted(rows) == sorted(recorded)
    assert len({len(each["replies"]) for each in replies()}) > 1
    assert all("Why not." in reply and "Why not." not in prompt for prompt, reply in rows)
    assert result.compute["reply_tokens"] == 2 * len(calls)


@needs_trl
def test_an_interrupted_training_resumes_to_the_very_weights_of_one_that_was_not(monkeypatch):
    from simulator.workflows.training.adapter_record import TrainingFolder

    settings = {"set": {"rounds": 2}, "steps": 4}
    whole, complete_step = trained("whole", **settings), TrainingFolder.complete_step

    def interrupt(self, step, keep):
        if step == 3:
            Path(self.checkpoint(3), "adapter_model.safetensors").write_text("half written")
            raise KeyboardInterrupt
        return complete_step(self, step, keep)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainingFolder, "complete_step", interrupt)
        trained(**settings)
    resumed = trained(**settings)
    assert (weights_of(resumed.path), resumed.curve) == (weights_of(whole.path), whole.curve)
    assert (whole.compute["episodes"], resumed.compute["episodes"], len(replies())) == (32, 40, 32)
    assert trained(**settings).compute == resumed.compute


@needs_trl
def test_a_folder_is_trained_further_only_with_the_same_settings():
    same = {"reward": "doors.py:rightward", "penalty": -1}
    trained(**same, steps=1)
    changes = {
        "rounds was '1', and is '2'": {"set": {"rounds": 2}},
        "grpo was {}, and is {'learning_rate": {"grpo": {"learning_rate": 0.1}},
        "lora was {}": {"lora": {"r": 2}},
        "samples was 4": {"samples": 2},
        "reward was 'rightward'": {"reward": None},
        "trained seat was": {"seat": 1},
    }
    for message, change in changes.items():
        with pytest.raises(InputError, match=message):
            trained(**same | change)
    assert len(trained(**same, grpo={"save_steps": 1}).curve) == 2
    Path("doors.py").write_text(Path("doors.py").read_text().replace("Open a door", "Pick a door"))
    with pytest.raises(InputError, match="digest of its games"):
        trained(**same, steps=3)


@needs_trl
def test_training_goes_on_from_the_models_adapter():
    first = trained("first", lora={"r": 2})
    settings = {"set": {"model.adapter": "first/adapter"}, "steps": 1}
    assert weights_of(trained("still", **settings, grpo={"learning_rate": 0.0}).path) == weights_of(first.path)
    second = trained(**settings)
    assert weights_of(second.path) != weights_of(first.path)
    assert second.held_out.sweep["model.adapter"] == [str(each.path.absolute()) for each in (first, second)]
    assert estimate(second.held_out).episodes == 2 * 40
    with pytest.raises(InputError, match="lora shapes a new adapter"):
        trained(**settings, lora={"r": 4})


@needs_trl
def test_a_training_of_the_practice_model_has_the_notice_in_its_rollouts_and_no_path_in_its_adapter(monkeypatch):
    monkeypatch.setattr(weights, "fetch", lambda *_: Path("tiny").absolute())
    monkeypatch.setattr(practice_model, "digest", lambda: "0" * 16)
    study = Study(scenario="doors.py:Doors", players="random", model="local/practice")
    result = train(study, "out", seat=0, steps=1, games=1, progress=False)
    assert load("out/rollouts").notice == NOTICE
    assert PeftAdapter(result.path).settings[BASE] == "practice-" + "0" * 16
    assert adapter_digest(result.path) == adapter_digest(result.checkpoints[-1])


@needs_trl
def test_a_frozen_seats_failures_teach_nothing_and_a_cut_off_reply_is_unusable(server):
    server.script = lambda call: Says("no idea")
    failed = trained(players="llm", set={"seat1.model": "openai/scripted", "seat1.reasks": 0}, grpo={"beta": 0.1})
    assert [(point["failed"], point["reward"]) for point in failed.curve] == [(8, None)] * 2
    assert not any(any(map(any, each)) for name, each in weights_of(failed.path).items() if "lora_B" in name)
    assert "Nothing was learnt" in str(failed)
    cut = trained("cut", set={"model.max_tokens": 1}, steps=1)
    assert (cut.curve[0]["unusable"], {each["reward"] for each in replies("cut")}) == (8, {-1})


@needs_trl
def test_paid_frozen_seats_have_an_estimate_and_a_budget(server, cli):
    paid = {"seat1.model": "openai/m", "seat1.model.price": {"input": 100, "output": 100}}
    with pytest.raises(InputError, match="needs a budget"):
        trained(players="llm", set=paid, steps=5000)
    flags = [f"--set={key}={json.dumps(value).strip(chr(34))}" for key, value in paid.items()]
    _, shown, _ = cli(*TYPED[:4], "--model", "local/tiny", *flags, "--steps", 10, "--dry-run")
    assert "160 episodes and about 320 calls" in shown and "for about $" in shown
    assert not (server.calls or Path("out").exists() or Path("runs").exists())
    with pytest.raises(RunStopped, match="budget"):
        trained(players="llm", set=paid, steps=50, budget=0.5)
    assert 0 < sum(column(load("out/rollouts").calls, "cost")) <= 0.5


@needs_trl
@pytest.mark.parametrize(
    "grpo, message",
    [
        ("lerning_rate=1", "learning_rate"),
        ("learning_rate=fast", "must be a number"),
        ("learning_rate=-1", "Invalid learning rate"),
        ("max_steps=3", "Give --steps"),
        ("temperature=0", "nothing can be learnt"),
        ("per_device_train_batch_size=5", "cannot be split"),
        ("optim=best", "best"),
    ],
)
def test_a_bad_field_of_trls_is_refused(cli, grpo, message):
    status, _, error = cli(*TYPED, "--grpo", grpo)
    assert (status, message in error, Path("out").exists()) == (2, True, False)


@needs_trl
def test_the_command_resumes_after_a_kill(start, cli):
    job = start(MINDMEET, *TYPED, "--games", "1", "--steps", "10000")
    wait_until(lambda: Path("out/checkpoints/checkpoint-3").exists())
    job.process.send_signal(signal.SIGKILL)
    job.finish()
    steps = json.loads(Path("out/training.json").read_text())["step"] + 2
    status, _, progress = cli(*TYPED, "--games", 1, "--steps", steps)
    assert (status, f"from step {steps - 2}" in progress) == (0, True)
    assert sorted({each["step"] for each in replies()}) == list(range(1, steps + 1))


@needs_trl
def test_two_processes_share_the_sampling_and_learn_alike(start):
    Path("both.py").write_text(BOTH)
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    job = start(*launch, "both.py", *TYPED, "--set", "rounds=4", "--games", "3", "--samples", "2", "--steps", "4")
    assert job.finish() == 0, job.err
    assert Path("rank0").read_text() == Path("rank1").read_text() != "0.0"
    assert job.out.count("mindmeet run") == 1
    assert len(replies()) == load("out/rollouts").episodes.num_rows == 24


BOTH = """
import os, pathlib
from simulator.cli.main import main
from simulator.workflows.training.grpo import SeatTrainer

def train(self, start, train=SeatTrainer.train):
    train(self, start)
    moved = sum(each.abs().sum().item() for name, each in self.model.named_parameters() if "lora_B" in name)
    pathlib.Path("rank" + os.environ["RANK"]).write_text(str(moved))

SeatTrainer.train = train
raise SystemExit(main())
"""


@needs_trl
@pytest.mark.timeout(900)
def test_a_real_model_trains_and_then_plays_by_the_command_that_is_printed(cli):
    settings = ["--set=rounds=1", "--set=talk_rounds=0", "--set=ratings=none", "--set=model.max_tokens=150"]
    typed = ["train", "prisoners-dilemma", "--seat=0", "--player=tit-for-tat", "--model=local/practice", *settings]
    # Any two replies that differ then differ in reward.
    varied = ["--reward=doors.py:checksum", "--penalty=-1", "--grpo=temperature=1.3"]
    status, shown, _ = cli(*typed, *varied, "--steps=3", "--games=1", "--samples=3", "--out=out")
    assert (status, NOTICE in shown, NOTICE in Path("out/curve.svg").read_text()) == (0, True, True)
    assert all(any(map(any, each)) for name, each in weights_of("out/adapter").items() if "lora_B" in name)
    _, *command = shlex.split(shown.splitlines()[-1])
    status, _, error = cli(*command, "--seeds=2", "--runtime=inline")
    assert status == 0, error
    played = load("out/held-out")
    assert len(set(column(played.episodes, "arm"))) == len(set(column(played.calls, "model"))) == 2
    assert {each["seed"] for each in replies()}.isdisjoint(column(played.episodes, "seed"))
