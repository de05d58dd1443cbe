"""Time to check a document, by its number of equations: python -m tests.benchmarks.documents"""

import time

import symnn
from symnn.verify.documents import check_file
from tests.benchmarks.timing import print_table

RIGHT = [
    r"z^{(l)} = W^{(l)} a^{(l-1)} + b^{(l)}",
    r"a^{(1)} = \tanh(W^{(1)} x + b^{(1)})",
    r"\hat y_k = \frac{e^{z^{(3)}_k}}{\sum_j e^{z^{(3)}_j}}",
    r"E = -\sum_{k=1}^K y_k \log \hat y_k",
    r"\delta^{(L)} = \hat y - y",
    r"\delta^{(l)} = (W^{(l+1)})^\top \delta^{(l+1)} \odot f'(z^{(l)})",
    r"\delta^{(1)}_j = (1 - (a^{(1)}_j)^2) \sum_k w^{(2)}_{kj} \delta^{(2)}_k",
    r"\frac{\partial E}{\partial W^{(l)}} = \delta^{(l)} (a^{(l-1)})^\top",
    r"\nabla_{b^{(2)}} E = \delta^{(2)}",
]
WRONG = r"\frac{\partial E}{\partial W^{(2)}} = a^{(1)} (\delta^{(2)})^\top"


def notes(count):
    """A tenth of them are wrong. Each has its own factor, so that no verdict can be reused."""
    rows = []
    for place in range(count):
        left, right = [*RIGHT, WRONG][place % 10].split(" = ")
        rows.append(rf"\[ {place + 2} {left} = {place + 2} \left( {right} \right) \]")
    return "\n".join(rows)


def measure(count):
    system = symnn.mlp([784, 256, 128, 10], activation="tanh", task="multiclass").system
    start = time.perf_counter()
    findings = check_file(system, notes(count), ".tex").findings
    seconds = time.perf_counter() - start
    assert [bool(f.result) for f in findings] == [place % 10 < 9 for place in range(count)]
    return count, f"{seconds:.2f}", f"{1000 * seconds / count:.0f}"


if __name__ == "__main__":
    measure(10)  # imports, and the grammar's tables
    print_table(["Equations", "Seconds", "ms an equation"], map(measure, (50, 100, 200, 400)))
