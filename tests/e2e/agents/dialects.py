"""The four model APIs that the agents speak, as far as a scripted conversation needs them.

A dialect reads a request, and writes the answer to it: a call of a tool, or the closing words.
An answer is a JSON object, or a list of them to send as server-sent events.
"""

import json
import time
from dataclasses import dataclass

CLOSING = "The stand-in is done."


@dataclass
class Call:
    id: str
    name: str
    arguments: object  # text for a tool that takes no JSON


class Dialect:
    history_key = "messages"
    names_events = True

    def __init__(self, path, request):
        self.path = path
        self.request = request
        self.history = request[self.history_key]

    def is_prompt(self, item):
        return item.get("role") == "user"


class Anthropic(Dialect):
    def tools(self):
        return [tool["name"] for tool in self.request.get("tools", [])]

    def _has(self, item, kind):
        blocks = item["content"]
        return isinstance(blocks, list) and any(block["type"] == kind for block in blocks)

    def is_call(self, item):
        return self._has(item, "tool_use")

    def is_prompt(self, item):
        return item["role"] == "user" and not self._has(item, "tool_result")

    def answer(self, call):
        message = {"id": f"msg_{time.time_ns()}", "type": "message", "role": "assistant"}
        message |= {"model": self.request["model"], "content": [], "stop_reason": None}
        message |= {"usage": {"input_tokens": 1, "output_tokens": 1}}
        if call:
            empty = {"type": "tool_use", "id": f"toolu_{call.id}", "name": call.name, "input": {}}
            whole = empty | {"input": call.arguments}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        else:
            empty = {"type": "text", "text": ""}
            whole = empty | {"text": CLOSING}
            delta = {"type": "text_delta", "text": CLOSING}
        stop = {"stop_reason": "tool_use" if call else "end_turn"}
        if not self.request.get("stream"):
            return message | stop | {"content": [whole]}
        return [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": empty},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 1}},
            {"type": "message_stop"},
        ]


class Responses(Dialect):
    history_key = "input"

    def _namespaces(self):
        """Each tool's name, and its namespace or None."""
        found = {}
        for holder in [self.request, *self.history]:
            for tool in holder.get("tools") or []:
                if tool["type"] == "namespace":
                    found |= {inner["name"]: tool["name"] for inner in tool["tools"]}
                else:
                    found[tool.get("name", tool["type"])] = None
        return found

    def tools(self):
        """Codex lists tools when it asks for a title in a fixed format, but they do not work."""
        return [] if "format" in (self.request.get("text") or {}) else list(self._namespaces())

    def is_call(self, item):
        return item.get("type") in ("function_call", "custom_tool_call")

    def is_prompt(self, item):
        return super().is_prompt(item) or item.get("type") == "agent_message"

    def _item(self, call):
        if not call:
            content = [{"type": "output_text", "text": CLOSING}]
            return {"type": "message", "role": "assistant", "id": "msg_1", "content": content}
        item = {"call_id": f"call_{call.id}", "name": call.name}
        if namespace := self._namespaces()[call.name]:
            item["namespace"] = namespace
        if isinstance(call.arguments, str):
            return item | {"type": "custom_tool_call", "input": call.arguments}
        return item | {"type": "function_call", "arguments": json.dumps(call.arguments)}

    def answer(self, call):
        response = {"id": f"resp_{time.time_ns()}"}
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "output_index": 0, "item": self._item(call)},
            {"type": "response.completed", "response": response | {"usage": usage}},
        ]


class ChatCompletions(Dialect):
    names_events = False

    def tools(self):
        return [tool[tool["type"]]["name"] for tool in self.request.get("tools") or []]

    def is_call(self, item):
        return bool(item.get("tool_calls"))

    def answer(self, call):
        message = {"role": "assistant", "content": None if call else CLOSING}
        if call:
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            named = {"index": 0, "id": f"call_{call.id}", "type": "function", "function": function}
            message["tool_calls"] = [named]
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        common = {"id": "chat", "created": 1, "model": self.request["model"], "usage": usage}
        end = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
        if not self.request.get("stream"):
            return common | {"object": "chat.completion", "choices": [end | {"message": message}]}
        chunk = common | {"object": "chat.completion.chunk"}
        choices = [{"index": 0, "delta": message}, end | {"delta": {}}]
        return [*(chunk | {"choices": [choice]} for choice in choices), "[DONE]"]


class Gemini(Dialect):
    history_key = "contents"
    names_events = False

    def tools(self):
        groups = self.request.get("tools", [])
        return [tool["name"] for group in groups for tool in group.get("functionDeclarations", [])]

    def is_call(self, item):
        return any("functionCall" in part for part in item["parts"])

    def is_prompt(self, item):
        return item["role"] == "user" and not any("functionResponse" in p for p in item["parts"])

    def answer(self, call):
        part = {"text": CLOSING}
        if call:
            part = {"functionCall": {"name": call.name, "args": call.arguments}}
        content = {"role": "model", "parts": [part]}
        usage = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
        candidate = {"index": 0, "content": content, "finishReason": "STOP"}
        answer = {"candidates": [candidate], "usageMetadata": usage}
        return [answer] if ":stream" in self.path else answer


def dialect_of(path, request):
    """Returns None if the request is not a turn of a conversation."""
    endings = {
        "/messages": Anthropic,
        "/responses": Responses,
        "/chat/completions": ChatCompletions,
        "enerateContent": Gemini,
    }
    return next((kind(path, request) for end, kind in endings.items() if path.endswith(end)), None)
