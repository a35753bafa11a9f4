"""The report as one HTML page that needs nothing else."""

from collections.abc import Sequence
from itertools import takewhile

from jinja2 import Environment, PackageLoader, StrictUndefined

from dibs.simulate.charts import WIDTH, Charts
from dibs.simulate.figures import Figures
from dibs.simulate.remarks import headline, remarks
from dibs.simulate.tables import tables
from dibs_core.words import counted


def page(replays: Sequence[Figures], trace: str, deadlines: bool, warnings: Sequence[str]) -> str:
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
        deadlines=deadlines,
        folder=_shared_folder(replays),
        headline=headline(replays),
        warnings=warnings,
        counted=counted,
        replays=replays,
        compared=len(replays) > 1,
        tables=tables(replays),
        remarks=remarks,
        charts=charts,
        colour=charts.colour,
        width=WIDTH,
    )


def _shared_folder(replays: Sequence[Figures]) -> str:
    """With its last slash. Headings leave it out, since a phone has no room for it in each."""
    levels = zip(*(figures.queue_file.split("/")[:-1] for figures in replays), strict=False)
    return "".join(f"{names[0]}/" for names in takewhile(lambda names: len(set(names)) == 1, levels))
