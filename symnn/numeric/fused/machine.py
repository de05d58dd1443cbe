"""What the generated code needs to know about the processor."""

from dataclasses import dataclass
from functools import cache

from numba.core.registry import cpu_target


@dataclass(frozen=True)
class Machine:
    """The vector registers: how many bytes each holds, and how many there are."""

    vector_bytes: int
    registers: int

    @property
    def avx512(self) -> bool:
        """Whether AVX-512's own instructions may be used."""
        return self.vector_bytes == 64

    @property
    def most_vectors(self) -> int:
        """How many vectors wide a register tile is at best."""
        return 4 if self.registers == 32 else 3

    def tile_rows(self, vectors: int) -> int:
        """How many rows of sums fit in registers beside one row of operands and one number."""
        return min((self.registers - vectors - 1) // vectors, 12)


@cache
def target() -> tuple[str, str, str]:
    """The platform, processor and features that Numba compiles for."""
    triple, processor, features = cpu_target.target_context.codegen().magic_tuple()
    return triple, processor, features


def host() -> Machine | None:
    """The machine that Numba compiles for; None if it has no fused multiply-add."""
    triple, _, listed = target()
    features = listed.split(",")
    if triple.startswith(("aarch64", "arm64")):
        return Machine(16, 32)
    if "+avx512f" in features and "+avx512dq" in features:
        return Machine(64, 32)
    return Machine(32, 16) if "+avx2" in features and "+fma" in features else None
