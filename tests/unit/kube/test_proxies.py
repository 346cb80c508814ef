import pytest

from nrt_operator.core.values.errors import ApiError
from nrt_operator.kube.proxies import choose_proxy

PROXY = "http://proxy.example:3128"


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("api.example.com", "", False),
        ("api.example.com", "*", True),
        ("api.example.com", "other, Example.com", True),
        ("api.example.com", ".example.com", True),
        ("api.example.com", "*.example.com", True),
        ("example.com", ".example.com", False),
        ("notexample.com", "example.com", False),
        ("api.example.com:6443", "api.example.com:6443", True),
        ("api.example.com:6443", "api.example.com:443", False),
        ("192.0.2.1", "192.0.2.0/24", True),
        ("192.0.2.1", "198.51.100.0/24", False),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("127.0.0.1:6443", "", True),
        ("localhost", "", True),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(monkeypatch, host, no_proxy, direct):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    monkeypatch.delenv("no_proxy", raising=False)
    assert choose_proxy(f"https://{host}") == (None if direct else PROXY)
    assert choose_proxy(f"https://{host}", "http://configured.example") == "http://configured.example"


def test_a_socks_proxy_is_refused_by_name():
    with pytest.raises(ApiError, match=r"a SOCKS proxy \(socks5://\) is not supported"):
        choose_proxy("https://api.example.com", "socks5://user:secret@127.0.0.1:1080")
