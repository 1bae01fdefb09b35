"""Runs recipes with a scripted model, in the frameworks' own environment.

Each line of input is a job. Whenever the model is shown a tool's result, that is printed, and the
next line of input says whether it calls the tool again.
"""

import asyncio
import itertools
import json
import sys

numbers = itertools.count()


def refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise OSError(f"The test may not reach {arguments[0]}")


def calls_again(result):
    print(json.dumps({"shown": str(result)}), flush=True)
    return json.loads(input())


def openai_model(tool, arguments):
    from agents import set_tracing_disabled
    from agents.testing import ScriptedModel, assistant_message, function_call

    def respond(call):
        if "output" in call.input[-1] and not calls_again(call.input[-1]["output"]):
            return [assistant_message("Done.")]
        return [function_call(tool, arguments, call_id=str(next(numbers)))]

    set_tracing_disabled(True)
    return ScriptedModel([{"responder": respond}] * 9)


def pydantic_model(tool, arguments):
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def respond(messages, _info):
        done = len(messages) > 1 and not calls_again(messages[-1].parts[-1].content)
        return ModelResponse([TextPart("Done.") if done else ToolCallPart(tool, arguments)])

    return FunctionModel(respond)


def langchain_model(tool, arguments):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    class Scripted(BaseChatModel):
        @property
        def _llm_type(self):
            return "scripted"

        def bind_tools(self, tools, **_):
            return self

        def _generate(self, messages, *_, **__):
            done = len(messages) > 1 and not calls_again(messages[-1].content)
            call = {"name": tool, "args": arguments, "id": str(next(numbers))}
            message = AIMessage("Done.") if done else AIMessage("", tool_calls=[call])
            return ChatResult(generations=[ChatGeneration(message=message)])

    return Scripted()


async def run(recipe, model, way, given, tool, arguments):
    names = {}
    exec(recipe, names)
    return await names["run"](names[way](*given), globals()[model](tool, arguments), "Go.")


sys.addaudithook(refuse_other_hosts)
for line in sys.stdin:
    print(json.dumps({"final": asyncio.run(run(**json.loads(line)))}), flush=True)
