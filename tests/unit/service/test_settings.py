import codecs

import pytest

from nrt_operator.agent.settings import AgentSettings
from nrt_operator.core.values.errors import NrtError
from nrt_operator.service.settings import load_settings

YAML = "sleepInterval: 5s\npodsFingerprint: false\nexcludeList:\n  '*': [memory]\n"
JSON = '{\n\t"sleepInterval": "5s",\n\t"podsFingerprint": false,\n\t"excludeList": {"*": ["memory"]}\n}'
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.fixture
def load(tmp_path):
    def load(content, flags=None, environ=None):
        path = tmp_path / "nrt.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(AgentSettings, flags or {}, environ or {}, path)

    return load


@pytest.mark.parametrize(
    "content",
    [
        YAML,
        JSON,
        codecs.BOM_UTF8 + YAML.encode(),
        codecs.BOM_UTF8 + JSON.encode(),
        YAML.encode("utf-16"),
        YAML.replace("\n", "\r\n"),
        f"# A comment\n---\n{YAML}\n---\n",
    ],
    ids=["yaml", "json", "bom", "json-bom", "utf-16", "crlf", "comments"],
)
def test_a_config_file_reads_the_same_however_it_was_saved(load, content):
    assert load(content) == AgentSettings(sleep_interval=5, pods_fingerprint=False, exclude_list={"*": ["memory"]})


@pytest.mark.parametrize("content", ["", "# Nothing\n", "{}", "null", "excludeList:\nkubelet:\n"])
def test_an_empty_config_file_gives_the_defaults(load, content):
    assert load(content) == AgentSettings()


def test_flags_override_the_environment_which_overrides_the_file(load):
    names = [
        load("nodeName: file", flags, environ).node_name
        for flags, environ in [({}, {}), ({}, {"NODE_NAME": "env"}), ({"node_name": "flag"}, {"NODE_NAME": "env"})]
    ]
    assert names == ["file", "env", "flag"]


def test_rtes_config_file_works(load):
    settings = load(
        "kubelet: {topologyManagerPolicy: restricted, topologyManagerScope: pod}\n"
        "resourceExclude: {'*': [a], here: [b], elsewhere: [c]}\n"
        "podExclude: [{namespacePattern: kube-*, namePattern: '*'}]\n"
    )
    assert (settings.topology_manager_policy, settings.topology_manager_scope) == ("restricted", "pod")
    assert settings.options("here").excluded_resources == {"a", "b"}
    assert settings.ignored == ["podExclude"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sleepIntervall: 5s", "unknown key 'sleepIntervall'; did you mean sleepInterval?"),
        ("sleep-interval: 5s", "did you mean sleepInterval?"),
        ("kubelet: {topologyPolicy: none}", "did you mean kubelet.topologyManagerPolicy?"),
        ("sleepInterval: 60", "sleepInterval: '60' is not a duration"),
        ("port: http", "port: expected a whole number from 0 to 65535"),
        ("informerMode: shared", "did you mean Shared?"),
        ("oneshot: maybe", "oneshot: expected true or false"),
        ("excludeList: {'*': memory}", "excludeList: expected a list"),
        ("sysfs: [a]", "sysfs: expected text"),
        ("port: 1\nport: 2", "'port' appears twice"),
        ("excludeList: {}\nresourceExclude: {}", "the same setting"),
        ("- a list", "key: value"),
        ("port: 1\n---\nport: 2", "2 YAML documents"),
        ("port:\xa01\noneshot: true", r"line 2, near 'port:\xa01 oneshot: true'"),
        (b"nodeName: \xe9", "UTF-8"),
        pytest.param("#" * (2**20 + 1), "limit of 1MiB", id="too large"),
        pytest.param(BOMB, "aliases", id="alias bomb"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_config_file_is_named_with_its_fault(load, content, message):
    with pytest.raises(NrtError, match=r"nrt\.yaml") as caught:
        load(content)
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)
