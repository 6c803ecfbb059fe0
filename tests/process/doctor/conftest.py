from testkit.doctor_fixtures import _english, examine, knowledge  # noqa: F401
