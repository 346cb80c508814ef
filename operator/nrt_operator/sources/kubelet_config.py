"""Reads the kubelet's configuration, from its /configz endpoint or from its files."""

import ssl
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import aiohttp

from nrt_operator.core.accounting.snapshot import TOPOLOGY_POLICIES, TOPOLOGY_SCOPES, KubeletConfig
from nrt_operator.core.values.errors import KubeletConfigError, ParseError, quote
from nrt_operator.core.values.shape import decode_json, fields, integer_key, mapping
from nrt_operator.sources.files import read_first_document
from nrt_operator.sources.node_files import LOCAL_FILES, NodeFiles

TIMEOUT = 2.0

_KIND = "KubeletConfiguration"


async def read_configz(url: str, tls: ssl.SSLContext, authorization: str | None) -> KubeletConfig:
    headers = {"Authorization": authorization} if authorization else {}
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT)) as session,
            session.get(url, headers=headers, ssl=tls, allow_redirects=False) as reply,
        ):
            if reply.status in (401, 403):
                raise KubeletConfigError(f"{url} answered {reply.status} (it needs `get nodes/configz`, from 1.33)")
            reply.raise_for_status()
            return parse_config(mapping(*fields(decode_json(await reply.read()), "kubeletconfig")))
    except aiohttp.ClientSSLError as error:
        raise KubeletConfigError(f"the cluster's CA didn't sign {url} (see --kubelet-insecure-tls)") from error
    except (aiohttp.ClientError, TimeoutError, ParseError) as error:
        raise KubeletConfigError(f"can't read {url}: {str(error) or 'no answer'}") from error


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


def read_config_files(paths: Iterable[Path], files: NodeFiles = LOCAL_FILES) -> KubeletConfig:
    """Each file is a JSON merge patch on those before it (cmd/kubelet/app/server.go, mergeKubeletConfigurations)."""
    merged: dict[str, Any] = {}
    config = KubeletConfig()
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
            config = parse_config(merged)
        except ParseError as error:
            raise KubeletConfigError(f"{path}: {error}") from error
    return config


def parse_config(config: Mapping[str, Any]) -> KubeletConfig:
    topology_options = _options(config, "topologyManagerPolicyOptions")
    max_nodes = topology_options.get("max-allowable-numa-nodes")
    return KubeletConfig(
        topology_policy=_choice(config, "topologyManagerPolicy", TOPOLOGY_POLICIES),
        topology_scope=_choice(config, "topologyManagerScope", TOPOLOGY_SCOPES),
        max_numa_nodes=integer_key(max_nodes, 1) if max_nodes else KubeletConfig.max_numa_nodes,
        cpu_options=_options(config, "cpuManagerPolicyOptions"),
        pins_cpus=_choice(config, "cpuManagerPolicy", ("none", "static")) == "static",
        pins_memory=_choice(config, "memoryManagerPolicy", ("None", "Static")) == "Static",
        topology_options=topology_options,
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
