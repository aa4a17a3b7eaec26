"""Decide how the raw text of each column becomes ids or levels, and apply that decision once.

The reader keeps each cell's raw text beside its parsed value. `resolution` derives one `ColumnRule` per column from the
user's entries and the model's levels, with `probing` as the last resort for a model that lists none. `column_rules`
applies the same rules to the reference and to the cases.
"""
