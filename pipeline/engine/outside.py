"""Digests of what the stages read from outside the run: data, networks, a genotype."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from components.core.console import say
from components.core.errors import InputError, Unavailable
from components.core.options import each_of
from components.data.store import DOMAINS
from pipeline.engine import stages
from pipeline.engine.flags import options_in
from pipeline.engine.request import Request


class Outside:
    """Reads each stage's files once in a command."""

    def __init__(self, request: Request, cache: Path) -> None:
        self._request, self._cache, self._saved = request, cache, request.folder.saved()
        self._known: dict[str, Mapping[str, str] | Unavailable] = {}

    def digests(self, name: str) -> Mapping[str, str]:
        """By flag."""
        if name not in self._known:
            try:
                self._known[name] = self._read(name)
            except Unavailable as error:
                self._known[name] = error
        if isinstance(found := self._known[name], Unavailable):
            raise found
        return found

    def stored(self, name: str) -> Mapping[str, str]:
        """What the stage's last copy read, unless the flags now name other files."""
        latest, saved = self._request.folder.latest(name), self._saved.options if self._saved else {}
        paths = [each.flag for each in options_in(stages.get(name).options) if each.path]
        same = saved and all(saved[flag] == self._request.options[flag] for flag in paths if flag in saved)
        return latest.manifest.recipe.outside if latest and same else {}

    def refuse_other_domains(self) -> None:
        """Data is the same domain if it has the same place, or the same content in a new place."""
        if self._saved is None or self._request.adopts_data:
            return
        for domain in DOMAINS:
            moved = self._request.options[domain] != self._saved.options[domain]
            count = max(len(each_of(each.options[domain])) for each in (self._request, self._saved))
            keys = [domain, *(f"{domain}_{number}" for number in range(2, count + 1))]
            if moved and any(self.digests("ingest").get(key) != self._saved.domains.get(key) for key in keys):
                raise InputError(
                    f"{self._request.folder.path} holds a run with another {domain}. Choose another "
                    f"--workdir; or add --update, or labels with --target_labels_from; or go on with that "
                    f"run:\n  {self._saved.command}"
                )

    def _read(self, name: str) -> Mapping[str, str]:
        stage, request = stages.get(name), self._request
        if stage.outside_inputs is None:
            return {}
        earlier = request.earlier and (request.earlier.in_place(name) or request.folder.in_place(name))
        if name != "ingest" and earlier:
            return earlier.manifest.recipe.outside  # an update takes no other networks
        original = request.original(name)
        if original and name not in request.wanted:
            return original.manifest.recipe.outside
        # Later stages need only what this one stored, so the originals may be gone or of no use.
        fallback = {} if name in request.wanted else self.stored(name)
        self._cache.mkdir(parents=True, exist_ok=True)
        try:
            found = stage.outside_inputs(request.settings(name), self._cache)
            if fallback and found != fallback and stage.try_outside:
                with tempfile.TemporaryDirectory(dir=self._cache) as scratch:
                    stage.try_outside(request.settings(name), Path(scratch))
        except InputError as error:
            if not fallback or isinstance(error, Unavailable):
                raise
            say(f"{name}: its original input cannot be read, so the stored copy is used")
            return fallback
        return found
