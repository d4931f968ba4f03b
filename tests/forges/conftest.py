from tests.github_rig import rig  # noqa: F401
from tests.stage import clean_settings, stage  # noqa: F401
