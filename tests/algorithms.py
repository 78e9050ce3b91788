"""The algorithms that take an environment. Those for logs are tested in tests/logs."""

from valueq.config import catalog

ONLINE = [name for name in catalog.options("algo") if name not in ("bc", "bcq", "cql", "offline")]
