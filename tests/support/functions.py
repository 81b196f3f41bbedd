"""Calls a query function as generated code would."""

from sidecar.functions.table import VARYING, find_function, find_method


def find(name):
    """A leading dot names a method."""
    return find_method(name[1:]) if name.startswith(".") else find_function(name)


def bound(name, *constants):
    """The callable for a call site, and a list that grows by one with each fault."""
    faults = []
    return find(name).bind(constants, lambda: faults.append(name)), faults


def call(name, *arguments):
    return bound(name, *[VARYING] * len(arguments))[0](*arguments)
