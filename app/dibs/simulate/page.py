"""The report as one HTML page that needs nothing else."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from dibs.simulate.charts import WIDTH, Charts
from dibs.simulate.figures import Figures


def page(figures: Figures, trace: str, settings: str) -> str:
    environment = Environment(
        loader=PackageLoader("dibs.simulate", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.get_template("page.html")
    return template.render(
        figures=figures, charts=Charts(figures), width=WIDTH, trace=trace, settings=settings
    )
