"""Numbers, times and machines in the window's words."""

import time
from datetime import datetime

from patchcost.drivers.registry import platform_title
from patchcost.model.machine import Machine
from patchcost.wording import duration, key_label

TYPE_ICONS = {
    "manager": "sitemap-outline",
    "cluster": "server-network",
    "host": "server",
    "vm": "monitor",
    "datastore": "database-outline",
}

_CHOICE_TITLES = {
    "": "Not set",
    "auto": "Automatic",
    "winrm": "WinRM over HTTPS",
    "winrm_http": "WinRM over HTTP",
    "hypervisor": "The hypervisor",
    "ntlm": "NTLM",
    "configured": "As the machine is set up",
    "windows_update": "Windows Update",
    "wsus": "WSUS",
    "refuse": "Do not start",
    "simulate": "Simulate the users",
    "skip": "Leave this test out",
    "wall": "Wall time",
    "tcp": "TCP",
    "udp": "UDP",
    "fileio": "File I/O",
    "randrw": "Random, mixed",
    "randread": "Random reads",
    "randwrite": "Random writes",
    "rw": "Sequential, mixed",
    "read": "Sequential reads",
    "write": "Sequential writes",
    "tpcb-like": "TPC-B-like",
}


def choice_title(value: object) -> str:
    """One of a field's fixed values, as its list shows it."""
    return _CHOICE_TITLES.get(str(value)) or key_label(str(value))


def ago(moment: float) -> str:
    seconds = time.time() - moment
    if 0 <= seconds < 86400:
        return "just now" if seconds < 90 else f"{duration(seconds)} ago"
    return f"on {datetime.fromtimestamp(moment).astimezone():%Y-%m-%d %H:%M}"


def system_of(machine: Machine) -> str:
    return str(machine.facts.get("os") or platform_title(machine.platform))
