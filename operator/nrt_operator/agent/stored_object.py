"""What the API server has stored, from two sources that race: the watch, and the answers to our own writes."""

from nrt_operator.core.topology.schema import Document


class StoredObject:
    """The newest known version of the node's object.

    resourceVersions are compared only for equality, since their order breaks when etcd is restored. A watch is in
    order, though: whatever it shows before the echo of our last write is older than that write.
    """

    def __init__(self) -> None:
        self._watched: Document | None = None
        self._awaiting_echo: Document | None = None
        self._seen_while_writing: list[tuple[object, object]] | None = None

    @property
    def current(self) -> Document | None:
        return self._awaiting_echo or self._watched

    def watched(self, document: Document | None) -> None:
        self._watched = document
        if self._seen_while_writing is not None:
            self._seen_while_writing.append(_version(document))
        if _version(document) == _version(self._awaiting_echo):
            self._awaiting_echo = None

    def listed(self) -> None:
        """After a new list the echo may never come, so the watch is believed again."""
        self._awaiting_echo = self._seen_while_writing = None

    def begin_write(self) -> None:
        self._seen_while_writing = [_version(self._watched)]

    def end_write(self, answer: Document | None) -> None:
        """`answer` is None if the write failed."""
        seen, self._seen_while_writing = self._seen_while_writing, None
        if answer and seen is not None:
            self._awaiting_echo = None if _version(answer) in seen else answer


def _version(document: Document | None) -> tuple[object, object]:
    return (document["metadata"].get("uid"), document["metadata"].get("resourceVersion")) if document else (None, None)
