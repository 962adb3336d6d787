"""The legs of the tour. Each begins with a new window on an empty data folder."""

import json

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QApplication

from patchcost.errors import BadInput, UnknownIdentity
from patchcost.model.machine import Credential, Machine
from patchcost.operations.first_run import add_practice_lab
from patchcost.operations.practice_vdi import add_practice_vdi
from patchcost.operations.searching import starting_search
from patchcost.platforms.practice.world import HOST, VMS, World
from patchcost_ui.desktop.charts.detachable import ChartWindow
from patchcost_ui.desktop.dialogs import show_error
from patchcost_ui.desktop.identity import ask_to_approve
from patchcost_ui.desktop.studies.guessed_machines import GuessedMachinesDialog
from tests.lab import searches
from tests.lab.made_up_runs import ramp_study
from tests.lab.practice import PTI
from tests.lab.running import run_alone, run_study

VM = VMS[0]


def chart_window(tour):
    def shown():
        windows = QApplication.topLevelWidgets()
        return [window for window in windows if isinstance(window, ChartWindow) and window.isVisible()]

    return tour.wait(shown, "the window of the charts")[0]


def first_visit(tour, lab):
    for place in "Welcome", "Inventory", "Run", "Results", "Fleet":
        tour.go(place)
        tour.stop(f"{place}, empty")
    for entry in "Keyboard shortcuts", "About PatchCost", "Notifications":
        tour.menu(entry)
        tour.stop_at_dialog(entry)
    tour.menu("Manual")
    tour.stop("Manual", manual := tour.find("Manual"))
    manual.close()
    show_error(tour.window, "A long failure", BadInput("\n".join(["The server said no."] * 60)))
    tour.stop_at_dialog("A long failure")
    identity = UnknownIdentity("vc", "vc.example", ":".join(["AB"] * 32))
    ask_to_approve(tour.window, identity, print, lambda: None)
    tour.stop_at_dialog("Fingerprint")
    context = tour.window.context
    login = Credential("vc.example", user="root", uses_password=True)
    context.read("Logging in", lambda *_: context.secrets.get(login), print)
    tour.stop_at_dialog("Password")


def inventory(tour, lab):
    add_practice_lab(lab)
    run_alone(lab, [VM], settings={"linux.cmdline": "nopti"}, cold_boot=True)
    tour.pick_machines(HOST, VM)
    tour.pick_machines(VM)
    tour.fill({"Search the inventory": ""})
    tour.stop_at_tabs("Inventory")
    tour.click("Undo the last step")
    tour.stop_at_dialog("Undo")
    tour.click("Add machine")
    for kind in "linux", "vsphere", "windows":
        tour.fill({"Kind": kind})
        tour.unfold()
        tour.stop(f"Add a machine, {kind}")
    tour.dialog.reject()
    tour.click("Logins")
    tour.stop_at_dialog("Logins")
    tour.select("Machines", VM)
    for entry in "Edit", "Share a login", "Check the connection", "Attach", "Remove":
        tour.menu(entry)
        tour.stop_at_dialog(entry)


def steps_alone(tour, lab):
    add_practice_lab(lab)
    tour.pick_machines(VM)
    for step, key in ("Patch", "linux.packages"), ("Configure", "linux.cmdline"), ("Test", "ramp"):
        tour.click(step)
        tour.find("Choices")
        tour.stop(f"{step} alone, choosing")
        tour.select("Choices", key)
        tour.click("Choose")
        tour.find("Review")
        tour.stop_at_dialog(f"{step} alone")
    tour.click("Cold boot")
    tour.stop("Cold boot alone")
    tour.click("Review")
    tour.stop_at_dialog("Cold boot alone, review")
    tour.click("Monitor")
    window = chart_window(tour)
    tour.wait(lambda: window.charts.panes and window.charts.panes[0].traces, "a curve")
    tour.stop("Monitor", window)
    window.close()


def wizard(tour, lab):
    add_practice_lab(lab)
    tour.go("Studies")
    tour.select("Studies and templates", "mds-vdi")
    tour.stop("Studies")
    tour.use_template("mds-vdi")
    tour.step("Patch", "ESXi patch")
    tour.step("Configure", "SCAv2")
    tour.stop_at_tabs("MDS study")
    tour.step("Question")
    tour.click("Published figures")
    tour.stop_at_dialog("Published figures")
    tour.step("Test")
    tour.unfold()
    tour.stop("MDS study, Test, every option")
    tour.click("Vary by scenario")
    tour.stop_at_dialog("Vary by scenario")
    desktops = [Machine(f"desktop-{n}", "vm", "windows", parent="esx1", folder="VDI/Lab") for n in range(40)]
    GuessedMachinesDialog(tour.window, {"desktops": desktops})
    tour.stop_at_dialog("Machines that were filled in")


