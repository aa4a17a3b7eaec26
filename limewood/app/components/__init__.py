"""Shiny modules that several pages use."""
