"""Recurrent cells, as one step and over a sequence that starts from zeros.

Each cell is written once: `{t}` marks a value at this step, and `{h}` and `{c}` the last step's.
"""

from dataclasses import dataclass

from ...equations.spec import Spec
from .writing import activated, entry


@dataclass(frozen=True)
class _Cell:
    name: str
    equations: str
    params: dict[str, str]
    states: str = "h"

    def step(self) -> Spec:
        before = {state: f"{state}_prev" for state in self.states}
        equations = self.equations.format(t="", **before)
        if len(self.states) > 1:
            equations += f"y = concat({', '.join(self.states)})"
        inputs = {"x": "I", **dict.fromkeys(before.values(), "H")}
        return entry(f"{self.name} cell", equations, inputs, self.params)

    def sequence(self, last: bool) -> Spec:
        starts = "".join(f"initial({state}) = zeros(H)\n" for state in self.states)
        steps = self.equations.format(t="[t]", **{s: f"{s}[t - 1]" for s in self.states})
        equations = starts + steps + ("y = h[-1]" if last else "")
        return entry(f"{self.name} over a sequence", equations, {"x": "T I"}, self.params)


def _weights(gates: str) -> dict[str, str]:
    shapes = {"W": "H I", "U": "H H", "b": "H"}
    return {f"{name}_{gate}": shape for gate in gates for name, shape in shapes.items()}


def _gate(name: str, function: str = "sigmoid") -> str:
    return f"""
        a_{name}{{t}} = W_{name} @ x{{t}} + U_{name} @ {{h}} + b_{name}
        {name}{{t}} = {function}(a_{name}{{t}})
    """


def _plain(activation: str) -> _Cell:
    definition, value = activated(activation, "a{t}")
    equations = f"{definition}\na{{t}} = W @ x{{t}} + U @ {{h}} + b\nh{{t}} = {value}\n"
    return _Cell("RNN", equations, {"W": "H I", "U": "H H", "b": "H"})


_GRU = _Cell(
    "GRU",
    _gate("r")
    + _gate("z")
    + """
    q{t} = U_n @ {h} + b_q
    a_n{t} = W_n @ x{t} + b_n + r{t} * q{t}
    n{t} = tanh(a_n{t})
    h{t} = (1 - z{t}) * n{t} + z{t} * {h}
    """,
    _weights("rzn") | {"b_q": "H"},
)
_LSTM = _Cell(
    "LSTM",
    _gate("i")
    + _gate("f")
    + _gate("g", "tanh")
    + _gate("o")
    + """
    c{t} = f{t} * {c} + i{t} * g{t}
    h{t} = o{t} * tanh(c{t})
    """,
    _weights("ifgo"),
    states="hc",
)


def rnn_cell(activation: str = "tanh") -> Spec:
    return _plain(activation).step()


def gru_cell() -> Spec:
    return _GRU.step()


def lstm_cell() -> Spec:
    return _LSTM.step()


def rnn(activation: str = "tanh", last: bool = False) -> Spec:
    return _plain(activation).sequence(last)


def gru(last: bool = False) -> Spec:
    return _GRU.sequence(last)


def lstm(last: bool = False) -> Spec:
    return _LSTM.sequence(last)


ENTRIES = (rnn_cell, gru_cell, lstm_cell, rnn, gru, lstm)
