"""Keep a chat with its answer, so that later requests can each go on from it."""

from reame.cache.saved_sessions import session_name
from reame.cache.sessions import check_size
from reame.errors import Cancelled
from reame.service import bodies
from reame.service.events import Caller, WholeChoice
from reame.service.messages import plain, spoken, with_answer
from reame.service.reply import Reply
from reame.service.service import Service


def chat_and_keep(service: Service, body: bodies.Chat, caller: Caller, response_id: str, skip: int) -> Reply:
    """Answer the chat, and store it without its first `skip` messages. A failed reply stores nothing."""
    messages = [plain(message) for message in body.messages[skip:]]
    check_size(messages)
    reply = service.chat(body, caller)

    def keep(choice: WholeChoice) -> None:
        if caller.abandoned():
            raise Cancelled
        history = with_answer(messages, spoken(choice), service.prompter.continues(body, messages))
        service.session_service.responses.put(session_name(caller.scope, response_id), history)

    reply.on_finish.append(keep)
    return reply
