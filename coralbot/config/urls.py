"""The setting that gives a forge's address."""

from typing import Annotated

from pydantic import AfterValidator, HttpUrl


def _is_only_an_address(url: HttpUrl) -> HttpUrl:
    """Errors and `coralbot doctor` show it."""
    if url.username or url.password or url.query or url.fragment:
        raise ValueError("it must be the address alone, with no user name, password or query")
    return url


ForgeUrl = Annotated[HttpUrl, AfterValidator(_is_only_an_address)]
