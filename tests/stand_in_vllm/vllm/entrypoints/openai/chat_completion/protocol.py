from types import SimpleNamespace

ChatCompletionRequest = SimpleNamespace
