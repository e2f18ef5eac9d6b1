"""Who is asking, what they may do, and how much of their hourly budget is left."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from fsc_orchestration.demo.github.messages import Refusal, Reply, Request, json_reply
from fsc_orchestration.demo.github.payloads import account, timestamp

APP_ID = 1
INSTALLATION_ID = 42
_INSTALLATION_PREFIX = "ghs_"


@dataclass(slots=True)
class _Hour:
    resets_at: int
    used: int = 0


class Access:
    def __init__(self) -> None:
        self.login = "scheduler"
        """The user behind every personal token."""
        self.app_slug = "fsc-orchestration"
        self.revoked: set[str] = set()
        self.read_only: set[str] = set()
        self.token_lifetime = 3600.0
        """Seconds that a new installation token lasts."""
        self.minted_tokens: dict[str, datetime] = {}
        """Each installation token given out, and when it expires."""
        self.hourly_limit: int | None = 5000
        """Counted requests an hour: one budget for the user, one for the App's installation."""
        self.counted_requests = 0
        self._hours: dict[str, _Hour] = {}

    def _identify(self, request: Request) -> None:
        token = request.headers.get("authorization", "").partition(" ")[2]
        if not token:
            raise Refusal(401, "Requires authentication")
        if token in self.revoked or (
            token in self.minted_tokens and request.now >= self.minted_tokens[token]
        ):
            raise Refusal(401, "Bad credentials")
        request.actor = f"{self.app_slug}[bot]" if token.startswith(_INSTALLATION_PREFIX) else self.login
        request.may_write = token not in self.read_only

    def _forbidden(self, request: Request) -> Refusal:
        holder = "personal access token" if request.actor == self.login else "integration"
        return Refusal(403, f"Resource not accessible by {holder}")

    def _user(self, request: Request) -> Reply:
        if request.actor != self.login:
            raise self._forbidden(request)
        return json_reply(account(self.login) | {"id": 1})

    def _app(self) -> Reply:
        return json_reply({"id": APP_ID, "slug": self.app_slug, "name": self.app_slug})

    def _installation(self) -> Reply:
        permissions = {"actions": "write", "contents": "read", "metadata": "read"}
        return json_reply(
            {"id": INSTALLATION_ID, "app_id": APP_ID, "app_slug": self.app_slug, "permissions": permissions}
        )

    def _mint_token(self, request: Request) -> Reply:
        token = f"{_INSTALLATION_PREFIX}standin{len(self.minted_tokens) + 1}"
        self.minted_tokens[token] = request.now + timedelta(seconds=self.token_lifetime)
        return json_reply({"token": token, "expires_at": timestamp(self.minted_tokens[token])}, 201)

    def _hour(self, request: Request) -> _Hour:
        hour, now = self._hours.get(request.actor), int(request.now.timestamp())
        if hour is None or now >= hour.resets_at:
            hour = self._hours[request.actor] = _Hour(resets_at=now + 3600)
        return hour

    def _budget(self, request: Request) -> dict[str, int]:
        """Give nothing when there is no limit, as Enterprise Server does."""
        if self.hourly_limit is None:
            return {}
        hour = self._hour(request)
        remaining = max(self.hourly_limit - hour.used, 0)
        return {
            "limit": self.hourly_limit,
            "remaining": remaining,
            "used": hour.used,
            "reset": hour.resets_at,
        }

    def _budget_headers(self, request: Request) -> dict[str, str]:
        budget = self._budget(request)
        headers = {f"x-ratelimit-{name}": str(value) for name, value in budget.items()}
        return headers | {"x-ratelimit-resource": "core"} if budget else {}

    def _rate_limit(self, request: Request) -> Reply:
        if not (budget := self._budget(request)):
            raise Refusal(404, "Rate limiting is not enabled.")
        return json_reply({"resources": {"core": budget}, "rate": budget})

    def _charge(self, request: Request) -> None:
        self.counted_requests += 1
        self._hour(request).used += 1
