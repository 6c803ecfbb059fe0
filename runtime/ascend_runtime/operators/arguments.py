"""An argument that a portable operator does not implement raises: it is never ignored."""

from collections.abc import Collection


def require_unset(operator: str, **arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise NotImplementedError(f"The portable {operator} does not implement the argument {name}.")


def require_one_of(operator: str, name: str, value: object, implemented: Collection[object]) -> None:
    if value not in implemented:
        choices = ", ".join(map(repr, implemented))
        raise NotImplementedError(
            f"The portable {operator} does not implement {name}={value!r}, only {choices}."
        )
