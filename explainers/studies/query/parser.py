"""Parse a condition such as `age > 50 and job in (clerk, "self-employed")` into a tree. No code is executed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

from explainers.core.errors import InputError
from explainers.core.formatting import truncate_text

MAX_QUERY_LENGTH = 100_000  # In characters.
MAX_DEPTH = 30  # The nesting depth of brackets and `not`.
KEYWORDS = ("and", "or", "not", "in", "is")
OPERATOR_ALIASES = {"==": "=", "≠": "!=", "<>": "!=", "≤": "<=", "≥": ">=", "[": "(", "]": ")"}
OPERATOR_ALIASES |= {"&": "and", "&&": "and", "|": "or", "||": "or"}
MIRRORED_OPERATORS = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
COMPARISON_OPERATORS = ("=", "!=", *MIRRORED_OPERATORS)
WORD = r"""[^\s"'`“”()\[\],<>=!≤≥≠&|][^\s"`“”()\[\],<>=!≤≥≠&|]*"""
TOKEN = re.compile(
    rf"""\s*(?:
        (?P<quote>["'`])(?P<quoted>(?:(?!(?P=quote)).|(?P=quote)(?P=quote))*+)(?P=quote)
      | “(?P<curly>[^”]*)”
      | (?P<sign><=|>=|==|!=|<>|&&|\|\||[()\[\],<>=≤≥≠&|])
      | (?P<word>{WORD})
    )""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Predicate:
    """A test of the column `name` against `values`, which are unparsed text.

    `operator` is "in", "!=" (not in), "missing", "<", "<=", ">" or ">=".
    """

    name: str
    operator: str
    values: tuple[str, ...] = ()


@dataclass(frozen=True)
class BooleanExpression:
    """`operator` is "and", "or" or "not". "not" has exactly one operand."""

    operator: str
    operands: tuple["Query", ...]


Query = Predicate | BooleanExpression


class _Token(NamedTuple):
    kind: str  # "word", "quoted", "end", or the operator or keyword itself.
    text: str


def parse_query(text: str) -> Query:
    """Return the syntax tree of the condition `text`. Raise `InputError` for a syntax error."""
    if len(text) > MAX_QUERY_LENGTH:
        raise InputError(f"A condition may have {MAX_QUERY_LENGTH:,} characters at most; got {len(text):,}.")
    parser = _Parser(list(_tokenize(text)))
    query = parser.parse_disjunction(0)
    parser.expect_token("end", "“and”, “or” or the end")
    return query


def iter_predicates(query: Query) -> Iterator[Predicate]:
    """Yield the leaves of `query` from left to right."""
    if isinstance(query, Predicate):
        yield query
    else:
        for operand in query.operands:
            yield from iter_predicates(operand)


def quote_if_needed(text: str) -> str:
    """Return the name or value `text` in a form that `parse_query` reads back unchanged."""
    is_single_word = re.fullmatch(WORD, text) and text.casefold() not in KEYWORDS
    return text if is_single_word else '"' + text.replace('"', '""') + '"'


def _tokenize(text: str) -> Iterator[_Token]:
    text = text.rstrip()
    offset = 0
    while offset < len(text):
        match = TOKEN.match(text, offset)
        if match is None:
            remainder = truncate_text(text[offset:])
            raise InputError(f"The condition cannot be read from {remainder!r} on. Is a quote left open?")
        offset = match.end()
        if match["sign"]:
            yield _Token(OPERATOR_ALIASES.get(match["sign"], match["sign"]), match["sign"])
        elif word := match["word"]:
            yield _Token(word.casefold() if word.casefold() in KEYWORDS else "word", word)
        elif quote := match["quote"]:
            yield _Token("quoted", match["quoted"].replace(2 * quote, quote))
        else:
            yield _Token("quoted", match["curly"])


