"""Parse R's .rds and .rda serialization. This is the only module that uses rdata's private API.

Memory use is bounded even if the file declares huge lengths.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from explainers.core.errors import InputError
from explainers.core.limits import LIMITS

R_FILE_SIGNATURES = (b"RD", b"X\n", b"A\n", b"B\n")
# Object types that rdata lacks, mapped to ones with the same serialized layout: the unbound value and the base
# namespace to the base environment, and a package environment or persistent reference to a namespace.
EQUIVALENT_TYPES = {252: 241, 250: 241, 248: 249, 247: 249}


class RObject:
    """A typed accessor for the object `parsed` of the rdata package."""

    def __init__(self, parsed: Any) -> None:
        self.parsed = parsed.referenced_object or parsed
        self.type_name: str = self.parsed.info.type.name

    def get_attribute(self, name: str) -> "RObject | None":
        return dict(iterate_pairlist(self.parsed.attributes)).get(name)

    def read_strings(self, attribute: str | None = None) -> list[str]:
        """Return this character vector, or the one in its `attribute`; an empty list for any other object."""
        node = self.get_attribute(attribute) if attribute else self
        return [_decode_string(item) for item in node.parsed.value] if node and node.type_name == "STR" else []

    def read_levels(self) -> list[str | None]:
        """Like `read_strings`, but with None for NA, which R distinguishes from the empty string."""
        texts = self.read_strings()
        return [None if self.parsed.value[index].value is None else text for index, text in enumerate(texts)]

    def get_symbol_name(self) -> str:
        """Return the name of this symbol, or an empty string for any other object."""
        return _decode_string(self.parsed.value) if self.type_name == "SYM" else ""

    def split_call(self) -> tuple[str, list[tuple[str, "RObject"]]]:
        """Return the function name and the tagged arguments of a call, or an empty name for any other object."""
        if self.type_name != "LANG":
            return "", []
        function, arguments = RObject(self.parsed.value[0]), list(iterate_pairlist(self.parsed.value[1]))
        qualifier, names = function.split_call()
        return (names[-1][1] if qualifier == "::" else function).get_symbol_name() or "function", arguments

    def read_fields(self) -> dict[str, "RObject"]:
        """Return the non-NULL elements of a named list; an empty dict for any other object."""
        if self.type_name != "VEC":
            return {}
        pairs = zip(self.read_strings("names"), self.parsed.value)
        return {name: RObject(item) for name, item in pairs if item.info.type.name != "NILVALUE"}

    def read_elements(self) -> list["RObject"]:
        """Return the elements of a list, named or not; an empty list for any other object."""
        return [RObject(item) for item in self.parsed.value] if self.type_name == "VEC" else []

    def read_numbers(self) -> np.ndarray:
        """Return a numeric or logical vector as floats, with NaN for NA."""
        return np.ma.filled(np.ma.asarray(self.parsed.value).astype(float), np.nan)


def iterate_pairlist(cell: Any) -> Iterator[tuple[str, RObject]]:
    """Yield the tag ("" if there is none) and the value of each element of the pairlist that starts at `cell`."""
    while cell is not None and cell.info.type.name == "LIST":
        yield RObject(cell.tag).get_symbol_name() if cell.tag else "", RObject(cell.value[0])
        cell = cell.value[1]


def _decode_string(chars: Any) -> str:
    return (chars.value or b"").decode("latin-1" if chars.info.gp & 4 else "utf-8")  # Flag 4 marks Latin-1.


def parse_r_data(data: bytes) -> RObject:
    """Return the root object of the decompressed file `data`. For an .rda file, that is a pairlist of its objects."""
    from rdata.parser import DEFAULT_ALTREP_MAP
    from rdata.parser._ascii import ParserASCII
    from rdata.parser._binary import ParserBinary
    from rdata.parser._parser import BYTECODE_SPECIAL_SET, RObjectType
    from rdata.parser._xdr import ParserXDR

    remaining_length = 20 * LIMITS["rows"]

    def expand_sequence(build: Callable[[Any], Any], state: Any) -> Any:
        """Expand a compact sequence such as `1:n`, unless the total expanded length exceeds the limit."""
        nonlocal remaining_length
        remaining_length -= abs(state.value[0])
        if not remaining_length >= 0:
            raise InputError("The R file unpacks to more than the limit allows. Save the model alone.")
        return build(state)

    builders = dict(DEFAULT_ALTREP_MAP)
    for kind in (b"compact_intseq", b"compact_realseq"):
        builders[kind] = partial(expand_sequence, builders[kind])
    if data.startswith(b"RD"):
        data = data.partition(b"\n")[2]
    format_marker, _, content = data.partition(b"\n")
    base: Any = {b"X": ParserXDR, b"A": ParserASCII, b"B": ParserBinary}.get(format_marker.strip())
    if base is None:
        raise ValueError(f"unknown serialization format {format_marker[:8]!r}")

    class Parser(base):
        def _parse_bytecode(self, references: Any, repeated: Any = None) -> Any:
            """Use a sparse table of repeated objects. rdata would allocate a list of any declared length."""
            if repeated is None:
                self.parse_int()
                repeated = defaultdict(lambda: None, {0: None})
            return super()._parse_bytecode(references, repeated)

    class ExtendedParser(Parser):
        """A parser that also reads the `EQUIVALENT_TYPES` of saved functions. It needs twice the stack depth."""

        expects_header = False

        def parse_R_object(
            self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: Any = None
        ) -> Any:
            self.expects_header = info_int is None or RObjectType(info_int) not in BYTECODE_SPECIAL_SET
            return super().parse_R_object(reference_list, bytecode_rep_list, info_int)

        def parse_int(self) -> int:
            value = super().parse_int()
            is_header, self.expects_header = self.expects_header, False
            return EQUIVALENT_TYPES.get(value, value) if is_header else value

    def parse_with(parser_class: type[Parser]) -> RObject:
        parser = parser_class(memoryview(content), expand_altrep=True, altrep_constructor_dict=builders)
        parsed = parser.parse_all()
        parser.check_complete()
        return RObject(parsed.object)

    try:
        return parse_with(Parser)
    except InputError:
        raise
    except ValueError:  # rdata raises this for an unknown object type.
        return parse_with(ExtendedParser)
