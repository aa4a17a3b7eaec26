"""Notes on a result: strings that carry a kind and a row count, so that the notes of chunks can be merged."""

from collections.abc import Iterable, Mapping
from enum import IntEnum, auto

from explainers.core.errors import format_list
from explainers.core.formatting import format_count
from explainers.core.messages import Message


class NoteKind(IntEnum):
    """The subject of a note. A result lists its notes in the order of these members."""

    UNSCORABLE = auto()
    SAMPLED = auto()
    NEVER_OUT_OF_BAG = auto()
    TRUTH_UNKNOWN = auto()
    SELF_COMPARISON = auto()
    CASES_IN_TRAINING_SET = auto()
    NO_WEIGHT = auto()
    OUTSIDE_REFERENCE = auto()
    CONSTANT_MODEL = auto()
    UNDERSAMPLED = auto()
    INDICATORS = auto()
    UNUSED_SETTING = auto()
    BASE = auto()
    RESCALED = auto()
    GROUPS = auto()
    TREES_USED = auto()
    ONE_HOT = auto()
    CLASS_EXPLAINED = auto()
    SETTING_EXCLUDED = auto()
    TERMS = auto()
    SENTINEL_VALUES = auto()


class Note(Message):
    """A message with a `kind`, the `row_count` that it reports, and `feature_titles` by feature index."""

    kind: NoteKind
    row_count: int
    feature_titles: dict[int, str]

    @classmethod
    def from_text(
        cls, kind: NoteKind, text: str, row_count: int = 0, feature_titles: Mapping[int, str] | None = None
    ) -> "Note":
        note = cls(text)
        note.kind = kind
        note.row_count = int(row_count)
        note.feature_titles = dict(feature_titles or {})
        return note


def filter_notes(notes: Iterable[str], *kinds: NoteKind) -> list[Note]:
    """Return the `notes` that have one of `kinds`."""
    return [note for note in notes if isinstance(note, Note) and note.kind in kinds]


def describe_unscorable_cases(case_count: int, first_case_id: object, reason: str) -> Note:
    text = f"Left out: {format_count(case_count, 'case')} that cannot be scored. In case {first_case_id}, {reason}."
    return Note.from_text(NoteKind.UNSCORABLE, text, case_count)


def describe_row_sample(sample_size: int, total_count: int, purpose: str = "") -> Note:
    """Return the note that only `sample_size` of `total_count` rows are used.

    `purpose` names the affected part of the result, if the rest of it uses all rows.
    """
    usage = f"is used for {purpose}" if purpose else "is used"
    text = f"A seeded sample of {sample_size:,} of the {total_count:,} rows {usage}."
    return Note.from_text(NoteKind.SAMPLED, text, sample_size)


def describe_never_out_of_bag(row_count: int) -> Note:
    text = f"Left out: {format_count(row_count, 'row')} never out of bag."
    return Note.from_text(NoteKind.NEVER_OUT_OF_BAG, text, row_count)


def describe_outside_reference(
    case_count: int, feature_titles: Mapping[int, str], is_single_case: bool = False
) -> Note:
    """Return the note that `case_count` cases lie outside the reference range of some features.

    `feature_titles` names these features by index. `is_single_case` is true if the whole result has only one case.
    """
    subject = "This case" if is_single_case else format_count(case_count, "case")
    verb = "lies" if case_count == 1 else "lie"
    titles = format_list([feature_titles[index] for index in sorted(feature_titles)], 3)
    text = f"{subject} {verb} outside the reference range in {titles}. "
    text += "The model gets the true value; bins use the outer one."
    return Note.from_text(NoteKind.OUTSIDE_REFERENCE, text, case_count, feature_titles)


def describe_constant_model(case_count: int, is_single_case: bool = False) -> Note:
    """Return the note that the model's score is constant on LIME's samples for `case_count` cases."""
    subject = "this case" if is_single_case else format_count(case_count, "case")
    text = f"The model is constant on the samples around {subject}, so every weight is zero."
    return Note.from_text(NoteKind.CONSTANT_MODEL, text, case_count)


def describe_undersampling(case_count: int, is_single_case: bool = False) -> Note:
    """Return the note that LIME's kernel leaves too few effective samples for `case_count` cases."""
    subject = "this case" if is_single_case else format_count(case_count, "case")
    text = (
        f"The kernel leaves too few effective samples around {subject}, so the weights are unreliable and there is "
        "no R². Widen the kernel, draw more samples, or use near neighbours."
    )
    return Note.from_text(NoteKind.UNDERSAMPLED, text, case_count)


def merge_notes(notes: Iterable[str]) -> list[str]:
    """Merge the `notes` of one method on separate chunks into those of one call on all the rows.

    Plain strings cannot be merged, so each distinct one is appended unchanged.
    """
    notes_by_kind: dict[NoteKind, Note] = {}
    untyped_notes: dict[str, None] = {}
    for note in notes:
        if not isinstance(note, Note):
            untyped_notes[note] = None
        elif note.kind in notes_by_kind:
            notes_by_kind[note.kind] = _merge_note_pair(notes_by_kind[note.kind], note)
        else:
            notes_by_kind[note.kind] = note
    return [*(notes_by_kind[kind] for kind in sorted(notes_by_kind)), *untyped_notes]


def _merge_note_pair(first: Note, second: Note) -> Note:
    """Merge two notes of the same kind by adding their row counts."""
    row_count = first.row_count + second.row_count
    match first.kind:
        case NoteKind.NEVER_OUT_OF_BAG:
            return describe_never_out_of_bag(row_count)
        case NoteKind.OUTSIDE_REFERENCE:
            return describe_outside_reference(row_count, first.feature_titles | second.feature_titles)
        case NoteKind.CONSTANT_MODEL:
            return describe_constant_model(row_count)
        case NoteKind.UNDERSAMPLED:
            return describe_undersampling(row_count)
    if row_count or first != second:
        raise NotImplementedError(f"Notes of kind {first.kind.name} differ between chunks and have no merge rule.")
    return first
