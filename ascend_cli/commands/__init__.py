"""Each command has one thin module here, which parses the options, calls one function and renders."""
