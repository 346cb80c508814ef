"""The errors that a user can act on. Each is shown as one line, never as a traceback."""


class NrtError(Exception):
    """The message names the cause and, where there is one, the fix."""

    cause = "error"  # The label of this kind of error in metrics.

    def __init__(self, message: str, *, flag_advice: str = "", pod: str = "") -> None:
        super().__init__(message)
        self.pod = pod  # For the log alone: the message also goes to /readyz and to Events, which others can read.
        self.flag_advice = flag_advice  # A fix that names flags. Only the command line shows it.


class ParseError(NrtError):
    """Text or a document that does not have the expected form."""

    cause = "parse"


class SettingError(NrtError):
    cause = "setting"


class SysfsError(NrtError):
    cause = "sysfs"


class KubeletError(NrtError):
    """The kubelet's socket gave no usable answer."""

    cause = "kubelet"


class KubeletDownError(KubeletError):
    """No kubelet is there, or it hangs."""


class OverLimitError(KubeletError):
    """The kubelet's answer is past one of the limits in docs/limits.md."""


class KubeletStartingError(NrtError):
    """The kubelet answered with part of the truth, and the rest is not known from anywhere else."""

    cause = "kubelet_starting"


class KubeletConfigError(NrtError):
    cause = "kubelet_config"


class StateFileError(NrtError):
    cause = "state_file"


class InotifyError(NrtError):
    cause = "inotify"


class RivalError(NrtError):
    """Something else writes this node's object."""

    cause = "rival"


class ApiError(NrtError):
    cause = "api"

    def __init__(
        self, message: str, status: int | None = None, retry_after: float = 0, *, flag_advice: str = ""
    ) -> None:
        super().__init__(message, flag_advice=flag_advice)
        self.status = status
        self.retry_after = retry_after


def quote(value: object, limit: int = 60) -> str:
    """A piece of bad input, made short and safe enough for a one-line message."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[:limit]}..."
