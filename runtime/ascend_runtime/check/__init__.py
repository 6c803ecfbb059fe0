"""The child process of `ascend ops --check`. `steps` defines its output, and needs no torch."""
