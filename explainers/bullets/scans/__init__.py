"""Compute land-pair features from 3D scans, following Hare, Hofmann and Carriquiry (2017). Lengths are in µm.

The pipeline is: `x3p` (scan), `crosscuts` (profile), `grooves`, `signatures`, `alignment`, `striae`, `features`.
`scan_set` runs it on a directory, and `study_adapter` makes the result the cases of a `Study`.
"""
