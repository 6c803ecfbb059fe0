from testkit.launch_fixtures import _plain_shell, draft, write_model  # noqa: F401
