"""The hover: a finding's timeline and remedy, and a loop's timeline and verdicts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from lsprotocol import types

from accumlint.reports.evidence import evidence_lines
from accumlint.reports.text import Style, visible
from accumlint.server import capabilities
from accumlint.server.answers import Checked, LoopNote
from accumlint.server.view import View
from accumlint.text.findings import Evidence, Finding, Span

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Editors also make links of `https://a.org`, `www.a.org` and `me@a.org`.
_CODE_OR_MARKUP = re.compile(r"(?P<code>`[^`]+`(?!`))|[\\`*_\[\]<>&~@]|:(?=//)|(?<=www)\.")


@dataclass(frozen=True)
class HoverRequest:
    view: View
    cursor: types.Position
    client: types.ClientCapabilities

    async def hover(self) -> types.Hover | None:
        findings = await self._findings()
        sections = [(finding.primary.span, self._finding(finding)) for finding in findings]
        needs_timeline = not any(finding.evidence for finding in findings)
        for loop in self.view.checked.loops:
            if span := next(filter(self._is_here, (loop.header, *loop.calls)), None):
                sections.append((span, self._loop(loop, with_timeline=needs_timeline)))
        if not sections:
            return None
        text = "\n\n---\n\n".join("\n\n".join(paragraphs) for _, paragraphs in sections)
        content = types.MarkupContent(capabilities.hover_format(self.client), text)
        first, _ = sections[0]
        return types.Hover(content, self.view.locator.location(first).range)

    async def _findings(self) -> list[Finding]:
        """Those under the cursor that have more to say than their diagnostics."""
        if not self._findings_here(self.view.checked):
            return []
        proved = await self.view.revision.prove()  # the help says what is in a fix's way
        return [each for each in self._findings_here(proved) if each.evidence or each.help]

    def _findings_here(self, checked: Checked) -> list[Finding]:
        return [each for each in checked.report.findings if self._is_here(each.primary.span)]

    def _is_here(self, span: Span) -> bool:
        return self.view.touches(span, types.Range(self.cursor, self.cursor))

    def _finding(self, finding: Finding) -> Iterator[str]:
        yield self._prose(f"{finding.code}: {finding.primary.text or finding.message}")
        if finding.evidence:
            yield self._table(finding.evidence)
        if finding.help:
            yield self._prose(f"help: {finding.help}")

    def _loop(self, loop: LoopNote, *, with_timeline: bool) -> Iterator[str]:
        yield self._prose(f"accumlint: {loop.headline}")
        if loop.timeline and with_timeline:
            yield self._table(loop.timeline)
        if loop.details:
            yield "\n".join(f"- {self._prose(detail)}" for detail in loop.details)

    @property
    def _is_markdown(self) -> bool:
        return capabilities.hover_format(self.client) == types.MarkupKind.Markdown

    def _table(self, timeline: Evidence) -> str:
        table = _COLOUR.sub("", "\n".join(evidence_lines(timeline, Style.BOLD)))
        return f"```text\n{table}\n```" if self._is_markdown else table

    def _prose(self, text: str) -> str:
        """Messages quote the user's code, which must not turn into a link or an image."""
        if not self._is_markdown:
            return visible(text)
        return _CODE_OR_MARKUP.sub(lambda match: match["code"] or f"\\{match[0]}", visible(text))
