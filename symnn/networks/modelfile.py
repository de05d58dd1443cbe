"""Reads and writes model files: TOML with the keywords of `Model`, or an `[mlp]` table."""

import re
import textwrap
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from ..equations.errors import LimitError, ModelError, ParseError, SymnnError
from ..equations.spec import Spec
from .mlp import mlp_spec
from .options import OPTION_NAMES, read_options, refuse_unknown

FORMAT = 1
# What a file may add to the network that its [mlp] table describes.
_BESIDE_MLP = ("title", "classes", "symbols", "init", "example", "document")
# The keys that are not tables, and so must come before the first one.
_PLAIN_KEYS = "format title equations output loss assume functions predict classes".split()
Reader = Callable[[str, Any], Any]


def _mistyped(key: str, expected: str, value: object) -> ModelError:
    return ModelError(f"{key} must be {expected}, got {value!r:.80}.")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _string(key: str, value: Any) -> str:
    if not isinstance(value, str):
        raise _mistyped(key, "a string in quotes", value)
    return value


def _strings(key: str, value: Any) -> tuple[str, ...]:
    return tuple(_string(key, item) for item in (value if isinstance(value, list) else [value]))


def _equations(key: str, value: Any) -> str:
    return "\n".join(_strings(key, value)).rstrip()


def _markup(key: str, value: Any) -> str:
    # Between double quotes, TOML reads \theta as a tab and "heta".
    if re.search(r"[\b\t\n\f\r][A-Za-z]", _string(key, value)):
        raise ModelError(
            f"{key} holds a control character: {value!r:.80}. Put LaTeX in single quotes, as in"
            r" '\theta'."
        )
    return str(value)


def _shape(key: str, value: Any) -> str:
    sizes = value if isinstance(value, list) else [value]
    if not all(type(size) in (str, int) for size in sizes):
        raise _mistyped(key, 'a shape such as "K I", or "" for a scalar', value)
    return " ".join(map(str, sizes))


def _constant(key: str, value: Any) -> float | Fraction:
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,400}/[1-9][0-9]{0,400}", value):
        return Fraction(value)
    if not _is_number(value):
        raise _mistyped(key, 'a number without quotes, or a fraction such as "1/3"', value)
    return value


def _rule(key: str, value: Any) -> str:
    return str(value) if _is_number(value) else _string(key, value)


def _numbers(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_numbers(key, item) for item in value]
    if not _is_number(value):
        raise _mistyped(key, "a number or nested lists of numbers", value)
    return value


def _example(key: str, value: Any) -> Any:
    is_names = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return value if key == "example.train" and is_names else _numbers(key, value)


def _classes(key: str, value: Any) -> tuple[Any, ...]:
    if not isinstance(value, list) or not all(isinstance(x, str | int | float) for x in value):
        raise _mistyped(key, "a list of names or numbers", value)
    return tuple(value)


def _table(read: Reader) -> Reader:
    def read_table(key: str, table: Any) -> dict[str, Any]:
        if not isinstance(table, dict):
            raise _mistyped(key, f"a table, which starts with the line [{key}]", table)
        return {
            _markup(f"a key of [{key}]", name): read(f"{key}.{name}", value)
            for name, value in table.items()
        }

    return read_table


# In the order in which they are written.
_READERS: dict[str, Reader] = {
    "title": _string,
    "equations": _equations,
    "output": _string,
    "loss": _string,
    "assume": _strings,
    "functions": _strings,
    "predict": _string,
    "classes": _classes,
    "inputs": _table(_shape),
    "params": _table(_shape),
    "constants": _table(_constant),
    "labels": _table(_string),
    "symbols": _table(_markup),
    "init": _table(_rule),
    "example": _table(_example),
    "document": _table(_markup),
}


