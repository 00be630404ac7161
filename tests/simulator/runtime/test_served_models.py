"""One arm never holds the replies of two models."""

import pytest

from simulator import InputError, RunStopped, load
from tests.conftest import ONE_MOVE, column
from tests.server import Server


class Named(Server):
    def __init__(self, **fields):
        self.fields = fields
        super().__init__()

    def reply(self, call, result):
        return super().reply(call, result) | self.fields


@pytest.fixture
def serve():
    servers = []
    yield lambda **fields: servers.append(Named(**fields)) or servers[-1]
    for server in servers:
        server.close()


def at(server, **settings):
    return {"model": "openai/any", "out": "run", "set": ONE_MOVE | {"model.base_url": server.url} | settings}


@pytest.mark.parametrize("seeds", [2, 4])
def test_another_model_at_a_new_address_gets_none_of_the_folders_episodes(play, serve, seeds):
    play(seeds=2, **at(serve(model="llama")))
    other = serve(model="qwen")
    with pytest.raises(InputError, match=r"was 'llama' .* is now 'qwen'.*model\.revision"):
        play(seeds=seeds, **at(other))
    assert len(other.calls) == 1
    assert set(column(load("run").calls, "model")) == {"llama"}


def test_the_same_model_at_a_new_address_is_asked_once_and_goes_on(play, serve):
    play(seeds=2, **at(serve(model="llama")))
    moved = serve(model="llama")
    for _ in range(2):
        assert play(seeds=3, **at(moved)).episodes.num_rows == 3
        assert len(moved.calls) == 1 + 2
    assert "127.0.0.1" not in (load("run").folder / "manifest.json").read_text()


@pytest.mark.parametrize("change", [{"model": "new"}, {"provider": "Elsewhere"}])
def test_a_change_behind_one_address_stops_the_run_and_its_reply_is_never_used(play, serve, change):
    server = serve(model="old", provider="Here")
    server.script = lambda call: server.fields.update(change) if call.number == 5 else None
    with pytest.raises(RunStopped, match="is now"):
        play(seeds=5, max_in_flight=1, **at(server))
    server.fields |= {"model": "old", "provider": "Here"}
    calls = play(seeds=5, **at(server)).calls
    assert (set(column(calls, "model")), set(column(calls, "served_by")), calls.num_rows) == ({"old"}, {"Here"}, 10)


def test_an_arm_that_is_added_later_is_held_to_the_same_model(play, serve):
    play(**at(server := serve(model="old")))
    server.fields["model"] = "new"
    with pytest.raises(RunStopped, match="is now 'new'"):
        play(moderator="placebo", **at(server))


def test_a_revision_is_a_new_arm(play, serve):
    play(**at(serve(model="llama")))
    results = play(**at(serve(model="qwen"), **{"model.revision": "second"}))
    assert set(column(results.calls, "model")) == {"qwen"}
    assert len(set(column(load("run").episodes, "arm"))) == 2


def test_two_entries_that_differ_only_in_their_address_are_two_arms(play, serve):
    models = {name: {"spec": "openai/any", "base_url": serve(model=name).url} for name in ("small", "large")}
    results = play(model=None, models=models, sweep={"model": list(models)}, set=ONE_MOVE)
    assert {episode.arm: {call.model for call in episode.calls} for episode in results} == {
        "model=small": {"small"},
        "model=large": {"large"},
    }


def test_one_name_may_stand_for_another_server_in_another_seat(play, serve):
    results = play(**at(serve(model="llama"), **{"seat1.model.base_url": serve(model="qwen").url}))
    assert column(results.calls, "model") == ["llama", "qwen"]


def test_a_sweep_of_addresses_is_refused(play, serve):
    with pytest.raises(InputError, match=r"differ only in model\.base_url"):
        play(sweep={"model.base_url": [serve().url, serve().url]})


def test_folders_of_two_models_under_one_name_are_not_loaded_together(play, serve):
    for name in ("llama", "qwen"):
        play(**at(serve(model=name)) | {"out": name})
    with pytest.raises(InputError, match="Load them apart"):
        load("llama", "qwen")
