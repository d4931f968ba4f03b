"""All SQL: migrations, the graph, the job queue and the model registry."""

from sqlite3 import Error as StorageError

__all__ = ["StorageError"]
