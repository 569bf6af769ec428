"""Policies that choose moves with a language model."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from typing import NamedTuple

from parlour_games.agents.backend import Backend, Completion, Prompt
from parlour_games.agents.parsing import split_reply
from parlour_games.agents.prompts import RenderedPrompt, render_prompt
from parlour_games.agents.reply_schema import ReplySchema
from parlour_games.agents.spec import AgentSpec
from parlour_games.cancellation import CancellableFuture, wait_for_results
from parlour_games.engine import InvalidInputError, Reply, Request, Status
from parlour_games.errors import ContextOverflowError, PromptTooLongError
from parlour_games.inference.lark_grammar import Schema

MAX_OVERFLOW_RETRIES = 40


class PreparedPrompt(NamedTuple):
    rendered: RenderedPrompt
    schema: Schema
    seed: int


class LanguagePolicy:
    """Renders prompts and parses replies. `spec` sets the templates and sampling, and `backend` runs the model."""

    batched = True
    """Batch play defers this policy's requests until every match is blocked, and then sends them together."""

    def __init__(self, spec: AgentSpec, backend: Backend) -> None:
        self.spec = spec
        self.backend = backend

    @property
    def prompt_token_budget(self) -> int:
        """The token count to which prompts are truncated."""
        context = self.backend.context
        return min(self.spec.context or context, context) - self.spec.max_tokens

    @property
    def max_prompt_tokens(self) -> int:
        """The token count above which a fully truncated prompt raises `PromptTooLongError` and is not sent."""
        return self.prompt_token_budget

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        pairs = [(request, ReplySchema(self.spec, request)) for request in requests]
        completions = self.complete_prompts(lambda: [self.prepare_prompt(*pair) for pair in pairs])
        return [parse_completion(*pair, completion) for pair, completion in zip(pairs, completions, strict=True)]

    def prepare_prompt(self, request: Request, reply_schema: ReplySchema) -> PreparedPrompt:
        rendered = render_prompt(
            self.spec, request, reply_schema, self.prompt_token_budget, self.backend.count, self.max_prompt_tokens
        )
        return PreparedPrompt(rendered, reply_schema.get_json_schema(), request.seed)

    def complete_prompts(self, prepare_prompts: Callable[[], list[PreparedPrompt]]) -> list[Completion]:
        """Complete the prompts that `prepare_prompts` returns.

        After a context overflow, the back end has lowered its `context` and `prepare_prompts` is called again. Raises
        `PromptTooLongError` if the prompts get no shorter.
        """
        prompts = prepare_prompts()
        for remaining_retries in reversed(range(MAX_OVERFLOW_RETRIES)):
            try:
                completions = self.backend.complete(list(map(self._add_sampling_settings, prompts)))
                break
            except ContextOverflowError as error:
                if (shorter_prompts := prepare_prompts()) == prompts or not remaining_retries:
                    raise PromptTooLongError(
                        f"{error} The prompt cannot be shortened to fit the server's context."
                    ) from None
                prompts = shorter_prompts
        for (rendered, _, _), completion in zip(prompts, completions, strict=True):
            completion.call.template, completion.call.dropped_lines = rendered.template, rendered.dropped_lines
        return completions

    def _add_sampling_settings(self, prompt: PreparedPrompt) -> Prompt:
        spec, temperature = self.spec, self.spec.temperature
        if spec.speech_temperature is not None and "message" in prompt.schema.get("properties", ()):
            temperature = spec.speech_temperature
        sampling = spec.max_tokens, temperature, spec.top_p, spec.thinking_tokens
        return Prompt(prompt.rendered.messages, prompt.schema, prompt.seed, *sampling)


class ConcurrentPolicy(LanguagePolicy):
    """Answers each request as a separate task in `pool`, for a back end that does not benefit from batching."""

    def __init__(self, spec: AgentSpec, backend: Backend, pool: Executor) -> None:
        super().__init__(spec, backend)
        self.pool = pool

    def submit(self, request: Request) -> Future[Reply]:
        return CancellableFuture(self.pool, partial(self._answer_one, request))

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        return wait_for_results([self.submit(request) for request in requests])

    def _answer_one(self, request: Request) -> Reply:
        return super().answer([request])[0]


def parse_completion(request: Request, reply_schema: ReplySchema, completion: Completion) -> Reply:
    """Convert `completion` to a reply. If it is invalid, set `call.error` and play a random move with status
    INVALID."""
    call = completion.call
    thought, text = split_reply(call.raw)
    try:
        if call.error:
            raise InvalidInputError(call.error)
        reply = reply_schema.parse_reply(completion, text)
    except InvalidInputError as error:
        call.error = str(error)
        reply = Reply(request.ask.field.sample_value(request.create_rng()), Status.INVALID)
    reply.thought = "\n".join(filter(None, [completion.thought, thought, reply.thought]))
    reply.seconds, reply.call = completion.seconds, call
    return reply
