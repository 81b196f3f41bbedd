"""What routing needs to know about a plan."""

from sidecar.language.plan import Meta, Plan


def reads_tag(plan: Plan) -> bool:
    return any(
        isinstance(leaf, Meta) and leaf.what == "tag" for stream in plan.streams for leaf in stream.reads
    )


def columns(plan: Plan) -> list[str] | None:
    """The names in its results, or None if the records decide them."""
    results = (stage.selection for stage in plan.stages if stage.into is None or stage.into in plan.intos)
    names = [name for selection in results for name, _ in selection.columns]
    return None if None in names else list(dict.fromkeys(filter(None, names)))


def group_columns(plan: Plan) -> dict[str | None, tuple[str, ...]]:
    """The columns that are group keys, for each INTO name and for None."""
    return {
        stage.into: tuple(
            name for name, expr in stage.selection.columns if name and expr in stage.selection.keys
        )
        for stage in plan.stages
    }


def revises(plan: Plan) -> bool:
    """Whether a late record can make it send a row again."""
    views = (view.name for stream in plan.streams for view in stream.views)
    return "ext_timed_batch" in views or any(stage.selection.window for stage in plan.stages)
