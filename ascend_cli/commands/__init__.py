"""One thin module a command: parse, call one function, render."""
