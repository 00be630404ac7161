import csv
import gzip
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from simulator import InputError, Study, export, fork, import_log, load, replay, run
from simulator.cli.main import main
from tests.conftest import outside_data
from tests.simulator.workflows.importing.logs import HEADER, imported, play_of

SECRETS = ("5f3a9c1e", "60b7d2aa", "61c8e3bb", "62d9f4cc", "Ada", "Bob", "Cyd", "Dee", "k9q2zz0x", "m7w1yy3v")
WITH_IDS = f"""{HEADER},session,who,opponent,note,gender
    5f3a9c1e,1,1,C,D,k9q2zz0x,Ada,60b7d2aa,,f     5f3a9c1e,1,2,,D,k9q2zz0x,Ada,60b7d2aa,,f
    60b7d2aa,2,1,D,C,k9q2zz0x,Bob,5f3a9c1e,,m     61c8e3bb,3,1,C,C,m7w1yy3v,Cyd,bot,like:62d9f4cc,f
    62d9f4cc,4,1,C,D,m7w1yy3v,Dee,bot,like:62d9f4cc,m"""


def test_published_subjects_have_numbers_for_whatever_could_name_someone():
    first, second = imported(WITH_IDS), imported(WITH_IDS.replace(",C,C,", ",D,C,"))
    published = load(first.folder, second.folder)._data.subjects
    assert not [secret for secret in SECRETS if secret in str(published.to_pydict())]
    assert len(published["subject"].unique()) == 8
    assert published["gender"].to_pylist() == list("fmfmfmfm")
    assert first.subjects["who"].to_pylist() == ["Ada", "Bob", "Cyd", "Dee"]


@pytest.mark.parametrize("secret", ["ada@uni.edu", "10.1.2.3", "5f3a9c1e60b7d2aa61c8e3bb", "A2X9KQ71BZ0PLM"])
def test_one_address_among_many_harmless_remarks_is_not_published(secret):
    remarks = ["fun", "fun", "dull", "dull", f"I:am:{secret}"]
    rows = " ".join(f"{number},1,1,C,D,{remark}" for number, remark in enumerate(remarks))
    assert secret not in str(imported(f"{HEADER},remark {rows}")._data.subjects.to_pydict())


@pytest.mark.slow
def test_nothing_that_is_published_holds_an_id(capsys):
    results = imported(WITH_IDS, columns={"condition": "session"})
    folder = str(results.folder)
    export(folder, "published/bundle", format="bundle")
    export(folder, "published/methods.txt", format="methods")
    results.report("published/report.html")
    assert [main(["show", folder, episode.episode]) for episode in results] == [0] * 4
    files = [path for path in Path("published").rglob("*") if path.is_file()]
    texts = [str(pq.read_table(p).to_pydict()) if p.suffix == ".parquet" else p.read_text() for p in files]
    text = "".join([*texts, str(results), capsys.readouterr().out])
    assert not [secret for secret in SECRETS[:4] + SECRETS[-2:] if secret in text]
    assert play_of(load("published/bundle/tables"))["subject 1"] == ["c-:dd"]
    with pytest.raises(InputError, match="imported play"):
        replay("published/bundle", "again")


def test_an_imported_folder_is_never_played_on_or_overwritten():
    results = imported(f"{HEADER} a,1,1,C,D a,1,2,D,D")
    folder, episode = results.folder, results.episodes["episode"][0].as_py()
    with pytest.raises(InputError, match="imported"):
        run(Study(scenario="prisoners-dilemma", players="grim"), folder, runtime="inline")
    with pytest.raises(InputError, match="imported"):
        fork(folder, episode, at=1, move=(0, "cooperate"), runtime="inline")
    assert import_log("log.csv", folder, game="prisoners-dilemma").episodes == results.episodes
    with pytest.raises(InputError, match="holds something else"):
        import_log("log.csv", folder, game="stag-hunt")
    assert imported(f"{HEADER} a,1,1,C,D a,1,2,D,C").episodes["episode"][0].as_py() != episode


def test_the_command_takes_columns_actions_settings_and_rows_to_leave_out(capsys):
    Path("log.csv").write_text("id,t,x,y,test\na,1,1,0,0\na,2,9,0,0\nb,1,1,1,1\n")
    flags = "--column subject=id --column round=t --column action=x --column other_action=y --exclude test=1"
    flags += " --set actions=1,0 --action 9=missing --set continuation=0.5"
    assert main(["import", "log.csv", "--game", "prisoners-dilemma", *flags.split(), "--out", "lab"]) == 0
    assert play_of(load("lab")) == {"a": ["c-:dd"]}
    assert "".join(capsys.readouterr()).count("Line 3 of the log") == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dal-bo-frechette.csv", "fudenberg.csv", "brockbank-as-saved.csv.gz"])
def test_real_logs_keep_every_choice(name):
    path, is_saved = outside_data(f"play/{name}"), name.endswith(".gz")
    results = import_log(path, "out", game="rock-paper-scissors" if is_saved else "prisoners-dilemma")
    subject, action = ("player_id", "player_move") if is_saved else ("subject", "action")
    with (gzip.open if is_saved else open)(path, "rt") as file:
        rows = [row for row in csv.DictReader(file) if row[action] not in ("", "none")]
    choices = ((who, match.partition(":")[0]) for who, matches in play_of(results).items() for match in matches)
    found = Counter((who, letter) for who, letters in choices for letter in letters if letter != "-")
    assert found == Counter((row[subject], row[action][0].lower()) for row in rows)
