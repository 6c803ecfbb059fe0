import os

# These need a process whose torch has the virtual device, which test_device.py starts for them.
collect_ignore = [] if "ASCEND_VIRTUAL_SOC" in os.environ else ["on_device"]
