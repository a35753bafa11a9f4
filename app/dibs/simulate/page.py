"""The report as one HTML page that needs nothing else."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from dibs.simulate.charts import WIDTH, Charts
from dibs.simulate.figures import Figures
from dibs.simulate.remarks import headline, remarks
from dibs.simulate.tables import tables


def page(replays: Sequence[Figures], trace: str, settings: str) -> str:
    environment = Environment(
        loader=PackageLoader("dibs.simulate", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    charts = Charts(replays)
    return environment.get_template("page.html").render(
        trace=trace,
        settings=settings,
        headline=headline(replays),
        notes=replays[0].workload.notes,
        replays=replays,
        compared=len(replays) > 1,
        tables=tables(replays),
        remarks=remarks,
        charts=charts,
        colour=charts.colour,
        width=WIDTH,
    )
