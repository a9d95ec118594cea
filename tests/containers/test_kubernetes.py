"""The shipped Job, on the cluster that tests/containers/cluster starts."""

import json
import os
import re

import pytest

from outcomes import IMAGE, LIMITS, ROOT, check_logs, run

MANIFEST = (ROOT / "tools/containers/job.yaml").read_text()
WEAKENINGS = [
    ("allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true", "allowPrivilegeEsc"),
    ("drop: [ALL]", "drop: [NET_RAW]", "unrestricted capabilities"),
    ("runAsNonRoot: true", "runAsNonRoot: false", "runAsNonRoot"),
    ("type: RuntimeDefault", "type: Unconfined", "seccompProfile"),
    ("emptyDir: {}", "hostPath: {path: /nonexistent}", "restricted volume types")]


def kubectl(*words: str, text: str = "") -> str:
    return run("kubectl", "--namespace=restricted", *words, text=text).stdout


def changed(manifest: str, old: str, new: str) -> str:
    assert manifest.count(old) == 1
    return manifest.replace(old, new)


def with_test_image(name: str) -> str:
    manifest = changed(MANIFEST, "\n  name: suites\n", f"\n  name: {name}\n")
    return changed(manifest, "image: localhost/suites:1",
                   f"image: {IMAGE}\n          imagePullPolicy: Never")


def logs_of_job(name: str, manifest: str) -> str:
    """The commands of docs/kubernetes.md."""
    kubectl("create", "-f", "-", text=manifest)
    kubectl("wait", f"job/{name}", "--for=jsonpath={.status.conditions[0].status}=True",
            "--timeout=5m")
    return kubectl("logs", f"--selector=job-name={name}", "--tail=-1", "--ignore-errors")


@pytest.fixture(scope="module", autouse=True)
def namespace() -> None:
    assert "CLUSTER" in os.environ, "these tests use only their own cluster: make test-kubernetes"
    kubectl("create", "namespace", "restricted")
    kubectl("label", "namespace", "restricted", "pod-security.kubernetes.io/enforce=restricted")
    kubectl("wait", "--for=create", "serviceaccount/default", "--timeout=2m")


def test_the_manifest_is_accepted_without_a_warning() -> None:
    kubectl("create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-",
            text=MANIFEST)


@pytest.mark.parametrize("old, new, cause", WEAKENINGS)
def test_a_weakened_manifest_gets_no_pod(old: str, new: str, cause: str) -> None:
    """The API server only warns about such a Job, and then refuses each of its pods."""
    name = f"weakened-{WEAKENINGS.index((old, new, cause))}"
    kubectl("create", "-f", "-", text=changed(with_test_image(name), old, new))
    events = "events", f"--field-selector=involvedObject.name={name},reason=FailedCreate"
    watch = "kubectl", "--namespace=restricted", "get", *events, "--watch", "-o=name"
    run("bash", "-c", 'read -r -t 120 < <(exec "$@" 2>&1); found=$?; kill $!; exit $found', "-",
        *watch)
    message = kubectl("get", *events, "-o=jsonpath={.items[0].message}")
    assert 'forbidden: violates PodSecurity "restricted' in message and cause in message
    assert kubectl("get", "pods", f"--selector=job-name={name}", "-o=name") == ""
    kubectl("delete", "job", name)


def test_the_job_spreads_the_suites_and_gathers_their_results() -> None:
    manifest = with_test_image("suites")
    for limit in LIMITS:
        manifest, count = re.subn(limit.partition("=")[0] + "=.*", limit, manifest)
        assert count == 1
    check_logs(logs_of_job("suites", manifest))
    status = json.loads(kubectl("get", "job", "suites", "-o=json"))["status"]
    assert status["completedIndexes"] == "0-2" and "failed" not in status


def test_the_pod_is_restricted_and_stile_works_in_it() -> None:
    script = "stile doctor && cat /proc/self/status /proc/self/mounts"
    manifest = changed(with_test_image("doctor"), "[run-suites, /suites]", f"[sh, -c, '{script}']")
    logs = logs_of_job("doctor", changed(manifest, "completions: 3", "completions: 1"))
    for fact in "Uid:\t10001\t", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2":
        assert fact in logs
    assert " / overlay ro," in logs


def test_the_suites_of_a_failed_job_count_as_failed() -> None:
    manifest = changed(with_test_image("broken"), 'value: "3"', 'value: "none"')
    logs = logs_of_job("broken", changed(manifest, "completions: 3", "completions: 1"))
    report = run(ROOT / "tools/containers/gather.py", text=logs, status=2)
    assert report.stderr.count("SHARDS must be the number of pods") == 2  # it was retried once
