"""Reads kubeconfig files as kubectl does: client-go's tools/clientcmd, `Load` in loader.go and validation.go."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from nrt_operator.core.values.errors import ParseError, quote
from nrt_operator.core.values.shape import mapping, sequence


class Entry(NamedTuple):
    """One cluster, user or context of a kubeconfig."""

    fields: Mapping[str, Any]
    folder: Path  # Of its file, where its relative paths start

    def text(self, key: str) -> str:
        if not isinstance(value := self.fields.get(key), str | None):
            raise ParseError(f"{key} must be text; put it in quotes")
        return value or ""

    def path(self, key: str) -> Path | None:
        return self.folder / name if (name := self.text(key)) else None


class Context(NamedTuple):
    """The chosen context, with the entries that it names."""

    name: str
    cluster: Entry
    user: Entry
    namespace: str


def find_files(explicit: str | None) -> list[Path]:
    """The kubeconfig files to read, in falling order of precedence. They need not exist."""
    names = [explicit] if explicit else (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    return [Path(os.path.expanduser(name)) for name in names if name]  # noqa: PTH111 - Path's raises with no home.


def read_context(files: Sequence[Path], name: str | None) -> Context | None:
    """The named or current context, if there is one. The first file to set a value, or to define a name, wins."""
    documents = [(_read(file), file.absolute().parent) for file in files if file.exists()]
    name = name or next(filter(None, (Entry(*document).text("current-context") for document in documents)), "")
    if not name:
        return None
    contexts, clusters, users = (_merge(documents, kind) for kind in ("context", "cluster", "user"))
    if name not in contexts:
        raise ParseError(f"there is no context {quote(name)}")
    context = contexts[name]
    cluster = clusters.get(context.text("cluster"))
    if not (cluster and cluster.text("server")):
        raise ParseError(f"the context {quote(name)} names no cluster that has a server")
    if (user := context.text("user")) and user not in users:
        raise ParseError(f"the context {quote(name)} names the user {quote(user)}, who is not defined")
    return Context(name, cluster, users.get(user) or Entry({}, context.folder), context.text("namespace"))


def _read(file: Path) -> Mapping[str, Any]:
    try:
        with file.open("rb") as stream:
            document = mapping(next(yaml.load_all(stream, yaml.CSafeLoader), None))
    except OSError as error:
        raise ParseError(f"can't read {file}: {error.strerror}") from error
    except (yaml.YAMLError, ValueError, ParseError) as error:
        raise ParseError(f"{file} is no kubeconfig: {' '.join(str(error).split())}") from error
    if document.get("kind", "Config") != "Config":
        raise ParseError(f"{file} is no kubeconfig, but of the kind {quote(document['kind'])}")
    return document


def _merge(documents: Sequence[tuple[Mapping[str, Any], Path]], kind: str) -> dict[str, Entry]:
    merged: dict[str, Entry] = {}
    for document, folder in documents:
        entries = {}
        for item in map(mapping, sequence(document.get(f"{kind}s"))):
            if (name := Entry(item, folder).text("name")) in entries:
                raise ParseError(f"one file defines the {kind} {quote(name)} twice")
            entries[name] = Entry(mapping(item.get(kind)), folder)
        merged = entries | merged
    return merged
