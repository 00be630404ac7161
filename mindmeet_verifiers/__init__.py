"""mindmeet's games for verifiers, which finds an environment by the name of a package: `vf-eval mindmeet-verifiers`."""

from simulator.workflows.rl_environments.verifiers_env import GameEnv, GameTaskset, WholePromptHarness

__all__ = ["GameEnv", "GameTaskset", "WholePromptHarness"]
