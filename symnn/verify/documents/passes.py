"""One pass through a document under some habits of its author: definitions first, then claims."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ...equations import syntax as s
from ...equations.errors import ParseError, SymnnError
from ...notation.reader import definitions
from ...notation.reader import typeset as t
from ...notation.reader.choices import Convention, UnknownSymbol
from ...notation.reader.derivatives import BAR, BAR_IS_GRADIENT
from ...notation.reader.functions import GENERIC, SIGMA, built_in
from ...notation.reader.interpreter import Interpreter
from ...notation.reader.readings import Context, Pair, Reading, is_pure_derivative
from ...notation.reader.vocabulary import CUSTOMARY, Meaning, Vocabulary
from .links import Link, Side, conditions_in, special_cases
from .trial import Judge, NeverMet, Outcome

_INDEX_LETTERS = ("i", "j", "k", "l")
_SLIPS = ("sign", "factor")


@dataclass
class Entry:
    """What a link came to. If it `defines` something, `outcome` is its check against custom."""

    link: Link
    outcome: Outcome
    consulted: set[Convention] = field(default_factory=set)
    defines: str = ""
    meaning: Meaning | None = None
    readers: list[Interpreter] = field(default_factory=list)


def _as_claim(link: Link) -> Convention:
    note = f"line {link.line} is a claim about the usual symbol, and no new definition"
    return Convention(f"definition {id(link)}", note, 1)


class Pass:
    """The entries of all links, read in order."""

    def __init__(
        self, vocabulary: Vocabulary, judge: Judge, adopted: Mapping[str, Convention]
    ) -> None:
        self._vocabulary, self._judge, self.adopted = vocabulary, judge, adopted
        self.entries: list[Entry] = []
        self._doubted: dict[Meaning, Convention] = {}

    def read(self, links: list[Link]) -> "Pass":
        """Reads the links. A symbol may be defined after its use: "where ..."."""
        self._vocabulary.restart()
        self.entries = [self._entry(link) for link in links]
        last = max((k for k, entry in enumerate(self.entries) if entry.defines), default=0)
        for place in reversed(range(last)):
            entry = self.entries[place]
            if isinstance(entry.outcome.error, UnknownSymbol) and not entry.defines:
                self.entries[place] = self._entry(entry.link)
        return self

    @property
    def score(self) -> int:
        """How many links are right."""
        return sum(entry.outcome.holds for entry in self.entries)

    def claim(self, link: Link, context: Context) -> Outcome:
        """A side is right if it equals the chain's first, or follows from the one before it."""
        outcomes = []
        for anchor in dict.fromkeys((id(link.first), id(link.before))):
            side = link.first if anchor == id(link.first) else link.before
            outcomes.append(self._pair(side, link, context))
            if outcomes[-1].holds:
                return outcomes[-1]
        return next((outcome for outcome in outcomes if outcome.error is None), outcomes[0])

    def _pair(self, anchor: Side, link: Link, context: Context) -> Outcome:
        left, right = anchor.tree, link.right.tree
        if not isinstance(left, t.Box) or not isinstance(right, t.Box):
            return Outcome(error=next(x for x in (left, right) if isinstance(x, SymnnError)))
        outcome = self._judge.outcome(context, Pair(left, right, link.conditions))
        if not outcome.failing or (t.name_of(left) and isinstance(right, t.Numeral)):
            return outcome  # y = 1 is itself a condition

        def under(condition: t.Box) -> Outcome:
            return self._judge.outcome(context, Pair(left, right, (*link.conditions, condition)))

        vocabulary, prose = self._vocabulary, link.prose
        for stated in map(under, conditions_in(vocabulary, prose.stated)):
            if stated.holds or isinstance(stated.error, NeverMet):
                return stated
        for hinted in map(under, link.hints):
            if hinted.holds:
                return hinted
        if outcome.failing.sets_number:
            return outcome
        possible = [*conditions_in(vocabulary, [] if prose.stated else prose.earlier)]
        possible += special_cases(vocabulary, t.Listed((left, right))) if prose.narrows else []
        if any(under(condition).holds for condition in possible):
            reason = "it holds only in a special case, which the words before it may mean."
            return Outcome(error=ParseError(f"{reason} Put the condition beside it."))
        return outcome

    def _entry(self, link: Link) -> Entry:
        context = Context(self._vocabulary, self.adopted)
        entry = Entry(link, self.claim(link, context), context.consulted)
        left, right = link.first.tree, link.right.tree
        if link.before is link.first and isinstance(left, t.Box) and isinstance(right, t.Box):
            try:
                if t.name_of(left):
                    self._define_symbol(entry, context, t.scripted(left), right)
                elif not entry.outcome.holds:
                    self._define_function(entry, context, left, right)
            except SymnnError as error:
                if isinstance(entry.outcome.error, UnknownSymbol):
                    entry.outcome = Outcome(error=UnknownSymbol(error.reason))
            except RecursionError:
                pass  # the claim's own outcome stands
        outcome = entry.outcome
        readings = [*outcome.holding, *[outcome.failing] * (outcome.failing is not None)]
        entry.readers += [reading.reader for reading in readings if reading and not entry.defines]
        used = (found.meaning for reader in entry.readers for _, found in reader.used)
        entry.consulted |= {self._doubted[m] for m in used if m in self._doubted}
        return entry

    def _define_symbol(
        self, entry: Entry, context: Context, left: t.Scripted, right: t.Box
    ) -> None:
        glyph, outcome, link = t.name_of(left), entry.outcome, entry.link
        reading = outcome.failing or next(iter(outcome.holding), None)
        if glyph in link.right.glyphs and not left.subs + left.sups or link.relation == "<-":
            return
        doubted = False
        if self._vocabulary.system is None or t.letter_of(left) in _INDEX_LETTERS:
            return
        if reading is None or not reading.reader.used or reading.reader.used[0][0] != left:
            if outcome.holds or self._is_known(left, context, read=reading is not None):
                return
        else:
            meaning = reading.reader.used[0][1].meaning
            if meaning.rank < CUSTOMARY:
                if outcome.holds or not meaning.line or link.relation != ":=":
                    return
            elif not is_pure_derivative(right):
                misfit = meaning.role == "loss" and reading.reader.choices.misfit
                loose = misfit or (meaning.weak and not reading.reader.layer_scripts)
                if outcome.holds or not (loose or link.relation == ":="):
                    return
                if self.adopted.get(_as_claim(link).topic):
                    return
                doubted = True
        members = definitions.symbol_members(context, left, right)
        named = [self._as_named(member) for member in members]
        if reading is None and all(named):
            entry.outcome = Outcome([found for found in named if found])
        members = [
            replace(member, node=found.statement.sides[0]) if found else member
            for member, found in zip(members, named, strict=True)
        ]
        entry.meaning = definitions.state_symbol(context, glyph, members, link.line)
        entry.defines, entry.readers = link.first.text, [member.reader for member in members]
        if doubted:
            self._doubted[entry.meaning] = _as_claim(link)

    def _is_known(self, left: t.Scripted, context: Context, read: bool) -> bool:
        """Whether a left side has a meaning. One that was `read` as a size has only a guess."""
        glyph, error = t.name_of(left), self._judge.outcome(context, Pair(left, left)).error
        known = any(not (read and meaning.weak) for meaning in self._vocabulary.lookup(glyph))
        known |= glyph.startswith(BAR) and BAR_IS_GRADIENT.topic in self.adopted
        return known and not isinstance(error, UnknownSymbol)

    def _as_named(self, member: definitions.Member) -> Reading | None:
        """The claim that a new symbol is a value which the model has another name for, if it is."""
        vocabulary, node = self._vocabulary, member.node
        if (
            vocabulary.system is None
            or not isinstance(node, s.Name)
            or node.id not in vocabulary.helpers
        ):
            return None
        read = set(s.names_in(vocabulary.helpers[node.id].sides[1])) & set(vocabulary.scope.tensors)
        for name, definition in vocabulary.system.definitions.items():
            if read.isdisjoint(s.names_in(definition.sides[1])):
                continue
            claim = s.Statement((s.Name(name), node))
            if vocabulary.shape(s.Name(name)) == vocabulary.shape(node) and self._judge.holds(
                claim
            ):
                return Reading(claim, member.reader)
        return None

    def _define_function(self, entry: Entry, context: Context, left: t.Box, right: t.Box) -> None:
        """f(u) = ... is a claim about the model's activation, unless it is plainly another one."""
        head, vocabulary = definitions.function_head(left), self._vocabulary
        if head is None or built_in(head[0]) or vocabulary.owns(head[0]) or not vocabulary.system:
            return
        glyph, failing = head[0], entry.outcome.failing
        if failing is not None:
            if failing.reader.variable is None or glyph not in GENERIC:
                return
            another = self._judge.outcome(replace(context, any_activation=True), Pair(left, right))
            own = vocabulary.system.scope.functions.get(glyph)
            fixed = glyph == SIGMA or (own is not None and own.definition is not None)
            if not another.holds and (
                fixed or self._judge.result(failing.statement).mistake in _SLIPS
            ):
                return
        definitions.state_function(context, glyph, head[1], right)
        entry.defines = f"the function {glyph}"
