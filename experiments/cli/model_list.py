"""The registered models, described for a reader."""

import inspect
from dataclasses import dataclass
from typing import Any

import pandas as pd

from samefold import backends
from samefold.experiments.report.document import Block, Document, Heading, Showable, Table, Text
from samefold.models import registry
from samefold.models.settings import Settings, setting_help
from samefold.models.spec import format_settings


@dataclass(frozen=True, repr=False)
class ModelList(Showable):
    """Every model in brief, or the named ones with each setting explained."""

    names: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """Each model's name, summary, availability and settings."""
        return {"models": [_describe(name) for name in self.names or registry.model_names()]}

    def summary(self) -> Document:
        """The list as tables."""
        models, blocks = self.to_json()["models"], list[Block]()
        if self.names:
            for model in models:
                blocks += [Heading(model["model"]), Text(model["summary"])]
                blocks += [Table(pd.DataFrame(model["settings"], dtype=object).astype(str))]
        else:
            lines = [
                {
                    "model": model["model"],
                    "installed": "yes" if model["available"] else "no",
                    "settings": " ".join(
                        format_settings({s["setting"]: s["default"]}) for s in model["settings"]
                    ),
                }
                for model in models
            ]
            blocks.append(Table(pd.DataFrame(lines)))
        blocks += map(Text, dict.fromkeys(m["install"] for m in models if not m["available"]))
        hint = "" if self.names else "`samefold models NAME` explains a model and its settings."
        return Document("Models", hint, blocks)


def _describe(name: str) -> dict[str, Any]:
    factory, available = registry.model_class(name), registry.is_available(name)
    annotated = isinstance(factory, type) and issubclass(factory, Settings)
    return {
        "model": name,
        "summary": (inspect.getdoc(factory) or "").partition("\n")[0],
        "available": available,
        "install": None if available else backends.install_hint(registry.backend_of(name)),
        "settings": [
            {
                "setting": setting,
                "default": None if parameter.default is parameter.empty else parameter.default,
                "meaning": setting_help(factory, setting) if annotated else "",  # type: ignore[arg-type]
            }
            for setting, parameter in inspect.signature(factory).parameters.items()
        ],
    }
