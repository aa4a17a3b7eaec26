"""User-defined groups of features, each of which receives a single attribution."""

import csv
import io
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from explainers.core.errors import InputError, format_list
from explainers.core.notes import Note, NoteKind
from explainers.core.schema import Feature, Schema

GroupSpec = Mapping[str, Sequence[str]]  # The feature names by group name.


@dataclass(frozen=True, eq=False)
class FeatureGroups:
    """The players of a grouped explanation: the units that each receive one attribution, as in Shapley's game.

    `players` lists the groups first, then the ungrouped features in schema order.
    """

    features_by_group: dict[str, list[str]]
    players: Schema
    player_by_feature: np.ndarray  # Shape (feature_count,): each feature's index in `players`.

    @classmethod
    def from_spec(cls, schema: Schema, groups: GroupSpec | None) -> "FeatureGroups | None":
        """Validate `groups` against `schema`. Return None if `groups` is None or empty."""
        if not groups:
            return None
        features_by_group = {name: _resolve_members(schema, name, features) for name, features in groups.items()}
        player_by_feature = np.full(len(schema), -1)
        for player, (name, members) in enumerate(features_by_group.items()):
            for member in members:
                j = schema.get_index(member)
                if player_by_feature[j] >= 0:
                    other_name = list(features_by_group)[player_by_feature[j]]
                    raise InputError(f"{member!r} is in both {other_name!r} and {name!r}. Put it in one group.")
                player_by_feature[j] = player
        ungrouped_indices = np.flatnonzero(player_by_feature < 0).tolist()
        player_by_feature[ungrouped_indices] = len(features_by_group) + np.arange(len(ungrouped_indices))
        for j in ungrouped_indices:
            if schema[j].name in features_by_group:
                raise InputError(f"The group {schema[j].name!r} has the name of a feature outside it. Rename it.")
        players = [Feature(name, title=name) for name in features_by_group] + [schema[j] for j in ungrouped_indices]
        return cls(features_by_group, Schema(tuple(players)), player_by_feature)

    def sum_by_player(self, weights: np.ndarray) -> np.ndarray:
        """Sum `weights` of shape (case_count, feature_count) to (case_count, player_count), treating NaN as 0."""
        sums = np.zeros((len(weights), len(self.players)))
        for j, player in enumerate(self.player_by_feature):
            sums[:, player] += np.nan_to_num(weights[:, j])
        return sums

    def get_player_values(self, rows: np.ndarray) -> np.ndarray:
        """Return the encoded `rows` with one column per player. A group has no value, so its column is NaN."""
        ungrouped_values = rows[:, self.player_by_feature >= len(self.features_by_group)]
        return np.hstack([np.full((len(rows), len(self.features_by_group)), np.nan), ungrouped_values])

    def find_players_containing(self, features: Container[str]) -> list[str]:
        """Return the names of the players that are, or contain, one of `features`."""
        members = self.features_by_group
        return [name for name in self.players.names if any(member in features for member in members.get(name, [name]))]

    @property
    def note(self) -> Note:
        descriptions = "; ".join(f"{name} ({format_list(members)})" for name, members in self.features_by_group.items())
        return Note.from_text(NoteKind.GROUPS, f"Explained as one: {descriptions}.")


def _resolve_members(schema: Schema, name: object, features: Sequence[str]) -> list[str]:
    """Return the `features` of group `name` under their names in `schema`, without duplicates."""
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"A group's name must be text, not {name!r}.")
    if isinstance(features, str) or not np.iterable(features):
        raise InputError(f"The group {name!r} must be a list of features, not {features!r}.")
    members = list(dict.fromkeys(schema[str(feature)].name for feature in features))
    if not members:
        raise InputError(f"The group {name!r} has no features. Name some, or leave it out.")
    return members


def parse_group_options(texts: Sequence[str]) -> dict[str, list[str]]:
    """Parse the NAME=FEATURE,FEATURE values of --group. A feature name with a comma is quoted as in CSV."""
    groups: dict[str, list[str]] = {}
    for text in texts:
        name, separator, features = text.partition("=")
        if not separator:
            raise InputError(f"--group takes NAME=FEATURE,FEATURE, not {text!r}.")
        if name in groups:
            raise InputError(f"--group names {name!r} twice. Give all its features at once.")
        groups[name] = [feature for line in csv.reader(io.StringIO(features, newline="")) for feature in line]
    return groups


def format_group_option(name: str, features: Sequence[str]) -> str:
    """Format one group as a value of --group; the inverse of `parse_group_options`."""
    line = io.StringIO()
    csv.writer(line).writerow(features)
    return name + "=" + line.getvalue().removesuffix("\r\n")
