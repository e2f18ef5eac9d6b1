"""What its logs have taught about a workflow."""

from msgspec import Struct

from fsc_orchestration.dbt.relations import RelationKey
from fsc_orchestration.ledger.facts import Fact
from fsc_orchestration.ledger.records import Slot


class Lessons(Struct, frozen=True):
    builds: tuple[RelationKey, ...] = ()
    """The models that its last successful run built."""
    asked_with: tuple[tuple[str, str], ...] = ()
    """That run's ref and inputs. With others, the workflow may well build other models."""
    runs_read: tuple[tuple[int, int], ...] = ()
    """Its latest runs and their attempts. A slot changes after its end too, and must not be read again."""

    def expected_of(self, slot: Slot) -> set[RelationKey]:
        return set(self.builds) if self.asked_with == asked_with(slot) else set()


def lessons(slot: Slot) -> Fact[Lessons]:
    return Fact(f"dbt lessons {slot.key}", Lessons, Lessons())


def asked_with(slot: Slot) -> tuple[tuple[str, str], ...]:
    return ("", slot.request.ref or ""), *sorted(slot.request.inputs.items())
