"""The lines of the matrix, printed as a Markdown table."""

from dataclasses import dataclass


class CellError(Exception):
    """A cell has no figure to give: a count was wrong, or a program did not run."""


@dataclass(frozen=True)
class Rate:
    records: int
    seconds: float
    cpu_seconds: float
    megabytes: float = 0

    @property
    def per_second(self) -> float:
        return self.records / self.seconds

    @property
    def per_cpu_second(self) -> float:
        return self.records / max(self.cpu_seconds, 0.01)  # the kernel counts in ticks of 10 ms

    def __str__(self) -> str:
        memory = f", {self.megabytes:.0f} MB" if self.megabytes else ""
        return f"{self.per_second / 1000:,.0f} ({self.per_cpu_second / 1000:,.0f}){memory}"


@dataclass(frozen=True)
class Line:
    label: str
    figure: str
    against: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = {True: "yes", False: "NO", None: ""}[self.met]
        return _row(self.label, self.figure, self.against, self.ratio, self.target, verdict)


def compared(label: str, ours: Rate, rival: str, theirs: Rate, at_least: float | None = None) -> Line:
    ratio = ours.per_second / theirs.per_second
    ratios = f"{ratio:.2f} ({ours.per_cpu_second / theirs.per_cpu_second:.2f})"
    if at_least is None:
        return Line(label, str(ours), f"{rival} {theirs}", ratios)
    return Line(label, str(ours), f"{rival} {theirs}", ratios, f">= {at_least:.2f}", ratio >= at_least)


def limited(label: str, value: float, unit: str, under: float, against: str = "") -> Line:
    return Line(label, f"{value:,.2f} {unit}", against, target=f"< {under:g} {unit}", met=value < under)


_COLUMNS = {"Cell": 32, "sidecar": 23, "Against": 34, "Ratio": 13, "Target": 9, "Met": 3}


def _row(*texts: str) -> str:
    padded = (text.ljust(width) for text, width in zip(texts, _COLUMNS.values(), strict=True))
    return f"| {' | '.join(padded)} |"


HEADER = "\n".join(
    [
        "Rates are thousands of records a second (and per CPU second), then peak resident memory.",
        "",
        _row(*_COLUMNS),
        _row(*("-" * width for width in _COLUMNS.values())),
    ]
)
