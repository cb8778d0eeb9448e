"""Generates the manual's reference. `scripts/write-reference` runs it."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
