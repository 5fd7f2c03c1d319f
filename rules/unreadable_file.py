"""A file could not be read or parsed, so its loops were not checked.

## Why it matters

"No findings" must never stand for "did not look". The finding gives the cause: a syntax error, an
unusable encoding declaration, a missing permission, more than a million characters, or code nested
too deeply. The other files are still checked. The parser, LibCST, also refuses a few valid
spellings, such as a block indented with tabs inside one indented with spaces.

## When it stays silent

A file whose bytes hold no sign of training is not parsed at all.

## Fix

None. This rule cannot be switched off.
"""

CODE = "ACC001"
