"""Writes into a folder, as JSON Schemas, the requests that the providers' SDKs define."""

import json
import sys
from pathlib import Path
from typing import Any

from anthropic.types import message_create_params as anthropic
from groq.types.chat import completion_create_params as groq
from mistralai.client import models as mistral
from openai.types.chat import completion_create_params as chat
from openai.types.responses import response_create_params as responses
from pydantic import ConfigDict, TypeAdapter

REQUESTS: dict[str, Any] = {
    "anthropic": anthropic.MessageCreateParamsStreaming,
    "groq": groq.CompletionCreateParams,
    "mistral": mistral.ChatCompletionStreamRequest,
    "openai-chat": chat.CompletionCreateParamsStreaming,
    "openai-responses": responses.ResponseCreateParamsStreaming,
}


def closed(schema: Any) -> Any:
    """The providers refuse a field that they do not know."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    inner = {key: closed(value) for key, value in schema.items()}
    is_record = inner.get("type") == "object" and "properties" in inner
    return {**inner, "additionalProperties": False} if is_record else inner


def schema_of(request: Any) -> Any:
    # Only a wrapper takes a config, which then holds for the types inside it.
    adapter = TypeAdapter(list[request], config=ConfigDict(arbitrary_types_allowed=True))
    schema = adapter.json_schema()
    return closed({"$defs": schema["$defs"], **schema["items"]})


if __name__ == "__main__":
    for name, request in REQUESTS.items():
        Path(sys.argv[1], f"{name}.json").write_text(json.dumps(schema_of(request)))
