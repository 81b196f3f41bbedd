"""Collects lines of Python and the constants that they name, and compiles them."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from types import CodeType, FunctionType
from typing import Any

from sidecar.engine.codegen.runtime import namespace_for
from sidecar.engine.context import Context


class Writer:
    """Writes one function."""

    def __init__(self, context: Context, name: str, parameters: str) -> None:
        self.context = context
        self._name = name
        self._lines = [f"def {name}({parameters}):"]
        self._depth = 1
        self._constants: dict[str, object] = {}
        self._temporaries = count()

    def constant(self, value: object) -> str:
        name = f"c{len(self._constants)}"
        self._constants[name] = value
        return name

    def temporary(self, prefix: str = "t") -> str:
        return f"{prefix}{next(self._temporaries)}"

    def named(self, code: str) -> str:
        """Text that gives the code's value and may be repeated."""
        if re.fullmatch(r"[\w.]+|\(\d*\)", code):
            return code
        self.line(f"{(name := self.temporary())} = {code}")
        return name

    def line(self, code: str) -> None:
        self._lines += ["    " * self._depth + line for line in code.split("\n") if line]

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1

    def compile(self) -> Callable[..., Any]:
        source = "\n".join(self._lines)
        if (listing := self.context.listing) is not None:
            shown = (f"# {name} = {_describe(value)}" for name, value in self._constants.items())
            listing.append("\n".join([*shown, source]))
        # A copy, since Python tunes code to the globals that it last ran with.
        return FunctionType(
            _compiled(source, self._name).replace(), namespace_for(self.context) | self._constants
        )


@lru_cache(maxsize=256)
def _compiled(source: str, name: str) -> CodeType:
    """Names and literals are constants, so that queries of one form have the same source."""
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):  # such as `1 is None`
        module = compile(source, f"<query {name}>", "exec")
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))


def _describe(value: object) -> str:
    return "a function" if callable(value) else repr(value)[:200]
