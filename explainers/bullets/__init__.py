"""The firearms domain: studies whose cases are pairs of bullet lands.

A land is the strip of a fired bullet between two grooves, and its striae are the scratches that the barrel engraved. A
phase is one rotation of one bullet against another: at phase p, land i of the first faces land i + p of the second,
modulo the land count. A bullet score is the highest mean land score over all phases.
"""
