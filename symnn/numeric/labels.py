"""Integer labels in place of a target: one more equation, so that no back end stores them all."""

from sympy import Expr

from ..equations.atoms import Tensor, fresh_index
from ..equations.binders import Softmax
from ..equations.functions import absolute
from ..equations.nodes import Compare, entry
from ..equations.program import pruned
from .task import Task

LABEL_KINDS = ("class", "rank", "soft_rank")


def with_labels(task: Task, target: Tensor, kind: str) -> Task:
    """`task`, taking labels of this kind for the argument `target`."""
    labels = Tensor(f"labels({target.name})", target.shape[:-1], per_sample=True)
    program = pruned({target: _target(entry(labels), target, kind), **task.program}, task.results)
    arguments = tuple(labels if tensor == target else tensor for tensor in task.arguments)
    back = task.pullback
    pullback = (lambda wrt: with_labels(back(wrt), target, kind)) if back else None
    return Task(task.name, program, arguments, task.integers | {labels}, task.results, pullback)


def label_task(target: Tensor, kind: str, name: str) -> Task:
    """The task that only turns labels into `target`."""
    return with_labels(Task(name, {}, (target,), frozenset(), (target,)), target, kind)


def _target(label: Expr, target: Tensor, kind: str) -> Expr:
    k = target.indices[-1]
    if kind == "soft_rank":
        j = fresh_index(k.size)
        return Softmax.over(-absolute(label - j), [j], [k])
    return Compare("==" if kind == "class" else "<", k, label)
