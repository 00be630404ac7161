"""Plays a study with no run folder and no HTTP, for the tests of games and agents."""

import json
from functools import cache
from pathlib import Path

from actors.models.openai_formats import read_response, request_body
from actors.models.provider import standard_schema
from simulator.analysis.reading.episode import Episode, RowsByEpisode
from simulator.analysis.reading.run_data import in_stable_order
from simulator.checks.before_run import check_before_run
from simulator.checks.pending_run import PendingRun
from simulator.runtime.options import Options
from simulator.runtime.playing import play
from simulator.store.folder import MemorySink
from simulator.store.schemas import TABLES
from simulator.study.plan import plan
from simulator.study.stored_arms.backlog import Backlog
from tests.server import Call, Says


class ScriptedModel:
    """Answers as the scripted server would, from its script and into its list of calls."""

    def __init__(self, server, config):
        self._server, self._name = server, config.name

    async def complete(self, request):
        server = self._server
        body = request_body(request, standard_schema(request.schema)) | {"model": self._name, "store": False}
        call = Call(json.loads(json.dumps(body)), {}, len(server.calls), "", "/v1/chat/completions", server.clock())
        result = await server.answer(call)
        assert isinstance(result, str | Says | None), "an HTTP response needs a test that is marked `in_folder`"
        return read_response(server.reply(call, result), self._name, constrained=call.schema is not None)

    async def close(self):
        pass


class Played:
    """The tables and the episodes of `Results`, in the same order."""

    def __init__(self, sink, arms):
        names = list(dict.fromkeys(arm.name for arm in arms))
        place = {arm.condition: (names.index(arm.name), number) for number, arm in enumerate(arms)}
        sink.episode_rows.sort(key=lambda row: (place[row["condition"]][0], row["seed"], place[row["condition"]][1]))
        self.episodes = sink.table("episodes")
        self._table = cache(lambda name: in_stable_order(name, sink.table(name)))

    def __getattr__(self, name):
        if name not in TABLES:
            raise AttributeError(f"{name} needs a test that is marked `in_folder`")
        return self._table(name)

    def __iter__(self):
        rows = RowsByEpisode(self._table)
        return (Episode(row, rows) for row in self.episodes.to_pylist())

    def __str__(self):
        raise TypeError("printing needs a test that is marked `in_folder`")


def play_in_memory(study, server):
    return play_planned(plan(study), server)


def play_planned(planned, server):
    sink = MemorySink()
    check_before_run(PendingRun(planned, Path("unwritten"), Options(runtime="inline")))
    stopped = play(planned.arms, Backlog(planned, None, False), {}, sink, lambda config: ScriptedModel(server, config))
    assert stopped is None, stopped
    return Played(sink, planned.arms)
