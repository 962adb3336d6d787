"""A Login Enterprise load test, driven through its API."""

import json
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from patchcost.drivers.lab import Target
from patchcost.errors import (
    BadInput,
    ChangedIdentity,
    LoginRefused,
    PatchCostError,
    TimedOut,
    UnknownIdentity,
)
from patchcost.formats import login_enterprise
from patchcost.formats.login_enterprise import LOGON_METRICS, LoadTestRun, Timing
from patchcost.formats.login_vsi import VSIMAX
from patchcost.formats.reading import Measurement
from patchcost.formats.text import decode
from patchcost.model.evidence import Check
from patchcost.model.machine import Credential
from patchcost.model.remedies import EditStudy, ReplaceSecret, mended_by, with_remedies
from patchcost.model.sample import LOGON, USERS, Sample
from patchcost.transports.tls import TlsServer, parse_fingerprint
from patchcost.validation import Form, validated
from patchcost.workloads.fields import ADVANCED, Timeout
from patchcost.workloads.login_enterprise_api import Appliance
from patchcost.workloads.remote import GRACE_S, tried
from patchcost.workloads.workload import RawOutput, Workload, WorkloadContext

_KEPT = ("measurementId", "duration", "timestamp")
"""Of a measurement. The rest names accounts and launchers, which a bundle has no need of."""
_TO_FINGERPRINT = EditStudy("Test", "fingerprint")


class LoginEnterpriseParams(Form):
    address: str = Field(
        min_length=1, description="The appliance, such as login.example or login.example:8443"
    )
    test: str = Field(min_length=1, description="The load test's name or id")
    fingerprint: str = Field("", description="Its certificate's SHA-256, unless an authority vouches for it")
    seconds: float = Field(3600, gt=0, title="Expected duration (s)", json_schema_extra=ADVANCED)
    poll_s: float = Field(10, ge=0.01, le=600, title="Ask for news every (s)", json_schema_extra=ADVANCED)
    timeout_s: Timeout = 4 * 3600

    @field_validator("address")
    @classmethod
    def _host_and_port(cls, address: str) -> str:
        parts = urlsplit(address.strip() if "//" in address else f"//{address.strip()}")
        if parts.scheme not in ("", "https") or not parts.hostname or "@" in parts.netloc or parts.port == 0:
            raise ValueError("give the appliance's name, with or without https:// and a port")
        return parts.netloc.lower()

    @field_validator("fingerprint")
    @classmethod
    def _sha256(cls, fingerprint: str) -> str:
        try:
            return fingerprint and parse_fingerprint(fingerprint)
        except BadInput as error:
            raise ValueError(str(error)) from None

    @property
    def credential(self) -> Credential:
        """Tied to the certificate too, so that someone else's study cannot send a stored token elsewhere."""
        pin = f" ({self.fingerprint})" if self.fingerprint else ""
        return Credential(f"{self.address}{pin}", "login", "Login Enterprise's API token", uses_password=True)


def _connect(params: LoginEnterpriseParams, target: Target) -> tuple[Appliance, str]:
    """The appliance and its version."""
    parts = urlsplit(f"//{params.address}")
    server = TlsServer(params.address, parts.hostname or "", parts.port or 443, params.fingerprint)
    appliance = Appliance(server, target.lab.secrets.get(params.credential))
    try:
        return appliance, appliance.version()
    except UnknownIdentity as error:
        refusal = BadInput(
            f"No trusted CA has signed the certificate of {server}, whose SHA-256 is {error.fingerprint}. "
            "Compare that with the appliance's, then give it as the workload's 'fingerprint'."
        )
        raise with_remedies(refusal, _TO_FINGERPRINT) from None


def _logons(measurements: Sequence[dict[str, Any]]) -> list[Sample]:
    timings = validated(list[Timing], measurements, "Login Enterprise's measurements")
    return [
        Sample("", LOGON, timing.timestamp.timestamp(), timing.duration)
        for timing in timings
        if timing.measurement_id == login_enterprise.LOGON and timing.timestamp and timing.duration
    ]


