"""Reads the kubelet's configuration from its files, and from the flags that kubeadm keeps."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from nrt_operator.core.accounting.feature_gates import RELEVANT_GATES
from nrt_operator.core.accounting.snapshot import TOPOLOGY_POLICIES, TOPOLOGY_SCOPES, KubeletConfig
from nrt_operator.core.values.errors import KubeletConfigError, ParseError, quote
from nrt_operator.core.values.shape import integer_key, mapping
from nrt_operator.sources.files import MIB, read_bytes, read_first_document
from nrt_operator.sources.node_files import LOCAL_FILES, NodeFiles

FLAGS_FILE = "kubeadm-flags.env"

_KIND = "KubeletConfiguration"
_FLAGS_VARIABLE = "KUBELET_KUBEADM_ARGS"
_POLICY, _GATES = "topologyManagerPolicy", "featureGates"
_TEXT_FLAGS = {
    "topology-manager-policy": _POLICY,
    "topology-manager-scope": "topologyManagerScope",
    "cpu-manager-policy": "cpuManagerPolicy",
    "memory-manager-policy": "memoryManagerPolicy",
}
_MAP_FLAGS = {
    "topology-manager-policy-options": "topologyManagerPolicyOptions",
    "cpu-manager-policy-options": "cpuManagerPolicyOptions",
    "feature-gates": _GATES,
}

Flags = Mapping[str, Sequence[str]]  # Each flag's values, in the order given


def read_flags(path: Path, files: NodeFiles) -> Flags:
    """The kubelet's flags, from the environment file that kubeadm writes."""
    try:
        lines = shlex.split(read_bytes(path, MIB, files).decode("utf-8-sig"), comments=True)
        variables = dict(line.split("=", 1) for line in lines if "=" in line)
        words = shlex.split(variables[_FLAGS_VARIABLE])
    except KeyError as error:
        raise KubeletConfigError(f"{path} doesn't set {_FLAGS_VARIABLE}") from error
    except ValueError as error:
        raise KubeletConfigError(f"can't read {path}: {error}") from error
    except ParseError as error:
        raise KubeletConfigError(str(error)) from error
    if any(line.startswith("-") for line in lines):
        raise KubeletConfigError(f"{path} has flags outside the quotes of {_FLAGS_VARIABLE}")
    flags = defaultdict(list)
    for word, following in pairwise([*words, ""]):
        if word.startswith("--"):
            name, has_value, value = word[2:].partition("=")
            flags[name.replace("_", "-")].append(value if has_value else following)
    return dict(flags)


def drop_in_folder(path: Path | None, drop_in_dir: Path | None, files: NodeFiles) -> Path | None:
    """`path` is the main file, with drop-ins in `<path>.d`, or itself a folder of drop-ins."""
    if drop_in_dir or not path:
        return drop_in_dir
    status = files.status(path)
    return path if status and status.is_folder else Path(f"{path}.d")


def find_config_files(path: Path | None, drop_in_dir: Path | None, files: NodeFiles = LOCAL_FILES) -> list[Path]:
    """In rising order of precedence."""
    try:
        status, folder = files.status(path) if path else None, drop_in_folder(path, drop_in_dir, files)
        found = [path] if path and status and not status.is_folder else []
        found += files.drop_ins(folder) if folder else []
    except OSError as error:
        raise KubeletConfigError(f"can't read {error.filename}: {error.strerror}") from error
    if not found:
        raise KubeletConfigError(f"there is no config at {path or drop_in_dir}")
    return found


def read_config_files(paths: Sequence[Path], files: NodeFiles, flags: Flags | None) -> KubeletConfig:
    """Merges the files, each a JSON merge patch on those before it, and lays the flags over them.

    `flags` is None if they can't be seen. See mergeKubeletConfigurations in cmd/kubelet/app/server.go.
    """
    merged: dict[str, Any] = {}
    for path in paths:
        try:
            content = read_first_document(path, files=files)
        except ParseError as error:
            raise KubeletConfigError(str(error)) from error
        try:
            if not isinstance(content, dict) or content.get("kind") != _KIND:
                raise ParseError(f"it lacks `kind: {_KIND}`")
            for key, value in content.items():
                both_maps = isinstance(value, dict) and isinstance(merged.get(key), dict)
                merged[key] = merged[key] | value if both_maps else value
            parse_config(merged)  # So that an error names the file that has it
        except ParseError as error:
            raise KubeletConfigError(f"{path}: {error}") from error
    if flags is None and not merged.get(_POLICY):
        raise KubeletConfigError(f"{paths[0]} doesn't name {_POLICY}, and a flag that the agent can't see may set it")
    try:
        return parse_config(merged | _as_config(flags or {}, merged))
    except ParseError as error:
        raise KubeletConfigError(f"{FLAGS_FILE}: {error}") from error


def _as_config(flags: Flags, from_files: Mapping[str, Any]) -> dict[str, object]:
    """A flag replaces its field, but gates are merged (kubeletConfigFlagPrecedence in cmd/kubelet/app/server.go)."""
    config: dict[str, object] = {key: flags[name][-1] for name, key in _TEXT_FLAGS.items() if name in flags}
    for name, key in _MAP_FLAGS.items():
        if name in flags:
            pairs = (pair.partition("=") for text in flags[name] for pair in text.split(",") if pair)
            kept = mapping(from_files.get(key)) if key == _GATES else {}
            config[key] = kept | {option.strip(): value.strip() for option, _, value in pairs}
    return config


def parse_config(config: Mapping[str, Any]) -> KubeletConfig:
    """The config as it is written, so with only the gates that it sets."""
    topology_options, gates = _options(config, "topologyManagerPolicyOptions"), _options(config, _GATES)
    max_nodes = topology_options.get("max-allowable-numa-nodes")
    return KubeletConfig(
        topology_policy=_choice(config, _POLICY, TOPOLOGY_POLICIES),
        topology_scope=_choice(config, "topologyManagerScope", TOPOLOGY_SCOPES),
        max_numa_nodes=integer_key(max_nodes, 1) if max_nodes else KubeletConfig.max_numa_nodes,
        cpu_options=_options(config, "cpuManagerPolicyOptions"),
        pins_cpus=_choice(config, "cpuManagerPolicy", ("none", "static")) == "static",
        pins_memory=_choice(config, "memoryManagerPolicy", ("None", "Static")) == "Static",
        topology_options=topology_options,
        feature_gates={name: gates[name].lower() in ("1", "t", "true") for name in RELEVANT_GATES if name in gates},
    )


def _choice(config: Mapping[str, Any], key: str, choices: Sequence[str]) -> str:
    """The first choice is the kubelet's default."""
    value = config.get(key) or choices[0]
    if value not in choices:
        raise ParseError(f"{key} is {quote(value)}, which is not one of {', '.join(choices)}")
    return str(value)


def _options(config: Mapping[str, Any], key: str) -> dict[str, str]:
    options = {name: value for name, value in mapping(config.get(key)).items() if value is not None}  # null removes.
    return {str(name): str(value).lower() if isinstance(value, bool) else str(value) for name, value in options.items()}
