"""Runs `sidecar query` in this process, over files that the test gives."""

import json

from tests.support.pipeline import sidecar


def write_files(folder, files):
    """A list is written as JSON lines."""
    for name, content in files.items():
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def query(folder, text, *options, files=None):
    write_files(folder, files or {})
    return sidecar("query", "--root", folder, *options, text)


def rows(folder, text, *options, files=None):
    result = query(folder, text, *options, files=files)
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def refusal(folder, text, *options, files=None):
    result = query(folder, text, *options, files=files)
    assert (result.exit_code, result.stdout) == (1, "")
    return result.stderr
