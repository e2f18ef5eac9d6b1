"""A slot as the ledger holds it: its states, and what it asks for."""

from datetime import UTC, datetime, timedelta
from enum import StrEnum, auto
from zoneinfo import ZoneInfo

from msgspec import Struct, field

from fsc_orchestration.schedules.model import Key, work_of


class State(StrEnum):
    PLANNED = "planned"
    """It runs later: when its turn in a backfill comes, or when a pause that catches up ends."""
    WAITING = "waiting"
    SENDING = "sending"
    UNCLEAR = "unclear"
    """A run may exist, but its id is not known."""
    QUEUED = "queued"
    RUNNING = "running"
    RETRYING = "retrying"

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"
    """GitHub skipped every job of the run."""
    LOST = "lost"
    """The run can no longer be seen, so its result is not known."""

    PAUSED = "paused"
    TOO_LATE = "too_late"
    SUPERSEDED = "superseded"
    OVERLAPPED = "overlapped"
    REFUSED = "refused"


IN_DOUBT = (State.SENDING, State.UNCLEAR)
UNDER_WAY = (State.QUEUED, State.RUNNING, State.RETRYING)
OPEN = (State.WAITING, *IN_DOUBT, *UNDER_WAY)
"""What the scheduler is busy with. Planned slots are left out, because there may be thousands."""


class Reason(StrEnum):
    """Why a slot is in its state. Code and scripts go by these, since the sentences may be reworded."""

    PAUSED = auto()
    ROW_REMOVED = auto()
    ROW_WAS_MISSING = auto()
    SCHEDULER_WAS_DOWN = auto()
    DBT_LOCATION_WAS_DOWN = auto()
    PAST_MAX_LATE = auto()
    NEWER_SLOT = auto()
    OVERLAP = auto()
    REPLACED = auto()
    BACKFILL_TURN = auto()
    BACKFILL_STOPPED = auto()

    DEFERRED = auto()
    REFUSED = auto()
    OWNER_BLOCKS_US = auto()
    UNCLEAR_REPLY = auto()
    RUN_NOT_NAMED = auto()
    LISTS_BEHIND = auto()
    NO_RUN_APPEARED = auto()
    RUN_FOUND = auto()
    ALREADY_RAN = auto()
    RUN_GONE = auto()

    RUN_FAILED = auto()
    NEVER_STARTED = auto()
    JOBS_SKIPPED = auto()
    RUN_CANCELLED = auto()
    CONCURRENCY_GROUP = auto()
    CANCELLED_ON_REQUEST = auto()
    CANCEL_PENDING = auto()
    CANCEL_REFUSED = auto()
    RETRY = auto()
    RETRY_CALLED_OFF = auto()
    RERUN = auto()


class Cause(StrEnum):
    SCHEDULE = "schedule"
    AFTER = "after"
    MANUAL = "manual"
    BACKFILL = "backfill"


