"""The child process of `ascend doctor --self-test`. `assumptions` and `observation` need no torch."""
