"""A notebook's parameters: read from its ``parameters`` cell, and checked by name and type."""

import ast
import difflib
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from advgraph.core.errors import InputError
from advgraph.runs.kernels.yaml12 import load_yaml

_KINDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text (put it in quotes)",
    list: "a list",
    tuple: "a list",
    dict: "a mapping",
}
_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}


@dataclass(frozen=True)
class Parameter:
    """One assignment of a ``parameters`` cell.

    Attributes:
        default: Its value, whose type an override must have. ``None`` accepts every type; it also
            stands for a default that is not a literal.
        optional: Whether ``None`` may replace it, which an assignment allows by mentioning
            ``None`` in its annotation or its comment.
        kinds: Further types that its annotation allows, such as those of ``float | str``.
        comment: What the comment at the end of its line says.
    """

    default: Any
    optional: bool
    kinds: tuple[type, ...] = ()
    comment: str = ""


def declared(source: str) -> dict[str, Parameter]:
    """Return the parameters that a cell's source assigns, without running it."""
    lines = source.splitlines()
    found = {}
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Assign):
            targets, value = statement.targets, statement.value
        elif isinstance(statement, ast.AnnAssign) and statement.value is not None:
            targets, value = [statement.target], statement.value
        else:
            continue
        try:
            default = ast.literal_eval(value)
        except ValueError, TypeError:
            default = None
        optional = any(
            "None" in line for line in lines[statement.lineno - 1 : statement.end_lineno]
        )
        kinds = _kinds(getattr(statement, "annotation", None))
        rest = lines[(statement.end_lineno or 1) - 1].encode()[statement.end_col_offset :].decode()
        comment = rest.partition("#")[2].strip()
        for target in targets:
            if isinstance(target, ast.Name):
                found[target.id] = Parameter(default, optional, kinds, comment)
    return found


def check(values: Mapping[str, Any], parameters: Mapping[str, Parameter]) -> dict[str, Any]:
    """Return ``values`` in the types of their defaults.

    Text such as ``"[3, 4]"``, ``"false"`` or ``"1e-3"`` becomes the list, boolean or number that
    the default calls for. NumPy's numbers and arrays become Python's.

    Raises:
        InputError: If a name is not a parameter, or a value cannot have its default's type.
    """
    checked: dict[str, Any] = {}
    for name, value in values.items():
        if name not in parameters:
            close = difflib.get_close_matches(str(name), parameters, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            valid = ", ".join(parameters) or "none"
            raise InputError(f"Unknown parameter {name!r}.{hint} Valid parameters: {valid}.")
        checked[name] = _fit(name, _plain(value), parameters[name])
    return checked


def literal(value: Any) -> str:
    """The Python source of a value from `check`.

    Raises:
        InputError: If it is an object, such as a function, that has no literal.
    """
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    if value is not None and type(value) not in _KINDS:
        raise InputError(f"A value must be a number, text, a list or a mapping, not {value!r}.")
    return repr(value)


def _kinds(annotation: ast.expr | None) -> tuple[type, ...]:
    """The built-in types among an annotation's alternatives."""
    match annotation:
        case ast.BinOp(left, ast.BitOr(), right):
            return _kinds(left) + _kinds(right)
        case ast.Subscript(base, inner) if ast.unparse(base).endswith(("Union", "Optional")):
            return tuple(kind for each in getattr(inner, "elts", [inner]) for kind in _kinds(each))
        case ast.Subscript(base):
            return _kinds(base)
        case ast.Name(name):
            return tuple(kind for kind in _KINDS if kind.__name__ == name.lower())
    return ()


def _plain(value: Any) -> Any:
    """Replace NumPy's values, ranges and paths, at any depth, by the built-in ones."""
    if hasattr(value, "tolist"):
        is_float = getattr(value, "shape", None) == () and str(value.dtype).startswith("float")
        value = float(str(value)) if is_float else value.tolist()  # float32's 0.1 means 0.1
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return (tuple if isinstance(value, tuple) else list)(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _fit(name: str, value: Any, parameter: Parameter) -> Any:
    """Convert `value` to the type of the default, or else to one that the annotation allows."""
    if parameter.optional and value in (None, "None", "null"):
        return None
    if type(value) in parameter.kinds and not isinstance(value, list | tuple):
        return value
    examples = [kind() for kind in parameter.kinds if kind is not type(parameter.default)]
    examples.insert(len(examples) if parameter.default is None else 0, parameter.default)
    refusals = []
    for example in examples:
        try:
            return _convert(name, value, example)
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _convert(name: str, value: Any, default: Any) -> Any:
    kind = type(default)
    if isinstance(value, str) and kind is not str:
        parsed = _BOOLEANS.get(value.lower()) if kind is bool else None
        parsed = _parse(value) if parsed is None else parsed
        # Where no type is asked for, "007" may well be a name.
        value = value if kind not in _KINDS and type(parsed) in (int, float) else parsed
    if kind not in _KINDS:
        return value
    if kind in (list, tuple) and isinstance(value, list | tuple):
        return kind(_convert(name, item, _example(default)) for item in value)
    if kind is float and type(value) is int:
        return float(value)
    if kind is int and type(value) is float and value.is_integer():
        return int(value)
    if type(value) is not kind:
        raise InputError(
            f"Parameter {name!r} takes {_KINDS[kind]}, like {default!r}; got {value!r}."
        )
    return value


def _parse(text: str) -> Any:
    """Read a number, a boolean or a bracketed collection; leave any other text as it is."""
    if re.fullmatch(r"[-+]?(inf|nan)", text):
        return float(text)
    try:
        parsed = load_yaml(text)
    except yaml.YAMLError:
        return text
    return parsed if isinstance(parsed, int | float) or text.startswith(("[", "{")) else text


def _example(items: list[Any] | tuple[Any, ...]) -> Any:
    """Return an item whose type stands for all of ``items``, or ``None`` if they are mixed."""
    kinds = {type(item) for item in items}
    if kinds == {int, float}:
        return float(items[0])
    return items[0] if len(kinds) == 1 else None
