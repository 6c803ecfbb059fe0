from dataclasses import replace

from ascend_cli.bisect.config_keys import active_settings
from testkit.launch_fixtures import _plain_shell, draft, write_model  # noqa: F401


def test_replicas_on_several_nodes_are_not_made_one(draft):  # noqa: F811
    launch = draft("--data-parallel-size", "2")

    def ids(launch):
        return {setting.entry.id for setting in active_settings(launch, launch.graph_mode)}

    left_out = ids(launch) - ids(replace(launch, nodes=(launch, launch)))
    assert left_out == {"data_parallel_as_tensor", "data_parallel"}
