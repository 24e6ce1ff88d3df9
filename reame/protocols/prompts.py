"""Routes that read a prompt and answer nothing: vLLM's tokenizer routes, and our own /v1/warm."""

from typing import Any

from reame.errors import InvalidRequest
from reame.protocols.uploads import with_files_read
from reame.service import bodies
from reame.service.events import Caller, Json
from reame.service.messages import plain
from reame.service.service import Service


def warm(service: Service, fields: Any, caller: Caller) -> Json:
    warmed = service.warm_prefix(bodies.parse(with_files_read(service, fields, caller), bodies.Warm), caller)
    return {"warmed": warmed.whole, "tokens": warmed.tokens}


def tokenize(service: Service, fields: Any, caller: Caller) -> Json:
    fields = with_files_read(service, fields, caller)
    body = bodies.parse(fields, bodies.Tokenize)
    text = body.content if body.prompt is None else body.prompt
    if text is not None:
        tokens = service.prompter.raw(text) if body.add_special_tokens else service.engine.vocab.tokenize(text, True)
    elif body.messages:
        tokens = service.prompt_of(bodies.parse(fields, bodies.Chat), [*map(plain, body.messages)], caller)
    else:
        raise InvalidRequest("Give prompt or messages.", "prompt")
    return {"tokens": tokens, "count": len(tokens), "max_model_len": service.engine.context_limit}


def detokenize(service: Service, fields: Any, caller: Caller) -> Json:
    tokens, size = bodies.parse(fields, bodies.Detokenize).tokens, service.engine.vocab.size
    if not all(0 <= token < size for token in tokens):
        raise InvalidRequest(f"tokens has an id outside this model's vocabulary of {size}.", "tokens")
    return {"prompt": service.text_of(tokens)}


def tokenizer_info(service: Service, fields: Any, caller: Caller) -> Json:
    vocab, template = service.engine.vocab, service.runtime.template
    bos, eos = (None if token is None else service.text_of([token]) for token in (vocab.bos, vocab.eos))
    return {"bos_token": bos, "eos_token": eos, "chat_template": template and template.source}