def parse_model(text: str) -> Spec:
    """The model that the text of a model file states."""
    try:
        content = tomllib.loads(text)
    except RecursionError:
        raise LimitError("the file's lists or tables are nested too deeply.") from None
    except ValueError as error:
        mend = r" Put LaTeX in single quotes, as in '\hat{y}'." if "\\" in str(error) else ""
        raise ParseError(f"this is not valid TOML: {error}.{mend}") from None
    _check_format(content.pop("format", FORMAT))
    for key in content:
        if key in OPTION_NAMES and (key not in _READERS or "mlp" in content):
            raise ModelError(f"{key} is an option of a network. Move it into [mlp].")
    refuse_unknown("key", content, (*_READERS, "mlp"))
    _check_placement(content)
    options = content.pop("mlp", None)
    fields = {key: _READERS[key](key, value) for key, value in content.items()}
    if options is not None:
        return _network(_table(lambda _, value: value)("mlp", options), fields)
    if "equations" not in fields:
        raise ModelError('a model file needs equations = """...""", or an [mlp] table.')
    return Spec(**fields)


def _check_format(version: object) -> None:
    if type(version) is not int or version < 1:
        raise _mistyped("format", f"a version number such as {FORMAT}", version)
    if version > FORMAT:
        raise ModelError(
            f"the file has format {version}, and this symnn reads formats up to {FORMAT}."
            " Upgrade symnn."
        )


def _check_placement(content: Mapping[str, Any]) -> None:
    """Refuses a top-level key under a table's heading, where TOML gives it to that table."""
    words = set(re.findall(r"\w+", str(content.get("equations", "")).replace(r"\n", " ")))
    for name, table in content.items():
        own = OPTION_NAMES if name == "mlp" else words
        for key in table if isinstance(table, dict) else ():
            if key in _PLAIN_KEYS and key not in own:
                raise ModelError(
                    f"{key} comes after the line [{name}], so TOML puts it in that table."
                    " Move it above the first table."
                )


def _network(options: dict[str, Any], fields: dict[str, Any]) -> Spec:
    for key in fields:
        if key not in _BESIDE_MLP:
            raise ModelError(f"[mlp] writes the whole model, {key} too. Keep one or the other.")
    refuse_unknown("mlp option", options, OPTION_NAMES)
    if "sizes" not in options:
        raise ModelError("[mlp] needs sizes, as in sizes = [4, 16, 3].")
    try:
        spec = mlp_spec(**options)
    except SymnnError as error:
        raise type(error)(f"[mlp] {error.reason}") from None
    fields["init"] = {**spec.init, **fields.get("init", {})}
    return replace(spec, **fields)


def model_text(spec: Spec) -> str:
    """The text of a model file that states `spec`."""
    import tomlkit

    content: dict[str, Any] = {"format": FORMAT}
    fields = {key: getattr(spec, key) for key in _READERS}
    if network := _as_network(spec):
        content["mlp"], written = network
        fields = {key: fields[key] for key in _BESIDE_MLP if fields[key] != getattr(written, key)}
    content |= {key: _plain(value) for key, value in fields.items() if value}
    if "equations" in content:
        lines = textwrap.dedent(re.sub(r"\r\n?", "\n", spec.equations)).strip()
        quoted = tomlkit.string(f"{lines}\n", multiline=True).as_string()
        content["equations"] = tomlkit.value(quoted.replace('"""', '"""\n', 1))
    return tomlkit.dumps(content)


def _as_network(spec: Spec) -> tuple[dict[str, Any], Spec] | None:
    """The [mlp] table and the model that it gives, if `spec` is that model with additions."""
    if spec.mlp is None:
        return None
    options = {name: spec.mlp[name] for name in OPTION_NAMES}
    written = mlp_spec(**options)
    if replace(written, **{key: getattr(spec, key) for key in _BESIDE_MLP}) != spec:
        return None
    default = read_options(options["sizes"], {"task": options["task"]})
    table = {
        name: _plain(value)
        for name, value in options.items()
        if name in ("sizes", "task") or value != getattr(default, name)
    }
    if len(set(table.get("activation", ()))) == 1:
        table["activation"] = table["activation"][0]
    return table, written


def _plain(value: Any) -> Any:
    """`value` in the types that TOML has."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value if isinstance(value, str | int | float) else _plain_number(value)


def _plain_number(number: Any) -> int | float | str:
    if not hasattr(number, "denominator"):
        return float(number)
    return int(number) if number.denominator == 1 else f"{number.numerator}/{number.denominator}"
