"""Settings, each declared once as a dataclass field. Its flag, config key and line in the docs derive from that."""

import dataclasses
import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from nrt_operator.core.values.duration import parse_duration
from nrt_operator.core.values.errors import ParseError, SettingError, quote
from nrt_operator.sources.files import read_mapping


@dataclass(frozen=True)
class Kind:
    """How a value is written. Flags give text, and config files give any YAML value."""

    placeholder: str | None  # None for a setting that only a config file can hold.
    parse: Callable[[Any], Any]


@dataclass(frozen=True)
class Setting:
    """The declaration of one setting."""

    kind: Kind
    default: object  # As a user would write it
    help: str
    env: str | None = None
    other_keys: Sequence[str] = ()  # Other tools' names for it in a config file. A dot steps into a section.
    name: str = ""

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def default_text(self) -> str:
        if self.default is None or self.kind.placeholder is None:
            return ""
        return str(self.default).lower() if isinstance(self.default, bool) else str(self.default)

    @property
    def key(self) -> str:
        first, *rest = self.name.split("_")
        return first + "".join(map(str.title, rest))


def setting(kind: Kind, default: object, help: str, env: str | None = None, other_keys: Sequence[str] = ()) -> Any:
    return dataclasses.field(
        default_factory=lambda: None if default is None else kind.parse(default),
        metadata={"setting": Setting(kind, default, help, env, other_keys)},
    )


def declared(settings: type["ServiceSettings"]) -> list[Setting]:
    return [dataclasses.replace(field.metadata["setting"], name=field.name) for field in dataclasses.fields(settings)]


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ParseError(f"expected text, found {quote(value)}")
    return value


def _switch(value: object) -> bool:
    word = str(value).lower()
    if word not in ("1", "t", "true", "0", "f", "false"):  # Go's spellings
        raise ParseError(f"expected true or false, found {quote(value)}")
    return word[0] in "1t"


def _path(value: object) -> Path | None:
    return Path(text.removeprefix("unix://")) if (text := _text(value)) else None


TEXT = Kind("TEXT", _text)
SWITCH = Kind("BOOL", _switch)
PATH = Kind("PATH", _path)


def duration(at_least: float = 0) -> Kind:
    def parse(value: object) -> float:
        if (seconds := parse_duration(str(value))) < at_least:
            raise ParseError(f"expected at least {at_least:g}s, found {quote(value)}")
        return seconds

    return Kind("DURATION", parse)


def number(lowest: int, highest: int) -> Kind:
    def parse(value: object) -> int:
        digits = str(value).removesuffix(".0")
        if not (digits.isdecimal() and len(digits) < 20 and lowest <= int(digits) <= highest):
            raise ParseError(f"expected a whole number from {lowest} to {highest}, found {quote(value)}")
        return int(digits)

    return Kind("N", parse)


def choice(*choices: str) -> Kind:
    def parse(value: object) -> str:
        if value not in choices:
            raise ParseError(f"expected one of {', '.join(choices)}, found {quote(value)}{_suggest(value, choices)}")
        return str(value)

    return Kind("|".join(choices), parse)


@dataclass(frozen=True)
class ServiceSettings:
    """The settings that every operator has."""

    kubeconfig: str | None = setting(
        TEXT, None, "Log in with this kubeconfig. By default: $KUBECONFIG, ~/.kube/config, the pod's service account."
    )
    port: int = setting(number(0, 65535), 8080, "Serve /healthz, /readyz and /metrics on this port. 0 is off.")
    log_format: str = setting(choice("text", "json"), "text", "The format of log lines.")
    log_level: str = setting(choice("debug", "info", "warning", "error"), "info", "The least severity that is logged.")


S = TypeVar("S", bound=ServiceSettings)


def load_settings(settings: type[S], flags: Mapping[str, object], environ: Mapping[str, str], file: Path | None) -> S:
    """Builds the settings. Flags override the environment, which overrides the config file."""
    given = {option.name: (option, where, value) for option, where, value in _from_file(settings, file)}
    for option in declared(settings):
        if flags.get(option.name) is not None:
            given[option.name] = option, option.flag, flags[option.name]
        elif option.env and environ.get(option.env):
            given[option.name] = option, f"${option.env}", environ[option.env]
    values = {}
    for name, (option, where, value) in given.items():
        try:
            values[name] = option.kind.parse(value)
        except ParseError as error:
            raise SettingError(f"{where}: {error}") from error
    return settings(**values)


def _from_file(settings: type[ServiceSettings], file: Path | None) -> Iterator[tuple[Setting, str, object]]:
    by_key = {key: option for option in declared(settings) for key in (option.key, *option.other_keys)}
    sections = {key.partition(".")[0] for key in by_key if "." in key}
    seen: dict[str, str] = {}
    for key, value in _flatten(read_mapping(file) if file else {}, sections):
        if key not in by_key:
            raise SettingError(f"{file}: unknown key {quote(key)}{_suggest(key, by_key)}")
        if value is None:
            continue
        if (first := seen.setdefault(by_key[key].name, key)) != key:
            raise SettingError(f"{file}: {first} and {key} are the same setting; keep one")
        yield by_key[key], f"{file}: {key}", value


def _flatten(document: Mapping[Any, Any], sections: Iterable[str]) -> Iterator[tuple[str, object]]:
    for key, value in document.items():
        if key in sections and isinstance(value, dict | None):
            yield from ((f"{key}.{inner}", item) for inner, item in (value or {}).items())
        else:
            yield str(key), value


def _suggest(word: object, known: Iterable[str]) -> str:
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(str(word)[:100].lower(), by_lower_case, n=1)
    return f"; did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
