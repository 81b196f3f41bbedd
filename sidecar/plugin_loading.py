"""Importing the `plugin_dirs:` folders, whose files declare outputs, functions and aggregates."""

import sys
import traceback
import zlib
from collections.abc import Iterable
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType


def load_plugin_dirs(directories: Iterable[Path]) -> None:
    """Import each module and package that is not loaded yet. Raises ValueError with the fault's place."""
    invalidate_caches()
    for directory in directories:
        if not directory.is_dir():
            raise ValueError(f"the plugin folder {directory} does not exist")
        package = _package_for(directory.resolve())
        for path in sorted(directory.resolve().iterdir()):
            if _is_plugin(path):
                _import(f"{package}.{path.stem}", path)


def _is_plugin(path: Path) -> bool:
    if path.name.startswith(("_", ".", "test_")) or path.name == "conftest.py":
        return False
    return path.suffix == ".py" or (path / "__init__.py").is_file()


def _package_for(directory: Path) -> str:
    """A package of its own keeps a plugin named `json.py` from hiding the library's module."""
    name = f"sidecar_plugin_dir_{zlib.crc32(bytes(directory)):08x}"
    package = sys.modules.setdefault(name, ModuleType(name))
    package.__path__ = [str(directory)]
    return name


def _import(module: str, path: Path) -> None:
    try:
        import_module(module)
    except SyntaxError as error:
        raise ValueError(f"{error.filename}, line {error.lineno}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).is_relative_to(path.parent)]
        place = f"{own[-1].filename}, line {own[-1].lineno}" if own else path
        raise ValueError(f"{place}: {type(error).__name__}: {error}") from error
