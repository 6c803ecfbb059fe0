"""`ascend doctor`: naming the cause of a failure and its fix, from a live host or from files."""
