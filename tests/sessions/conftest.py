from tests.helpers.event_log import well_formed_logs  # noqa: F401
