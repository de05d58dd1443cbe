"""The leaves of index expressions: sizes, indices, constants and tensors."""

import itertools
from collections.abc import Iterable
from typing import Any, Self

import sympy
from sympy import Expr
from sympy.core.expr import AtomicExpr

# A size is a SymPy expression over integers and size symbols: `3`, `T - K + 1`, `floor(T/2)`.
Shape = tuple[Expr, ...]


def size_symbol(name: str) -> sympy.Symbol:
    """The named size. Sizes are the only SymPy `Symbol`s in an equation."""
    return sympy.Symbol(name, positive=True, integer=True)


BATCH = size_symbol("batch_size()")


class Leaf(AtomicExpr):
    """An atom that is identified by the values in its `__slots__`."""

    __slots__: tuple[str, ...] = ("_content",)
    is_commutative = True
    is_number = False
    _content: tuple[Any, ...]

    def __new__(cls, *content: Any) -> Self:
        leaf: Self = super().__new__(cls)
        leaf._content = content
        for slot, value in zip(cls.__slots__, content, strict=True):
            setattr(leaf, slot, value)
        return leaf

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self._content

    def _hashable_content(self) -> tuple[Any, ...]:
        return self._content

    def _sympystr(self, printer: object) -> str:
        return str(self._content[0])


class Index(Leaf):
    """An index that runs from 0 to `size - 1`. Printers choose its letter.

    `number` is 0 for the sample, small for an equation's axes, large for a fresh index and
    negative for one that a binder holds.
    """

    __slots__ = ("number", "size")
    number: int
    size: Expr

    def _sympystr(self, printer: object) -> str:
        return f"i{self.number}".replace("-", "_") if self.number else "n"


SAMPLE = Index(0, BATCH)
_fresh_numbers = itertools.count(1_000_000)


def fresh_index(size: Expr) -> Index:
    """An index that occurs nowhere yet."""
    return Index(next(_fresh_numbers), size)


def fresh_indices(sizes: Iterable[Expr]) -> tuple[Index, ...]:
    """One fresh index for each size."""
    return tuple(map(fresh_index, sizes))


class Constant(Leaf):
    """A number that prints as its name."""

    __slots__ = ("name", "value")
    name: str
    value: sympy.Rational


class Placeholder(Leaf):
    """The argument at `position` in the definition of a named function."""

    __slots__ = ("position",)
    position: int

    def _sympystr(self, printer: object) -> str:
        return f"${self.position}"


class Tensor(Leaf):
    """A named array. `shape` is that of one sample.

    A `per_sample` tensor has one more axis in front, of size `BATCH`. A derived tensor's name is
    its text in the language, such as `grad(W)`, `diff(y, x)` or `(x * y)`.
    """

    __slots__ = ("name", "_shape", "per_sample")
    name: str
    _shape: sympy.Tuple
    per_sample: bool

    def __new__(cls, name: str, shape: Iterable[Expr], per_sample: bool) -> Self:
        return super().__new__(cls, name, sympy.Tuple(*shape), per_sample)

    @property
    def shape(self) -> Shape:
        """The sizes of one sample's axes."""
        return tuple(self._shape.args)

    @property
    def axes(self) -> Shape:
        """The sizes of all axes, the samples' included."""
        return (BATCH, *self.shape) if self.per_sample else self.shape

    @property
    def indices(self) -> tuple[Index, ...]:
        """The indices, one for each of `axes`, in which this tensor's equation is written."""
        own = tuple(Index(axis + 1, size) for axis, size in enumerate(self.shape))
        return (SAMPLE, *own) if self.per_sample else own


def gradient_of(tensor: Tensor) -> Tensor:
    """The tensor that holds the objective's gradient by `tensor`."""
    return Tensor(f"grad({tensor.name})", tensor.shape, tensor.per_sample)


def total_gradient_of(tensor: Tensor) -> Tensor:
    """For a layer whose output is recurrent: the given gradient plus what later steps send back."""
    return Tensor(f"total_grad({tensor.name})", tensor.shape, tensor.per_sample)


def derivative_of(of: Tensor, wrt: Tensor) -> Tensor:
    """The tensor that holds `diff(of, wrt)`."""
    per_sample = of.per_sample or wrt.per_sample
    return Tensor(f"diff({of.name}, {wrt.name})", of.shape + wrt.shape, per_sample)
