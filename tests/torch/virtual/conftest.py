import os

# These need a process whose torch has the virtual device, which the other files here start for them.
collect_ignore = [] if "ASCEND_VIRTUAL_SOC" in os.environ else ["on_device", "on_a2"]
