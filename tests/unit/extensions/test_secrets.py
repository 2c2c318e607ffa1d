"""Damaged credentials stay out of the messages. tests/e2e/default/awx looks for them in whole jobs."""

import base64

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.modules import usage_info

from tests.support import awx
from tests.support.gateway import MARKER, kubeconfig


def test_the_message_for_a_mistake_quotes_no_credential(server, gateway, tmp_path, monkeypatch):
    def file(content):
        return server.inject(awx.KUBECONFIG, {"kubeconfig": content})[0], {}

    def bearer(token=MARKER, host=gateway.url):
        return server.inject(awx.BEARER, {"host": host, "bearer_token": token, "ssl_ca_cert": gateway.ca})[0], {}

    def prometheus(**settings):
        return {}, {
            f"prometheus_{key}": value
            for key, value in {"url": gateway.url, "ca_cert": str(tmp_path / "ca.crt"), **settings}.items()
        }

    with_login, sound = gateway.url.replace("//", f"//sre:{MARKER}%21@"), kubeconfig(tmp_path, gateway.url)
    cases = [
        (bearer(), "refused the credentials"),
        (bearer(f"{MARKER}\nfolded"), "is not one line"),
        (bearer(host=with_login), "must hold no password"),
        (file(kubeconfig(tmp_path, gateway.url, f"{MARKER}\n")), "refused the credentials"),
        (file(kubeconfig(tmp_path, gateway.url, f"{MARKER}\nfolded")), "is not one line"),
        (file(kubeconfig(tmp_path, with_login)), "must hold no password"),
        (file(sound.replace(MARKER, f"{MARKER}: [")), "is not valid"),
        (file(MARKER), "is not valid"),
        (({"KUBECONFIG": sound}, {}), "must be a file's path"),
        (({"KUBECONFIG": base64.b64encode(sound.encode()).decode()}, {}), "must be a file's path"),
        (prometheus(url=with_login), "answered 401: (hidden) and"),
        (prometheus(token=f"{MARKER}\nfolded"), "must be one line"),
        (prometheus(headers=f"X-Api-Key: {MARKER}"), "must be a map"),
        (prometheus(headers={f"X-Api-Key:{MARKER}": None}), "is not a header's name"),
    ]
    wrong = []
    for (environment, settings), expected in cases:
        with monkeypatch.context() as patched, pytest.raises(FleetError) as raised:
            for name, value in environment.items():
                patched.setenv(name, value)
            usage_info.work({"settings": settings}, False)
        wrong += [str(raised.value)] if MARKER in str(raised.value) or expected not in str(raised.value) else []
    assert wrong == []
