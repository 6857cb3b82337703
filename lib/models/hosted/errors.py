"""This module decides what a service's error means: wait, retry, save the call as refused, or stop the run."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from ...errors import Stopped
from ...schema.calls import Reply
from .exchange import RequestRejected, ServiceFault, ServiceResponse, UnusableRequest

# These three recognise a content filter. "flagged" alone isn't enough, since an account can be flagged too.
_FILTER_CODE = re.compile(r'"(invalid_prompt|content_filter)"')  # OpenAI's error code, and Azure's
_MODERATION = re.compile(
    r"flagged_input|(input|prompt|content|message) (was |is |has been )?flagged|moderation|guardrail", re.IGNORECASE
)
_FILTER_PHRASE = re.compile(
    r"content[ _-]?(filter|policy|management policy|exists risk)|ResponsibleAIPolicyViolation|data_inspection_failed"
    rf"|prohibited_content|{_MODERATION.pattern}",
    re.IGNORECASE,
)

# These three recognise a problem with the account. Services send them with any HTTP status, 400 included.
# `HostedModel.check_account` catches the wordings that are missing here.
_OUT_OF_CREDIT = re.compile(
    "credit[ _]balance|billing_(error|not_active|hard_limit)|insufficient_quota|spend_limit|API usage limits"
    "|budget_exceeded",
    re.IGNORECASE,
)
_ACCOUNT_DISABLED = re.compile(
    "organi[sz]ation has been (disabled|restricted|suspended)|account_deactivated|access_terminated", re.IGNORECASE
)
_BAD_KEY = re.compile(
    "(invalid|incorrect)[ _](x-)?api[ _-]key|api[ _]key[ _](not valid|invalid|expired)", re.IGNORECASE
)

_PROMPT_TOO_LONG = re.compile(r"context[ _](size|length|window)|prompt is too long", re.IGNORECASE)
# In a response with status 200, these values of these fields mean that the reply broke off.
_FAILED_ENDINGS = {
    "stop_reason": ("schema_enforcement_failed",),
    "status": ("failed", "cancelled"),
    "finish_reason": ("error", "abort"),
}


def classify_http_error(
    model_name: str, status: int, body: str, headers: Mapping[str, str], sent_text: str = ""
) -> ServiceResponse | ServiceFault:
    """Return a refusal if a content filter blocked the prompt, and otherwise the fault that this error stands for.

    `body` is the text of the error, and `sent_text` is the text of the request.
    """
    # These come first, because a filter may quote the prompt, and a prompt may mention something like a credit balance.
    if (status == 400 and _FILTER_CODE.search(body)) or (status == 403 and _MODERATION.search(body)):
        return _refusal(body)

    detail = f"({model_name}, HTTP {status}: {body[:500]})."
    retry_after = _retry_after_seconds(headers)
    if status == 402 and "openrouter_in_flight_budget" in body:
        message = f"The calls in flight have reserved all of the account's credit {detail}"
        return ServiceFault(message, rate_limited=True, retry_after=retry_after)
    if status == 402 or _OUT_OF_CREDIT.search(body):
        message = f"The account is out of credit, or has reached its spending limit {detail}"
        return ServiceFault(f"{message} Add credit or raise that limit, then run again.", Stopped)
    if _ACCOUNT_DISABLED.search(body):
        return ServiceFault(f"The service has disabled this account {detail}", Stopped)
    if status in (401, 403) or _BAD_KEY.search(body):
        # The body is left out. Services quote a part of a rejected key, which can't be recognised and hidden.
        message = f"The API key was rejected, or isn't allowed to use this model ({model_name}, HTTP {status})."
        return ServiceFault(f"{message} Check the key and its permissions.", Stopped)

    if status in (429, 529):
        cause = "The service's rate limit was reached" if status == 429 else "The service is overloaded"
        return ServiceFault(f"{cause} {detail}", rate_limited=True, retry_after=retry_after)
    if status in (408, 409, 499) or status >= 500:
        # Unlike the other errors, these can come after the model has run.
        return ServiceFault(f"The service failed {detail}", retry_after=retry_after, maybe_billed=True)

    if "anthropic-workspace-id" in body:
        return ServiceFault(f"This API key needs a workspace {detail} Set ANTHROPIC_WORKSPACE_ID to its id.", Stopped)
    if _PROMPT_TOO_LONG.search(body):
        message = f"The model's context is too small for this prompt {detail}"
        return ServiceFault(f"{message} Give it a larger context, or use a smaller memory size.", UnusableRequest)
    if status == 400 and _names_a_content_filter(body, sent_text):
        return _refusal(body)
    if status in (400, 422):
        return ServiceFault(f"The service rejected a request {detail}", RequestRejected)
    message = f"The service rejected a request {detail}"
    return ServiceFault(f"{message} Check the model's name, the address and the settings.", Stopped)


def find_error_in_body(body: dict[str, Any]) -> Any:
    """Return the error that a response with status 200 reports, in any of the APIs, or None if it reports none."""
    first_choice = (body.get("choices") or [{}])[0]
    for part in (body, first_choice):
        if part.get("error"):
            return part["error"]
    for part in (body, first_choice):
        for name, failed_values in _FAILED_ENDINGS.items():
            if part.get(name) in failed_values:
                return f"{name} {part[name]}"
    return None


def classify_error_in_body(model_name: str, code: object, error: str) -> ServiceResponse | ServiceFault:
    """Classify an error that came with status 200. The model may have started by then, so it may be billed."""
    if isinstance(code, int) and code in (401, 402, 403, 429):
        status = code
    elif any(pattern.search(error) for pattern in (_FILTER_CODE, _OUT_OF_CREDIT, _ACCOUNT_DISABLED, _BAD_KEY)):
        status = 400
    else:
        return ServiceFault(f"The service failed while it answered ({model_name}: {error[:500]}).", maybe_billed=True)
    outcome = classify_http_error(model_name, status, error, headers={})
    if isinstance(outcome, ServiceFault):
        return outcome._replace(maybe_billed=True)
    return outcome


def _names_a_content_filter(body: str, sent_text: str) -> bool:
    """Return whether an error mentions a content filter in its own words, and not just by quoting the request."""
    sent_text = sent_text.lower()
    return any(match[0].lower() not in sent_text for match in _FILTER_PHRASE.finditer(body))


def _refusal(body: str) -> ServiceResponse:
    return ServiceResponse(Reply("refused", f"[The service flagged this prompt: {body[:300]}]"))


def _retry_after_seconds(headers: Mapping[str, str]) -> float:
    """Return how long the service asks us to wait, or 0 if it doesn't say."""
    try:
        if "retry-after-ms" in headers:
            return float(headers["retry-after-ms"]) / 1000
        value = headers.get("retry-after", "0")
        if ":" in value:  # it is a date and time
            return parsedate_to_datetime(value).timestamp() - time.time()
        return float(value)
    except ValueError:
        return 0.0
