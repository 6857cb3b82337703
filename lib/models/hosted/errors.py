"""What a service's error means: wait, try again, count the prompt as refused, or stop."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from ...errors import Stopped
from ...schema.calls import Reply
from .wire import Fault, Heard, Rejected, Unfit

_FLAGGED = re.compile(r'"(invalid_prompt|content_filter)"')  # OpenAI's code, and Azure's
_MODERATED = re.compile(
    r"flagged_input|(input|prompt|content|message) (was |is |has been )?flagged|moderation|guardrail", re.IGNORECASE
)  # not "flagged" alone, which an account can be too
_CONTENT_FILTER = re.compile(
    r"content[ _-]?(filter|policy|management policy|exists risk)|ResponsibleAIPolicyViolation|data_inspection_failed"
    rf"|prohibited_content|{_MODERATED.pattern}",
    re.IGNORECASE,
)
# Services send these three with any status, 400 included. For other wordings, see Hosted.check_account.
_OUT_OF_CREDIT = re.compile(
    "credit[ _]balance|billing_(error|not_active|hard_limit)|insufficient_quota|spend_limit|API usage limits"
    "|budget_exceeded",
    re.IGNORECASE,
)
_CLOSED = re.compile(
    "organi[sz]ation has been (disabled|restricted|suspended)|account_deactivated|access_terminated", re.IGNORECASE
)
_BAD_KEY = re.compile(
    "(invalid|incorrect)[ _](x-)?api[ _-]key|api[ _]key[ _](not valid|invalid|expired)", re.IGNORECASE
)
_TOO_LONG = re.compile(r"context[ _](size|length|window)|prompt is too long", re.IGNORECASE)
_BROKE_OFF = {
    "stop_reason": ("schema_enforcement_failed",),
    "status": ("failed", "cancelled"),
    "finish_reason": ("error", "abort"),
}


def http_error(name: str, status: int, said: str, headers: Mapping[str, str], sent: str = "") -> Heard | Fault:
    detail = f"({name}, HTTP {status}: {said[:500]})."
    # This comes first, since the error may quote the user's own text.
    if (status == 400 and _FLAGGED.search(said)) or (status == 403 and _MODERATED.search(said)):
        return Heard(Reply("refused", f"[The service flagged this prompt: {said[:300]}]"))
    wait = _retry_after(headers)
    if status == 402 and "openrouter_in_flight_budget" in said:
        return Fault(f"The calls in flight have taken up the account's credit {detail}", slow_down=True, wait=wait)
    if status == 402 or _OUT_OF_CREDIT.search(said):
        return Fault(f"The account is out of credit, or has reached its spending limit {detail}", Stopped)
    if _CLOSED.search(said):
        return Fault(f"The service has disabled this account {detail}", Stopped)
    if status in (401, 403) or _BAD_KEY.search(said):
        # Services quote part of a rejected key, which no rule for secrets can recognise.
        return Fault(f"The key was rejected, or may not use this model ({name}, HTTP {status}).", Stopped)
    if status in (429, 529):
        cause = "The rate limit was reached" if status == 429 else "The service is overloaded"
        return Fault(f"{cause} {detail}", slow_down=True, wait=wait)
    if status in (408, 409, 499) or status >= 500:
        # Unlike a refusal to begin, a failure may have come after the model had answered.
        return Fault(f"The service failed {detail}", wait=wait, maybe_billed=True)
    if "anthropic-workspace-id" in said:
        return Fault(f"This key needs a workspace: set ANTHROPIC_WORKSPACE_ID to its id {detail}", Stopped)
    if _TOO_LONG.search(said):
        return Fault(f"The model's context is too small: enlarge it, or use a smaller memory {detail}", Unfit)
    if status == 400 and any(found[0].lower() not in sent.lower() for found in _CONTENT_FILTER.finditer(said)):
        return Heard(Reply("refused", f"[The service flagged this prompt: {said[:300]}]"))
    if status in (400, 422):
        return Fault(f"The request was rejected {detail}", Rejected)
    return Fault(f"The request was rejected; check the model's name, the address and the settings {detail}", Stopped)


def error_of(answer: dict[str, Any]) -> Any:
    """What went wrong, if an answer with status 200 says that something did, in any of the formats."""
    parts = (answer, (answer.get("choices") or [{}])[0])
    errors = [part["error"] for part in parts if part.get("error")]
    errors += [f"{name} {part[name]}" for part in parts for name, bad in _BROKE_OFF.items() if part.get(name) in bad]
    return errors[0] if errors else None


def error_in_reply(name: str, code: Any, said: str) -> Heard | Fault:
    """A service that has already sent its 200 can only report a failure in the body, and may have begun to answer."""
    known = any(wording.search(said) for wording in (_FLAGGED, _OUT_OF_CREDIT, _CLOSED, _BAD_KEY))
    if code not in (401, 402, 403, 429) and not known:
        return Fault(f"The service failed while it answered ({name}: {said[:500]}).", maybe_billed=True)
    outcome = http_error(name, code if code in (401, 402, 403, 429) else 400, said, {})
    return outcome._replace(maybe_billed=True) if isinstance(outcome, Fault) else outcome


def _retry_after(headers: Mapping[str, str]) -> float:
    try:
        if "retry-after-ms" in headers:
            return float(headers["retry-after-ms"]) / 1000
        value = headers.get("retry-after", "0")
        return parsedate_to_datetime(value).timestamp() - time.time() if ":" in value else float(value)
    except ValueError:
        return 0.0