class Request(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a slot asks for. It is fixed when the slot is recorded, so a later edit cannot change it."""

    file: str | None = None
    ref: str | None = None
    inputs: dict[str, str] = {}
    dbt: str | None = None
    timezone: str = "UTC"
    launched_by: str | None = None
    """The Dagster run that a person started, and that stands for this slot."""
    starts_downstream: bool = field(default=True, name="starts_followers")
    """Whether its success starts the rows that name it in `after`."""

    @property
    def work(self) -> str:
        return work_of(self.ref, self.inputs, self.dbt)

    def inputs_at(self, due_at: datetime) -> dict[str, str]:
        """Give the inputs with `{due_at}` and `{due_date}` filled in."""
        instant = f"{due_at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        date = due_at.astimezone(ZoneInfo(self.timezone)).date().isoformat()
        return {
            name: value.replace("{due_at}", instant).replace("{due_date}", date)
            for name, value in self.inputs.items()
        }


class Diagnosis(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Why a run failed, as far as its jobs and log tell."""

    job: str | None = None
    step: str | None = None
    error: str | None = None
    failed: tuple[str, ...] = ()
    """The dbt models and tests that failed."""
    stale: tuple[str, ...] = ()
    """The models that were not built as a result."""
    readers: tuple[str, ...] = ()
    """Other repos that read those models."""
    never_started: bool = False
    """The job failed without getting a runner."""
    billing: bool = False
    """It never started because of the owner's billing, as far as can be told."""


class Slot(Struct, frozen=True):
    repo: str
    workflow: str
    due_at: datetime
    id: int = 0
    revision: int = 0
    """Rises across the ledger with every change, so each reader can keep its place with one number."""
    sequence: int = 0
    """Tells apart a workflow's slots that share an instant. 0 belongs to the first scheduled one."""
    cause: Cause = Cause.SCHEDULE
    asked_by: str | None = None
    asked_at: datetime | None = None
    """When its backfill was asked for."""
    released_at: datetime | None = None
    """When it stopped being planned."""
    request: Request = Request()
    state: State = State.WAITING
    reason_code: Reason | None = None
    reason: str = ""
    missed: bool = False
    """It came due while no dispatcher was running or, with `row_was_missing`, while its row was gone."""
    row_was_missing: bool = False
    search_from: datetime | None = None
    """A ledger that was since lost may have sent it, so GitHub is searched for its run from this time on."""
    resend_at: datetime | None = None
    """When to try again a dispatch that certainly had no effect."""
    trust_lists_at: datetime | None = None
    """When GitHub's lists, which are behind, should show its run if it has one."""
    recheck_at: datetime | None = None
    """When to ask again for a run that has disappeared."""
    retry_at: datetime | None = None
    cancel_again_at: datetime | None = None
    """Set once a cancel has been sent."""
    first_sent_at: datetime | None = None
    sent_at: datetime | None = None
    http_status: int | None = None
    unclear_replies: int = 0
    run_id: int | None = None
    run_url: str | None = None
    attempt: int = 1
    retries_used: int = 0
    started_at: datetime | None = None
    ended_at: datetime | None = None
    unseen_since: datetime | None = None
    conclusion: str | None = None
    cancelled_by: str | None = None
    is_replaced: bool = False
    """A newer slot wants it cancelled, because overlap is replace."""
    duplicate_run_url: str | None = None
    """A run that another scheduler started for the same slot."""
    diagnosis: Diagnosis | None = None

    @property
    def key(self) -> Key:
        return Key(self.repo, self.workflow)

    @property
    def work(self) -> str:
        return self.request.work

    @property
    def label(self) -> str:
        """With `due_at`, names it for ever. Its id would not do, since a new ledger gives ids out again."""
        return f"{self.key}#{self.sequence}" if self.sequence else str(self.key)

    @property
    def is_open(self) -> bool:
        return self.state in OPEN or self.state is State.PLANNED

    @property
    def is_automatic(self) -> bool:
        """No person asked for it, so a newer slot of the same work may stand in for it."""
        return self.cause in {Cause.SCHEDULE, Cause.AFTER}

    @property
    def is_backfill(self) -> bool:
        return self.cause is Cause.BACKFILL

    @property
    def ready_at(self) -> datetime:
        """When it could first be sent, which is what lateness counts from."""
        return self.released_at or self.due_at

    @property
    def is_cancel_requested(self) -> bool:
        return self.is_replaced or self.cancelled_by is not None

    @property
    def is_native(self) -> bool:
        return self.request.dbt is not None

    @property
    def was_adopted(self) -> bool:
        """Its run was on GitHub before we claimed it, as after a restored backup."""
        return bool(self.sent_at and self.first_sent_at and self.sent_at < self.first_sent_at)

    @property
    def lag(self) -> timedelta | None:
        return self.sent_at - self.ready_at if self.sent_at else None

    @property
    def duration(self) -> timedelta | None:
        return self.ended_at - self.started_at if self.started_at and self.ended_at else None

    @property
    def active_since(self) -> datetime:
        """When the current attempt began, which is what a timeout counts from."""
        return self.started_at or self.sent_at or self.ready_at


class SlotEvent(Struct, frozen=True, kw_only=True):
    """A slot as one move left it. A later attempt overwrites the slot's own columns, but never these."""

    slot_id: int
    at: datetime
    state: State
    reason_code: Reason | None
    reason: str
    attempt: int
    run_url: str | None
    started_at: datetime | None
    ended_at: datetime | None
    conclusion: str | None
    diagnosis: Diagnosis | None
