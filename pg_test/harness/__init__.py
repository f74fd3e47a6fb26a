"""Throwaway PostgreSQL clusters with the extension, for tests and benchmarks."""

from harness.checks import raises, soak, wait_until
from harness.cluster import Cluster
from harness.connection import Connection
from harness.database import Database
from harness.server import ROOT, Server

__all__ = ["ROOT", "Cluster", "Connection", "Database", "Server", "raises", "soak", "wait_until"]
