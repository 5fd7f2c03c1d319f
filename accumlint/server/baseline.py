"""Leaving out the findings that the configured baseline lists, as the command line does."""

from dataclasses import replace
from pathlib import Path

from accumlint.config.settings import Resolver
from accumlint.reports.results import FileResult
from accumlint.runner.sifting import Sieve
from accumlint.server.answers import Checked
from accumlint.server.file_states import states_of
from accumlint.text.errors import ConfigError


def without_known(checked: Checked, path: Path) -> Checked:
    resolver, states = Resolver(), checked.depends_on
    try:
        settings = resolver.settings_for(path)
        states = states | states_of(filter(None, [settings.baseline]))
        sieve = Sieve(resolver, {path: settings})
    except ConfigError as error:
        return Checked(states, error=str(error))
    [new] = sieve.sift([FileResult(path, checked.report, checked.source)]).shown
    return replace(checked, depends_on=states, report=new.report)
