"""Naming the cause of a failure and its fix, from a live host or from files."""

from ascend_cli.diagnosis.findings import Certainty, Finding, Severity, root_cause
from ascend_cli.diagnosis.logs.explain import explain

__all__ = ["Certainty", "Finding", "Severity", "explain", "root_cause"]
