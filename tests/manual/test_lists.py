"""The reference has every public name. tests/integration/test_deployment.py does the same for metrics."""

import json
import re

import yaml
from typer.main import get_command

from dibs.cli import app
from dibs_core.decisions import Ground
from dibs_core.records import Reason
from dibs_shim.objects import names
from tests.manual.pages import DOCS, ROOT

CHART = ROOT / "deploy" / "chart"


def text_of(*pages):
    return "\n".join((DOCS / "reference" / f"{page}.md").read_text() for page in pages)


def missing(wanted, text):
    """Those that do not stand whole in any code span."""
    assert wanted
    code = " ".join(re.findall(r"`([^`\n]+)`", text))
    return sorted(name for name in wanted if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", code))


def test_commands_and_their_options():
    page = text_of("commands")
    commands = get_command(app).commands
    assert missing({f"dibs {name}" for name in commands}, page) == []

    sections = {part.partition("\n")[0]: part for part in page.split("\n## ")}
    for name, command in commands.items():
        own = [text for title, text in sections.items() if f"dibs {name}" in title]
        options = [option for option in command.params if option.opts[0].startswith("-")]
        spellings = {spelling for option in options for spelling in option.opts}
        variables = {option.envvar for option in options if option.envvar}
        if options:
            assert missing(spellings | variables, "\n".join([sections["Common options"], *own])) == [], name


def test_labels_and_annotations():
    constants = {value for value in vars(names).values() if isinstance(value, str)}
    ours = {value for value in constants if re.fullmatch(r"(dibs|yunikorn.apache.org)/.+", value)}
    on_namespaces = {key.partition("/")[2] for key in ours if "/namespace." in key}
    others = {key for key in ours if "/namespace." not in key}
    foreign = {*names.UNHONOURED, *names.FOREIGN_QUEUES, *names.PROTECTIONS}
    assert missing(others | foreign, text_of("annotations")) == []
    assert missing(on_namespaces, text_of("queue-file")) == []


def test_keys_of_the_queue_file():
    schema = json.loads((ROOT / "queues.schema.json").read_text())
    keys = {key for model in [schema, *schema["$defs"].values()] for key in model.get("properties", ())}
    assert missing(keys, text_of("queue-file", "budgets", "yunikorn")) == []


def test_properties_of_queues():
    source = "".join(path.read_text() for path in (ROOT / "shim" / "dibs_shim" / "queuefile").glob("*.py"))
    properties = set(re.findall(r'"((?:dibs|application|priority|preemption)\.[a-z.]+)"', source))
    assert missing(properties, text_of("queue-file", "yunikorn")) == []


def test_reasons():
    assert missing({*Reason, *Ground}, text_of("reasons")) == []


def test_alerts():
    alerts = set(re.findall(r"alert: (\w+)", (CHART / "alerts.yaml").read_text()))
    assert set(re.findall(r"`(Dibs\w+)`", text_of("metrics"))) == alerts


def test_values_of_the_chart():
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    nested = {key for group in ("image", "http", "webhook", "monitoring") for key in values[group]}
    assert missing({*values, *nested}, text_of("chart")) == []
