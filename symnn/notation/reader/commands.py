"""What each LaTeX command is to the reader."""


def _each(value: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), value)


def _kinds(kind: str, spellings: dict[str, str]) -> dict[str, tuple[str, str]]:
    return {name: (kind, text) for text, names in spellings.items() for name in names.split()}


# A spelling, and its terminal and plain text.
MARKS = {
    **_kinds("SIGN", {"+": "+", "-": "- –"}),
    **_kinds(
        "OP",
        {
            "odot": r"\odot \circ \bigodot \circledcirc ⊙ ∘ ◦",
            "cdot": r"\cdot \cdotp \bullet · ⋅ ・ @",
            "times": r"\times × * \ast \* \star ∗",
            "otimes": r"\otimes ⊗",
            "/": r"/ \div \oslash \slash ÷",
        },
    ),
    **_kinds(
        "REL",
        {
            "=": r"= \eqqcolon",
            ":=": r"\equiv \coloneqq \coloneq \triangleq \doteq \defeq ≡ ≔ ≜",
            "<-": r"\leftarrow \gets \longleftarrow ←",
            "->": r"\to \rightarrow \mapsto \longrightarrow →",
            "<": r"< \lt",
            ">": r"> \gt",
            "<=": r"\le \leq \leqslant \leqq ≤ ≦",
            ">=": r"\ge \geq \geqslant \geqq ≥ ≧",
            "!=": r"\ne \neq ≠",
            "in": r"\in ∈",
            "|": r"\mid",
            "~": r"\approx \sim \simeq \propto \cong \ll \gg \subset \notin \fallingdotseq ≈",
        },
    ),
    **_kinds("OPEN", {"(": "(", "[": r"[ \lbrack \llbracket", r"\{": r"\{ \lbrace"}),
    **_kinds("OPEN", {"<": r"\langle ⟨", "|": r"\lvert", "||": r"\lVert", "floor": r"\lfloor"}),
    **_kinds("CLOSE", {")": r") ] \rbrack \rrbracket \} \rbrace \rangle ⟩ \rfloor"}),
    **_kinds("CLOSE", {"|": r"\rvert", "||": r"\rVert"}),
    **_kinds("BAR", {"|": r"| \vert", "||": r"\| \Vert \parallel ‖"}),
    **_kinds("COMMA", {",": ", 、", ";": ";"}),
    **_kinds("COLON", {":": r": \colon"}),
    **_kinds("DOTS", {"...": r"\dots \ldots \cdots \vdots \ddots \dotsc \dotsb \dotsm … ⋯ ⋮"}),
    **_kinds("PRIME", {"'": r"' \prime ’"}),
    **_kinds("STOP", {".": ". 。"}),
    **_kinds("AMP", {"&": "&"}),
    **_kinds("ROW", {r"\\": r"\\ \newline \cr \par"}),
    **_kinds("GAP", {" ": r"\quad \qquad \hfill \forall \land \wedge"}),
    **_kinds(
        "TEXT",
        {
            "so": r"""\Rightarrow \implies \Longrightarrow \iff \Leftrightarrow \therefore \because
            \Longleftrightarrow ⇒ ⇔ ∴ ∵"""
        },
    ),
}
# Other spellings of a glyph.
GLYPHS = {
    **_each("T", r"\top \intercal \transpose ⊤ ᵀ"),
    **_each(r"\epsilon", r"\varepsilon"),
    **_each(r"\phi", r"\varphi"),
    **_each(r"\theta", r"\vartheta"),
    **_each(r"\Theta", r"\varTheta"),
    **_each(r"\Delta", r"\varDelta"),
    **_each(r"\partial", "∂"),
    **_each(r"\nabla", r"∇ \triangledown \bigtriangledown"),
    **_each(r"\sum", "∑"),
    **_each(r"\infty", "∞"),
}
BOLD = r"\mathbf \boldsymbol \bm \pmb \bold \mathbfit \symbf \vec \vb \overrightarrow".split()
UPRIGHT = r"\mathrm \mathit \mathsf \mathtt \operatorname \mathop \mathnormal \underline".split()
TEXTS = r"\text \textrm \textit \textbf \textsf \texttt \textnormal \textup \textsc \mbox".split()
# Marks that make another symbol of a letter.
ACCENTS = {
    **_each(r"\hat", r"\hat \widehat"),
    **_each(r"\tilde", r"\tilde \widetilde"),
    **_each(r"\bar", r"\bar \overline"),
    **_each(r"\mathcal", r"\mathcal \mathscr"),
    **_each(r"\mathbb", r"\mathbb \mathbbm \mathds"),
    **{name: name for name in r"\dot \ddot \check \breve \mathfrak".split()},
}
SWITCHES = {r"\bf": r"\mathbf", r"\rm": r"\mathrm", r"\cal": r"\mathcal", r"\sf": r"\mathsf"}
FRACTIONS = r"\frac \dfrac \tfrac \cfrac \nicefrac \sfrac".split()
SIZES = [
    *(r"\left", r"\right", r"\middle"),
    *(rf"\{size}{side}" for size in ("big", "Big", "bigg", "Bigg") for side in ("", "l", "r", "m")),
]
IGNORED = [
    r"\ ",
    *r"""\, \; \: \! \> ~ \displaystyle \textstyle \scriptstyle \limits \nolimits \nonumber \notag
    \enspace \thinspace \space \allowbreak \displaybreak \mathstrut \strut \qedhere \hline \small
    \footnotesize \large \Large \normalsize \it \boldmath \relax \xspace \protect \checkmark
    \square \qed \blacksquare""".split(),
]
# Commands whose first argument means nothing here. Any further argument is read as it comes.
SKIP_ARGUMENT = r"""\label \tag \color \textcolor \colorbox \phantom \hphantom \vphantom \hspace
    \vspace \mspace \eqref \ref \cite \footnote \overset \underset \stackrel \require""".split()
# Commands that stand for their argument.
TRANSPARENT = r"""\boxed \Aboxed \fbox \ensuremath \smash \mathclap \mathrlap \mathllap \substack
    \lefteqn \mathrel \mathbin \mathord \shoveleft \shoveright \cancel""".split()
BRACES = (r"\underbrace", r"\overbrace")
# Environments that take an argument before their rows.
WITH_COLUMNS = ("array", "subarray", "alignat", "alignedat", "IEEEeqnarray")
# Words that join formulas, and so are never a name.
CONNECTIVES = """if for where and or with when otherwise else so then hence thus since all each
    every at as by i.e. def is""".split()
