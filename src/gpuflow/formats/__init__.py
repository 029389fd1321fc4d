"""Helpers for file formats and other tools' syntax. Nothing here knows about GPUs."""
