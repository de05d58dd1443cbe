"""Assertions for pytest: that a formula is right, and that a function computes a model."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from .compiling import compile_system
from .equations.errors import ArgumentError, LimitError, choose
from .equations.system import System
from .model import Model
from .numeric.functions import Interface
from .verify.cases import Case, declared_cases, small_cases
from .verify.matching import Candidate, Results, Signature, first_fault
from .verify.result import Result
from .verify.subject import subject_of

__all__ = ["assert_formula", "assert_matches"]


def assert_formula(model: Model, text: str, syntax: str = "text") -> Result:
    """Fails unless every claim in `text` is proved or agrees. Returns the result."""
    __tracebackhide__ = True
    result = _checked_model(model).check(text, syntax)
    if not result.ok:
        raise AssertionError(str(result))
    return result


def assert_matches(
    model: Model,
    function: Callable[..., Any],
    what: str = "grad",
    *,
    wrt: str | Iterable[str] | None = None,
    large: bool = True,
) -> None:
    """Fails unless `function` computes the model's `forward`, `loss` or `grad`.

    It is called as the compiled function of that name is, on a batch, and may use NumPy, PyTorch or
    JAX. `wrt` names the gradients, as in `compile`. With `large=False`, overflow is not looked for.
    """
    __tracebackhide__ = True
    system, what = _checked_model(model).system, choose("what", what, ("forward", "loss", "grad"))
    if not callable(function):
        raise ArgumentError(f"function must be callable, got {type(function).__name__}.")
    names = None if wrt is None else (wrt,) if isinstance(wrt, str) else tuple(wrt)

    def fault(tested: System, cases: Iterator[Case]) -> str | None:
        chosen = [case for case in cases if large or not case.large]
        return _fault(tested, function, what, names, chosen)

    small = subject_of(system).miniature or system
    if small is system:
        report = fault(system, small_cases(system))
    else:
        # A function may have the declared sizes written into it, and then only those will do.
        try:
            report = fault(small, small_cases(small))
        except Exception:
            report = fault(system, declared_cases(system))
        else:
            with suppress(LimitError):
                report = report and fault(system, declared_cases(system)) and report
    if report:
        raise AssertionError(report)


def _checked_model(model: object) -> Model:
    if not isinstance(model, Model):
        raise ArgumentError(f"model must be a symnn.Model, got {type(model).__name__}.")
    return model


def _fault(
    system: System,
    function: Callable[..., Any],
    what: str,
    wrt: tuple[str, ...] | None,
    cases: list[Case],
) -> str | None:
    compiled = compile_system(system, "numpy", wrt)
    signature = _signature(system, compiled.interface, what)
    candidate = Candidate(function, signature)
    if what == "grad" and cases:
        # Gradients by inputs that come back unasked are checked too.
        inputs = [name for name in candidate(cases[0]) if name in signature.inputs]
        compiled = compile_system(system, "numpy", [*dict.fromkeys((*signature.results, *inputs))])

    def reference(case: Case) -> Results:
        try:
            return signature.named(signature.call(getattr(compiled, what), case.arrays))
        except ArgumentError:  # outside the model's domain, as a singular matrix is
            return {}

    label = {"grad": "grad({})", "forward": "the output {}", "loss": "the loss"}[what]
    return first_fault(candidate, reference, cases, label)


def _signature(system: System, interface: Interface, what: str) -> Signature:
    takes = interface.functions[what]
    upstream = interface.upstream if interface.upstream in takes.inputs else None
    inputs = [name for name in takes.inputs if name != upstream]
    return Signature([tensor.name for tensor in system.params], inputs, upstream, takes.results)
