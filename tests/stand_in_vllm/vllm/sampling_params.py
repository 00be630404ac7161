from types import SimpleNamespace

StructuredOutputsParams = SimpleNamespace
RequestOutputKind = SimpleNamespace(FINAL_ONLY="final only", DELTA="delta")
