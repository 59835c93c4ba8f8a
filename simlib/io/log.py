"""What the readers assumed, added and left out."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

FINDINGS = ["kind", "id", "action", "reason", "detail"]


class InputWarning(UserWarning):
    """The input was usable, but only on an assumption that the user should see."""


@dataclass
class Log:
    """Sentences for the reader, and one row of FINDINGS for each record, animal or SNP concerned."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rows: list[tuple[str, ...]] = field(default_factory=list)

    def found(
        self, kind: str, ids: Iterable[str], action: str, reason: str, details: Iterable[str] | None = None
    ) -> None:
        ids = list(ids)
        details = [""] * len(ids) if details is None else details
        self.rows += [(kind, name, action, reason, text) for name, text in zip(ids, details, strict=True)]

    @property
    def findings(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, columns=FINDINGS)


def count_findings(findings: pd.DataFrame) -> pd.DataFrame:
    """One row for each kind, action and reason, with how many and the first few."""
    groups = findings.groupby(["kind", "action", "reason"], sort=False)["id"]
    rows = [(*key, len(ids), ", ".join(ids.head(3))) for key, ids in groups]
    return pd.DataFrame(rows, columns=["kind", "action", "reason", "count", "first"])
