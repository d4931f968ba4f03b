"""Whether a request comes from the operator."""

import hmac

from flask import Request
from pydantic import SecretStr


def is_operator(request: Request, token: SecretStr) -> bool:
    """By a Bearer header, or the password of a Basic one. Never by the URL, which proxies log."""
    given = request.authorization
    return given is not None and is_token(given.token or given.password or "", token)


def is_token(given: str, token: SecretStr) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), token.get_secret_value().encode())
