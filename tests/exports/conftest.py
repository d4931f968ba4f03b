from tests.importers.conftest import tree  # noqa: F401
from tests.stage import clean_settings, stage  # noqa: F401
