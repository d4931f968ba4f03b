"""Networks and their fits, in torch."""

from importlib.util import find_spec

from coralbot.domain import UserError


def require_torch(what: str, alternative: str = "") -> None:
    if not (find_spec("torch") and find_spec("torch_geometric")):
        message = (
            f"{what} needs the `train` extra: run `pip install '.[train]'` in the checkout. {alternative}"
        )
        raise UserError(message.strip())
