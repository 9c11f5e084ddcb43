"""Edits of generated files, which `verify` must detect."""

import re


def edit_source(path, pattern, replacement):
    """Replace the first match of `pattern` in the file `path` with `replacement`; assert that there is one."""
    text, match_count = re.subn(pattern, replacement, path.read_text(), count=1, flags=re.DOTALL)
    assert match_count == 1
    path.write_text(text)


def increment_match(match):
    """Return group 1 of `match`, followed by the integer in group 2 plus one."""
    return f"{match[1]}{int(match[2]) + 1}"
