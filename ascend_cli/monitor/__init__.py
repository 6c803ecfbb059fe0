"""Running an activity against a server under one monitor, which gives an outcome with its evidence."""
