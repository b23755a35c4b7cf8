"""Paths in the repository that the benchmark and the server helpers share."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
SETUP_SCRIPT = REPOSITORY_ROOT / "scripts" / "setup"
CLUSTER_SCRIPT = REPOSITORY_ROOT / "scripts" / "cluster"
