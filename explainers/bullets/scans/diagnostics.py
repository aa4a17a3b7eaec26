"""Notes and warnings about a set of scans."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from explainers.bullets.lands import DEFAULT_LAND_COUNT
from explainers.bullets.scans.land_reader import Land
from explainers.bullets.scans.scan_set import ScanSet
from explainers.core.errors import format_list
from explainers.core.formatting import format_count, format_number, join_with_and

MAX_LISTED_COUNT = 3


def get_scan_notes(scans: ScanSet) -> list[str]:
    """Return all warnings about `scans`, followed by the informational notes."""
    notes = _group_by_message(scans, [(land, note) for land in scans.lands for note in land.notes])
    return [*get_land_warnings(scans, scans.lands), *notes, *_get_spacing_notes(scans), *_get_missing_land_notes(scans)]


def get_land_warnings(scans: ScanSet, lands: Sequence[Land]) -> list[str]:
    """Return a message for every condition that can make the scores of `lands` wrong."""
    corrections = [(land, correction.description) for land in lands for correction in land.corrections]
    warnings = [(land, warning) for land in lands if land.is_usable for warning in land.warnings]
    return [
        *describe_conflicts(scans, {land.file.bullet for land in lands}),
        *(get_exclusion_reason(scans, land) for land in get_excluded_lands(scans) if land in lands),
        *_group_by_message(scans, corrections),
        *_group_by_message(scans, warnings),
        *_get_land_count_warnings(scans),
        *_get_duplicate_warnings(lands),
    ]


def describe_conflicts(scans: ScanSet, bullets: Collection[str], min_member_count: int = 2) -> list[str]:
    """Describe the withheld bullet pairs, then the orientation conflicts that the user has overridden.

    A pair is included if at least `min_member_count` of its two bullets are in `bullets`.
    """
    messages = {pair: scans.describe_withheld(pair) for pair in scans.withheld}
    for pair, conflict in scans.orientation.conflicts.items():
        messages.setdefault(pair, f"{pair[0]} and {pair[1]} are scored as you set them, but {conflict.description}.")
    return [text for pair, text in messages.items() if sum(bullet in bullets for bullet in pair) >= min_member_count]


def get_bullet_pair_warnings(scans: ScanSet, first: str, second: str) -> list[str]:
    """Return the warnings for the bullets `first` and `second`, and a list of their manually adjusted lands."""
    lands = [*scans.bullets[first], *scans.bullets[second]]
    warnings = get_land_warnings(scans, lands)
    if adjusted_titles := [land.title for land in lands if describe_manual_adjustments(land)]:
        warnings.append(f"Adjusted by hand: {format_list(adjusted_titles, 2 * MAX_LISTED_COUNT)}.")
    return warnings


def get_excluded_lands(scans: ScanSet) -> list[Land]:
    """Return the lands that are excluded by an error, except those that the user has marked as damaged."""
    return [land for land in scans.lands if get_exclusion_reason(scans, land) and not land.adjustment.damaged]


def get_exclusion_reason(scans: ScanSet, land: Land) -> str:
    """Return why `land` has no signature or no valid number; an empty string if it has both."""
    return land.error_message or scans.numbering_errors.get(land.file.name, "")


def _group_by_message(scans: ScanSet, messages: list[tuple[Land, str]]) -> list[str]:
    """Return each distinct text of `messages` once, prefixed by the scans to which it applies."""
    names_by_message = defaultdict(list)
    for land, message in messages:
        names_by_message[message].append(land.file.name)
    notes = []
    for message, names in names_by_message.items():
        subject = "Every scan" if len(names) == len(scans.lands) else format_list(names, MAX_LISTED_COUNT)
        notes.append(f"{subject}: {message[0].lower()}{message[1:]}")
    return notes


def _get_spacing_notes(scans: ScanSet) -> list[str]:
    spacings = [land.spacing for land in scans.lands if land.spacing]
    training_spacing = scans.reader.definition.spacing
    if training_spacing is None:
        if len(set(spacings)) < 2:
            return []
        spacing_text = _format_spacings(spacings)
        return [f"The scans have points {spacing_text} µm apart. Of two that differ, the finer is resampled."]
    other_spacings = [spacing for spacing in spacings if spacing != training_spacing]
    if not other_spacings:
        return []
    scans_text = f"{format_count(len(other_spacings), 'scan')} at {_format_spacings(other_spacings)} µm"
    return [f"Resampled to the {training_spacing} µm that the model learnt: {scans_text}."]


def _format_spacings(spacings: list[float]) -> str:
    return join_with_and([format_number(spacing, 5) for spacing in sorted(set(spacings))])


def _get_missing_land_notes(scans: ScanSet) -> list[str]:
    notes = []
    for bullet, lands in scans.bullets.items():
        missing_numbers = set(range(1, scans.land_counts[bullet] + 1)) - {land.number for land in lands}
        if missing_numbers:
            notes.append(f"{bullet} has no scan of land {join_with_and(list(map(str, sorted(missing_numbers))))}.")
    return notes


def _get_land_count_warnings(scans: ScanSet) -> list[str]:
    non_default_counts = set(scans.land_counts.values()) - {DEFAULT_LAND_COUNT}
    if not non_default_counts or scans.adjustments.land_count:
        return []
    return [
        f"A bullet is taken to have {max(non_default_counts)} lands, the highest number among the scans. "
        "If that is wrong, so are the bullet scores: state the land count."
    ]


def _get_duplicate_warnings(lands: Sequence[Land]) -> list[str]:
    """Return warnings for the usable `lands` whose files have the same SHA-256 hash."""
    names_by_digest = defaultdict(list)
    for land in lands:
        if land.is_usable:
            names_by_digest[land.sha256].append(land.file.name)
    duplicates = [names for names in names_by_digest.values() if len(names) > 1]
    notes = [
        f"These are copies of one file, and so match: {format_list(names, MAX_LISTED_COUNT)}."
        for names in duplicates[:MAX_LISTED_COUNT]
    ]
    if (unlisted_count := len(duplicates) - MAX_LISTED_COUNT) > 0:
        notes.append(f"Copies are also among the scans of {format_count(unlisted_count, 'more land')}.")
    return notes


def describe_manual_adjustments(land: Land) -> list[str]:
    """Return a phrase for each field that the user has set in the adjustment of `land`."""
    adjustment = land.adjustment
    descriptions = []
    if adjustment.land is not None:
        descriptions.append(f"numbered {adjustment.land}")
    if adjustment.turn is not None:
        descriptions.append(f"turned by {adjustment.turn}°" if adjustment.turn else "not turned")
    flags = {
        "flipped": adjustment.flip,
        "mirrored": adjustment.mirror,
        "inverted": adjustment.invert,
        "numbered in reverse": adjustment.reverse,
    }
    descriptions += [label if is_set else f"not {label}" for label, is_set in flags.items() if is_set is not None]
    coordinates = {"crosscut": adjustment.crosscut, "left groove": adjustment.left, "right groove": adjustment.right}
    descriptions += [f"{name} at {value:g} µm" for name, value in coordinates.items() if value is not None]
    if adjustment.damaged:
        descriptions.append("marked as damaged")
    return descriptions
