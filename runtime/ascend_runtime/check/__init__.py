"""The child process of `ascend ops --check`. `steps` is what it tells its parent, and needs no torch."""
