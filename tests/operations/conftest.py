from tests.stage import clean_settings, stage  # noqa: F401
