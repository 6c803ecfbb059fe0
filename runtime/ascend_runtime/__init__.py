"""Code that runs inside the engine's processes, on any torch device."""
