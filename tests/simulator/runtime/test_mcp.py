"""Tools from a real MCP server, which the tests start on its standard streams or on loopback."""

import json
import socket
import sys
from pathlib import Path

import psutil
import pytest

from simulator import InputError, RunStopped, Study, export, load, replay
from simulator.study.plan import plan
from tests.conftest import ONE_MOVE, column, only
from tests.jobs import wait_until
from tests.tool_scripts import calling, once, results_in

pytestmark = pytest.mark.slow

SOLO = {"players": ["llm", "grim"]}
SERVER = '''
import os
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer

FOLDER = Path({folder!r})
if (FOLDER / "broken").exists():
    sys.exit("out of order")
server = MCPServer("test")


@server.tool()
def about(context: Context) -> dict:
    """Say who runs this."""
    with (FOLDER / "ran.log").open("a") as file:
        file.write("about\\n")
    keys = [name for name in os.environ if "KEY" in name]
    return dict(pid=os.getpid(), keys=keys, seat=context.request_context.meta["mindmeet"]["seat"])


@server.tool()
def halve(number: int) -> float:
    return number / 2


@server.tool()
def crash() -> str:
    (FOLDER / "broken").touch()
    os._exit(1)


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
'''


@pytest.fixture(autouse=True)
def mcp_server(tmp_path):
    Path("server.py").write_text(SERVER.format(folder=str(tmp_path)))


@pytest.mark.parametrize("runtime", ["inline", "ray"])
def test_a_command_gets_no_key_is_ended_and_is_not_called_by_a_replay(play, server, runtime):
    server.script = once(("about", {}), ("halve", {"number": 3}), ("halve", {"number": "x"}))
    results = play(**SOLO, set={**ONE_MOVE, "tools": "mcp:server.py"}, out="run", runtime=runtime)
    assert [tool["function"]["name"] for tool in server.calls[0].body["tools"]] == ["about", "crash", "halve"]
    about, halved, refused = only(results).tool_calls
    told = json.loads(about.result)
    assert (told["keys"], told["seat"], halved.result, refused.result) == ([], 0, "1.5", None)
    assert not psutil.pid_exists(told["pid"])
    if runtime == "inline":
        export("run", "bundle", format="bundle")
        assert "mcp:files/server.py" in Path("bundle/study.toml").read_text()
        assert replay("bundle", "again").tool_calls.equals(load("run").tool_calls)
    assert Path("ran.log").read_text() == "about\n"


JOTTER = """
import os

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server, calls = MCPServer("jotter"), []


@server.tool(annotations=ToolAnnotations(read_only_hint={only_reads}))
def count() -> list[int]:
    calls.append(1)
    return [os.getpid(), len(calls)]


server.run()
"""


@pytest.mark.parametrize("only_reads, counts", [(False, [1, 1, 1, 1, 2, 2, 2, 2]), (True, [1, 2, 3, 4, 5, 6, 7, 8])])
def test_a_command_remembers_for_one_seat_in_one_episode_unless_it_only_reads(play, server, only_reads, counts):
    Path("jotter.py").write_text(JOTTER.format(only_reads=only_reads))
    server.script = once(("count", {}))
    results = play(seeds=2, set={**ONE_MOVE, "rounds": 2, "tools": "mcp:jotter.py"})
    told = [list(map(int, result.split())) for result in column(results.tool_calls, "result")]
    assert sorted(count for _, count in told) == counts
    assert not any(psutil.pid_exists(pid) for pid, _ in told)


def test_a_server_that_is_down_leaves_its_episode_unfinished(play, server):
    replies = [calling(("crash", {})), calling(("halve", {"number": 3})), None]
    server.script = lambda call: replies[len(results_in(call))]
    study = {**SOLO, "set": {**ONE_MOVE, "tools": f"mcp:{sys.executable} server.py"}, "out": "run"}
    with pytest.raises(RunStopped, match=r"does not answer \(out of order\)"):
        play(**study)
    with pytest.raises(InputError, match="out of order"):
        play(**study)
    Path("broken").unlink()
    crashed, halved = only(play(**study)).tool_calls
    assert (crashed.result, halved.result, len(server.calls)) == (None, "1.5", 3)


def test_a_server_at_an_address_counts_by_its_tools_alone(play, server, start):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    job = start(sys.executable, "server.py", str(port))
    wait_until(lambda: any(each.status == "LISTEN" for each in psutil.Process(job.process.pid).net_connections()))
    server.script = once(("halve", {"number": 3}))
    results = play(**SOLO, seeds=3, set={**ONE_MOVE, "tools": f"mcp:http://127.0.0.1:{port}/mcp"})
    assert column(results.tool_calls, "result") == ["1.5"] * 3
    settings = {**ONE_MOVE, "tools": f"mcp:http://localhost:{port}/mcp"}
    (arm,) = plan(Study(scenario="prisoners-dilemma", model="openai/scripted", **SOLO, set=settings)).arms
    assert set(column(results.episodes, "condition")) == {arm.condition}
