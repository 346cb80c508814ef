"""Strategies for input that is nearly right. `make fuzz` runs the tests that use them at length."""

import copy

from hypothesis import strategies as st

NEAR_MISSES = st.lists(
    st.sampled_from([*"0129-,.+ e\n\0fmshK²٣", "Ki", "ms", "9" * 40, "9" * 5000, "MemTotal:", " kB"]), max_size=8
).map("".join)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | NEAR_MISSES | st.just("\ud800"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NEAR_MISSES, inner, max_size=2),
    max_leaves=4,
)


@st.composite
def damaged(draw, document):
    """The document with one value, at any depth, replaced, removed or put under another key."""
    root = parent = [copy.deepcopy(document)]
    key = 0
    while isinstance(parent[key], dict | list) and parent[key] and draw(st.integers(0, 9)):
        parent = parent[key]
        key = draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
    if isinstance(parent, dict) and draw(st.booleans()):
        value = parent.pop(key)
        parent.update({draw(NEAR_MISSES): value} if draw(st.booleans()) else {})
    else:
        parent[key] = draw(JSON)
    return root[0]


@st.composite
def garbled(draw, text):
    """The text with a few short stretches replaced."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        noise = draw(NEAR_MISSES | st.text(" :=;/&*!?<>|#{}[]\"'\t\n-", max_size=3))
        text = text[:start] + noise + text[start + draw(st.integers(0, 4)) :]
    return text
