"""The last question before a study starts on machines that the wizard chose."""

from collections.abc import Mapping, Sequence

from PySide6.QtWidgets import QWidget

from patchcost.model.machine import Machine
from patchcost.wording import counted
from patchcost_ui.desktop.dialogs import Dialog
from patchcost_ui.desktop.fitting import Flexible
from patchcost_ui.desktop.lists import Cell, TableModel, natural, table_view
from patchcost_ui.desktop.phrases import TYPE_ICONS, system_of
from patchcost_ui.desktop.widgets import Label, explained


def _cell(row: tuple[str, Machine], place: int) -> Cell:
    role, machine = row
    if place == 0:
        return Cell(machine.name, TYPE_ICONS[machine.type], "accent")
    return Cell((role, system_of(machine), machine.parent, machine.folder)[place - 1])


class GuessedMachinesDialog(Dialog):
    """Lists every one of `guessed`, which is by role. Enter does not accept them."""

    def __init__(self, parent: QWidget, guessed: Mapping[str, Sequence[Machine]]) -> None:
        super().__init__(parent, "Are these lab machines?", "Start on these", width=760)
        explained(self, "window.md#roles-that-are-filled-in")
        rows = [
            (role, machine)
            for role, machines in guessed.items()
            for machine in sorted(machines, key=lambda machine: natural(machine.name))
        ]
        model = TableModel(("Machine", "Role", "System", "Runs on", "Folder"), _cell)
        model.set_rows(rows)
        text = (
            f"PatchCost filled in {counted(len(rows), 'machine')} that you did not select, and cannot tell the "
            "lab from production. The study may restart them, change them and put them under load. "
            "To choose others, cancel and go to the Machines step."
        )
        self.add(Label(text), Flexible(table_view("Machines filled in", model, (180, 100, 160, 130)), 320))
        self.action.setDefault(False)
        self.open()
