"""The openai client and a schema, for the tests of both servers."""

from __future__ import annotations

from typing import Literal

import openai
from pydantic import BaseModel, ConfigDict, Field


class Pet(BaseModel):
    model_config = ConfigDict(extra="forbid")

    kind: Literal["cat", "dog"]
    age: int = Field(ge=0, le=30)


PET = Pet.model_json_schema()
PET_TOOL = {"type": "function", "function": {"name": "add_pet", "parameters": PET, "strict": True}}


def client_for(url: str, key: str) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)


def chat_text(client: openai.OpenAI, fields: dict, **options) -> str:
    options = {"max_tokens": 60, "temperature": 0, **options}
    messages = [{"role": "user", "content": "Answer."}]
    reply = client.chat.completions.create(model="any", messages=messages, extra_body=fields, **options)
    return reply.choices[0].message.content
