"""GET /v1/models: the one model, which answers to any other name too, and then the named jobs."""

from typing import Any

from reame.jobs.service import JobService
from reame.service.events import Caller, Json


def get(service: JobService, fields: Any, caller: Caller, name: str = "") -> Json:
    facts = {"created": service.started, "owned_by": "reame", "max_model_len": service.engine.context_limit}
    return {"id": name if name in service.named.folder.names() else service.runtime.name, "object": "model", **facts}


def listing(service: JobService, fields: Any, caller: Caller) -> Json:
    return {
        "object": "list",
        "data": [get(service, fields, caller, name) for name in ("", *service.named.folder.names())],
    }
