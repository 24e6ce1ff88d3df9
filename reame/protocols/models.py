"""GET /v1/models. There is one model, and it answers to any name."""

from typing import Any

from reame.service.events import Caller, Json
from reame.service.service import Service


def get(service: Service, fields: Any, caller: Caller, name: str = "") -> Json:
    facts = {"created": service.started, "owned_by": "reame", "max_model_len": service.engine.context_limit}
    return {"id": service.runtime.name, "object": "model", **facts}


def listing(service: Service, fields: Any, caller: Caller) -> Json:
    return {"object": "list", "data": [get(service, fields, caller)]}
