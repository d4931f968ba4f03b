"""The setting that names a private certificate authority."""

import ssl
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator


def _holds_certificates(path: Path) -> Path:
    try:
        path = path.expanduser()
        ssl.create_default_context(cafile=path)
    except (ssl.SSLError, RuntimeError):
        raise ValueError("it must name the authority's PEM certificates, a .pem file") from None
    except OSError as error:
        raise ValueError(f"the file of PEM certificates cannot be read ({error.strerror})") from None
    return path


CaFile = Annotated[Path, AfterValidator(_holds_certificates)]
