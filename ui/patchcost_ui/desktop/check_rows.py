"""How one check is drawn: a heading, its detail below, and the buttons of its remedies."""

from collections.abc import Callable, Sequence
from functools import cache, partial

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QColor, QFont, QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTreeView, QWidget

from patchcost.drivers import registry
from patchcost.errors import BadInput
from patchcost.model.remedies import Remedy
from patchcost_ui.desktop.lists import Index
from patchcost_ui.desktop.theme import Tone, icon, theme
from patchcost_ui.desktop.widgets import TONE_ICONS, button

_TONES: dict[str, Tone] = {"Failed": "bad", "Warning": "warn", "Passed": "good"}
_TITLES = {"Width": "vCPUs", "Telemetry": "Counters", "Checks": "Other checks"}
MARGIN, _TEXT_LEFT = 5, 26
_MOST_DETAIL = 1500
_WRAPPED = int(Qt.TextFlag.TextWordWrap)


@cache
def subject_title(subject: str) -> str:
    """Programs match a check's subject, so it stays as it is. Some are the keys of settings."""
    if subject.startswith("Attachment "):
        return registry.platform_title(subject.removeprefix("Attachment "))
    if "." not in subject or " " in subject:
        return _TITLES.get(subject, subject)
    try:
        return registry.setting_spec(subject).title
    except BadInput:
        return subject


class RemedyButtons(QWidget):
    """The remedies of one row, from left to right, on as many lines as they need."""

    def __init__(self, remedies: Sequence[Remedy], press: Callable[[Remedy], object]) -> None:
        super().__init__()
        self.remedies = remedies
        self._buttons = [
            button(remedy.title, partial(press, remedy), "wrench-outline") for remedy in remedies
        ]
        for made in self._buttons:
            made.setParent(self)

    def arrange(self, width: int) -> int:
        """Returns the height that they take."""
        left = top = bottom = 0
        for made in self._buttons:
            size = made.sizeHint().boundedTo(QSize(width, 100))
            if left and left + size.width() > width:
                left, top = 0, bottom
            made.setGeometry(left, top, size.width(), size.height())
            left, bottom = left + size.width() + MARGIN, top + size.height() + MARGIN
        return bottom


class CheckPainter(QStyledItemDelegate):
    """Draws a row's four columns as a heading with its detail below, which a narrow review has room for."""

    def __init__(self, view: QTreeView) -> None:
        super().__init__(view)
        self._view = view
        self._heights: dict[tuple[str, int], int] = {}
        """Of wrapped texts, by their width. The view asks for every row's again whenever one row changes."""

    def _text_width(self, index: Index) -> int:
        indent = self._view.indentation() * (2 if index.parent().isValid() else 1)
        return max(self._view.viewport().width() - indent - _TEXT_LEFT - MARGIN, 60)

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        metrics, width = option.fontMetrics, self._text_width(index)
        height = metrics.height() + 2 * MARGIN
        if index.data() != "Passed" and (detail := index.sibling(index.row(), 3).data()):
            if (detail, width) not in self._heights:
                area = metrics.boundingRect(0, 0, width, 0, _WRAPPED, detail[:_MOST_DETAIL])
                self._heights[detail, width] = area.height() + 2
            height += self._heights[detail, width]
        if isinstance(buttons := self._view.indexWidget(index), RemedyButtons):
            height += buttons.arrange(width)
        return QSize(width, height)

    def updateEditorGeometry(self, editor: QWidget, option: QStyleOptionViewItem, index: Index) -> None:
        assert isinstance(editor, RemedyButtons)
        height = editor.arrange(width := self._text_width(index))
        editor.setGeometry(option.rect.left() + _TEXT_LEFT, option.rect.bottom() - height, width, height)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        outcome, machine, subject, detail = _texts(index)
        colors, line = theme().colors, option.fontMetrics.height()
        area = option.rect.adjusted(_TEXT_LEFT, MARGIN, 0, 0)
        area.setWidth(self._text_width(index))
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(colors.accent_fill))
        tone, bold = _TONES[outcome], QFont(option.font)
        bold.setBold(True)
        icon(TONE_ICONS[tone], tone).paint(painter, QRect(option.rect.left() + 2, area.top(), 18, line))
        heading = QRect(area)
        for text, font, color in (
            (subject_title(subject), bold, colors.text),
            (machine, option.font, colors.text),
            (detail if outcome == "Passed" else "", option.font, colors.muted),
        ):
            painter.setFont(font)
            painter.setPen(QColor(color))
            metrics = painter.fontMetrics()
            if shown := metrics.elidedText(
                " ".join(text.split()), Qt.TextElideMode.ElideRight, heading.width()
            ):
                painter.drawText(heading, 0, shown)
                heading.setLeft(heading.left() + metrics.horizontalAdvance(shown) + 10)
        if outcome != "Passed":
            painter.setPen(QColor(colors.text))
            painter.drawText(area.adjusted(0, line, 0, 0), _WRAPPED, detail[:_MOST_DETAIL])
        painter.restore()


def _texts(index: Index) -> list[str]:
    return [index.sibling(index.row(), column).data() or "" for column in range(4)]
