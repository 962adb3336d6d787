"""Forms made from models."""

from pathlib import Path

import pytest
from pydantic import Field
from PySide6.QtCore import QLocale
from PySide6.QtGui import QTextDocument

from patchcost.analysis.clusters import SizingInputs
from patchcost.drivers import registry
from patchcost.errors import BadInput
from patchcost.fleet.choice import Fleet
from patchcost.study.offers import all_patches, all_settings
from patchcost.validation import Form
from patchcost.workloads.loads import all_loads
from patchcost.workloads.registry import all_workloads
from patchcost_ui.desktop.choosing import SettingEditor
from patchcost_ui.desktop.editors import Line, plain_value, read_number
from patchcost_ui.desktop.forms import ModelForm, default_of
from patchcost_ui.desktop.widgets import tip

MODELS = {
    *(each.params for each in (*all_workloads(), *all_loads(), *all_patches())),
    *(each.options for each in registry.all_platforms()),
}


class Example(Form):
    files: list[Path] = Field(min_length=1)
    wait_s: float = Field(5, gt=0)
    labels: dict[str, str] = {}


@pytest.mark.parametrize("model", sorted(MODELS, key=repr), ids=lambda model: model.__name__)
def test_every_declared_field_has_an_editor_that_holds_its_default(qapp, model):
    form = ModelForm(model)
    for name, field in model.model_fields.items():
        assert (form.editors[name].value() or None) == (default_of(field) or None), name
    assert form.value() == {}


@pytest.mark.parametrize("spec", all_settings(), ids=lambda spec: spec.key)
def test_every_setting_takes_its_example_and_its_ready_made_values(qapp, spec):
    for value in [spec.example, *(value for _, value in (spec.choices() if spec.choices else ()))]:
        editor = SettingEditor(spec, value)
        assert (editor.value(), editor.problem()) == (plain_value(value), "")


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("5", 5),
        (" 2,5 ", 2.5),
        ("0.25", 0.25),
        ("1.234,5", 1234.5),
        ("１２．５", 12.5),
        ("0x48", 72),
        ("2,000", 2000),
        ("1,00,0", "1,00,0"),
        ("nan", "nan"),
        ("1e999", "1e999"),
    ],
)
def test_numbers_are_read_as_people_type_them(typed, value):
    assert read_number(typed) == value


class Numbers(Form):
    users: int = 1
    growth_pct: float = 0


@pytest.mark.parametrize(
    ("region", "field", "typed", "value", "shown"),
    [
        ("en_US", "users", "2,000", 2000, "2000"),
        ("de_DE", "users", "2,000", 2000, "2000"),
        ("de_DE", "users", "2.000", 2000, "2000"),
        ("en_US", "users", "2 000", 2000, "2 000"),
        ("en_US", "growth_pct", "1,250", 1250, "1250"),
        ("de_DE", "growth_pct", "1,250", 1.25, "1.25"),
        ("de_DE", "growth_pct", "1.125", 1.125, "1.125"),
        ("en_US", "growth_pct", "7.5 %", 7.5, "7.5 %"),
    ],
)
def test_a_field_takes_thousands_and_its_unit_and_shows_what_it_read(
    qapp, region, field, typed, value, shown
):
    QLocale.setDefault(QLocale(region))
    try:
        form = ModelForm(Numbers)
        line = form.editors[field].line
        line.setText(typed)
        line.editingFinished.emit()
        assert (form.check(), form.value(), line.text()) == (True, {field: value}, shown)
    finally:
        QLocale.setDefault(QLocale.system())


@pytest.mark.parametrize("model", [Fleet, SizingInputs])
@pytest.mark.parametrize(
    ("typed", "value"), [("14.000", 14000), ("14,000", 14000), ("14,50", 14.5), ("0.125", 0.125)]
)
def test_a_price_has_no_thousandths(qapp, model, typed, value):
    prices = "price_per_host", "licence_per_core"
    form = ModelForm(model, only=prices)
    for price in prices:
        form.editors[price].line.setText(typed)
    assert form.value() == dict.fromkeys(prices, value)


@pytest.mark.parametrize("model", sorted(MODELS, key=repr), ids=lambda model: model.__name__)
def test_every_duration_is_labelled_with_its_unit(qapp, model):
    titles = ModelForm(model).titles
    assert [
        title
        for name, title in titles.items()
        if name.endswith("_s") and "(s)" not in title and "/s)" not in title
    ] == []


def test_fields_are_judged_as_they_are_typed_and_empty_ones_only_at_the_end(qapp):
    form = ModelForm(Example)
    said = {name: editor.control.accessibleDescription for name, editor in form.editors.items()}
    form.editors["wait_s"].line.setText("-1")
    form.editors["labels"].box.setPlainText("idle")
    assert [each() for each in said.values()] == [
        "",
        "It must be greater than 0.",
        "Write each line as name = value.",
    ]
    assert not form.check()
    assert said["files"]() == "Fill this in."

    form.editors["wait_s"].line.setText("5")
    form.editors["labels"].box.setPlainText("load = a=b\n")
    form.editors["files"].box.setPlainText('"C:\\My patches\\a.msu"\n\n b.msu')
    assert form.check()
    assert form.value() == {"labels": {"load": "a=b"}, "files": ["C:\\My patches\\a.msu", "b.msu"]}


def test_a_tool_tip_shows_markup_as_text(qapp):
    document = QTextDocument()
    document.setHtml(tip("<b>web</b> &amp;\n<img src=x>"))
    assert document.toPlainText() == "<b>web</b> &amp;\n<img src=x>"


def test_the_search_reads_numbers_as_the_forms_do(qapp):
    from patchcost_ui.desktop.search.starting import number_in

    (line := Line("Trials")).line.setText("2,000")
    assert (number_in(line, "Trials", int), number_in(line, "Hours")) == (2000, 2000)
    line.line.setText("2.5")
    with pytest.raises(BadInput, match="not a whole number"):
        number_in(line, "Trials", int)
