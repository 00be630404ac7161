"""Two tools for a model: a calculator, and a notebook that only its own seat can read.

With a model that can call tools, given by --model:
mindmeet run prisoners-dilemma --set seat0.tools=none,examples/tools.py
"""

import ast
import math
import operator

from mindmeet import ToolContext

_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def calculate(expression: str) -> str:
    """Work out arithmetic with + - * / % ** and brackets, such as "(10 - 4) * 1.6 / 3"."""
    return f"{_value(ast.parse(expression.strip(), mode='eval').body):.12g}"


def write_note(text: str, context: ToolContext) -> str:
    """Add a note to your private notebook. No one else can read it."""
    context.state.setdefault("notes", []).append(f"Round {context.round + 1}: {text}")
    return "Saved."


def read_notes(context: ToolContext) -> list[str]:
    """Read all the notes in your private notebook."""
    return context.state.get("notes", [])


def _value(node: ast.expr) -> float:
    # The model's text is only parsed, never run. Floats overflow at once, where 9**9**9 in integers would take hours.
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(operand))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(left), _value(right))
    raise ValueError("use only numbers, + - * / % ** and brackets")
