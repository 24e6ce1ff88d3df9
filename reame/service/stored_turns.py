"""Keep a chat with its answer as a new session, so that later requests can each go on from it."""

from contextlib import suppress

from reame.errors import Cancelled, ReameError
from reame.service import bodies
from reame.service.events import Caller, WholeChoice
from reame.service.messages import plain, spoken, with_answer
from reame.service.reply import Reply
from reame.service.service import Service


def chat_and_keep(service: Service, body: bodies.Chat, caller: Caller, skip: int) -> tuple[Reply, str]:
    """The reply and the session's id. The first `skip` messages are not kept, nor is anything if the reply fails."""
    sessions, messages = service.session_service, [plain(message) for message in body.messages[skip:]]
    reply = service.chat(body, caller)
    try:
        session_id = sessions.create(messages, caller).id
    except BaseException:
        reply.close()
        raise
    kept = []

    def keep(choice: WholeChoice) -> None:
        if caller.abandoned():
            raise Cancelled
        with sessions.turn(session_id, [], caller) as turn:
            turn.keep(with_answer(messages, spoken(choice), service.prompter.continues(body, messages)))
        kept.append(True)

    def forget_unless_kept() -> None:
        if not kept:
            with suppress(ReameError):
                sessions.delete(session_id, caller)

    reply.on_finish.append(keep)
    reply.cleanup.callback(forget_unless_kept)
    return reply, session_id
