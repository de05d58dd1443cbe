"""Identifiers for generated code. No name of the user's reaches it unless it is a plain one."""

import keyword
import re
import unicodedata
from collections.abc import Iterable


class Names:
    """Hands out distinct identifiers that resemble the model's names."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.taken = {*reserved, *keyword.kwlist}
        self.counts: dict[str, int] = {}

    def new(self, wanted: str | None = None) -> str:
        """An unused identifier like `wanted`, or a numbered one."""
        words = re.findall(r"\w+", unicodedata.normalize("NFKC", wanted or ""))
        stem = "_".join(words).strip("_")
        name = stem if stem.isidentifier() else None
        stem = f"{name}_" if name else "t"
        while name is None or name in self.taken:
            self.counts[stem] = self.counts.get(stem, 0) + 1
            name = f"{stem}{self.counts[stem]}"
        self.taken.add(name)
        return name
