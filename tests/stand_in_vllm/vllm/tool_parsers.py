import json
import re
from types import SimpleNamespace


class Hermes:
    def __init__(self, tokenizer, tools):
        pass

    def extract_tool_calls(self, text, request):
        found = map(json.loads, re.findall(r"<tool_call>(.*?)</tool_call>", text))
        functions = [SimpleNamespace(name=each["name"], arguments=json.dumps(each["arguments"])) for each in found]
        calls = [SimpleNamespace(function=function) for function in functions]
        return SimpleNamespace(tools_called=bool(calls), tool_calls=calls, content=text.partition("<tool_call>")[0])


class ToolParserManager:
    get_tool_parser = {"hermes": Hermes}.__getitem__
    list_registered = staticmethod(lambda: ["hermes"])
