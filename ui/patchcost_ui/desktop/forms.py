"""Forms made from pydantic models and types, checked as the admin types.

A field's title and description are its label and hint. `json_schema_extra={"multiline": True}` asks for a
larger box, and `{"advanced": True}` folds a field away under "More options".
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from PySide6.QtWidgets import QWidget

from patchcost.wording import key_label
from patchcost_ui.desktop import editors
from patchcost_ui.desktop.editors import Choices, Editor, as_text, plain_value, read_anything, read_number
from patchcost_ui.desktop.field_problems import reason
from patchcost_ui.desktop.fields import Fields, Fold, bring_into_view
from patchcost_ui.desktop.phrases import choice_title
from patchcost_ui.desktop.widgets import STRETCH, Label, button, card, column, holder, icon_button, named, row


def _sentence(hint: str) -> str:
    """Closed with a full stop, unless it ends in something to type."""
    return f"{hint}." if re.search(r"(^| )[A-Za-z']+\)?$", hint) else hint


def _alternatives(kind: Any) -> list[Any]:
    """The types that `kind` allows, without their constraints."""
    if get_origin(kind) is Annotated:
        return _alternatives(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [alternative for part in get_args(kind) for alternative in _alternatives(part)]
    return [kind]


def _is(kind: Any, base: type) -> bool:
    return isinstance(kind, type) and get_origin(kind) is None and issubclass(kind, base)


def _fixed_values(kinds: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    for kind in kinds:
        if kind is bool:
            yield from (("On", True), ("Off", False))
        elif get_origin(kind) is Literal:
            yield from ((choice_title(value), value) for value in get_args(kind))
        elif _is(kind, Enum):
            yield from ((key_label(member.name.lower()), member.value) for member in kind)


def _is_fixed(kind: Any) -> bool:
    return kind is bool or get_origin(kind) is Literal or _is(kind, Enum)


def _reader(kinds: Sequence[Any]) -> Callable[[str], Any]:
    if all(kind in (str, Path) for kind in kinds):
        return str
    if list(kinds) == [int]:
        return editors.read_count
    return read_number if all(kind in (int, float) for kind in kinds) else read_anything


def editor_for(kind: Any, name: str, choices: Choices = (), *, multiline: bool = False) -> Editor:
    """The editor that suits a type. `choices` are offered beside whatever else the type allows."""
    every = _alternatives(kind)
    kinds = [alternative for alternative in every if alternative is not NoneType]
    unset = [("Not set", None)] if NoneType in every else []
    if all(map(_is_fixed, kinds)):
        given = [value for _, value in choices]
        rest = [choice for choice in _fixed_values(kinds) if choice[1] not in given]
        return editors.Pick(name, [*unset, *choices, *rest])
    if len(kinds) == 1 and _is(kinds[0], BaseModel):
        return ModelForm(kinds[0], prefix=f"{name}: ", choices=choices, optional=bool(unset))
    if choices and kinds == [str]:  # the value itself is shown, so that more can be typed after it
        line = editors.Line(name)
        line.offer(choices)
        return line
    if offered := list(choices or _fixed_values(kinds)):
        return editors.Pick(
            name, offered, _reader([alternative for alternative in kinds if not _is_fixed(alternative)])
        )
    for alternative in kinds:
        inner: list[Any] = _alternatives(get_args(alternative)[0]) if get_args(alternative) else [Any]
        if get_origin(alternative) in (list, tuple, set, frozenset, Sequence):
            if _is(inner[0], BaseModel):
                return ModelList(inner[0], name)
            if all(map(_is_fixed, inner)):
                return editors.Ticks(name, list(_fixed_values(inner)))
            return editors.Lines(name, _reader(inner), files=Path in inner)
        if get_origin(alternative) in (dict, Mapping):
            return editors.Pairs(name, _reader(_alternatives(get_args(alternative)[1])))
    if Path in kinds:
        return editors.FileLine(name)
    if multiline:
        return editors.Text(name)
    return editors.Line(name, _reader(kinds), narrow=_reader(kinds) in editors.NUMBER_READERS)


def _flag(field: FieldInfo, name: str) -> bool:
    return isinstance(field.json_schema_extra, dict) and bool(field.json_schema_extra.get(name))


def default_of(field: FieldInfo) -> Any:
    return None if field.is_required() else plain_value(field.get_default(call_default_factory=True))


class ModelForm(Editor):
    """The fields of a model, or those in `only`.

    `value()` is what was given to `set_value`, with the admin's edits: untouched defaults stay out of it.
    `custom` replaces the editors of some fields, and `texts` their titles and hints.
    """

    def __init__(
        self,
        model: type[BaseModel],
        values: Mapping[str, Any] | None = None,
        *,
        only: Sequence[str] | None = None,
        advanced: Collection[str] = (),
        custom: Mapping[str, Editor] | None = None,
        texts: Mapping[str, tuple[str, str]] | None = None,
        prefix: str = "",
        choices: Choices = (),
        optional: bool = False,
        flat: bool = False,
    ) -> None:
        super().__init__()
        self.control, self.model, self._optional = self, model, optional
        self.editors: dict[str, Editor] = {}
        self.titles: dict[str, str] = {}
        self._values: dict[str, Any] = {}
        self._given: set[str] = set()
        self._rows: dict[str, Fields] = {}
        self._whole = only is None
        main, self._more = Fields(), Fields()
        self._folded = column(self._more)
        self._fold = Fold("More options", holder(self._folded), f"{prefix}More options")
        self._general = Label(tone="bad")
        self.setLayout(column(main, self._fold, self._general))
        self._ready = editors.Pick(f"{prefix}Ready-made", choices) if choices else None
        if self._ready:
            self._ready.box.setPlaceholderText("Your own choice, below")
            self._ready.changed.connect(self._take_ready_made)
            main.add("Ready-made", self._ready)
        for name in model.model_fields if only is None else only:
            field = model.model_fields[name]
            title, hint = (texts or {}).get(name) or (
                field.title or key_label(name),
                _sentence(field.description or ""),
            )
            if custom and name in custom:
                editor = custom[name]
                (editor.focusProxy() or editor).setAccessibleName(prefix + title)
            elif field.annotation is bool:
                editor = editors.Switch(prefix + title, title)
            elif _flag(field, "money"):
                editor = editors.Line(prefix + title, editors.read_count, narrow=True)
            else:
                editor = editor_for(field.annotation, prefix + title, multiline=_flag(field, "multiline"))
            self._rows[name] = (
                self._more if name in advanced or (_flag(field, "advanced") and not flat) else main
            )
            self._rows[name].add("" if isinstance(editor, editors.Switch) else title, editor, hint)
            self.editors[name], self.titles[name] = editor, title
            editor.changed.connect(lambda name=name: self._edit(name))
        if self._more not in self._rows.values():
            self._fold.hide()
        self.set_value(values or {})

    def fold_away(self, *parts: QWidget) -> None:
        """Put more under "More options"."""
        for part in parts:
            self._folded.addWidget(part)
        self._fold.show()

    def value(self) -> Any:
        return dict(self._values) if self._values or not self._optional else None

    def problems(self) -> dict[str, str]:
        """What is wrong, by field; under "" what concerns several. Fields not shown are not judged."""
        found: dict[str, str] = {}
        try:
            if self.value() is not None:
                self.model.model_validate(self._values)
        except ValidationError as error:
            for problem in error.errors():
                name = str(problem["loc"][0]) if problem["loc"] else ""
                if name in self.editors:
                    found.setdefault(name, reason(problem))
                elif self._whole:
                    found.setdefault("", f"{name}: {reason(problem)}" if name else reason(problem))
        return found

    def check(self) -> bool:
        """Show every problem, empty fields too, and say whether there is none."""
        return not self._complain(everything=True)

    def mark(self, wrong: bool) -> None:
        """Its own fields show what is wrong."""

    def _show(self, value: Any) -> None:
        self._values = dict(plain_value(value)) if isinstance(value, Mapping | BaseModel) else {}
        self._given = set(self._values)
        for name, editor in self.editors.items():
            default = default_of(self.model.model_fields[name])
            editor.set_value(self._values.get(name, default))
            if isinstance(editor, editors.Line):
                editor.line.setPlaceholderText(as_text(default))
        self._complain()

    def _take_ready_made(self) -> None:
        self.set_value(self._ready and self._ready.value())
        self.changed.emit()

    def _edit(self, name: str) -> None:
        value, field = self.editors[name].value(), self.model.model_fields[name]
        if value is None and field.annotation is str and default_of(field):
            value = ""
        if value is None or (value == default_of(field) and name not in self._given):
            self._values.pop(name, None)
        else:
            self._values[name] = value
        self._complain(edited=name)
        self.changed.emit()

    def _complain(self, *, everything: bool = False, edited: str = "") -> dict[str, str]:
        problems = self.problems()
        if self._ready:
            self._ready.set_value(self._values if self._ready.has(self._values) else None)
        for name, editor in self.editors.items():
            problem = problems.get(name, "") if everything or name == edited or name in self._values else ""
            if isinstance(editor, ModelForm) and (not everything or not editor.check()):
                problem = ""
            self._rows[name].complain(editor, problem)
            if problem and self._rows[name] is self._more:
                self._fold.set_open(True)
        self._general.setText(problems.get("", ""))
        self._general.setVisible("" in problems and bool(everything or self._values))
        return problems


def show_field(parent: QWidget, name: str) -> None:
    """Brings the first field of that name into view, if a form in `parent` has one."""
    for form in parent.findChildren(ModelForm):
        if name in form.editors and not _is_withdrawn(form, parent):
            bring_into_view(form.editors[name])
            return


def _is_withdrawn(part: QWidget, parent: QWidget) -> bool:
    """Hidden for another reason than a closed fold, as a form is that waits to be deleted."""
    while part is not parent and (above := part.parentWidget()):
        if part.isHidden() and not isinstance(above, Fold):
            return True
        part = above
    return False


class ModelList(Editor):
    """Any number of one model, each as a form. `custom()` and `texts` are passed to each `ModelForm`."""

    def __init__(
        self,
        model: type[BaseModel],
        name: str,
        custom: Callable[[], Mapping[str, Editor]] = dict,
        texts: Mapping[str, tuple[str, str]] | None = None,
    ) -> None:
        super().__init__()
        self._custom, self._texts = custom, texts
        self.control, self._model, self._name = named(self, name), model, name
        self._forms: list[ModelForm] = []
        self._cards = column()
        add = button("Add", self._add, "plus", name=f"Add to {name}")
        self.setLayout(column(self._cards, row(add, STRETCH)))

    def value(self) -> list[Any]:
        return [form.value() for form in self._forms]

    def _show(self, value: Any) -> None:
        for form in list(self._forms):
            self._remove(form)
        for item in value if isinstance(value, list | tuple) else ():
            self._add(item)

    def _add(self, values: Any = None) -> None:
        name = f"{self._name} {len(self._forms) + 1}"
        form = ModelForm(self._model, values, prefix=f"{name}: ", custom=self._custom(), texts=self._texts)
        form.changed.connect(self._edited)
        remove = icon_button(f"Remove {name}", lambda: self._remove(form), "close")
        self._forms.append(form)
        self._cards.addWidget(card(row(form, column(remove, STRETCH), grow=form)))
        self._edited()

    def _remove(self, form: ModelForm) -> None:
        self._forms.remove(form)
        if frame := form.parentWidget():
            frame.hide()
            frame.deleteLater()
        self._edited()
