"""Default settings of a remote agent, by provider."""

from typing import Any, NamedTuple

HOSTED_MAX_TOKENS = 4096
"""Most hosted models reason by default, and reasoning counts against `max_tokens`."""


class Preset(NamedTuple):
    title: str
    base_url: str
    api_key_env: str = ""
    max_tokens: int = HOSTED_MAX_TOKENS
    in_flight: int = 8

    def get_settings(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if name != "title"}


PRESETS = {
    "openai": Preset("OpenAI", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": Preset("Anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    "gemini": Preset("Gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "openrouter": Preset("OpenRouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "deepseek": Preset("DeepSeek", "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "mistral": Preset("Mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "ollama": Preset("Ollama", "http://127.0.0.1:11434/v1", max_tokens=1024, in_flight=2),
    "llamacpp": Preset("llama.cpp", "http://127.0.0.1:8080/v1", max_tokens=256, in_flight=4),
    "vllm": Preset("vLLM", "http://127.0.0.1:8001/v1", max_tokens=256, in_flight=64),
}
