"""Places in the repository."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
CASE_DATA = ROOT / "tests" / "cases"
