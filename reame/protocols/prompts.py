"""Routes that read a prompt and answer nothing: vLLM's /tokenize and our own /v1/warm."""

from typing import Any

from reame.errors import InvalidRequest
from reame.service import bodies
from reame.service.events import Caller, Json
from reame.service.messages import plain
from reame.service.service import Service


def warm(service: Service, fields: Any, caller: Caller) -> Json:
    warmed = service.warm_prefix(bodies.parse(fields, bodies.Warm), caller)
    return {"warmed": warmed.whole, "tokens": warmed.tokens}


def tokenize(service: Service, fields: Any, caller: Caller) -> Json:
    body = bodies.parse(fields, bodies.Tokenize)
    text = body.content if body.prompt is None else body.prompt
    if text is not None:
        tokens = service.prompter.raw(text)
    elif body.messages:
        tokens = service.prompter.chat_tokens(bodies.parse(fields, bodies.Chat), [*map(plain, body.messages)])
    else:
        raise InvalidRequest("Give prompt or messages.", "prompt")
    return {"tokens": tokens, "count": len(tokens), "max_model_len": service.engine.context_limit}
