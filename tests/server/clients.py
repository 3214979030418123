"""Clients and a schema, for the tests of both servers. Each test module has a `url` fixture."""

from __future__ import annotations

from typing import Literal

import httpx
import openai
import pytest
from pydantic import BaseModel, ConfigDict, Field

KEY, ADMIN_KEY = "user-key", "admin-key"


class Pet(BaseModel):
    model_config = ConfigDict(extra="forbid")

    kind: Literal["cat", "dog"]
    age: int = Field(ge=0, le=30)


PET = Pet.model_json_schema()
PET_TOOL = {"type": "function", "function": {"name": "add_pet", "parameters": PET, "strict": True}}


def client_for(url: str, key: str) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)


@pytest.fixture(scope="module")
def client(url):
    with client_for(url, KEY) as client:
        yield client


@pytest.fixture(scope="module")
def http(url):
    headers = {"Authorization": f"Bearer {KEY}", "X-Admin-Key": ADMIN_KEY}
    with httpx.Client(base_url=url, headers=headers, timeout=300) as http:
        yield http


def chat_text(client: openai.OpenAI, fields: dict, **options) -> str:
    options = {"max_tokens": 60, "temperature": 0, **options}
    messages = [{"role": "user", "content": "Answer."}]
    reply = client.chat.completions.create(model="any", messages=messages, extra_body=fields, **options)
    return reply.choices[0].message.content
