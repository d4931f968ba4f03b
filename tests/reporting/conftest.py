from tests.stage import clean_settings, model, stage  # noqa: F401
