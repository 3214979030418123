"""One request to generate, from its body to its response."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from functools import partial

from fastapi import Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from ..api import GrammarRequest, GrammarService, ReplyReader, RequestError, renaming
from .bodies import ChatBody, CompletionBody
from .loading import LoadedModel
from .prompts import TooLong
from .replies import Reply
from .responses_body import ResponsesBody
from .responses_output import ResponsesOutput
from .runner import Job
from .scheduler import Scheduler, Task, Update
from .transcript import Transcript

_THINKING = "<think>"
_ENDING_TOKENS = 32
_MOST_LOGPROBS = 200_000
_RESPONSES_NAMES = {"messages": "input", "response_format": "text.format"}

# The event loop holds its tasks weakly.
_watchers: set[asyncio.Task[None]] = set()


async def generate(
    body: ChatBody | CompletionBody, connection: Request, loaded: LoadedModel, grammars: GrammarService
) -> Response:
    reply, updates = await _start(body, connection, loaded, grammars)
    if not body.stream:
        return JSONResponse(await reply.whole(updates), headers=reply.headers)
    with_usage = bool(body.stream_options and body.stream_options.include_usage)
    return _stream(reply.events(updates, with_usage=with_usage), reply)


async def respond(body: ResponsesBody, connection: Request, loaded: LoadedModel, grammars: GrammarService) -> Response:
    with renaming(_RESPONSES_NAMES):
        reply, updates = await _start(await asyncio.to_thread(body.as_chat), connection, loaded, grammars)
    output = ResponsesOutput(body, reply, loaded.prompter.count_tokens)
    if body.stream:
        return _stream(output.events(updates), reply)
    # It repeats parts of the request, where a lone surrogate can only be written as an escape.
    return Response(json.dumps(await output.whole(updates)), media_type="application/json", headers=reply.headers)


def _stream(events: AsyncIterator[str], reply: Reply) -> Response:
    headers = {**reply.headers, "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(events, media_type="text/event-stream", headers=headers)


async def _start(
    body: ChatBody | CompletionBody, connection: Request, loaded: LoadedModel, grammars: GrammarService
) -> tuple[Reply, AsyncIterator[Update]]:
    """Everything that can be refused is refused here, before the first byte of a stream."""
    request, prompts = await asyncio.to_thread(_read, body, loaded, grammars)
    max_tokens = _fit(body, max(map(len, prompts)), loaded.context_length)
    _check_logprobs(body, loaded, len(prompts) * (body.n or 1), max_tokens)
    prepared = await grammars.prepare(request, max_tokens=max_tokens, key=body.user)
    request = prepared.request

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
            count_drafts=partial(grammars.count_drafts, prepared.engine) if prepared.engine else None,
            top_logprobs=body.alternatives(),
        )
        transcript = Transcript(
            loaded.vocabulary,
            prepared.grammar,
            stop=body.stop,
            stop_at=request.stop_at,
            hide_special=not _reads_markers(request),
        )
        tasks.append(Task(index, job, transcript, deliver))
    loaded.scheduler.submit(tasks)
    watcher = asyncio.create_task(_cancel_on_disconnect(connection, loaded.scheduler, tasks, inbox))
    _watchers.add(watcher)
    watcher.add_done_callback(_watchers.discard)

    readers = [ReplyReader(request.reply, stream_calls=bool(body.stream)) for _ in tasks]
    reply = Reply(
        model=loaded.name,
        engine=prepared.engine,
        vocabulary=loaded.vocabulary,
        tasks=tasks,
        prompt_tokens=sum(map(len, prompts)),
        readers=readers if isinstance(body, ChatBody) else None,
        as_function_call=request.as_function_call,
        headers=prepared.headers,
    )
    return reply, _updates(inbox, len(tasks))


def _read(
    body: ChatBody | CompletionBody, loaded: LoadedModel, grammars: GrammarService
) -> tuple[GrammarRequest, list[list[int]]]:
    """The constraint, and the token ids of each prompt."""
    prompter, vocabulary = loaded.prompter, loaded.vocabulary
    try:
        prompts = [prompter.chat(body)] if isinstance(body, ChatBody) else list(map(prompter.completion, body.prompt))
    except TooLong:
        raise _too_long(body, loaded.context_length) from None
    if not all(prompts):
        raise RequestError("the prompt is empty", field=_prompt_field(body))
    if not all(min(ids) >= 0 and max(ids) < len(vocabulary) for ids in prompts):
        raise RequestError(f"this model's token ids are 0 to {len(vocabulary) - 1}", field=_prompt_field(body))
    read = partial(grammars.read, body, tool_format=prompter.named_format, tokenizer=vocabulary)
    if isinstance(body, ChatBody):
        with renaming({"prompt": "partial_generation"}):
            return read(chat_template=prompter.template, prompt=vocabulary.decode(prompts[0], special=True)), prompts
    endings = (vocabulary.decode(ids[-_ENDING_TOKENS:], special=True) for ids in prompts)
    return read(in_reasoning=all(ending.rstrip().endswith(_THINKING) for ending in endings)), prompts


def _reads_markers(request: GrammarRequest) -> bool:
    """Whether special tokens may mean something in the reply. Otherwise they are left out of it."""
    has_headers = request.reply is not None and request.reply.format.content_starts
    return bool(request.constraint or request.reasoning or request.tool_calls or has_headers)


def _fit(body: ChatBody | CompletionBody, prompt_length: int, context_length: int) -> int:
    """The tokens that the reply may have: what was asked for, as far as the context has room."""
    room = context_length - prompt_length
    if room < 1:
        raise _too_long(body, context_length)
    return min(body.max_tokens or room, body.max_completion_tokens or room, room)


def _check_logprobs(body: ChatBody | CompletionBody, loaded: LoadedModel, choices: int, max_tokens: int) -> None:
    if (alternatives := body.alternatives()) is None:
        return
    if not loaded.has_logprobs:
        message = "this model runs on ExLlama, and only the transformers runner has logprobs from before the mask"
        raise RequestError(message, field="logprobs")
    # A whole reply is built in memory, and holds up the other requests while it is written.
    if choices > 1 and not body.stream and choices * max_tokens * (alternatives + 1) > _MOST_LOGPROBS:
        message = f"these choices could have over {_MOST_LOGPROBS:,} logprobs; lower max_tokens, or stream them"
        raise RequestError(message, field="logprobs")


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
