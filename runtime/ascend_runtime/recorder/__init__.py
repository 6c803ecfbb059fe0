"""The flight recorder. `ring` and `suspects` need no torch; the rest runs inside the engine."""
