"""Does a neutral moderator make the Stag Hunt fairer? This is moderator_study.toml as a script."""

from mindmeet import Study, run

study = Study(
    scenario="stag-hunt",
    seeds=16,
    set={"rounds": 1, "talk_rounds": 0, "ratings": "none", "explain": False},
    sweep={"moderator": ["none", "llm", "planner"]},
)
results = run(study, out="runs/first")
print(results)
