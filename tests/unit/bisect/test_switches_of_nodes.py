from dataclasses import replace

from ascend_cli.bisect.config_keys import active_settings
from testkit.launch_fixtures import _plain_shell, draft, write_model  # noqa: F401


def ids(launch):
    return {setting.entry.id for setting in active_settings(launch, launch.graph_mode)}


def test_replicas_that_ray_places_are_not_made_one(draft):  # noqa: F811
    left_out = ids(draft("-dp", "2")) - ids(draft("-dp", "2", "--data-parallel-backend", "ray"))
    assert left_out == {"data_parallel_as_tensor", "data_parallel"}


def test_replicas_on_several_nodes_are_not_made_one(draft):  # noqa: F811
    launch = draft("--data-parallel-size", "2")
    left_out = ids(launch) - ids(replace(launch, nodes=(launch, launch)))
    assert left_out == {"data_parallel_as_tensor", "data_parallel"}
