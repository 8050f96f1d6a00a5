"""Failures that the entry points report in one message, each with its exit status."""


class RunError(Exception):
    """A run cannot go on for a reason we can name, such as a non-finite loss or a full disk."""

    status = 1


class InputError(RunError):
    """A bad flag or bad data. The message names the cause and the cure."""

    status = 2


class Unavailable(InputError):
    """What a stage reads from outside cannot be had now. A finished stage stands."""


class GateError(RunError):
    """A release gate failed: export parity, accuracy floor, latency budget or reproduction."""

    status = 3
