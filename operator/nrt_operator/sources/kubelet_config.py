"""Reads the kubelet's configuration, from its /configz endpoint or from its files."""

import ssl
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import aiohttp

from nrt_operator.core.accounting.snapshot import TOPOLOGY_POLICIES, TOPOLOGY_SCOPES, KubeletConfig
from nrt_operator.core.values.errors import KubeletConfigError, ParseError, quote
from nrt_operator.core.values.shape import decode_json, fields, integer_key, mapping
from nrt_operator.sources.files import read_mapping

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


def find_config_files(path: Path | None, drop_in_dir: Path | None) -> list[Path]:
    """In rising order of precedence. `path` is the main file, with drop-ins in `<path>.d`, or a folder of drop-ins."""
    try:
        main = [path] if path and path.is_file() else []
        folder = drop_in_dir or (path and (path if path.is_dir() else Path(f"{path}.d")))
        files = main + sorted(each for each in folder.rglob("*.conf") if each.is_file()) if folder else main
    except OSError as error:
        raise KubeletConfigError(f"can't read {error.filename}: {error.strerror}") from error
    if not files:
        raise KubeletConfigError(f"there is no config at {path or drop_in_dir}")
    return files


def read_config_files(paths: Iterable[Path]) -> KubeletConfig:
    merged: dict[str, Any] = {}
    config = KubeletConfig()
    for path in paths:
        try:
            content = read_mapping(path)
        except ParseError as error:
            raise KubeletConfigError(str(error)) from error
        try:
            if content.get("kind") != _KIND:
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
    options = mapping(config.get(key))
    return {str(name): str(value).lower() if isinstance(value, bool) else str(value) for name, value in options.items()}
