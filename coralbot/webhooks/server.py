"""The production web server, gunicorn."""

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from coralbot.config import Settings
from coralbot.storage.data_folder import DataFolder
from coralbot.webhooks.app import create_app


class _SharedLog(Logger):  # type: ignore[misc]
    """A gunicorn logger whose records go to the bot's own log."""

    def setup(self, cfg: object) -> None:
        super().setup(cfg)
        self.error_log.handlers.clear()
        self.error_log.propagate = True


class Server(BaseApplication):  # type: ignore[misc]
    """Serves the app from one process with several threads."""

    def __init__(self, settings: Settings, data: DataFolder, host: str, port: int) -> None:
        self._settings = settings
        self._data = data
        self._address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        super().__init__()

    def load_config(self) -> None:
        self.cfg.set("bind", self._address)
        self.cfg.set("logger_class", _SharedLog)
        # SQLite takes one writer at a time, so more processes would only queue for its lock.
        self.cfg.set("workers", 1)
        self.cfg.set("worker_class", "gthread")
        self.cfg.set("threads", 8)
        self.cfg.set("graceful_timeout", 10)
        # The socket has one fixed path under the home folder, which two bots would compete for.
        self.cfg.set("control_socket_disable", True)

    def load(self) -> Flask:
        """Create the app. gunicorn calls this after the fork, which a SQLite connection must not cross."""
        return create_app(self._settings, self._data)
