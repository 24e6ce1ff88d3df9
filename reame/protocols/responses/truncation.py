"""`truncation: "auto"`: drop a chat's oldest turns until it fits."""

import bisect

from msgspec import structs

from reame.errors import ContextOverflow, InvalidRequest
from reame.service import bodies
from reame.service.events import Caller
from reame.service.messages import plain
from reame.service.service import Service

# The answer needs room. It also spares the next turns a cut, after which the whole prompt is computed again.
FREED_SHARE = 0.25


def shortened(service: Service, chat: bodies.Chat, caller: Caller) -> bodies.Chat:
    """Drop the oldest turns. System messages and the last question stay, so it may still be too long."""
    if chat.session_id:
        raise InvalidRequest("The chat is too long, and truncation does not go with session_id.", "truncation")
    limit, roles = service.engine.context_limit, [message.role for message in chat.messages]
    room = limit - max(int(limit * FREED_SHARE), min(chat.max_tokens or 0, limit // 2))
    question = max((at for at, role in enumerate(roles) if role == "user"), default=-1)
    # Whole turns go first, and then the last turn's earlier calls, each with its results.
    cuts = [at for at, role in enumerate(roles) if role == "user" or (role == "assistant" and at > question)] or [0]

    def from_message(cut: int) -> bodies.Chat:
        kept = [at for at, role in enumerate(roles) if at >= cut or at == question or role in ("system", "developer")]
        return structs.replace(chat, messages=[chat.messages[at] for at in kept])

    def fits(cut: int) -> bool:
        shorter = from_message(cut)
        try:
            return len(service.prompt_of(shorter, [*map(plain, shorter.messages)], caller, limit)) <= room
        except ContextOverflow:
            return False

    return from_message(cuts[bisect.bisect_left(cuts, True, hi=len(cuts) - 1, key=fits)])
