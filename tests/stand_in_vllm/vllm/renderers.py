from types import SimpleNamespace

ChatParams = SimpleNamespace
