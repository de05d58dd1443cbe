"""Writes a model's functions as a module that stands alone.

The module holds the generated code and a copy of each definition that this uses, so the checks
are written once.
"""

import ast
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..equations.system import System
from ..equations.templates import environment
from ..equations.text import statement_text
from . import batches, functions, products, runtime, signature, targets, windows
from .functions import Interface
from .labels import label_task
from .numpy_backend import code_for
from .printing import Code
from .signature import Formula
from .task import Task

_COPIED = (runtime, products, windows, batches, signature, targets, functions)


def module_source(system: System, interface: Interface, tasks: Callable[[str], Task]) -> str:
    """The module's text."""
    kernels = {name: code_for(tasks(name)) for name in interface.functions}
    expanders: dict[str, Code] = {}
    for name, slot in interface.slots.items():
        if slot.labels:
            task = label_task(system.tensor(name), slot.labels, f"from_labels{len(expanders) + 1}")
            expanders[name] = code_for(task)
    generated = [
        text for code in (*kernels.values(), *expanders.values()) for text in code.sources()
    ]
    template = environment().get_template("module.py.j2")

    def render(imports: Iterable[str], copied: Iterable[str]) -> str:
        return template.render(
            equations=[_comment(line) for line in map(statement_text, system.statements)],
            imports=imports,
            generated=generated,
            copied=copied,
            kernels={repr(name): _entry(code) for name, code in kernels.items()},
            expanders={repr(name): _entry(code) for name, code in expanders.items()},
            interface={field: _literal(value) for field, value in interface._asdict().items()},
        )

    imports, copied = _used_by(render((), ()))
    return render(imports, copied)


def _entry(code: Code) -> str:
    """A function's name and those of its symbols."""
    return f"_{code.function.name}, {tuple(symbol.name for symbol in code.function.symbols)}"


def _comment(line: str) -> str:
    return "".join(c if c.isprintable() else " " for c in line)


def _literal(value: Any, indent: str = "    ") -> str:
    """Python for the plain data that an interface holds."""
    if isinstance(value, Formula):
        head, result = inspect.getsource(value.value).split(":\n    return ")
        formula = f"lambda {head[head.index('(') + 1 : -1]}: {result.strip()}"
        return f"Formula({value.text!r}, {value.names!r}, {formula})"
    if hasattr(value, "_fields"):
        defaults = value._field_defaults
        parts = (
            f"{field}={_literal(part)}" if field in defaults else _literal(part)
            for field, part in value._asdict().items()
            if field not in defaults or part != defaults[field]
        )
        return f"{type(value).__name__}({', '.join(parts)})"
    if isinstance(value, dict):
        rows = (f"{indent}    {key!r}: {_literal(part)},\n" for key, part in value.items())
        return f"{{\n{''.join(rows)}{indent}}}"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    value = value.item() if hasattr(value, "item") else value
    return repr(value if isinstance(value, str | int | float | bytes | None) else str(value))


def _used_by(text: str) -> tuple[list[str], list[str]]:
    """The imports and definitions from our modules that `text` needs."""
    imports, definitions = dict[str, str](), dict[str, str]()
    for module in _COPIED:
        for name, piece, is_import in _pieces(inspect.getsource(module)):
            (imports if is_import else definitions)[name] = piece
    used, pending = set[str](), [text]
    while pending:
        names = (node.id for node in ast.walk(ast.parse(pending.pop())) if type(node) is ast.Name)
        new = set(names) - used
        used |= new
        pending += [definitions[name] for name in new & definitions.keys()]
    lines = sorted(imports[name] for name in used & imports.keys())
    return lines, [piece for name, piece in definitions.items() if name in used]


def _pieces(source: str) -> Iterator[tuple[str, str, bool]]:
    """Each name that a module binds, its text, and whether that is a standard-library import."""
    lines = source.splitlines()
    for node in ast.parse(source).body:
        match node:
            case ast.Import(names=[ast.alias(name=name)]) if name in sys.stdlib_module_names:
                yield name, f"import {name}", True
            case ast.ImportFrom(module=module, names=names, level=0):
                yield from ((a.name, f"from {module} import {a.name}", True) for a in names)
            case (
                ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Assign([ast.Name(name)])
            ):
                start = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
                yield name, "\n".join(lines[start - 1 : node.end_lineno]), False
