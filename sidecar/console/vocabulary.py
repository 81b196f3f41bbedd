"""The words that the editor completes, from the tables that the compiler reads."""

from sidecar.aggregates.table import AGGREGATES
from sidecar.functions.table import aggregate_names, all_functions, find_aggregate, find_function
from sidecar.language.binder import SPECIAL_FUNCTIONS
from sidecar.language.views import VIEWS

_TIME_WINDOWS = {
    "TumblingWindow(unit, size)": "Event-time windows that follow one another.",
    "HoppingWindow(unit, size, hop)": "Event-time windows that overlap.",
    "SlidingWindow(unit, size)": "The latest stretch of event time.",
    "SessionWindow(unit, timeout)": "A window that ends after a silence.",
}


def functions() -> list[dict[str, str]]:
    described = {
        **{f"{name}({arguments})": "An EPL window." for name, arguments in VIEWS.items()},
        **_TIME_WINDOWS,
        **{each.signature: each.summary for each in AGGREGATES.values()},
        **{f"{name}(…)": found.summary for name in aggregate_names() if (found := find_aggregate(name))},
        **SPECIAL_FUNCTIONS,
        **{each.signature: each.summary for each in all_functions() if find_function(each.name) is each},
    }
    return [
        {"name": signature.partition("(")[0], "signature": signature, "summary": summary}
        for signature, summary in described.items()
    ]