class _Parser:
    """A recursive descent parser, with one method per grammar rule in order of increasing precedence.

    `depth` is the current nesting depth, and `expected` describes the required token in an error message.
    """

    def __init__(self, tokens: list[_Token]) -> None:
        self._remaining_tokens = [_Token("end", ""), *reversed(tokens)]

    def consume_token(self, *kinds: str) -> _Token | None:
        """Remove and return the next token if it has one of `kinds`; otherwise return None."""
        return self._remaining_tokens.pop() if self._remaining_tokens[-1].kind in kinds else None

    def expect_token(self, kind: str, expected: str) -> None:
        if not self.consume_token(kind):
            self.raise_syntax_error(expected)

    def raise_syntax_error(self, expected: str) -> NoReturn:
        token = self._remaining_tokens[-1]
        location = "at its end" if token.kind == "end" else f"where it has {truncate_text(token.text)!r}"
        raise InputError(
            f"The condition needs {expected} {location}. Write it like: age > 50 and job = clerk. "
            "A name or value with signs in it goes in quotes."
        )

    def parse_disjunction(self, depth: int) -> Query:
        operands = [self.parse_conjunction(depth)]
        while self.consume_token("or"):
            operands.append(self.parse_conjunction(depth))
        return operands[0] if len(operands) == 1 else BooleanExpression("or", tuple(operands))

    def parse_conjunction(self, depth: int) -> Query:
        operands = [self.parse_unary(depth)]
        while self.consume_token("and"):
            operands.append(self.parse_unary(depth))
        return operands[0] if len(operands) == 1 else BooleanExpression("and", tuple(operands))

    def parse_unary(self, depth: int) -> Query:
        if depth > MAX_DEPTH:
            raise InputError(f"A condition may be nested {MAX_DEPTH} deep at most.")
        if self.consume_token("not"):
            return BooleanExpression("not", (self.parse_unary(depth + 1),))
        if self.consume_token("("):
            inner = self.parse_disjunction(depth + 1)
            self.expect_token(")", "a closing bracket")
            return inner
        return self.parse_predicate()

    def parse_predicate(self) -> Query:
        name = self.parse_phrase("a column's name")
        if self.consume_token("is"):
            is_negated = self.consume_token("not")
            value = self.parse_phrase("“missing” or a value")
            if value.casefold() not in ("missing", "blank"):
                return Predicate(name, "!=" if is_negated else "in", (value,))
            return BooleanExpression("not", (Predicate(name, "missing"),)) if is_negated else Predicate(name, "missing")
        if self.consume_token("not"):
            self.expect_token("in", "“in”")
            return Predicate(name, "!=", self.parse_value_list())
        if self.consume_token("in"):
            return Predicate(name, "in", self.parse_value_list())
        return self.parse_comparison(name)

    def parse_comparison(self, left: str) -> Query:
        """Parse the rest of `left < value`, or of a chained comparison such as `30 < age <= 50`."""
        if not (operator := self.consume_token(*COMPARISON_OPERATORS)):
            self.raise_syntax_error(f"a comparison after {truncate_text(left)!r}")
        right = self.parse_phrase("a value")
        if operator.kind in MIRRORED_OPERATORS and (second_operator := self.consume_token(*MIRRORED_OPERATORS)):
            left_bound = Predicate(right, MIRRORED_OPERATORS[operator.kind], (left,))
            right_bound = Predicate(right, second_operator.kind, (self.parse_phrase("a value"),))
            return BooleanExpression("and", (left_bound, right_bound))
        return Predicate(left, "in" if operator.kind == "=" else operator.kind, (right,))

    def parse_value_list(self) -> tuple[str, ...]:
        self.expect_token("(", "a list in brackets")
        values = [self.parse_phrase("a value")]
        while self.consume_token(","):
            values.append(self.parse_phrase("a value"))
        self.expect_token(")", "a closing bracket")
        return tuple(values)

    def parse_phrase(self, expected: str) -> str:
        """Parse a name or a value: one quoted string, or consecutive words joined by spaces."""
        if token := self.consume_token("quoted"):
            return token.text
        words = []
        while token := self.consume_token("word"):
            words.append(token.text)
        return " ".join(words) or self.raise_syntax_error(expected)
