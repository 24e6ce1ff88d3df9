"""Each stated limit of the API, with a way to make a request of any size."""

from tests.harness import as_format, chat_body


def nested(depth):
    return {"type": "array", "items": nested(depth - 1)} if depth > 1 else {"type": "null"}


LIMITS = {
    "messages": (4096, lambda count: {"messages": [{"role": "user", "content": ""}] * count}),
    "n": (128, lambda count: {"n": count}),
    "best_of": (128, lambda count: {"best_of": count}),
    "stops": (64, lambda count: {"stop": ["x" * 1024] * count}),
    "stop length": (1024, lambda count: {"stop": "x" * count}),
    "tools": (128, lambda count: {"tools": [{"function": {"name": f"f{at}"}} for at in range(count)]}),
    "schema depth": (64, lambda count: {"response_format": as_format(nested(min(count, 400)))}),
    "schema size": (256 << 10, lambda count: {"response_format": as_format({"title": "x" * (count - 12)})}),
    "prompts": (1024, lambda count: {"prompt": ["x"] * count}),
}


def at_and_beyond(client, name):
    """The replies at the limit, just over it, and far over it."""
    limit, fields = LIMITS[name]
    path = "/v1/completions" if name == "prompts" else "/v1/chat/completions"
    return [client.post(path, **chat_body(max_tokens=1, **fields(size))) for size in (limit, limit + 1, 10 * limit)]
