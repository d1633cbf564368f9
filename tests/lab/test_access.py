"""Real ResourceManagers that require a user name, require Kerberos over HTTPS, or fail over."""

import subprocess
import sys
from contextlib import ExitStack, closing, suppress

import pytest

from lab.kerberos import start_kdc
from lab.processes import find_free_port, wait_until
from lab.yarn import start_resource_manager
from phasecast.collectors.masters import MasterPoller
from phasecast.collectors.resource_manager import Access, ResourceManager
from phasecast.collectors.url import parse_service_url
from phasecast.schemas.errors import PhasecastError
from tests.support.commands import make_certificate, parse_json_lines, run_phasecast, run_shell

pytestmark = pytest.mark.lab

AUTHENTICATION_SETTINGS = {
    "hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer",
    "hadoop.http.authentication.simple.anonymous.allowed": "false",
}


def wait_for_response(manager):
    def fetch_gauges():
        with suppress(PhasecastError):
            return manager.fetch_gauges(0)

    wait_until(fetch_gauges, "the ResourceManager", 60)


def run_collector(url, *options, fails=False):
    return run_phasecast(
        "collect", "yarn", "--url", url, "--cluster=c", "--stdout", *options, fails=fails
    )


def poll_unknown_master(url, access):
    """Poll an application that does not exist through the proxy, and return `unavailable`."""
    with closing(MasterPoller("c", access, 20, None)) as poller:
        poller.set_apps(
            {"application_1_0001": "SPARK"}, parse_service_url(url, "url"), follow=False
        )
        [report] = poller.pop_reports(sys.maxsize)
    return report.unavailable


def test_simple_authentication_requires_a_user_name(tmp_path):
    with start_resource_manager(tmp_path, AUTHENTICATION_SETTINGS) as cluster:
        wait_for_response(ResourceManager([cluster.url], "c", Access(user="ops")))
        gauges = parse_json_lines(run_collector(cluster.url, "--user=ops"))[0]
        assert gauges["containers_allocated_total"] == 0
        assert "give --user" in run_collector(cluster.url, fails=True).stderr


def test_kerberos_over_https_requires_a_ticket_and_a_trusted_certificate(tmp_path, monkeypatch):
    make_certificate(tmp_path)
    run_shell(
        "openssl pkcs12 -export -in cert -inkey key -out store -passout pass:secret", tmp_path
    )
    address = f"localhost:{find_free_port()}"
    settings = AUTHENTICATION_SETTINGS | {
        "hadoop.http.authentication.type": "kerberos",
        "hadoop.http.authentication.kerberos.principal": "HTTP/localhost@LAB.TEST",
        "hadoop.http.authentication.kerberos.keytab": tmp_path / "keytab",
        "yarn.http.policy": "HTTPS_ONLY",
        "yarn.resourcemanager.webapp.https.address": address,
        "ssl.server.keystore.type": "pkcs12",
        "ssl.server.keystore.location": tmp_path / "store",
        "ssl.server.keystore.password": "secret",
    }
    url, ca_option = f"https://{address}", f"--ca-file={tmp_path / 'cert'}"
    with ExitStack() as stack:
        for name, value in stack.enter_context(
            start_kdc(tmp_path, "ops", "HTTP/localhost")
        ).items():
            monkeypatch.setenv(name, value)
        stack.enter_context(start_resource_manager(tmp_path, settings))
        wait_for_response(
            ResourceManager([url], "c", Access(kerberos=True, ca_file=tmp_path / "cert"))
        )
        gauges = parse_json_lines(run_collector(url, "--kerberos", ca_option))[0]
        assert gauges["running_containers"] == 0
        access = Access(kerberos=True, ca_file=tmp_path / "cert")
        assert poll_unknown_master(url, access) == "starting"  # authenticated, and not found
        assert poll_unknown_master(url, Access(ca_file=tmp_path / "cert")) == "forbidden"
        assert "certificate" in run_collector(url, "--kerberos", fails=True).stderr
        run_shell("kdestroy", tmp_path)
        assert "kinit" in run_collector(url, "--kerberos", ca_option, fails=True).stderr


def test_client_follows_a_failover(tmp_path):
    services = ("", "scheduler.", "resource-tracker.", "admin.", "webapp.", "webapp.https.")
    ha_settings = {
        f"{service}address.{name}": f"127.0.0.1:{find_free_port()}"
        for service in services
        for name in "ab"
    }
    ha_settings |= {
        "ha.enabled": "true",
        "ha.rm-ids": "a,b",
        "ha.automatic-failover.enabled": "false",
    }
    manager = ResourceManager([ha_settings[f"webapp.address.{name}"] for name in "ab"], "c")

    def start_ha_manager(name):
        settings = ha_settings | {"ha.id": name, "cluster-id": "lab"}
        return start_resource_manager(
            tmp_path / name, {f"yarn.resourcemanager.{k}": v for k, v in settings.items()}
        )

    with start_ha_manager("a") as first, start_ha_manager("b"):
        admin = first.build_java_command("yarn.client.cli.RMAdminCLI")
        for name in "ab":
            with pytest.raises(PhasecastError):
                manager.fetch_gauges(0)
            wait_until(
                lambda name=name: (
                    not subprocess.run([*admin, "-transitionToActive", name]).returncode
                ),
                name,
            )
            wait_for_response(manager)
            subprocess.run([*admin, "-transitionToStandby", name], check=True)
        with pytest.raises(PhasecastError, match=r"HTTP 307|no valid response"):
            manager.fetch_gauges(0)
