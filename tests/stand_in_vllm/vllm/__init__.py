"""A scripted stand-in for vLLM's interface, for testing placement and routing on logical GPUs. It is no model."""

from types import SimpleNamespace

AsyncEngineArgs = SamplingParams = SimpleNamespace