def _follow(
    params: LoginEnterpriseParams, appliance: Appliance, run_id: str, context: WorkloadContext
) -> dict[str, Any]:
    """The finished run. An appliance that is briefly silent does not end an hour's test."""
    start, seen = time.monotonic(), 0

    def news() -> tuple[dict[str, Any], list[dict[str, Any]]]:
        return appliance.test_run(run_id), list(appliance.session_measurements(run_id, seen))

    while (elapsed_s := time.monotonic() - start) < params.timeout_s:
        reply, fresh = context.cancel.wait_for(
            news, GRACE_S, "Login Enterprise stopped answering", params.poll_s
        )
        run = validated(LoadTestRun, reply, "Login Enterprise's test run")
        seen += len(fresh)
        context.emit(_logons(fresh))
        if run.state == "completed" and (run.statistics_ready or run.result != "completed"):
            return reply
        if run.state in ("rampingUp", "running") and run.active_session_count is not None:
            context.emit([Sample("", USERS, time.time(), run.active_session_count)])
        context.progress(f"Login Enterprise: {run.state}", min(1, elapsed_s / params.seconds))
        context.cancel.sleep(params.poll_s)
    raise TimedOut(
        f"The Login Enterprise test was stopped after {params.timeout_s:g} s. Raise 'Give up after' (timeout_s)."
    )


class LoginEnterprise(Workload[LoginEnterpriseParams]):
    kind = "login_enterprise"
    title = "Login Enterprise"
    description = "Starts a load test on your appliance, and fetches VSImax, EUX and logon times."
    params = LoginEnterpriseParams

    def credentials(self, params: LoginEnterpriseParams) -> Sequence[Credential]:
        return [params.credential]

    def metrics(self, params: LoginEnterpriseParams) -> Sequence[str]:
        return [VSIMAX, "EUX", "logon_time_s"]

    def estimate_s(self, params: LoginEnterpriseParams) -> float:
        return params.seconds

    def commands(self, params: LoginEnterpriseParams, target: Target) -> Sequence[str]:
        return [f"Start the load test '{params.test}' at https://{params.address}"]

    def preflight(self, params: LoginEnterpriseParams, target: Target) -> Sequence[Check]:
        def probe() -> str:
            with (
                mended_by(ReplaceSecret(params.credential), when=LoginRefused),
                mended_by(_TO_FINGERPRINT, when=ChangedIdentity),
            ):
                appliance, version = _connect(params, target)
                appliance.load_test(params.test)
            return f"Version {version} at {params.address} has the load test '{params.test}'."

        return [tried(target, self.title, probe)]

    def run(
        self, params: LoginEnterpriseParams, targets: Sequence[Target], context: WorkloadContext
    ) -> Sequence[RawOutput]:
        appliance, version = _connect(params, targets[0])
        test = appliance.load_test(params.test)
        run_id = appliance.start(test)
        try:
            reply = _follow(params, appliance, run_id, context)
        except BaseException:
            try:
                appliance.stop(test)
            except PatchCostError as error:
                context.progress(f"Stop the test '{params.test}' in Login Enterprise yourself. {error}", None)
            raise
        # From the start again, since measurements that arrive late shift the pages.
        everything = context.cancel.wait_for(
            lambda: [list(appliance.session_measurements(run_id))],
            GRACE_S,
            "Login Enterprise stopped answering",
        )[0]
        kept = [
            {key: measurement.get(key) for key in _KEPT}
            for measurement in everything
            if measurement.get("measurementId") in LOGON_METRICS
        ]
        reply.pop("testRunConfigurationSnapshot", None)  # it may hold a connector's command line
        return [RawOutput("", json.dumps(reply | {"measurements": kept}).encode(), "json", version)]

    def parse(self, params: LoginEnterpriseParams, data: bytes) -> Sequence[Measurement]:
        reading = login_enterprise.parse(decode(data))
        if not reading.measurements:
            raise BadInput(f"The test run has no scores. {' '.join(reading.notes)}")
        return reading.measurements


WORKLOADS = [LoginEnterprise()]