def run(tour, lab):
    """A guided run, which waits at its first question."""
    tour.click("Try the practice lab")
    tour.find("Steps")
    tour.step("Machines")
    tour.stop("Practice study, Machines")
    tour.review(guided=True, quick_look=True)
    tour.stop_at_tabs("Practice study, Review", besides=[tour.find("Steps")])
    tour.start(guided=True, quick_look=True)
    tour.wait(lambda: any(button.isEnabled() for button in tour.all("Continue")), "a question")
    tour.wait(lambda: tour.all("Chart of Write IOPS"), "the charts")
    tour.stop_at_tabs("Guided run")
    tour.click("Stop")
    tour.stop_at_dialog("Stop the run")


def finished_run(tour, lab):
    add_practice_lab(lab)
    finished = run_study(lab, PTI, guests=[VM])
    tour.window.context.show_run(finished.id)
    tour.find("Run state")
    tour.stop_at_tabs("Finished run")
    tour.click("Move the charts to their own window")
    tour.stop("Detached charts", window := chart_window(tour))
    window.close()
    tour.click("See the result")
    tour.find("The answer")
    tour.stop_at_tabs("Practice result")
    tour.menu("Rerun on my machines")
    tour.find("Next")
    tour.stop("Rerun")
    tour.click("Next")
    tour.stop_at_dialog("Rerun, review")


def results(tour, lab):
    ramp_study(lab.home, blocks=1)
    tour.window.context.show_result(ramp_study(lab.home, blocks=2).info.id)
    tour.find("The answer")
    tour.stop_at_tabs("MDS result")
    for entry in "Notes", "Compare with another run", "A chart as PNG or SVG", "Bundle for a colleague":
        tour.menu(entry)
        tour.stop_at_dialog(entry)
    for tab, name in ("Curves", "Set range"), ("Evidence", "Attach findings"):
        tour.tab("Parts of the result", tab)
        tour.click(name)
        tour.stop_at_dialog(name)
    QGuiApplication.clipboard().setText("metric\tbefore\tafter\nUsers per host\t160\t120")
    tour.menu("Paste a table")
    tour.wait(lambda: tour.find("Compare").isEnabled(), "the table to be read")
    tour.stop_at_dialog("Paste a table")
    files = [lab.home.folder("scratch") / f"{name}-1.json" for name in ("before", "after")]
    for file in files:
        copies = [{"operations": 1000, "cpu_s": 1, "wall_s": 1}]
        file.write_text(json.dumps({"patchcost_benchmark": 1, "kind": "cpu", "copies": copies}))
    tour.drop(*files)
    tour.stop_at_dialog("Result files")


def fleet(tour, lab):
    added = add_practice_vdi(lab.inventory)
    tour.window.context.show_forecast(added.study_run)
    tour.click("Write a brief")
    tour.stop_at_dialog("Brief")
    tour.tab("Parts of the fleet", "Estimate")
    tour.fill({"Flaw": "mds"})
    tour.stop_at_tabs("Fleet")
    tour.tab("Parts of the fleet", "History")
    tour.click("Read from Prometheus")
    tour.stop_at_dialog("Prometheus")
    tour.window.context.show_result(added.pilot_run)
    tour.find("The answer")
    tour.stop("Pilot's result")


def search(tour, lab):
    add_practice_lab(lab)
    with World(lab.home).boxes() as boxes:
        boxes[VM].disk["cmdline"] = boxes[VM].running["cmdline"] = "mitigations=off"
    tour.go("Studies")
    tour.click("Cheapest safe configuration")
    tour.click("New search")
    tour.select("Machines to choose from", VM)
    tour.fill({"Must be closed": "Meltdown"})
    tour.stop("New search")
    tour.click("Review")
    tour.find("Start")
    tour.stop_at_dialog("New search, review")
    job = starting_search(searches.review(lab, ["Meltdown"], screening_trials=2), lab)
    searches.follow(lab, job.model_copy(update={"hours": 0}))  # which stops for want of time
    tour.click("Resume")
    tour.stop_at_dialog("Resume a search")
    searches.resume_search(lab, hours=1)
    tour.find("Apply")
    tour.stop("Search")
    tour.click("Apply")
    tour.stop_at_dialog("Apply a search")


LEGS = {
    leg.__name__: leg
    for leg in (first_visit, inventory, steps_alone, wizard, run, finished_run, results, fleet, search)
}
