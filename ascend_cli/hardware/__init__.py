"""Which Ascend chips exist, what each can do, and which of them this host has."""
