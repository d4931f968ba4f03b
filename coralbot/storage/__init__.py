"""All SQL: the graph, the job queue, the bot's state, the model registry and the files beside them."""

from sqlite3 import Error as StorageError

__all__ = ["StorageError"]
