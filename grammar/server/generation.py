"""One completion or chat request, from its body to its response."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence

from fastapi import Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from ..api import GrammarRequest, GrammarService, ReplyReader, RequestError
from .bodies import ChatBody, CompletionBody
from .loading import LoadedModel
from .replies import Reply
from .runner import Job
from .scheduler import Scheduler, Task, Update
from .transcript import Transcript

_THINKING = "<think>"

# The event loop holds its tasks weakly.
_watchers: set[asyncio.Task[None]] = set()


async def generate(
    body: ChatBody | CompletionBody, connection: Request, loaded: LoadedModel, grammars: GrammarService
) -> Response:
    """Everything that can be refused is refused here, before the first byte of a stream."""
    request, prompts = await asyncio.to_thread(_read, body, loaded, grammars)
    max_tokens = _fit(body, max(map(len, prompts)), loaded.context_length)
    prepared = await grammars.prepare(request, max_tokens=max_tokens, key=body.user)

    inbox: asyncio.Queue[Update] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def deliver(update: Update) -> None:
        loop.call_soon_threadsafe(inbox.put_nowait, update)

    tasks = []
    for index, prompt_ids in enumerate(ids for ids in prompts for _ in range(body.n or 1)):
        job = Job(
            prompt_ids=prompt_ids,
            max_tokens=max_tokens,
            sampling=body.sampling(index),
            grammar=prepared.grammar,
            budget=prepared.budget,
        )
        transcript = Transcript(
            loaded.vocabulary,
            prepared.grammar,
            stop=body.stop,
            stop_at=request.stop_at,
            hide_special=request.constraint is None and request.reasoning is None,
        )
        tasks.append(Task(index, job, transcript, deliver))
    loaded.scheduler.submit(tasks)
    watcher = asyncio.create_task(_cancel_on_disconnect(connection, loaded.scheduler, tasks, inbox))
    _watchers.add(watcher)
    watcher.add_done_callback(_watchers.discard)

    readers = [ReplyReader(reasoning=request.reasoning, tool_calls=request.tool_calls) for _ in tasks]
    reply = Reply(
        model=loaded.name,
        engine=prepared.engine,
        tasks=tasks,
        prompt_tokens=sum(map(len, prompts)),
        readers=readers if isinstance(body, ChatBody) else None,
    )
    updates = _updates(inbox, len(tasks))
    if not body.stream:
        return JSONResponse(await reply.whole(updates), headers=prepared.headers)
    events = reply.events(updates, with_usage=bool(body.stream_options and body.stream_options.include_usage))
    headers = {**prepared.headers, "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(events, media_type="text/event-stream", headers=headers)


def _read(
    body: ChatBody | CompletionBody, loaded: LoadedModel, grammars: GrammarService
) -> tuple[GrammarRequest, list[list[int]]]:
    """The constraint, and the token ids of each prompt."""
    texts = [loaded.prompter.render(body)] if isinstance(body, ChatBody) else body.prompt
    in_reasoning = all(text.rstrip().endswith(_THINKING) for text in texts)
    request = grammars.read(body, tool_format=loaded.prompter.tool_format, in_reasoning=in_reasoning)
    try:
        longest = max(len(text.encode()) for text in texts)
    except UnicodeEncodeError:
        raise RequestError("the text holds a lone surrogate", field=_prompt_field(body)) from None
    if longest > loaded.context_length * loaded.longest_token:  # Not worth tokenizing.
        raise _too_long(body, loaded.context_length)
    prompts = [loaded.prompter.encode(text, templated=isinstance(body, ChatBody)) for text in texts]
    if not all(prompts):
        raise RequestError("the prompt is empty", field=_prompt_field(body))
    return request, prompts


def _fit(body: ChatBody | CompletionBody, prompt_length: int, context_length: int) -> int:
    """The tokens that the reply may have: what was asked for, as far as the context has room."""
    room = context_length - prompt_length
    if room < 1:
        raise _too_long(body, context_length)
    return min(body.max_tokens or room, body.max_completion_tokens or room, room)


def _prompt_field(body: ChatBody | CompletionBody) -> str:
    return "messages" if isinstance(body, ChatBody) else "prompt"


def _too_long(body: ChatBody | CompletionBody, context_length: int) -> RequestError:
    message = f"the prompt leaves no room in a context of {context_length} tokens"
    return RequestError(message, field=_prompt_field(body), code="context_length_exceeded")


async def _cancel_on_disconnect(
    connection: Request, scheduler: Scheduler, tasks: Sequence[Task], inbox: asyncio.Queue[Update]
) -> None:
    """ASGI also reports a disconnect once the response is out, so this ends the siblings of a failed choice too."""
    while (await connection.receive())["type"] != "http.disconnect":
        pass
    scheduler.cancel(tasks)
    inbox.put_nowait(Update(0, error=RequestError("the client went away", code="disconnected", status=499)))


async def _updates(inbox: asyncio.Queue[Update], unfinished: int) -> AsyncIterator[Update]:
    while unfinished:
        update = await inbox.get()
        if update.error is not None:
            raise update.error
        unfinished -= update.finish_reason is not None
        yield update
